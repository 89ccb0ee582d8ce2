"""What a cache needs from its storage, and the records that it keeps there."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from workbench.cache.history import Cost, Counts, Lookup
from workbench.cache.labels import Pair
from workbench.cache.scope import Scope, digest
from workbench.errors import StoreError
from workbench.text.normal import normalise
from workbench.vectors import Vectors, cosines

UNRATED = 0.8  # the confidence of an entry that has none of its own
_HALF_LIFE = 7 * 86_400
EVERYTHING = "*"  # a mark that every answer carries


def standing_of(confidence: float | None) -> float:
    """Seconds to add to the time of last use, so that this sum orders entries as confidence x recency does."""
    return 0.0 if confidence is None else _HALF_LIFE * math.log2(max(confidence, 0.01) / UNRATED)


def marks_of(keys: Sequence[str], tags: Sequence[str]) -> tuple[str, ...]:
    return tuple({f"key:{key.casefold()}" for key in keys} | {f"tag:{tag}" for tag in tags})


class NewEntry(NamedTuple):
    wording: bytes  # the digest of the normalised question
    question: str
    answer: str  # JSON
    language: str  # empty for a question that is only ever matched exactly
    space: str
    vector: Vectors | None
    created: float  # when the work on the answer began
    expires: float | None
    cost: Cost = Cost()
    subject: str = ""
    state: str = ""  # the versions of its keys
    template: str | None = None  # entries with one template share a vector
    marks: tuple[str, ...] = ()
    confidence: float | None = None


class Entry(NamedTuple):
    id: int
    question: str
    answer: str  # JSON
    cost: Cost
    created: float
    expires: float | None
    confidence: float | None
    subject: str
    state: str

    @classmethod
    def of(cls, row: Sequence[Any]) -> "Entry":
        """From a row that starts with these fields, the cost's three spelt out."""
        return cls(row[0], row[1], row[2], Cost(*row[3:6]), *row[6:11])

    def weight(self, now: float) -> float:
        """Confidence x recency. Age counts in whole days, so that a replay chooses as the live cache did."""
        days = max(0.0, now - self.created) // 86_400
        return float(2 ** ((standing_of(self.confidence) - days * 86_400) / _HALF_LIFE))


class Filed(NamedTuple):
    """An entry with all that it is filed under. `supported` says that a check once found it in the sources."""

    entry: Entry
    scope: Scope
    language: str
    template: str | None
    marks: tuple[str, ...]
    supported: bool
    vector: Vectors | None

    def anew(self, space: str = "") -> NewEntry:
        """To be stored again. `space` is that of its vector."""
        entry = self.entry
        texts = digest(normalise(entry.question)), entry.question, entry.answer, self.language, space
        filing = entry.subject, entry.state, self.template, self.marks, entry.confidence
        return NewEntry(*texts, self.vector, entry.created, entry.expires, entry.cost, *filing)


class Neighbour(NamedTuple):
    entry: Entry
    vector: Vectors


class Search(NamedTuple):
    """`embed` supplies the vectors of entries that were stored under another embedder."""

    subject: str
    language: str
    space: str
    vector: Vectors
    most: int
    embed: Callable[[Sequence[str]], list[Vectors]]


def nearest_of(near: list[Neighbour], search: Search) -> list[Neighbour]:
    """The nearest by their true vectors, of those that an approximate index found."""
    if not near:
        return near
    similarities = cosines(np.array([vector for _, vector in near]), search.vector)
    return [near[at] for at in sorted(range(len(near)), key=lambda at: -similarities[at])[: search.most]]


class Selection(NamedTuple):
    """The entries that meet all of these. `text` is looked for in the question and the answer. `model` may
    leave out an endpoint's address or a function's digest."""

    marks: tuple[str, ...] = ()
    model: str | None = None
    user: str | None = None
    ids: tuple[int, ...] | None = None
    text: str | None = None


def mentions(question: str, answer: str, text: str) -> bool:
    """Whatever the letter case. `answer` is JSON."""
    value = json.loads(answer)
    said = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.casefold() in f"{question}\n{said}".casefold()


class Guard(NamedTuple):
    """Store an answer only if none of its marks was invalidated after `since`, and no newer one is there.
    It takes over the tags of what it replaces."""

    since: int
    marks: tuple[str, ...]
    replaces: int | None = None


class Room(NamedTuple):
    """Entries that expired before `horizon` may go, and so do the weakest beyond `capacity`."""

    capacity: int
    now: float
    horizon: float


class Totals(NamedTuple):
    entries: int
    lookups: int
    exact_hits: int
    semantic_hits: int
    saved: Cost


class Superseded(StoreError):
    """A guard held."""


class Rebuilding(StoreError):
    """There is no index to search just now."""


class Claim(NamedTuple):
    """To make the call of this name. `guard` is that of the process that holds it."""

    name: str
    token: str
    text: str
    guard: Guard
    own: bool


class Relay(Protocol):
    """How the processes that share a store share their calls."""

    def claim(self, name: str, guard: Guard) -> Claim: ...

    def publish(self, claim: Claim, messages: Sequence[str], last: bool) -> bool:
        """It also renews the claim, or with `last` ends it. True if another process is listening."""

    def follow(self, claim: Claim) -> Iterator[str | None]:
        """All messages from the first, and None now and then while there is none, until the claim has ended."""


class Store(Protocol):
    """Safe to call from several threads. A write is durable when it returns. Failures raise `StoreError`."""

    place: str  # to show: it holds no password
    relay: Relay | None

    def exact(self, scope: Scope, wording: bytes, settings: bytes) -> list[tuple[Entry, float | None]]:
        """The entry with this wording, then the one that `settings` accepted it for, with their similarity.
        They may have expired."""

    def nearest(self, scope: Scope, search: Search, horizon: float) -> list[Neighbour]:
        """The nearest entries of the scope and subject that had not expired by `horizon`."""

    def put(self, scope: Scope, entries: Sequence[NewEntry], room: Room, guard: Guard | None = None) -> int | None:
        """Add all or none, in place of entries with the same wording. Returns the last one's id."""

    def accept(self, scope: Scope, wording: bytes, settings: bytes, entry: int, similarity: float) -> None:
        """Remember that a wording matched, for as long as its entry lives."""

    def retire(self, scope: Scope, subject: str, state: str, now: float) -> None:
        """Let the subject's entries of any other state expire now."""

    def entries(self, only: Selection, horizon: float, spaces: Mapping[str, str] | None = None) -> Iterator[Filed]:
        """Newest first. With `spaces`, one for each language, they come with the vectors that there are."""

    def remove(self, ids: Sequence[int]) -> None: ...

    def announce(self, marks: Sequence[str]) -> None:
        """Note an invalidation, for the answers that are being computed."""

    def revision(self) -> int:
        """The number of the last invalidation."""

    def invalidated(self, guard: Guard) -> bool: ...

    def rate(self, entry: int, confidence: float | None = None, supported: bool | None = None) -> None: ...

    def label(self, pair: Pair) -> None:
        """Keep a person's word on a match as a label. If it was wrong, forget the accepted wordings."""

    def labels(self) -> list[Pair]: ...

    def refusals(self, stored: Sequence[str]) -> list[tuple[str, str]]:
        """For these stored questions, the (stored, asked) matches that were marked wrong."""

    def is_new_version(self, model: str, version: str, only: bool) -> bool:
        """Note a model's version. True if it had others and not this one. With `only`, those are forgotten."""

    def record(self, lookup: Lookup, keep: int) -> None:
        """Note a lookup, and keep the last `keep`. This write and `count` alone may be delayed, and never fail."""

    def count(self, counts: Counts) -> None: ...

    def counts(self, step: int, since: float) -> dict[int, dict[str, float]]:
        """For each period of `step` seconds, by its start."""

    def flush(self) -> None: ...

    def prepare(self) -> None:
        """Wait for any index that is being built."""

    def questions(self) -> list[str]:
        """The questions in the history, oldest first."""

    def totals(self, now: float) -> Totals: ...

    def confidence(self, now: float) -> tuple[int, float]:
        """How many entries have a confidence, and its sum."""

    def clear(self, history: bool) -> int: ...

    def close(self) -> None: ...
