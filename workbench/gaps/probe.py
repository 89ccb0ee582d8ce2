"""What a probe finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench._core.stats import wilson_interval
from workbench.errors import ModelError

WORST = 5


class CaseResult(NamedTuple):
    asked: str
    answer: str
    finding: str


@dataclass(frozen=True, repr=False)
class ProbeResult:
    """`score` is a share with a 95% interval, and `measure` says of what. `good` has, for each case by its name,
    the share of its answers that were as they should be: later runs are compared with that.

    `failed` lists every question of a golden set or a glossary that was not answered rightly. `errors` lists the
    prompts on which the subject raised an exception. `model` identifies the subject, so that only runs of one model
    are compared for drift; reports of earlier releases lack it.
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
    def of(cls, name: str, measure: str, hits: int, count: int, **rest: Any) -> "ProbeResult":
        """Make a probe whose score is `hits` of `count`.

        Raises:
            ModelError: If `count` is 0, because the subject failed on every case.
        """
        if not count:
            raise ModelError(f"the subject raised an exception in every case of the {name} probe")
        return cls(name, measure, hits / count, *wilson_interval(hits, count), count, **rest)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "ProbeResult":
        examples = {name: [CaseResult(*one) for one in data.get(name, [])] for name in ("worst", "failed", "errors")}
        return cls(**{**data, **examples})

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "chains"}

    def __repr__(self) -> str:
        return f"{self.name}: {self.score:.1%} {self.measure} ({self.low:.1%} to {self.high:.1%}, of {self.count:,})"
