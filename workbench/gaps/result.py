"""What a probe finds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from workbench.intervals import wilson

WORST = 5


class Example(NamedTuple):
    asked: str
    answer: str
    finding: str


@dataclass(frozen=True, repr=False)
class Probe:
    """`score` is a share with a 95% interval, and `measure` says of what. `good` has, for each case by its name,
    the share of its answers that were as they should be: later runs are compared with that."""

    name: str
    measure: str
    score: float
    low: float
    high: float
    count: int
    figures: dict[str, float]
    worst: list[Example]
    remedy: str
    good: dict[str, float]
    subject: str = ""
    source: str = ""
    alert: str | None = None
    facts: dict[str, str] = field(default_factory=dict)
    chains: list[Any] = field(default_factory=list)

    @classmethod
    def of(cls, name: str, measure: str, hits: int, count: int, **rest: Any) -> "Probe":
        return cls(name, measure, hits / count, *wilson(hits, count), count, **rest)

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> "Probe":
        return cls(**{**data, "worst": [Example(*one) for one in data["worst"]]})

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "chains"}

    def __repr__(self) -> str:
        return f"{self.name}: {self.score:.1%} {self.measure} ({self.low:.1%} to {self.high:.1%}, of {self.count:,})"
