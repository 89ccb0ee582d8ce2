"""The store in Redis. store.lua has the layout and does the work, and `Store` documents the methods."""

import json
import time
import weakref
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from workbench._core.progress import progress
from workbench._core.vectors import Vectors
from workbench.cache.scope import Owner, Scope, digest
from workbench.cache.stores.base import (
    EVERYTHING,
    CallRelay,
    Entry,
    EntryFilter,
    EntryRecord,
    EvictionLimits,
    Neighbour,
    NewEntry,
    PreconditionFailed,
    Totals,
    VectorQuery,
    WritePrecondition,
    eviction_offset,
    marks_of,
    mentions,
    rerank_exactly,
)
from workbench.cache.stores.counters import ALL_TIME_COUNTERS, COUNTER_RETENTION, Cost, CounterBatch, CounterBuffer
from workbench.cache.stores.labels import Pair
from workbench.cache.stores.redis.connection import LOCAL_CACHE_SECONDS, RedisConnection, RedisUnreachable
from workbench.cache.stores.redis.relay import RedisRelay
from workbench.errors import StoreError, warn_once

_LOCAL_CACHE_SIZE = 1024
_BATCH = 500  # Entries for one script call, during which Redis serves nobody else.
_LANGUAGES = ("english", "multilingual", "")

ExactMatches = list[tuple[Entry, float | None]]


class _LocalCache(NamedTuple):
    """Exact matches that were read at `epoch`, and may be served until the monotonic time `until`."""

    epoch: int
    until: float
    matches: dict[bytes, ExactMatches]


class RedisStore:
    """Keeps a cache in Redis.

    Exact hits are served from this process's memory for a short time after Redis last said that nothing had changed.
    Whoever changes a hit waits for that time before returning, so no process serves the old answer afterwards.
    """

    def __init__(self, url: str) -> None:
        self.connection = RedisConnection(url)
        self.place = self.connection.place
        self.relay: CallRelay | None = RedisRelay(self.connection)
        self._run = self.connection.run
        self._local = _LocalCache(0, 0.0, {})
        counters = CounterBuffer(partial(_write_counters, self.connection))
        self.record = counters.record
        self.count = counters.count
        self.flush = counters.flush
        self._close = weakref.finalize(self, _close, self.connection, counters)
        try:
            self.revision()
        except RedisUnreachable as error:
            warn_once(f"{error}: nothing is cached until it answers")

    def exact(self, scope: Scope, question_digest: bytes, settings: bytes) -> ExactMatches:
        name = scope.digest + question_digest + settings
        started = time.monotonic()
        local = self._local
        if started < local.until and (matches := local.matches.get(name)):
            expires = matches[0][0].expires
            if expires is None or expires > time.time():
                return matches
        wording = (scope.digest + question_digest).hex()
        epoch, own, accepted, similarity = self._run("exact", wording=wording, settings=settings.hex())
        matches = []
        if own:
            matches.append((_record(own).entry, None))
        if accepted:
            matches.append((_record(accepted).entry, float(similarity)))
        local = self._local
        kept = local.matches if int(epoch) == local.epoch and len(local.matches) < _LOCAL_CACHE_SIZE else {}
        kept[name] = matches
        self._local = _LocalCache(int(epoch), started + LOCAL_CACHE_SECONDS, kept)
        return matches

    def nearest(self, scope: Scope, query: VectorQuery, horizon: float) -> list[Neighbour]:
        partition = _partition(scope, query.subject, query.language)
        vector = query.vector.astype(np.float32).tobytes()
        neighbours = self._index_and_search(partition, query.space, query.embed, horizon, vector, limit=2 * query.limit)
        return rerank_exactly(neighbours, query)

    def _index_and_search(
        self,
        partition: str,
        space: str,
        embed: Callable[[Sequence[str]], list[Vectors]] | None,
        horizon: float,
        *query: bytes,
        limit: int = 0,
    ) -> list[Neighbour]:
        """The few newest entries of a partition are compared here. More of them enter its vector set first."""
        while True:
            reply = self._run("nearest", *query, part=partition, space=space, limit=limit, horizon=_exactly(horizon))
            if reply == b"again":
                continue
            newest = reply[0] and reply[0].decode()
            records = list(map(_record, reply[1]))
            missing = [record.template or record.entry.question for record in records if record.vector is None]
            if missing and embed is None:
                return []
            embedded = iter(embed(missing) if embed and missing else ())
            vectors = [next(embedded) if record.vector is None else record.vector for record in records]
            if missing or newest:
                both = (form.tobytes() for vector in vectors for form in (vector, vector.astype(np.float32)))
                ids = [str(record.entry.id) for record in records]
                self._run("write_vectors", *both, part=partition, space=space, ids=ids, newest=newest)
            if not newest:
                return [Neighbour(record.entry, vector) for record, vector in zip(records, vectors, strict=True)]

    def put(
        self,
        scope: Scope,
        entries: Sequence[NewEntry],
        limits: EvictionLimits,
        precondition: WritePrecondition | None = None,
    ) -> int | None:
        last_id = None
        size = 0
        starts = range(0, len(entries), _BATCH)
        for start in progress(starts, "Storing") if len(starts) > 1 else starts:
            batch = entries[start : start + _BATCH]
            last_id, size = self._run(
                "put",
                *(b"" if new.vector is None else new.vector.tobytes() for new in batch),
                entries=[_entry_arguments(scope, new) for new in batch],
                precondition=precondition and _precondition_arguments(precondition),
                now=limits.now,
                horizon=_exactly(limits.horizon),
            )
            if last_id is None:
                raise PreconditionFailed(size.decode())
            for language, space in {(new.language, new.space) for new in batch if len(batch) > 1 and new.space}:
                self._index_and_search(_partition(scope, "", language), space, None, limits.horizon)
        if last_id and size > limits.capacity:
            self.flush()
            keep = limits.capacity - limits.capacity // 1000
            with suppress(StoreError):  # The entries are stored, and the next put tries again.
                while evicted := self._run("evict", keep=keep, spared=last_id.decode()):
                    self.count({"evicted": evicted})
        return last_id and int(last_id)

    def accept(self, scope: Scope, question_digest: bytes, settings: bytes, entry: int, similarity: float) -> None:
        value = f"{settings.hex()} {entry} {similarity!r}"
        self._run("accept", id=str(entry), wording=(scope.digest + question_digest).hex(), value=value)

    def expire_other_states(self, scope: Scope, subject: str, state: str, now: float) -> None:
        partitions = [_partition(scope, subject, language) for language in _LANGUAGES]
        self._run("expire_other_states", parts=partitions, state=state, now=_exactly(now))
        self._local = _LocalCache(0, 0.0, {})

    def entries(
        self, only: EntryFilter, horizon: float, spaces: Mapping[str, str] | None = None
    ) -> Iterator[EntryRecord]:
        ids = None if only.ids is None else [str(entry_id) for entry_id in sorted(only.ids, reverse=True)]
        index = f"m:{only.marks[0]}" if only.marks else "all"
        before = "+inf"
        while before:
            last, rows = self._run("page", ids=ids, set=index, before=before, spaces=dict(spaces or {}))
            for record in map(_record, rows):
                if (record.entry.expires or float("inf")) > horizon and _meets(record, only):
                    yield record
            before = f"({last.decode()}" if last and ids is None else ""

    def remove(self, ids: Sequence[int]) -> None:
        self._remove(ids)
        if ids:
            self.connection.wait_until_durable()

    def _remove(self, ids: Sequence[int]) -> None:
        for start in range(0, len(ids), _BATCH):
            self._run("remove", ids=[str(entry_id) for entry_id in ids[start : start + _BATCH]])

    def log_invalidation(self, marks: Sequence[str]) -> None:
        self._run("log_invalidation", marks=list(marks))

    def revision(self) -> int:
        return int(self._run("revision"))

    def invalidated(self, precondition: WritePrecondition) -> bool:
        return bool(self._run("invalidated", **_precondition_arguments(precondition)))

    def rate(self, entry: int, confidence: float | None = None, supported: bool | None = None) -> None:
        self._run(
            "rate",
            id=str(entry),
            standing=eviction_offset(confidence),
            confidence=_exactly(confidence) or None,
            supported=None if supported is None else int(supported),
        )

    def label(self, pair: Pair) -> None:
        self._write_label(pair, label=json.dumps(pair), block=pair.refuses)
        if pair.refuses:
            self.connection.wait_until_durable()

    def _write_label(self, pair: Pair, label: str | None, block: bool) -> None:
        name = digest(repr((pair.a, pair.b))).hex()
        self._run("label", pair=name, label=label, stored=digest(pair.a).hex(), asked=pair.b, block=block)

    def labels(self) -> list[Pair]:
        return sorted(Pair(*json.loads(label)) for label in self._read("hvals", "labels"))

    def blocked_matches(self, stored: Sequence[str]) -> list[tuple[str, str]]:
        sets = self._run("members", names=[f"refused:{digest(text).hex()}" for text in stored])
        return [(text, asked.decode()) for text, members in zip(stored, sets, strict=True) for asked in members]

    def set_rejected(self, scope: Scope, question: str, answer_digest: bytes, rejected: bool) -> None:
        self._run("set_members", name=_rejections_name(scope, answer_digest), members=[question], present=rejected)

    def rejections(self, scope: Scope, answer_digest: bytes) -> list[str]:
        (questions,) = self._run("members", names=[_rejections_name(scope, answer_digest)])
        return [question.decode() for question in questions]

    def record_author(self, owner: Owner, questions: Collection[str]) -> None:
        rows = [json.dumps([question, *owner]) for question in questions]
        self._run("set_members", name=_authors_name(owner), members=rows, present=True)

    def delete_history(self, owner: Owner) -> None:
        self.flush()
        self._run("delete_history", user=owner.user, tenant=owner.tenant, now=_exactly(time.time()))

    def erase_user(self, owner: Owner, questions: Collection[str]) -> Collection[str]:
        self.flush()
        authored = [row for rows in self._sets("authors:").values() for row in rows]
        own_rows = []
        private = set(questions)
        shared = set()
        for row in (*authored, *self._read("lrange", "history", 0, -1)):
            question, user, tenant = json.loads(row)
            if user == owner.user and owner.tenant in (None, tenant):
                private.add(question)
                own_rows.append(row)
            else:
                shared.add(question)
        private -= shared
        for pair in self.labels():
            if pair.a in private or pair.b in private:
                self._write_label(pair, label=None, block=False)
        for name, rejected in self._sets("rejected:").items():
            if members := list(private.intersection(rejected)):
                self._run("set_members", name=name, members=members, present=False)
        self._run("set_members", name=_authors_name(owner), members=list({*own_rows} & {*authored}), present=False)
        self.delete_history(owner)
        self._delete_discarded()
        self.connection.wait_until_durable()
        return private

    def _sets(self, prefix: str) -> dict[str, list[str]]:
        """Return the small sets in `meta` whose names start with `prefix`."""
        meta = f"{self.connection.prefix}meta"
        found = self.connection.use(lambda client: list(client.hscan_iter(meta, f"{prefix}*")))
        return {name.decode(): json.loads(members) for name, members in found}

    def _delete_discarded(self) -> None:
        while self._run("delete_discarded"):
            pass

    def is_new_version(self, model: str, version: str, only: bool) -> bool:
        return bool(self._run("model_version", model=model, version=version, only=only))

    def counts(self, step: int, since: float) -> dict[int, dict[str, float]]:
        self.flush()
        periods = self._run("counts", step=step, since=f"({since - step!r}")
        return {int(start): _numbers(counters) for start, counters in periods}

    def wait_for_indexes(self) -> None:
        """Return at once, because nothing is built in the background."""

    def _read(self, command: str, name: str, *arguments: object) -> Any:
        return self.connection.use(lambda client: getattr(client, command)(self.connection.prefix + name, *arguments))

    def questions(self) -> list[str]:
        self.flush()
        of_format_1 = [question.decode() for question in self._read("lrange", "questions", 0, -1)]
        return of_format_1 + [json.loads(row)[0] for row in self._read("lrange", "history", 0, -1)]

    def totals(self, now: float) -> Totals:
        self.flush()
        entries, counters = self._run("totals", now=_exactly(now))
        numbers = _numbers(counters)
        exact, semantic, seconds, *tokens = (numbers.get(name, 0) for name in ALL_TIME_COUNTERS)
        lookups = int(numbers.get("lookups", 0))
        return Totals(entries, lookups, int(exact), int(semantic), Cost(seconds, *map(int, tokens)))

    def confidence(self, now: float) -> tuple[int, float]:
        expired = set(self._read("zrangebyscore", "expiry", "-inf", now))
        rated = [float(value) for entry_id, value in self._read("hgetall", "rated").items() if entry_id not in expired]
        return len(rated), sum(rated)

    def clear(self, history: bool) -> int:
        self.flush()
        self.log_invalidation([EVERYTHING])
        removed = 0
        records = self.entries(EntryFilter(), 0)
        while ids := [record.entry.id for record in islice(records, _BATCH)]:
            self._remove(ids)
            removed += len(ids)
        self._delete_discarded()
        if history:
            self._run("clear_counters", steps=list(COUNTER_RETENTION))
        self.connection.wait_until_durable()
        return removed

    def close(self) -> None:
        self._close()


def _partition(scope: Scope, subject: str, language: str) -> str:
    return f"{scope.digest.hex()}:{digest(subject).hex() if subject else ''}:{language}"


def _rejections_name(scope: Scope, answer_digest: bytes) -> str:
    return f"rejected:{(scope.digest + answer_digest).hex()}"


def _authors_name(owner: Owner) -> str:
    return f"authors:{digest(owner.user).hex()}"


def _exactly(number: float | None) -> str:
    """Return a number as text, because Lua would round it."""
    return "" if number is None else repr(number)


def _numbers(names_and_values: Sequence[bytes]) -> dict[str, float]:
    pairs = zip(names_and_values[::2], names_and_values[1::2], strict=True)
    return {name.decode(): float(value) for name, value in pairs}


def _record(row: Sequence[Any]) -> EntryRecord:
    data, expires, confidence, supported, marks, template, vector, entry_id = row
    question, answer, cost, created, subject, state, language, scope, *added = json.loads(data)
    lifetime, function = added or (None, None)  # Format 1 has neither.
    entry = Entry(
        id=int(entry_id),
        question=question,
        answer=answer,
        cost=Cost(*cost),
        created=created,
        expires=float(expires) if expires else None,
        confidence=float(confidence) if confidence else None,
        subject=subject,
        state=state,
        lifetime=lifetime,
        function=function,
    )
    return EntryRecord(
        entry=entry,
        scope=Scope(bytes.fromhex(scope[0]), *scope[1:]),
        language=language,
        template=template.decode() or None,
        marks=tuple(set(json.loads(marks))),
        supported=supported == b"1",
        vector=vector and np.frombuffer(vector, np.float16),
    )


def _entry_arguments(scope: Scope, new: NewEntry) -> dict[str, Any]:
    data = [new.question, new.answer, new.cost, new.created, new.subject, new.state, new.language]
    data += [[scope.digest.hex(), *scope[1:]], new.lifetime, new.function]
    return {
        "data": json.dumps(data),
        "wording": (scope.digest + new.question_digest).hex(),
        "part": _partition(scope, new.subject, new.language),
        "template": new.template or "",
        "standing": eviction_offset(new.confidence),
        "marks": new.marks,
        "state": new.state,
        "space": new.space,
        "created": _exactly(new.created),
        "expires": _exactly(new.expires),
        "confidence": _exactly(new.confidence),
    }


def _precondition_arguments(precondition: WritePrecondition) -> dict[str, Any]:
    arguments: dict[str, Any] = {"since": str(precondition.since), "marks": [EVERYTHING, *precondition.marks]}
    if precondition.replaces:
        arguments["replaces"] = str(precondition.replaces)
    return arguments


def _meets(record: EntryRecord, only: EntryFilter) -> bool:
    model = record.scope.model or ""
    if not set(only.marks) <= set(record.marks) or only.user not in (None, record.scope.user):
        return False
    if only.model not in (None, model) and not model.startswith((f"{only.model} at ", f"{only.model}#")):
        return False
    if not only.text or mentions(record.entry.question, record.entry.answer, only.text):
        return True
    return not set(marks_of([only.text], [only.text])).isdisjoint(record.marks)


def _write_counters(connection: RedisConnection, batch: CounterBatch) -> None:
    history = [
        {
            "row": json.dumps([lookup.question, *(lookup.owner or (None, None))]),
            **({"user": lookup.owner.user, "time": lookup.time} if lookup.owner else {}),
        }
        for lookup in batch.lookups
        if lookup.question and batch.keep
    ]
    periods = [
        {"step": step, "start": minute - minute % step, "retention": retention, "counts": counts}
        for step, retention in COUNTER_RETENTION.items()
        for minute, counts in batch.counts.items()
    ]
    connection.run(
        "write_counters",
        used={str(lookup.entry): lookup.time for lookup in batch.lookups if lookup.entry},
        totals={"lookups": len(batch.lookups)} | {name: batch.total(name) for name in ALL_TIME_COUNTERS},
        periods=periods,
        lookups=history,
        keep=batch.keep,
    )


def _close(connection: RedisConnection, counters: CounterBuffer) -> None:
    counters.flush()
    connection.close()
