"""What tuning fitted, at lookup time: an adapter, a calibrated score, and the region where they hold."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from workbench.errors import ConfigError, first_line
from workbench.vectors import Vectors, cosines, unit

Floats = NDArray[np.float32]


def adapt(vectors: Floats, inner: Floats, bias: Floats, outer: Floats) -> Vectors:
    return unit(vectors + np.maximum(vectors @ inner + bias, 0) @ outer)


@dataclass(frozen=True)
class Scorer:
    """For one embedder. The adapter adds a small network's output to a vector; with no hidden units it does nothing."""

    inner: Floats
    bias: Floats
    outer: Floats
    calibration: Floats  # weights of the adapted and of the plain similarity, then the intercept
    anchors: Floats  # centres of the labelled questions
    reach: Floats  # the least similarity to an anchor that counts as resembling the labels

    def covers(self, vector: Vectors) -> bool:
        return bool((self.anchors @ vector.astype(np.float32)).max() >= self.reach[0])

    def adapt(self, vector: Vectors) -> Vectors:
        return adapt(vector.astype(np.float32), self.inner, self.bias, self.outer)

    def probabilities(self, adapted: Vectors, query: Vectors, similarities: list[float]) -> list[float]:
        weights = self.calibration.astype(np.float64)
        logits = weights[0] * np.array(cosines(adapted, query)) + weights[1] * np.array(similarities) + weights[2]
        return list((1 / (1 + np.exp(-logits))).tolist())


def to_bytes(scorers: dict[str, Scorer]) -> bytes:
    return save(
        {
            f"{language}.{field.name}": np.ascontiguousarray(getattr(scorer, field.name), np.float32)
            for language, scorer in scorers.items()
            for field in fields(Scorer)
        }
    )


def read_scorers(path: str) -> dict[str, Scorer]:
    """A scorer for each language that had labels."""
    try:
        tensors = load_file(path)
        languages = {name.partition(".")[0] for name in tensors}
        return {name: Scorer(*(tensors[f"{name}.{field.name}"] for field in fields(Scorer))) for name in languages}
    except (OSError, KeyError, SafetensorError) as error:
        raise ConfigError(f"cannot read the learned weights {Path(path).name}: {first_line(error)}") from None
