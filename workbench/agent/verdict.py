"""What the agent returns."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, NamedTuple

from workbench.agent.arbiter import Fact, arbitrate, filled
from workbench.agent.checking import Checker
from workbench.agent.evidence import CALCULATION, Claim, Evidence, Value, shown
from workbench.config.agent import Arbiter, Intent
from workbench.retrieval.documents import content_hash
from workbench.tracing import Span

Status = Literal["verified", "manual_review", "needs_clarification"]


class Review(NamedTuple):
    """A person's word on a verdict. `answer` is theirs, if they gave one."""

    accepted: bool
    answer: str | None = None
    reviewer: str | None = None


@dataclass(frozen=True, slots=True, repr=False)
class Verdict:
    """ "Verified" means supported by these sources under these rules. Only then is there an `answer`.

    Under review, `proposal` is what the best evidence would have given. `claims` are all that the tools found, refused
    or not, and `facts` how the arbiter ranked them. `known` holds the slots, `question`, `user` and `today`.
    """

    status: Status
    reason: str
    known: dict[str, Value]
    trace: Span
    answer: str | None = None
    proposal: str | None = None
    intent: Intent | None = None
    arbiter: Arbiter | None = None
    claims: tuple[Claim, ...] = ()
    facts: dict[str, Fact] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    cached: bool = False
    id: int | None = None
    review: Review | None = None

    @property
    def question(self) -> str:
        return shown(self.known["question"])

    @property
    def user(self) -> str | None:
        return shown(self.known["user"]) or None

    @property
    def evidence(self) -> tuple[Evidence, ...]:
        """What supports the answer. Under review, all that passed the checks, the other side of a conflict too."""
        most = 1 if self.status == "verified" else None
        claims = (claim for fact in self.facts.values() for side in fact.positions[:most] for claim in side.claims)
        cited = (one for claim in claims for one in claim.finding.evidence)
        return tuple({(one.source, one.row, one.start, one.quote): one for one in cited}.values())

    @property
    def confidence(self) -> float:
        """The weakest fact's freshness x confidence."""
        return min((fact.positions[0].score if fact.positions else 0.0 for fact in self.facts.values()), default=0.0)

    @property
    def key(self) -> str | None:
        """The intent's business key, such as order:48213."""
        return filled(self.intent.key, self.known) if self.intent and self.intent.key else None

    @property
    def version(self) -> str:
        """The version of the state behind the verdict: it changes when a cited file or row does."""
        return content_hash("".join(sorted({one.hash for one in self.evidence if one.source != CALCULATION})))[:16]

    def judged(self, rules: Arbiter | None = None, checker: Checker | None = None) -> "Verdict":
        """The same claims before the arbiter, under other rules or after a fresh check. No tool or model runs."""
        rules = rules or self.arbiter
        if self.intent is None or rules is None:
            return self
        needs = self.intent.needs()
        claims = tuple(checker.checked(claim, needs[claim.fact]) for claim in self.claims) if checker else self.claims
        answer, problem, facts = arbitrate(self.intent, self.known, claims, rules)
        return replace(
            self,
            status="manual_review" if problem else "verified",
            reason=problem or _support(facts),
            answer=None if problem else answer,
            proposal=answer if problem else None,
            arbiter=rules,
            claims=claims,
            facts=facts,
        )

    def under(self, review: Review | None) -> "Verdict":
        """With a person's word on it. What was overturned is not verified."""
        if self.status != "verified" or review is None or review.accepted:
            return replace(self, review=review)
        reason = "a reviewer overturned this answer"
        return replace(self, status="manual_review", reason=reason, answer=None, proposal=self.answer, review=review)

    def save(self, file: str | os.PathLike[str]) -> Path:
        """Write the whole trace as JSON, for `workbench.recheck`."""
        from workbench.agent.saved import save

        return save(self, Path(file))

    def __repr__(self) -> str:
        return f"<Verdict {self.status}: {self.answer or self.reason}>"


def _support(facts: dict[str, Fact]) -> str:
    places = (one.place for fact in facts.values() for one in fact.positions[0].claims[0].finding.evidence)
    overruled = [f"“{shown(rival.value):.60}”" for fact in facts.values() for rival in fact.positions[1:]]
    return f"supported by {'; '.join(dict.fromkeys(places))}" + (f"; outranks {', '.join(overruled)}" * bool(overruled))
