"""The learned scorer that tuning fits: an adapter on the embedding, a calibration, and the region where they apply."""

from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from workbench._core.vectors import Vectors
from workbench.errors import ConfigError, first_line

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

_SHARPNESS = 12.0
_MAX_PROBABILITY = 0.999


@dataclass(frozen=True)
class Adapter:
    """Adds a small network's output to a vector. With no hidden units, it changes nothing.

    `groups` holds the centre of each labelled group in the adapted space, and is empty if the labels were pairs.
    """

    inner: Floats
    bias: Floats
    outer: Floats
    groups: Floats

    def view(self, vectors: Floats) -> Floats:
        """Return each adapted unit vector, followed by how likely it is to belong to each group."""
        adapted = vectors + np.maximum(vectors @ self.inner + self.bias, 0) @ self.outer
        adapted /= np.linalg.norm(adapted, axis=-1, keepdims=True)
        odds = np.exp(_SHARPNESS * (adapted @ self.groups.T))
        return np.concatenate([adapted, odds / np.maximum(odds.sum(axis=-1, keepdims=True), 1e-30)], axis=-1)

    def features(self, views: Floats, others: Floats, similarities: list[float]) -> Doubles:
        """Return for each pair of views the plain similarity, the adapted one, and the log-odds of the same group."""
        products = views.astype(np.float64) * others
        size = self.groups.shape[1]
        together = np.clip(products[:, size:].sum(axis=1), 1 - _MAX_PROBABILITY, _MAX_PROBABILITY)
        return np.array([similarities, products[:, :size].sum(axis=1), np.log(together / (1 - together))]).T


@dataclass(frozen=True)
class Scorer(Adapter):
    """Everything that was learned for one embedder. The field names are part of the stored format.

    Attributes:
        calibration: A weight for each feature, then the intercept.
        anchors: The cluster centres of the labelled questions.
        reach: The least similarity to an anchor at which a question resembles the labels.
    """

    calibration: Floats
    anchors: Floats
    reach: Floats

    def covers(self, vector: Vectors) -> bool:
        """Return whether a question resembles the labels, so that the learned score applies to it."""
        return bool((self.anchors @ vector.astype(np.float32)).max() >= self.reach[0])

    def probabilities(self, views: Floats, query: Floats, similarities: list[float]) -> list[float]:
        """Return for each candidate the probability that it is the same question as `query`."""
        logits = self.features(views, query, similarities) @ self.calibration[:-1] + self.calibration[-1]
        # They are rounded, so that the last digits of another machine's arithmetic seldom decide anything.
        return list(np.round(1 / (1 + np.exp(-logits)), 5).tolist())


def to_bytes(scorers: dict[str, Scorer]) -> bytes:
    """Return the scorer of each language as one safetensors file."""
    return save(
        {
            f"{language}.{field.name}": np.ascontiguousarray(getattr(scorer, field.name), np.float32)
            for language, scorer in scorers.items()
            for field in fields(Scorer)
        }
    )


def read_scorers(path: str) -> dict[str, Scorer]:
    """Read the scorer of each language that had labels. Raises `ConfigError` if the file cannot be read."""
    try:
        tensors = load_file(path)
        languages = {name.partition(".")[0] for name in tensors}
        return {name: Scorer(*(tensors[f"{name}.{field.name}"] for field in fields(Scorer))) for name in languages}
    except (OSError, KeyError, SafetensorError) as error:
        raise ConfigError(f"cannot read the learned weights {Path(path).name}: {first_line(error)}") from None
