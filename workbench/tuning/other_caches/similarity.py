"""The rule that other products apply: one embedder, the raw text, and the nearest entry over a threshold."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench._core.progress import progress
from workbench.tuning.bound import certified
from workbench.tuning.labels import Labels
from workbench.tuning.replay import OperatingPoint
from workbench.tuning.result import CONFIDENCE

GRID = [step / 200 for step in range(120, 200)]
LONGEST_LOG = 5000

Embed = Callable[[list[str]], NDArray[np.float32]]


class Decided(NamedTuple):
    """For each request. `fresh` is false for a repeat and for a label that may not certify."""

    hit: NDArray[np.bool_]
    right: NDArray[np.bool_]
    fresh: NDArray[np.bool_]


def decider_of(labels: Labels, embed: Embed) -> Callable[[float], Decided]:
    """A pair is tried in an empty cache, and a log in order from one."""
    if labels.pairs:
        a, b = embed([pair.a for pair in labels.pairs]), embed([pair.b for pair in labels.pairs])
        similar, same = np.sum(a * b, axis=1), np.array([pair.same for pair in labels.pairs])
        firsts = {frozenset(pair[:2]): at for at, pair in reversed(list(enumerate(labels.pairs))) if pair.may_certify}
        fresh = np.isin(np.arange(len(same)), [at for texts, at in firsts.items() if len(texts) == 2])
        return lambda threshold: Decided(similar >= threshold, same, fresh)
    texts, groups = zip(*labels.log[:LONGEST_LOG], strict=True)
    vectors = embed(list(texts))
    similar = vectors @ vectors.T
    new = np.isin(np.arange(len(texts)), list({text: at for at, text in reversed(list(enumerate(texts)))}.values()))

    def replay(threshold: float) -> Decided:
        absent, right = np.full(len(texts), -2, np.float32), np.zeros(len(texts), bool)
        for at, row in enumerate(similar):
            nearest = int((scores := row + absent).argmax())
            if scores[nearest] >= threshold:
                right[at] = groups[nearest] == groups[at]
            else:
                absent[at] = 0
        return Decided(absent < 0, right, new)

    return replay


def curve(decide: Callable[[float], Decided], max_wrong: float) -> list[OperatingPoint]:
    runs = [decide(threshold) for threshold in progress(GRID, "Trying thresholds")]
    evidence = [(int(np.sum(hit & fresh)), int(np.sum(hit & fresh & ~right))) for hit, right, fresh in runs]
    points = (
        OperatingPoint(t, len(run.hit), int(run.hit.sum()), int(np.sum(run.hit & ~run.right)))
        for t, run in zip(GRID, runs, strict=True)
    )
    passed = certified(evidence, max_wrong, 1 - CONFIDENCE)
    return [
        point._replace(certified=safe and point.wrong_rate <= max_wrong)
        for point, safe in zip(points, passed, strict=True)
    ]
