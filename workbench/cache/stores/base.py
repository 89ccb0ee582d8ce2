"""The interface between a cache and its storage, and the records that pass through it.

Three terms recur. A *question digest* is the hash of a normalised question. A *subject* is the business keys that rules
found in a question. A *mark* is a string by which an entry can be invalidated, such as "key:order:7" or "tag:faq".
"""

import json
import math
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from workbench._core.vectors import Vectors, cosines
from workbench.cache.scope import Owner, Scope, digest
from workbench.cache.stores.counters import Cost, Counts, LookupRecord
from workbench.cache.stores.labels import Pair
from workbench.errors import StoreError
from workbench.text.normalize import normalise

DEFAULT_CONFIDENCE = 0.8
EVERYTHING = "*"  # Every answer carries this mark.
_DAY = 86_400
_HALF_LIFE = 7 * _DAY


def eviction_offset(confidence: float | None) -> float:
    """Return the seconds to add to an entry's last use, so that the sum orders entries as confidence x recency does."""
    if confidence is None:
        return 0.0
    return _HALF_LIFE * math.log2(max(confidence, 0.01) / DEFAULT_CONFIDENCE)


def marks_of(keys: Sequence[str], tags: Sequence[str]) -> tuple[str, ...]:
    """Return the marks of these business keys and tags."""
    return tuple({f"key:{key.casefold()}" for key in keys} | {f"tag:{tag}" for tag in tags})


class NewEntry(NamedTuple):
    """An entry to be written. The fields that it shares with `Entry` are described there."""

    question_digest: bytes
    question: str
    answer: str
    language: str  # It is empty for a question that is only matched exactly.
    space: str  # It names the embedder that made the vector.
    vector: Vectors | None
    created: float
    expires: float | None
    cost: Cost = Cost()
    subject: str = ""
    state: str = ""
    template: str | None = None  # Entries with the same template share one vector.
    marks: tuple[str, ...] = ()
    confidence: float | None = None
    lifetime: str | None = None
    function: str | None = None


class Entry(NamedTuple):
    """A stored answer, as a lookup reads it. Times are Unix times."""

    id: int
    question: str
    answer: str  # It is JSON.
    cost: Cost
    created: float  # It is when the work on the answer began.
    expires: float | None
    confidence: float | None
    subject: str
    state: str  # It holds the versions of the business keys.
    lifetime: str | None  # It is a lifetime class, "default" or "explicit". Release 0.3 stored none.
    function: str | None  # It is the digest of the code that computed the answer, if no model was named.

    def weight(self, now: float) -> float:
        """Return confidence x recency. Age counts in whole days, so that a replay chooses as the live cache did."""
        days = max(0.0, now - self.created) // _DAY
        return float(2 ** ((eviction_offset(self.confidence) - days * _DAY) / _HALF_LIFE))


class EntryRecord(NamedTuple):
    """An entry with everything that it is indexed by. `supported` says that a recheck once found it in the sources."""

    entry: Entry
    scope: Scope
    language: str
    template: str | None
    marks: tuple[str, ...]
    supported: bool
    vector: Vectors | None

    def as_new_entry(self, space: str = "") -> NewEntry:
        """Return the entry in the form in which it can be written again. `space` is that of its vector."""
        entry = self.entry
        return NewEntry(
            question_digest=digest(normalise(entry.question)),
            question=entry.question,
            answer=entry.answer,
            language=self.language,
            space=space,
            vector=self.vector,
            created=entry.created,
            expires=entry.expires,
            cost=entry.cost,
            subject=entry.subject,
            state=entry.state,
            template=self.template,
            marks=self.marks,
            confidence=entry.confidence,
            lifetime=entry.lifetime,
            function=entry.function,
        )


class Neighbour(NamedTuple):
    """An entry that a vector search found."""

    entry: Entry
    vector: Vectors


class VectorQuery(NamedTuple):
    """A search for the `limit` nearest entries. `embed` makes vectors for entries stored under another embedder."""

    subject: str
    language: str
    space: str
    vector: Vectors
    limit: int
    embed: Callable[[Sequence[str]], list[Vectors]]


def rerank_exactly(neighbours: list[Neighbour], query: VectorQuery) -> list[Neighbour]:
    """Return the nearest by their true vectors, of the entries that an approximate index found."""
    if not neighbours:
        return neighbours
    similarities = cosines(np.array([neighbour.vector for neighbour in neighbours]), query.vector)
    order = sorted(range(len(neighbours)), key=lambda index: -similarities[index])
    return [neighbours[index] for index in order[: query.limit]]


class EntryFilter(NamedTuple):
    """Selects the entries that meet all the given conditions.

    `text` is searched in the question and the answer. `model` may omit an endpoint's address or a function's digest.
    """

    marks: tuple[str, ...] = ()
    model: str | None = None
    user: str | None = None
    ids: tuple[int, ...] | None = None
    text: str | None = None


def mentions(question: str, answer: str, text: str) -> bool:
    """Return whether the question or the JSON answer contains `text`, in any letter case."""
    value = json.loads(answer)
    answer_text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.casefold() in f"{question}\n{answer_text}".casefold()


class WritePrecondition(NamedTuple):
    """Allows a write only if none of `marks` was invalidated after revision `since`, and no newer answer exists.

    The new entry replaces the entry `replaces`, and inherits its tags.
    """

    since: int
    marks: tuple[str, ...]
    replaces: int | None = None


class EvictionLimits(NamedTuple):
    """A write may delete entries that expired before `horizon`, and the lowest-weighted ones beyond `capacity`."""

    capacity: int
    now: float
    horizon: float


class Totals(NamedTuple):
    """The live entries, and the lookups, hits and savings since the history was last cleared."""

    entries: int
    lookups: int
    exact_hits: int
    semantic_hits: int
    saved: Cost


class PreconditionFailed(StoreError):
    """A `WritePrecondition` did not hold, so nothing was written."""


class IndexRebuilding(StoreError):
    """There is no vector index to search at the moment."""


class Lease(NamedTuple):
    """The right of one process to make the upstream call `name`. `own` says whether this process holds it."""

    name: str
    token: str
    text: str
    precondition: WritePrecondition
    own: bool


class CallRelay(Protocol):
    """Lets the processes that share a store share their upstream calls and small values."""

    def acquire(self, name: str, precondition: WritePrecondition) -> Lease:
        """Take the lease for a call, or return the lease that another process holds."""

    def publish(self, lease: Lease, messages: Sequence[str], last: bool) -> bool:
        """Send messages and renew the lease, or with `last` release it. Return whether another process listens."""

    def follow(self, lease: Lease) -> Iterator[str | None]:
        """Yield all messages from the first until the lease ends, and None at intervals while there is no message."""

    def compare_and_set(self, name: str, old: str, new: str, seconds: float) -> str | None:
        """Set a shared value for `seconds` if it is still `old`, and return None. Otherwise return its value."""


class Store(Protocol):
    """Storage for one cache. It is thread-safe, a write is durable when it returns, and failures raise `StoreError`."""

    place: str  # It is the folder or URL to show, and holds no password.
    relay: CallRelay | None

    def exact(self, scope: Scope, question_digest: bytes, settings: bytes) -> list[tuple[Entry, float | None]]:
        """Return the entry for this question, then the one accepted for it under `settings` with their similarity.

        The entries may have expired.
        """

    def nearest(self, scope: Scope, query: VectorQuery, horizon: float) -> list[Neighbour]:
        """Return the nearest entries of the scope and subject that had not expired by `horizon`."""

    def put(
        self,
        scope: Scope,
        entries: Sequence[NewEntry],
        limits: EvictionLimits,
        precondition: WritePrecondition | None = None,
    ) -> int | None:
        """Write all entries or none, replacing those with the same question. Return the id of the last one."""

    def accept(self, scope: Scope, question_digest: bytes, settings: bytes, entry: int, similarity: float) -> None:
        """Remember that a rewording matched an entry, for as long as the entry lives."""

    def expire_other_states(self, scope: Scope, subject: str, state: str, now: float) -> None:
        """Let the subject's entries expire now, unless they were stored under `state`."""

    def entries(
        self, only: EntryFilter, horizon: float, spaces: Mapping[str, str] | None = None
    ) -> Iterator[EntryRecord]:
        """Yield entries, newest first. With `spaces`, one for each language, they come with their stored vectors."""

    def remove(self, ids: Sequence[int]) -> None:
        """Delete entries."""

    def log_invalidation(self, marks: Sequence[str]) -> None:
        """Record an invalidation, so that answers which are being computed for these marks are not stored."""

    def revision(self) -> int:
        """Return the number of the last invalidation."""

    def invalidated(self, precondition: WritePrecondition) -> bool:
        """Return whether one of the marks was invalidated after the precondition's revision."""

    def rate(self, entry: int, confidence: float | None = None, supported: bool | None = None) -> None:
        """Set an entry's confidence, or whether the sources support it."""

    def label(self, pair: Pair) -> None:
        """Keep a label. If it says that a match was wrong, block that match and forget all accepted rewordings."""

    def labels(self) -> list[Pair]:
        """Return all labels."""

    def blocked_matches(self, stored: Sequence[str]) -> list[tuple[str, str]]:
        """Return the (stored, asked) matches of these stored questions that were marked wrong."""

    def set_rejected(self, scope: Scope, question: str, answer_digest: bytes, rejected: bool) -> None:
        """Remember that an answer to a question was marked wrong, or forget that."""

    def rejections(self, scope: Scope, answer_digest: bytes) -> list[str]:
        """Return the questions of this scope for which this answer was marked wrong."""

    def record_author(self, owner: Owner, questions: Collection[str]) -> None:
        """Remember who asked questions that labels or rejections will keep, so that `erase_user` can find them."""

    def delete_history(self, owner: Owner) -> None:
        """Delete a user's lookups, and those whose user is unknown. An owner without a tenant means every tenant."""

    def erase_user(self, owner: Owner, questions: Collection[str]) -> Collection[str]:
        """Delete a user's history, and the labels and rejections of questions that only this user is known to ask.

        `questions` are those of the user's entries. Return the questions whose labels were deleted.
        """

    def is_new_version(self, model: str, version: str, only: bool) -> bool:
        """Record a model's version. Return True if it had others and not this one. `only` forgets the others."""

    def record(self, lookup: LookupRecord, keep: int) -> None:
        """Add a lookup to the history, and keep the last `keep`. The write may be delayed, and never fails."""

    def count(self, counts: Counts) -> None:
        """Add to named counters. The write may be delayed, and never fails."""

    def counts(self, step: int, since: float) -> dict[int, dict[str, float]]:
        """Return the counters for each period of `step` seconds, by the period's start."""

    def flush(self) -> None:
        """Write the delayed lookups and counters now."""

    def wait_for_indexes(self) -> None:
        """Wait for any vector index that is being built."""

    def questions(self) -> list[str]:
        """Return the questions in the history, oldest first."""

    def totals(self, now: float) -> Totals:
        """Return the all-time figures."""

    def confidence(self, now: float) -> tuple[int, float]:
        """Return how many live entries have a confidence, and its sum."""

    def clear(self, history: bool) -> int:
        """Delete all entries, and with `history` the lookups and counters too. Return the number of entries."""

    def close(self) -> None:
        """Write what is delayed, and release the connections."""
