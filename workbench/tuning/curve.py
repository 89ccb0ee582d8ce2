"""The outcomes of one family of settings over a grid of thresholds."""

from dataclasses import dataclass, replace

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


def with_threshold(settings: CacheSettings, threshold: float) -> CacheSettings:
    """The threshold that is tuned is the learned score's if there is one, and otherwise the similarity's."""
    return settings.changed({"learned.threshold" if settings.learned else "threshold": threshold})


def threshold_of(settings: CacheSettings) -> float:
    return settings.learned.threshold if settings.learned else settings.threshold


@dataclass(frozen=True)
class Curve:
    """`labels` are those that were put to the test. `evidence` counts hits and wrong hits without repeats."""

    settings: CacheSettings
    labels: Labels
    outcomes: dict[float, Outcomes]
    points: dict[float, OperatingPoint]
    evidence: list[tuple[int, int]]

    @property
    def scale(self) -> str:
        return "learned score" if self.settings.learned else "similarity"

    def best(self) -> OperatingPoint | None:
        """The certified point with the most right hits; of equals, the one nearest to where it started."""
        start = threshold_of(self.settings)
        safe = (point for point in self.points.values() if point.certified)
        return max(
            safe, key=lambda point: (point.right_rate, -point.wrong, -abs(point.threshold - start)), default=None
        )


def trace_curve(
    settings: CacheSettings,
    labels: Labels,
    questions: EmbeddedQuestions,
    embedders: Embedders,
    bound: tuple[float, float] | None,
) -> Curve:
    """Decide every label at every threshold. `bound` is `max_wrong` and the risk, or None to certify nothing."""
    grid = sorted({*GRID, threshold_of(settings)})
    decider = Decider(with_threshold(settings, grid[0]), embedders)
    latest = replay_labels(decider, labels, questions)
    outcomes = {}
    for threshold in progress(grid, "Trying thresholds"):
        # A higher threshold only takes away hits that scored below it. In a log each of those is then stored, and
        # changes what follows, so the log is replayed; a pair stands alone.
        lost = latest.hit & (latest.score < threshold)
        if lost.any() and labels.log:
            decider.settings = with_threshold(settings, threshold)
            latest = replay_log(decider, labels.log, questions)
        elif lost.any():
            latest = replace(latest, hit=latest.hit & ~lost)
        outcomes[threshold] = latest
    evidence = [(int(np.sum(o.hit & o.fresh)), int(np.sum(o.hit & o.fresh & ~o.same))) for o in outcomes.values()]
    passed = certified(evidence, *bound) if bound else [False] * len(grid)
    points = {}
    for threshold, safe in zip(grid, passed, strict=True):
        point = operating_point(outcomes[threshold], threshold)
        points[threshold] = point._replace(certified=safe and bound is not None and point.wrong_rate <= bound[0])
    return Curve(settings, labels, outcomes, points, evidence)
