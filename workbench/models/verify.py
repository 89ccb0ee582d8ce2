"""The entailment model: does one question follow from another?"""

import json
from functools import cache, lru_cache

import numpy as np

from workbench.config.parts import ModelRef
from workbench.errors import ModelError
from workbench.models.encoder import Encoder, converted


class Verifier:
    def __init__(self, ref: ModelRef) -> None:
        folder = converted(ref, "classify")
        labels = json.loads((folder / "config.json").read_bytes()).get("id2label", {})
        places = [int(place) for place, label in labels.items() if label.lower() == "entailment"]
        if not places:
            raise ModelError(f"model {ref.model!r} is no entailment model: it has no label named entailment")
        self._label = places[0]
        self._encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", 500)
        self.entails = lru_cache(maxsize=65_536)(self._entails)

    def _entails(self, premise: str, hypothesis: str) -> float:
        odds = np.exp(self._encoder(premise, hypothesis).astype(np.float64))
        return float(odds[self._label] / odds.sum())


@cache
def verifier(model: str, revision: str | None, sha256: str | None) -> Verifier:
    return Verifier(ModelRef(model=model, revision=revision, sha256=sha256))
