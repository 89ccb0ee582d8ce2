"""What the agent returns."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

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
class Verdict:
    """ "Verified" means supported by these sources under these rules. Only then is there an `answer`.

    Under review, `proposal` is what the best evidence would have given. `claims` are all that the tools found, refused
    or not, and `facts` how the arbiter ranked them. `known` holds the slots, `question`, `user` and `today`.

    A verdict does not change. `review`, `disputed` and `review_state` are as of the time when it was returned.
    `reason_before_review` is set when a review took the status "verified" away. `journal_folder` is where later
    reviews of the verdict are found.
    """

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
        return format_value(self.known["question"])

    @property
    def user(self) -> str | None:
        return format_value(self.known["user"]) or None

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """What supports the answer. Under review it has both sides of a conflict, or else the closest passages."""
        verified = self.status == "verified"
        claims: list[Claim] = []
        for fact in self.facts.values():
            for position in fact.candidates[:1] if verified else fact.candidates:
                claims += position.claims
            if not verified and not fact.candidates:
                claims += fact.unverified
        cited = (one for claim in claims for one in claim.finding.evidence)
        return tuple({(one.source, one.row, one.start, one.quote): one for one in cited}.values())

    @property
    def confidence(self) -> float:
        """The weakest fact's freshness x confidence."""
        return min((fact.candidates[0].score if fact.candidates else 0.0 for fact in self.facts.values()), default=0.0)

    @property
    def key(self) -> str | None:
        """The intent's business key, such as order:48213."""
        return fill_template(self.intent.key, self.known) if self.intent and self.intent.key else None

    @property
    def version(self) -> str:
        """The version of the state behind the verdict: it changes when a cited file or row does."""
        return content_hash("".join(sorted({one.hash for one in self.evidence if one.source != CALCULATION})))[:16]

    def arbitrated(self, rules: ArbiterSettings | None = None, checker: EvidenceVerifier | None = None) -> "Verdict":
        """The same claims before the arbiter, under other rules or after a fresh check. No tool or model runs.

        The review state stays, so an overturned answer is not verified under any rules.
        """
        rules = rules or self.arbiter
        if self.intent is None or rules is None:
            return self
        needs = self.intent.needs()
        claims = tuple(checker.checked(claim, needs[claim.fact]) for claim in self.claims) if checker else self.claims
        answer, problem, facts = arbitrate(self.intent, self.known, claims, rules)
        judged = replace(
            self,
            reason_before_review=None,
            status="manual_review" if problem else "verified",
            reason=problem or _support(facts),
            answer=None if problem else answer,
            proposal=answer if problem else None,
            arbiter=rules,
            claims=claims,
            facts=facts,
        )
        return judged.with_review(self.review, disputed=self.disputed)

    def with_review(self, review: Review | None, *, disputed: bool = False) -> "Verdict":
        """Return the verdict in another review state. `under(None)` is the arbiter's own decision."""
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

    def save(self, file: str | os.PathLike[str]) -> Path:
        """Write the whole trace as JSON, in its present review state, for `workbench.recheck`."""
        from workbench.agent.saved_traces import save

        return save(self, Path(file))

    def __repr__(self) -> str:
        return f"<Verdict {self.status}: {self.answer or self.reason}>"


def _support(facts: dict[str, ResolvedFact]) -> str:
    places = (one.place for fact in facts.values() for one in fact.candidates[0].claims[0].finding.evidence)
    overruled = [f"“{format_value(rival.value):.60}”" for fact in facts.values() for rival in fact.candidates[1:]]
    return f"supported by {'; '.join(dict.fromkeys(places))}" + (f"; outranks {', '.join(overruled)}" * bool(overruled))
