"""The result of an experiment: the accuracy of each condition by hop count, with 95% confidence intervals."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench._core.stats import paired_difference_interval, wilson_interval
from workbench.attention.bias import Bias

if TYPE_CHECKING:
    import pandas as pd

LEARNED = "learned bias"
_ALL_HOPS = "all"


class ConditionScore(NamedTuple):
    """The accuracy of one condition on the questions of one hop count. It is a row of `ExperimentResult.table`.

    Attributes:
        condition: The name of the condition.
        hops: The hop count, or "all".
        questions: The number of questions.
        accuracy: The share that was answered correctly. `low` and `high` are its Wilson interval.
        behind: How much less accurate this is than the learned bias on the same questions. `behind_low` and
            `behind_high` are its Agresti-Min interval.
    """

    condition: str
    hops: str
    questions: int
    accuracy: float
    low: float
    high: float
    behind: float
    behind_low: float
    behind_high: float


def score(condition: str, hops: str, correct: list[bool], learned_correct: list[bool]) -> ConditionScore:
    """Score a condition from whether it, and the learned bias, answered each question correctly."""
    count = len(correct)
    pairs = list(zip(learned_correct, correct, strict=True))
    lost = pairs.count((True, False))
    won = pairs.count((False, True))
    low, high = wilson_interval(sum(correct), count)
    behind_low, behind_high = paired_difference_interval(lost, won, count)
    accuracy = sum(correct) / count
    return ConditionScore(condition, hops, count, accuracy, low, high, (lost - won) / count, behind_low, behind_high)


@dataclass(frozen=True, repr=False)
class ExperimentResult:
    """What `AttentionLab.compare` returns.

    Attributes:
        questions: The test questions.
        hops: The hop count of each question, or None where it is unknown.
        answers: For each condition, its answer to each question.
        right: For each condition, whether each answer is correct.
        bias: The learned bias.
        folder: Where the settings and the answers are saved.
    """

    questions: list[str]
    hops: list[int | None]
    answers: dict[str, list[str]]
    right: dict[str, list[bool]]
    bias: Bias
    folder: Path

    @property
    def scores(self) -> list[ConditionScore]:
        """The scores of each condition: by hop count if there are several, and then over all questions."""
        hop_counts = sorted({hops for hops in self.hops if hops})
        groups: dict[str, list[int]] = {}
        if len(hop_counts) > 1:
            for hop_count in hop_counts:
                groups[str(hop_count)] = [index for index, hops in enumerate(self.hops) if hops == hop_count]
        groups[_ALL_HOPS] = list(range(len(self.hops)))
        scores = []
        for condition, right in self.right.items():
            for group, indices in groups.items():
                correct = [right[index] for index in indices]
                learned_correct = [self.right[LEARNED][index] for index in indices]
                scores.append(score(condition, group, correct, learned_correct))
        return scores

    @property
    def table(self) -> "pd.DataFrame":
        """The scores as a DataFrame."""
        import pandas as pd

        return pd.DataFrame(self.scores)

    def summary(self) -> list[list[str]]:
        """Return a table of text: a header, and then one row for each condition."""
        by_condition: dict[str, list[ConditionScore]] = {}
        for row in self.scores:
            by_condition.setdefault(row.condition, []).append(row)
        headings = []
        for row in by_condition[LEARNED]:
            group = _ALL_HOPS if row.hops == _ALL_HOPS else f"{row.hops} hops"
            headings.append(f"{group} ({row.questions})")
        lines = [["condition", *headings, "points behind the learned bias (95%)"]]
        for condition, rows in by_condition.items():
            total = rows[-1]
            gap = f"{total.behind * 100:z.1f} ({total.behind_low * 100:z.1f} to {total.behind_high * 100:z.1f})"
            accuracies = [f"{row.accuracy:.1%}" for row in rows]
            lines.append([condition, *accuracies, "" if condition == LEARNED else gap])
        return lines

    def chart(self) -> Any:
        """Return a plotly figure of the accuracies and their intervals."""
        from workbench.charts.conditions import condition_chart

        return condition_chart([(row.condition, row.hops, row.accuracy, row.low, row.high) for row in self.scores])

    def __repr__(self) -> str:
        lines = self.summary()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
