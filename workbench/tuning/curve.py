"""The threshold curve: the hits and wrong hits of one set of settings at each threshold of a grid."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from workbench._core.progress import progress
from workbench.cache.decision import Decider
from workbench.config.cache import CacheSettings
from workbench.models.embedder import Embedders
from workbench.tuning.bound import certified
from workbench.tuning.labels import Labels
from workbench.tuning.replay import (
    EmbeddedQuestions,
    OperatingPoint,
    Outcomes,
    operating_point,
    replay_labels,
    replay_log,
)

GRID = [step / 100 for step in range(50, 101)]


class ErrorBound(NamedTuple):
    """At most `max_wrong` of the hits may be wrong, and a certificate may be mistaken with probability `risk`."""

    max_wrong: float
    risk: float


def threshold_of(settings: CacheSettings) -> float:
    """Return the threshold that is tuned: that of the learned score if there is one, or else that of the similarity."""
    return settings.learned.threshold if settings.learned else settings.threshold


def with_threshold(settings: CacheSettings, threshold: float) -> CacheSettings:
    """Return the settings with another value for the threshold that `threshold_of` reads."""
    key = "learned.threshold" if settings.learned else "threshold"
    return settings.changed({key: threshold})


@dataclass(frozen=True)
class Curve:
    """The results of one set of settings at each threshold.

    Attributes:
        settings: The settings, at their starting threshold.
        labels: The labels that were tested.
        outcomes: What happened to each label, by threshold.
        points: The totals, by threshold.
        evidence: The hits and wrong hits at each threshold, without repeated wordings. The certificate uses these.
    """

    settings: CacheSettings
    labels: Labels
    outcomes: dict[float, Outcomes]
    points: dict[float, OperatingPoint]
    evidence: list[tuple[int, int]]

    @property
    def scale(self) -> str:
        """The name of the score that the threshold applies to."""
        return "learned score" if self.settings.learned else "similarity"

    def best(self) -> OperatingPoint | None:
        """Return the certified point with the most right hits, or None if no point is certified.

        A tie goes to the point with fewer wrong hits, and then to the one nearest to the starting threshold.
        """
        start = threshold_of(self.settings)

        def preference(point: OperatingPoint) -> tuple[float, int, float]:
            return point.right_rate, -point.wrong, -abs(point.threshold - start)

        return max((point for point in self.points.values() if point.certified), key=preference, default=None)


def measure_curve(
    settings: CacheSettings,
    labels: Labels,
    questions: EmbeddedQuestions,
    embedders: Embedders,
    bound: ErrorBound | None,
) -> Curve:
    """Decide every label at every threshold. Without a `bound`, no threshold is certified."""
    grid = sorted({*GRID, threshold_of(settings)})
    decider = Decider(with_threshold(settings, grid[0]), embedders)
    latest = replay_labels(decider, labels, questions)
    outcomes = {}
    for threshold in progress(grid, "Trying thresholds"):
        # A higher threshold only removes the hits that scored below it. Pairs are independent of each other. In a
        # log, each new miss is stored and changes what follows, so the log is replayed.
        lost_hits = latest.hit & (latest.score < threshold)
        if lost_hits.any() and labels.log:
            decider.settings = with_threshold(settings, threshold)
            latest = replay_log(decider, labels.log, questions)
        elif lost_hits.any():
            latest = replace(latest, hit=latest.hit & ~lost_hits)
        outcomes[threshold] = latest

    evidence = [_count_without_repeats(outcomes[threshold]) for threshold in grid]
    points = {threshold: operating_point(outcomes[threshold], threshold) for threshold in grid}
    if bound:
        for threshold, passed in zip(grid, certified(evidence, bound.max_wrong, bound.risk), strict=True):
            point = points[threshold]
            points[threshold] = point._replace(certified=passed and point.wrong_rate <= bound.max_wrong)
    return Curve(settings, labels, outcomes, points, evidence)


def _count_without_repeats(outcomes: Outcomes) -> tuple[int, int]:
    hits = outcomes.hit & outcomes.is_new
    return int(np.sum(hits)), int(np.sum(hits & ~outcomes.same))
