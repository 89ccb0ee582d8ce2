"""What a lookup returns."""

from dataclasses import dataclass
from typing import Any, Literal

from workbench.cache.history import Cost
from workbench.cache.review import Review
from workbench.config.state import Lifetime
from workbench.tracing import Span

Tier = Literal["exact", "semantic", "joined"]
CAUSES = {
    "new": "nothing similar is stored",
    "differs": "a similar question differs",
    "expired": "the answer expired",
    "changed": "the state changed",
    "version": "the version is unknown",
    "live": "live state",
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
    """On a miss `answer` is None from `get`, and the fresh answer from `ask`.

    `matched` is the stored question that answered. `similarity` is that question's, or on a miss the best
    candidate's. `cost` is what the answer took to compute: saved on a hit, spent on a miss. `cause` is a miss's
    key in `CAUSES`. `expires` is a Unix time.
    """

    question: str
    hit: bool
    reason: str
    trace: Span
    answer: Any = None
    matched: str | None = None
    similarity: float | None = None
    tier: Tier | None = None
    reviews: tuple[Review, ...] = ()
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

    @property
    def seconds(self) -> float:
        return self.trace.seconds

    def __bool__(self) -> bool:
        return self.hit

    def __repr__(self) -> str:
        return f"<{'Stale hit' if self.stale else 'Hit' if self.hit else 'Miss'}: {self.reason}>"
