"""What a cache needs from its storage, and the records that it keeps there."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from workbench.cache.scope import Scope
from workbench.vectors import Vectors


class Cost(NamedTuple):
    """What computing an answer took, and so what a hit on it saves."""

    seconds: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0


class NewEntry(NamedTuple):
    wording: bytes  # the digest of the normalised question
    question: str
    answer: str  # JSON
    language: str  # empty for a question that is only ever matched exactly
    space: str
    vector: Vectors | None
    expires: float | None
    cost: Cost


class Entry(NamedTuple):
    id: int
    question: str
    answer: str  # JSON
    cost: Cost

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Entry":
        """From a row that starts with these fields, the cost's three spelt out."""
        return cls(row[0], row[1], row[2], Cost(*row[3:6]))


class Neighbour(NamedTuple):
    entry: Entry
    vector: Vectors


class Search(NamedTuple):
    """`embed` supplies the vectors of entries that were stored under another embedder."""

    language: str
    space: str
    vector: Vectors
    most: int
    embed: Callable[[Sequence[str]], list[Vectors]]


class Lookup(NamedTuple):
    """One line of the history. `tier` is None for a miss."""

    time: float
    question: str
    tier: str | None
    entry: int | None
    seconds: float
    saved: Cost


class Totals(NamedTuple):
    entries: int
    lookups: int
    exact_hits: int
    semantic_hits: int
    saved: Cost


class Store(Protocol):
    """Safe to call from several threads. A write is durable when it returns. Failures raise `StoreError`."""

    def exact(self, scope: Scope, wording: bytes, settings: bytes, now: float) -> tuple[Entry, float | None] | None:
        """The live entry with this wording, or the one that `settings` accepted it for, with their similarity."""

    def nearest(self, scope: Scope, search: Search, now: float) -> list[Neighbour]:
        """The nearest live entries of the scope."""

    def put(self, scope: Scope, entries: Sequence[NewEntry], capacity: int, now: float, replaces: int | None) -> None:
        """Add all or none, in place of entries with the same wording and of the entry `replaces`."""

    def accept(self, scope: Scope, wording: bytes, settings: bytes, entry: int, similarity: float) -> None:
        """Remember that a wording matched, for as long as its entry lives."""

    def record(self, lookup: Lookup, keep: int) -> None:
        """Note a lookup, and keep the last `keep`. This write alone may be delayed."""

    def flush(self) -> None: ...

    def questions(self) -> list[str]:
        """The questions in the history, oldest first."""

    def totals(self, now: float) -> Totals: ...

    def clear(self, history: bool) -> int: ...

    def close(self) -> None: ...
