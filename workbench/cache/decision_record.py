"""The record of a decision: each candidate, and what each stage found."""

from dataclasses import dataclass
from typing import NamedTuple

from workbench.text.checks import Difference


class Step(NamedTuple):
    """`stage` is similarity, checks, meaning or judge."""

    stage: str
    passed: bool
    finding: str
    seconds: float = 0.0
    differences: tuple[Difference, ...] = ()


@dataclass(frozen=True, slots=True)
class Review:
    """`place` is the candidate's position among those given. `score` is set where a learned score applied."""

    place: int
    question: str
    similarity: float
    score: float | None
    steps: tuple[Step, ...]

    @property
    def accepted(self) -> bool:
        return self.steps[-1].passed


@dataclass(frozen=True, slots=True)
class Decision:
    """Reviews stand in the order in which they were made, and end with the match if there is one."""

    reviews: tuple[Review, ...]

    @property
    def match(self) -> Review | None:
        return self.reviews[-1] if self.reviews and self.reviews[-1].accepted else None

    @property
    def reason(self) -> str:
        if not self.reviews:
            return "nothing comparable is stored in this scope"
        return (self.match or self.reviews[0]).steps[-1].finding
