"""What a lookup returns."""

from dataclasses import dataclass
from typing import Any, Literal

from workbench.cache.review import Review
from workbench.cache.store import Cost
from workbench.tracing import Span


@dataclass(frozen=True, slots=True, repr=False)
class Result:
    """On a miss `answer` is None from `get`, and the fresh answer from `ask`.

    `matched` is the stored question that answered. `similarity` is that question's, or on a miss the best
    candidate's. `cost` is what the answer took to compute: saved on a hit, spent on a miss.
    """

    question: str
    hit: bool
    reason: str
    trace: Span
    answer: Any = None
    matched: str | None = None
    similarity: float | None = None
    tier: Literal["exact", "semantic"] | None = None
    reviews: tuple[Review, ...] = ()
    cost: Cost = Cost()  # noqa: RUF009 - a tuple
    stored: bool = False
    entry: int | None = None

    @property
    def seconds(self) -> float:
        return self.trace.seconds

    def __bool__(self) -> bool:
        return self.hit

    def __repr__(self) -> str:
        return f"<{'Hit' if self.hit else 'Miss'}: {self.reason}>"
