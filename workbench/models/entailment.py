"""The natural language inference (NLI) model, which tells whether one text follows from another."""

import json
from functools import cache, lru_cache

import numpy as np

from workbench.config.models import ModelRef
from workbench.errors import ModelError
from workbench.models.onnx import Encoder, convert_once


class EntailmentModel:
    """A quantised NLI cross-encoder.

    Attributes:
        probabilities: `probabilities(premise, hypothesis)` returns the probability of each of the model's labels, by
            its lower-case name. It is memoised.

    Raises:
        ModelError: The model cannot be loaded, or has no label named "entailment".
    """

    def __init__(self, ref: ModelRef) -> None:
        folder = convert_once(ref, "classify")
        labels = json.loads((folder / "config.json").read_bytes()).get("id2label", {})
        self._labels = {label.lower(): int(index) for index, label in labels.items()}
        if "entailment" not in self._labels:
            raise ModelError(f"model {ref.model!r} is not an entailment model: it has no label named entailment")
        self._encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", window=500)
        self.probabilities = lru_cache(maxsize=65_536)(self._probabilities)

    def entails(self, premise: str, hypothesis: str) -> float:
        """Return the probability that the hypothesis follows from the premise."""
        return self.probabilities(premise, hypothesis)["entailment"]

    def _probabilities(self, premise: str, hypothesis: str) -> dict[str, float]:
        weights = np.exp(self._encoder(premise, hypothesis).astype(np.float64))
        return {label: float(weights[index] / weights.sum()) for label, index in self._labels.items()}


@cache
def load_entailment_model(model: str, revision: str | None, sha256: str | None) -> EntailmentModel:
    """Return the entailment model of this name and version. It is loaded once, and then shared."""
    return EntailmentModel(ModelRef(model=model, revision=revision, sha256=sha256))
