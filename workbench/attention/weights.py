"""A learned bias's weights as safetensors."""

import json

from safetensors import SafetensorError
from safetensors.torch import load, save

from workbench.attention.learned_bias import LearnedWeights
from workbench.attention.paths import PathScorer
from workbench.errors import ConfigError, first_line

FORMAT = 1


def to_bytes(weights: LearnedWeights) -> bytes:
    scorer = weights.scorer
    facts = {"format": FORMAT, "scorer": scorer and {"relations": list(scorer.relations), "language": scorer.language}}
    return save(
        {name: tensor.contiguous() for name, tensor in weights.state_dict().items()}, {"workbench": json.dumps(facts)}
    )


def from_bytes(data: bytes, name: str) -> LearnedWeights:
    try:
        tensors = load(data)
        facts = json.loads(json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]["workbench"])
        if facts["format"] > FORMAT:
            raise ValueError("they come from a newer release; upgrade semcache-workbench")
        layers, heads = tensors["projection"].shape[:2]
        weights = LearnedWeights(layers, heads, facts["scorer"] and PathScorer(**facts["scorer"]))
        weights.load_state_dict(tensors)
    except (SafetensorError, ValueError, KeyError, RuntimeError) as error:
        raise ConfigError(f"{name} does not hold the weights of a bias: {first_line(error)}") from None
    return weights.requires_grad_(False)
