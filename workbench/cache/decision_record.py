"""The record of a decision: each candidate that was considered, and what each stage found."""

from dataclasses import dataclass
from typing import NamedTuple

from workbench.text.checks import Difference


class DecisionStep(NamedTuple):
    """The outcome of one stage for one candidate.

    Attributes:
        stage: "similarity", "checks", "meaning" or "judge".
        passed: Whether the candidate passed the stage.
        finding: What the stage found, in plain words.
        seconds: How long the stage took.
        differences: The differences between the two questions that stopped the candidate.
        detail: The scores and thresholds behind the finding.
    """

    stage: str
    passed: bool
    finding: str
    seconds: float = 0.0
    differences: tuple[Difference, ...] = ()
    detail: str = ""


@dataclass(frozen=True, slots=True)
class CandidateReview:
    """The stages that one stored question went through.

    Attributes:
        place: The candidate's position among those that the decision was given.
        question: The stored question.
        similarity: Its cosine similarity to the question that was asked.
        score: The learned probability that the two are the same, if tuning applies to them.
        steps: The stages in order. The last one decided.
    """

    place: int
    question: str
    similarity: float
    score: float | None
    steps: tuple[DecisionStep, ...]

    @property
    def accepted(self) -> bool:
        """Whether the candidate passed every stage."""
        return self.steps[-1].passed


@dataclass(frozen=True, slots=True)
class Decision:
    """The reviews in the order in which they were made. If there is a match, it is the last."""

    reviews: tuple[CandidateReview, ...]

    @property
    def match(self) -> CandidateReview | None:
        """The candidate that may answer, if there is one."""
        return self.reviews[-1] if self.reviews and self.reviews[-1].accepted else None

    @property
    def reason(self) -> str:
        """Why the match was accepted, or why the best candidate was not."""
        if not self.reviews:
            return "no similar question is cached for this model, system prompt and user"
        return (self.match or self.reviews[0]).steps[-1].finding
