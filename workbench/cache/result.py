"""What a lookup returns."""

from dataclasses import dataclass
from typing import Any, Literal

from workbench.cache.decision_record import CandidateReview
from workbench.cache.scope import Owner, Scope
from workbench.cache.stores.counters import Cost
from workbench.config.cache import Lifetime
from workbench.tracing import Span

Tier = Literal["exact", "semantic", "joined"]
CAUSES = {
    "new": "nothing similar is stored",
    "differs": "a similar question differs",
    "expired": "the answer expired",
    "changed": "the state changed",
    "version": "the version is unknown",
    "live": "the question is about live state",
    "personal": "the question is about personal data, and names no user",
    "action": "the question asks for an action",
    "random": "the question wants a new result each time",
    "failure": "the stored answer is an error",
    "function": "another function computed the stored answer",
    "policy": "a never-cache policy",
    "long": "a new long prompt",
    "refused": "marked wrong before",
    "refresh": "a refresh was asked for",
    "bypass": "the cache was bypassed",
    "degraded": "exact matches only",
    "fault": "a fault in the cache",
}


@dataclass(frozen=True, slots=True, repr=False)
class Result:
    """The outcome of `get` or `ask`. It is true for a hit.

    Attributes:
        question: The question that was asked.
        hit: Whether the answer came from the cache, or from another caller's upstream call.
        reason: What happened, as a sentence for people. Programs should read `tier`, `cause` and `not_stored`.
        trace: The timed steps of the request.
        answer: The answer. On a miss it is None from `get`, and the new answer from `ask`.
        matched: The stored question that answered.
        similarity: The cosine similarity to `matched`, or on a miss to the best candidate.
        tier: How a hit was found: "exact", "semantic", or "joined" for a shared call.
        reviews: The candidates that were considered, and what each stage found.
        cost: What the answer took to compute. It is saved on a hit, and spent on a miss.
        stored: Whether this call stored the answer.
        entry: The id of the entry that answered, or that was stored.
        cause: Why it is a miss, as a key of `CAUSES`.
        stale: Whether an outdated answer was served while it is refreshed.
        expires: When the entry expires, as a Unix time.
        lifetime: The lifetime class of a new answer.
        keys: The business keys of the question.
        model: The model in the scope.
        cut: Why a new answer is incomplete, if it is.
        finish_reason: The finish reason that an endpoint gave for an incomplete answer.
        not_stored: Why a new answer was not stored, if there is more to say than `reason` said of the miss.
        scope: The scope of the request. Feedback on the result applies to it.
        owner: The user and the tenant who asked.
    """

    question: str
    hit: bool
    reason: str
    trace: Span
    answer: Any = None
    matched: str | None = None
    similarity: float | None = None
    tier: Tier | None = None
    reviews: tuple[CandidateReview, ...] = ()
    cost: Cost = Cost()  # noqa: RUF009 - a tuple
    stored: bool = False
    entry: int | None = None
    cause: str | None = None
    stale: bool = False
    expires: float | None = None
    lifetime: Lifetime | None = None
    keys: tuple[str, ...] = ()
    model: str | None = None
    cut: str | None = None
    finish_reason: str | None = None
    not_stored: str | None = None
    scope: Scope | None = None
    owner: Owner | None = None

    @property
    def seconds(self) -> float:
        """How long the request took."""
        return self.trace.seconds

    def __bool__(self) -> bool:
        return self.hit

    def __repr__(self) -> str:
        return f"<{'Stale hit' if self.stale else 'Hit' if self.hit else 'Miss'}: {self.reason}>"
