"""Saving and loading the weights of a learned bias, in the safetensors format."""

import json
from typing import Any

from safetensors import SafetensorError
from safetensors.torch import load, save

from workbench.attention.learned_bias import LearnedWeights
from workbench.attention.paths import PathScorer
from workbench.errors import ConfigError, first_line

FORMAT = 1


def to_bytes(weights: LearnedWeights) -> bytes:
    """Return the content of a safetensors file. Its metadata holds the arguments of the path scorer."""
    scorer_arguments = None
    if weights.scorer is not None:
        scorer_arguments = {"relations": list(weights.scorer.relations), "language": weights.scorer.language}
    metadata = {"format": FORMAT, "scorer": scorer_arguments}
    tensors = {name: tensor.contiguous() for name, tensor in weights.state_dict().items()}
    return save(tensors, {"workbench": json.dumps(metadata)})


def from_bytes(data: bytes, name: str) -> LearnedWeights:
    """Return the frozen weights in the content of the file `name`.

    Raises:
        ConfigError: The file is damaged, of another kind, or from a newer release.
    """
    try:
        tensors = load(data)
        metadata = _read_metadata(data)
        if metadata["format"] > FORMAT:
            raise ValueError("they come from a newer release; upgrade semcache-workbench")
        layers, heads = tensors["projection"].shape[:2]
        scorer = PathScorer(**metadata["scorer"]) if metadata["scorer"] else None
        weights = LearnedWeights(layers, heads, scorer)
        weights.load_state_dict(tensors)
    except (SafetensorError, ValueError, KeyError, RuntimeError) as error:
        raise ConfigError(f"{name} does not hold the weights of a bias: {first_line(error)}") from None
    return weights.requires_grad_(False)


def _read_metadata(data: bytes) -> Any:
    """Read our metadata from the JSON header. The library reads metadata only from a file, and not from bytes."""
    header_length = int.from_bytes(data[:8], "little")
    header = json.loads(data[8 : 8 + header_length])
    return json.loads(header["__metadata__"]["workbench"])
