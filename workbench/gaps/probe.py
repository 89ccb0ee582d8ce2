"""The result of a probe."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench._core.stats import wilson_interval
from workbench.errors import ModelError

MAX_WORST_CASES = 5


class CaseResult(NamedTuple):
    """One test case: the question that was `asked`, the subject's `answer`, and a `finding` that says what is wrong."""

    asked: str
    answer: str
    finding: str


@dataclass(frozen=True, repr=False)
class ProbeResult:
    """The result of one probe or golden set. The names of the fields are the keys of a saved report.

    Attributes:
        name: "determinism", "bleed", "drift", "hops" or "golden".
        measure: What `score` is a share of, in words.
        score: A share from 0 to 1. Lower is better for "bleed", and higher is better for the others.
        low: The lower end of the score's 95% interval.
        high: The upper end of that interval.
        count: How many answers the score rests on.
        figures: Further measurements, by name.
        worst: A few of the worst cases.
        remedy: What to try in order to improve the score.
        good: For each question, the share of its answers that passed. Later runs are compared with this.
        subject: The name of what was measured, with its settings.
        source: The name of the file of questions.
        alert: Which limit the result breaks, or None.
        facts: Notes on the run, such as the hardware and the earlier scores.
        failed: Every question of a golden set or a glossary that was not answered correctly.
        errors: The prompts on which the subject raised an exception.
        model: A digest that identifies the subject, so that only runs of one model are compared for drift. It is empty
            in reports of earlier releases.
        chains: For "hops", the `Chain` of each question, the worst first. They are not saved.
    """

    name: str
    measure: str
    score: float
    low: float
    high: float
    count: int
    figures: dict[str, float]
    worst: list[CaseResult]
    remedy: str
    good: dict[str, float]
    subject: str = ""
    source: str = ""
    alert: str | None = None
    facts: dict[str, str] = field(default_factory=dict)
    failed: list[CaseResult] = field(default_factory=list)
    errors: list[CaseResult] = field(default_factory=list)
    model: str = ""
    chains: list[Any] = field(default_factory=list)

    @classmethod
    def from_counts(cls, name: str, measure: str, hits: int, count: int, **fields: Any) -> "ProbeResult":
        """Make a result whose score is `hits` out of `count`.

        Raises:
            ModelError: If `count` is 0, because the subject failed on every case.
        """
        if not count:
            raise ModelError(f"the subject raised an exception in every case of the {name} probe")
        low, high = wilson_interval(hits, count)
        return cls(name, measure, hits / count, low, high, count, **fields)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "ProbeResult":
        """Restore a result from the JSON form of `to_dict`."""
        fields = dict(data)
        for name in ("worst", "failed", "errors"):
            fields[name] = [CaseResult(*case) for case in data.get(name, [])]
        return cls(**fields)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that a report saves as JSON."""
        return {name: value for name, value in vars(self).items() if name != "chains"}

    def __repr__(self) -> str:
        interval = f"95% interval {self.low:.1%} to {self.high:.1%}, from {self.count:,} cases"
        return f"{self.name}: {self.score:.1%} {self.measure} ({interval})"
