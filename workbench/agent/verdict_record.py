"""The data of a verdict, and how it changes when it is arbitrated again or reviewed.

The modules that store verdicts and match reviews work on `VerdictRecord`. Users get its subclass `Verdict`, which
adds `save` on top of those modules.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple, Self, TypeVar

from workbench.agent.arbiter import ResolvedFact, arbitrate, fill_template
from workbench.agent.evidence import CALCULATION, Claim, Evidence, Value, format_value
from workbench.agent.verification import EvidenceVerifier
from workbench.config.agent import ArbiterSettings, Intent
from workbench.retrieval.documents import content_hash
from workbench.tracing import Span

Status = Literal["verified", "manual_review", "needs_clarification"]
ReviewState = Literal["unreviewed", "accepted", "overturned", "disputed"]

_OVERTURNED = "a reviewer overturned this answer"
_DISPUTED = "a reviewer overturned this answer for a similar question or passage"


class Review(NamedTuple):
    """A person's decision on a verdict. `answer` is the answer that they typed, if any."""

    accepted: bool
    answer: str | None = None
    reviewer: str | None = None


@dataclass(frozen=True, slots=True, repr=False)
class VerdictRecord:
    """The fields of a verdict, which are described at `Verdict`. Their names are part of the stored format."""

    status: Status
    reason: str
    known: dict[str, Value]
    trace: Span
    answer: str | None = None
    proposal: str | None = None
    intent: Intent | None = None
    arbiter: ArbiterSettings | None = None
    claims: tuple[Claim, ...] = ()
    facts: dict[str, ResolvedFact] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    cached: bool = False
    id: int | None = None
    review: Review | None = None
    disputed: bool = False
    reason_before_review: str | None = None
    journal_folder: str | None = None
    detail: str | None = None

    @property
    def review_state(self) -> ReviewState:
        """What reviewers have decided. A verdict that is "overturned" or "disputed" is never verified."""
        if self.review:
            return "accepted" if self.review.accepted else "overturned"
        return "disputed" if self.disputed else "unreviewed"

    @property
    def review_summary(self) -> str | None:
        """The review as one sentence for people, or None if there is none."""
        if self.review is None:
            return None
        summary = f"{self.review_state.capitalize()} by {self.review.reviewer or 'a reviewer'}"
        return f"{summary}, whose answer is: {self.review.answer}" if self.review.answer else f"{summary}."

    @property
    def question(self) -> str:
        """The question, after it was completed from the conversation."""
        return format_value(self.known["question"])

    @property
    def user(self) -> str | None:
        """The user who asked, if one was given."""
        return format_value(self.known["user"]) or None

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """What supports the answer. Under review it has both sides of a conflict, or else the closest passages."""
        verified = self.status == "verified"
        claims: list[Claim] = []
        for fact in self.facts.values():
            candidates = fact.candidates[:1] if verified else fact.candidates
            for candidate in candidates:
                claims += candidate.claims
            if not verified and not candidates:
                claims += fact.unverified
        by_location = {}
        for claim in claims:
            for evidence in claim.finding.evidence:
                by_location[evidence.source, evidence.row, evidence.start, evidence.quote] = evidence
        return tuple(by_location.values())

    @property
    def confidence(self) -> float:
        """The lowest score among the facts, from 0 to 1. A score is freshness times confidence."""
        scores = [fact.candidates[0].score if fact.candidates else 0.0 for fact in self.facts.values()]
        return min(scores, default=0.0)

    @property
    def key(self) -> str | None:
        """The intent's business key, such as "order:48213"."""
        if self.intent and self.intent.key:
            return fill_template(self.intent.key, self.known)
        return None

    @property
    def version(self) -> str:
        """The version of the state behind the verdict. It changes when a cited file or row does."""
        hashes = {evidence.hash for evidence in self.evidence if evidence.source != CALCULATION}
        return content_hash("".join(sorted(hashes)))[:16]

    def arbitrated(self, settings: ArbiterSettings | None = None, verifier: EvidenceVerifier | None = None) -> Self:
        """Return the verdict that the arbiter gives on the same claims. No tool runs.

        The review state stays, so an overturned answer is not verified under any settings.

        Args:
            settings: The arbiter's settings, by default those of this verdict.
            verifier: If given, it first checks the claims against their sources again.
        """
        settings = settings or self.arbiter
        if self.intent is None or settings is None:
            return self
        claims = self.claims
        if verifier:
            requirements = self.intent.needs()
            claims = tuple(verifier.verify(claim, requirements[claim.fact]) for claim in claims)
        answer, objection, facts = arbitrate(self.intent, self.known, claims, settings)
        verdict = replace(
            self,
            status="manual_review" if objection else "verified",
            reason=f"{objection.problem.rstrip('.。')}. {objection.advice}" if objection else _describe_support(facts),
            detail=objection.detail if objection else None,
            answer=None if objection else answer,
            proposal=answer if objection else None,
            arbiter=settings,
            claims=claims,
            facts=facts,
            reason_before_review=None,
        )
        return verdict.with_review(self.review, disputed=self.disputed)

    def with_review(self, review: Review | None, *, disputed: bool = False) -> Self:
        """Return the verdict in another review state. `with_review(None)` is the arbiter's own decision."""
        verdict = replace(self, review=review, disputed=disputed, reason_before_review=None)
        if self.reason_before_review is not None:
            reason = self.reason_before_review
            verdict = replace(verdict, status="verified", reason=reason, answer=self.proposal, proposal=None)
        if verdict.status != "verified" or verdict.review_state in ("unreviewed", "accepted"):
            return verdict
        return replace(
            verdict,
            status="manual_review",
            reason=_OVERTURNED if review else _DISPUTED,
            answer=None,
            proposal=verdict.answer,
            reason_before_review=verdict.reason,
        )

    def __repr__(self) -> str:
        return f"<Verdict {self.status}: {self.answer or self.reason}>"


AnyVerdict = TypeVar("AnyVerdict", bound=VerdictRecord)


def _describe_support(facts: dict[str, ResolvedFact]) -> str:
    """Return the reason of a verified verdict: where its evidence is, and which other values lost."""
    places = []
    overruled = []
    for fact in facts.values():
        leader, *rivals = fact.candidates
        places += [evidence.place for evidence in leader.finding.evidence]
        overruled += [f"“{format_value(rival.value):.60}”" for rival in rivals]
    reason = f"supported by {'; '.join(dict.fromkeys(places))}"
    if overruled:
        reason += f"; preferred to {', '.join(overruled)}"
    return reason
