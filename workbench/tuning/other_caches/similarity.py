"""Simulating the rule of other caches: embed the raw text, and serve the nearest entry over a threshold."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench._core.progress import progress
from workbench.tuning.bound import certified
from workbench.tuning.labels import Labels
from workbench.tuning.replay import OperatingPoint
from workbench.tuning.result import CONFIDENCE

_THRESHOLDS = [step / 200 for step in range(120, 200)]  # They run from 0.6 to 0.995.
_MAX_LOG_ROWS = 5000
_NOT_CACHED = -2  # Added to a cosine similarity, it gives a score under every threshold.

EmbedFunction = Callable[[list[str]], NDArray[np.float32]]


class SimulatedLookups(NamedTuple):
    """What happens to each request at one threshold.

    Attributes:
        hit: Whether the request gets a cached answer.
        right: Whether that answer is right.
        is_evidence: Whether it counts for the bound on wrong hits. A repeat does not, nor does a label that may not
            certify a threshold.
    """

    hit: NDArray[np.bool_]
    right: NDArray[np.bool_]
    is_evidence: NDArray[np.bool_]


Simulator = Callable[[float], SimulatedLookups]


def make_simulator(labels: Labels, embed: EmbedFunction) -> Simulator:
    """Embed the labels, and return a function that simulates them at a threshold.

    Each pair is tried in an empty cache. A log is replayed in order, starting from an empty cache.
    """
    return _pair_simulator(labels, embed) if labels.pairs else _log_simulator(labels, embed)


def _pair_simulator(labels: Labels, embed: EmbedFunction) -> Simulator:
    first_vectors = embed([pair.a for pair in labels.pairs])
    second_vectors = embed([pair.b for pair in labels.pairs])
    similarities = np.sum(first_vectors * second_vectors, axis=1)
    same = np.array([pair.same for pair in labels.pairs])
    keys = [frozenset((pair.a, pair.b)) if pair.may_certify and pair.a != pair.b else None for pair in labels.pairs]
    is_evidence = _first_occurrences(keys)
    return lambda threshold: SimulatedLookups(similarities >= threshold, same, is_evidence)


def _log_simulator(labels: Labels, embed: EmbedFunction) -> Simulator:
    log = labels.log[:_MAX_LOG_ROWS]
    texts = [row.text for row in log]
    vectors = embed(texts)
    similarities = vectors @ vectors.T
    is_evidence = _first_occurrences(texts)

    def replay(threshold: float) -> SimulatedLookups:
        penalties = np.full(len(log), _NOT_CACHED, np.float32)
        hit = np.zeros(len(log), bool)
        right = np.zeros(len(log), bool)
        for index, row in enumerate(similarities):
            scores = row + penalties
            nearest = int(scores.argmax())
            if scores[nearest] >= threshold:
                hit[index] = True
                right[index] = log[nearest].group == log[index].group
            else:
                penalties[index] = 0  # A miss is stored.
        return SimulatedLookups(hit, right, is_evidence)

    return replay


def _first_occurrences(keys: Sequence[Hashable]) -> NDArray[np.bool_]:
    """Return for each key whether it occurs there for the first time. None never counts."""
    is_first = np.zeros(len(keys), bool)
    seen: set[Hashable] = {None}
    for index, key in enumerate(keys):
        is_first[index] = key not in seen
        seen.add(key)
    return is_first


def sweep_thresholds(simulate: Simulator, max_wrong: float) -> list[OperatingPoint]:
    """Return the hits and wrong hits at each threshold, and whether it is shown to keep within `max_wrong`."""
    points = []
    evidence = []
    for threshold in progress(_THRESHOLDS, "Trying thresholds"):
        hit, right, is_evidence = simulate(threshold)
        wrong = hit & ~right
        points.append(OperatingPoint(threshold, len(hit), int(hit.sum()), int(wrong.sum())))
        evidence.append((int(np.sum(hit & is_evidence)), int(np.sum(wrong & is_evidence))))
    within_bound = certified(evidence, max_wrong, 1 - CONFIDENCE)
    return [
        point._replace(certified=safe and point.wrong_rate <= max_wrong)
        for point, safe in zip(points, within_bound, strict=True)
    ]
