"""The result of an experiment: accuracy by hop count, with intervals."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench._core.stats import Z, wilson_interval
from workbench.attention.bias import Bias

if TYPE_CHECKING:
    import pandas as pd

LEARNED = "learned bias"


class Score(NamedTuple):
    """`behind` is how much less accurate this is than the learned bias on the same questions. Intervals are 95%."""

    condition: str
    hops: str
    questions: int
    accuracy: float
    low: float
    high: float
    behind: float
    behind_low: float
    behind_high: float


def score(condition: str, hops: str, own: list[bool], learned: list[bool]) -> Score:
    """Wilson's interval, and for the paired difference Agresti and Min's. Both hold up near 0% and 100%."""
    count, share = len(own), sum(own) / len(own)
    low, high = wilson_interval(sum(own), count)
    pairs = list(zip(learned, own, strict=True))
    lost, won, more = pairs.count((True, False)), pairs.count((False, True)), count + 2
    centre, error = (lost - won) / more, Z * math.sqrt(lost + won + 1 - (lost - won) ** 2 / more) / more
    return Score(
        condition, hops, count, share, low, high, (lost - won) / count, max(-1, centre - error), min(1, centre + error)
    )


@dataclass(frozen=True, repr=False)
class ExperimentResult:
    """`answers` and `right` have one entry for each question, under each condition. `bias` is the learned one."""

    questions: list[str]
    hops: list[int | None]
    answers: dict[str, list[str]]
    right: dict[str, list[bool]]
    bias: Bias
    folder: Path

    @property
    def scores(self) -> list[Score]:
        groups = {
            str(hops): [at for at, own in enumerate(self.hops) if own == hops]
            for hops in sorted({*filter(None, self.hops)})
        }
        groups = (groups if len(groups) > 1 else {}) | {"all": list(range(len(self.hops)))}
        return [
            score(name, hops, [right[at] for at in places], [self.right[LEARNED][at] for at in places])
            for name, right in self.right.items()
            for hops, places in groups.items()
        ]

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        return pd.DataFrame(self.scores)

    def summary(self) -> list[list[str]]:
        """A header, then a line for each condition."""
        scores = self.scores
        names = [
            f"{'all' if one.hops == 'all' else f'{one.hops} hops'} ({one.questions})"
            for one in scores
            if one.condition == LEARNED
        ]
        lines = [["condition", *names, "points behind the learned bias (95%)"]]
        for name in self.right:
            *_, whole = own = [one for one in scores if one.condition == name]
            gap = f"{whole.behind * 100:z.1f} ({whole.behind_low * 100:z.1f} to {whole.behind_high * 100:z.1f})"
            lines.append([name, *(f"{one.accuracy:.1%}" for one in own), gap * (name != LEARNED)])
        return lines

    def chart(self) -> Any:
        """A plotly figure."""
        from workbench.charts.conditions import condition_chart

        return condition_chart([(one.condition, one.hops, one.accuracy, one.low, one.high) for one in self.scores])

    def __repr__(self) -> str:
        lines = self.summary()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
