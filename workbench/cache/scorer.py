"""What tuning fitted, at lookup time: an adapter, a calibrated score, and the region where they hold."""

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
_SUREST = 0.999


@dataclass(frozen=True)
class Adapter:
    """Adds a small network's output to a vector; with no hidden units it changes nothing.

    `groups` holds the centre of each labelled group in the adapted space, and is empty if the labels were pairs.
    """

    inner: Floats
    bias: Floats
    outer: Floats
    groups: Floats

    def view(self, vectors: Floats) -> Floats:
        """Each adapted unit vector, followed by how likely it is to belong to each group."""
        adapted = vectors + np.maximum(vectors @ self.inner + self.bias, 0) @ self.outer
        adapted /= np.linalg.norm(adapted, axis=-1, keepdims=True)
        odds = np.exp(_SHARPNESS * (adapted @ self.groups.T))
        return np.concatenate([adapted, odds / np.maximum(odds.sum(axis=-1, keepdims=True), 1e-30)], axis=-1)

    def features(self, views: Floats, others: Floats, similarities: list[float]) -> Doubles:
        """For each pair of views: plain similarity, adapted similarity, and the log-odds of one group."""
        products, size = views.astype(np.float64) * others, self.groups.shape[1]
        together = np.clip(products[:, size:].sum(axis=1), 1 - _SUREST, _SUREST)
        return np.array([similarities, products[:, :size].sum(axis=1), np.log(together / (1 - together))]).T


@dataclass(frozen=True)
class Scorer(Adapter):
    """All that was learned for one embedder."""

    calibration: Floats  # a weight for each feature, then the intercept
    anchors: Floats  # centres of the labelled questions
    reach: Floats  # the least similarity to an anchor that counts as resembling the labels

    def covers(self, vector: Vectors) -> bool:
        return bool((self.anchors @ vector.astype(np.float32)).max() >= self.reach[0])

    def probabilities(self, views: Floats, query: Floats, similarities: list[float]) -> list[float]:
        logits = self.features(views, query, similarities) @ self.calibration[:-1] + self.calibration[-1]
        # Rounded, so that the last digits of another machine's arithmetic seldom decide anything.
        return list(np.round(1 / (1 + np.exp(-logits)), 5).tolist())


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
