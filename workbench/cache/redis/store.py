"""The store in Redis. store.lua has the layout and does the work; this turns records into its arguments and back."""

import json
import time
import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

import numpy as np

from workbench.cache.history import KEPT, SUMS, Batch, Cost, History
from workbench.cache.labels import Pair
from workbench.cache.redis.connection import LEASE, Connection, Unreachable
from workbench.cache.redis.relay import RedisRelay
from workbench.cache.scope import Scope, digest
from workbench.cache.store import (
    EVERYTHING,
    Entry,
    Filed,
    Guard,
    Neighbour,
    NewEntry,
    Relay,
    Room,
    Search,
    Selection,
    Superseded,
    Totals,
    marks_of,
    mentions,
    nearest_of,
    standing_of,
)
from workbench.errors import StoreError, warn_once
from workbench.progress import progress
from workbench.vectors import Vectors

_TIER = 1024
_BATCH = 500  # entries a script: Redis serves nobody else meanwhile
_LANGUAGES = ("english", "multilingual", "")

Known = list[tuple[Entry, float | None]]


def _part(scope: Scope, subject: str, language: str) -> str:
    return f"{scope.digest.hex()}:{digest(subject).hex() if subject else ''}:{language}"


def _text(number: float | None) -> str:
    """Lua would round it."""
    return "" if number is None else repr(number)


def _filed(row: Sequence[Any]) -> Filed:
    data, expires, confidence, supported, marks, template, vector, number = row
    question, answer, cost, created, subject, state, language, (scope, *named) = json.loads(data)
    ends, trust = (float(value) if value else None for value in (expires, confidence))
    entry = Entry(int(number), question, answer, Cost(*cost), created, ends, trust, subject, state)
    filing = language, template.decode() or None, tuple(set(json.loads(marks))), supported == b"1"
    return Filed(entry, Scope(bytes.fromhex(scope), *named), *filing, vector and np.frombuffer(vector, np.float16))


def _arguments(scope: Scope, new: NewEntry) -> dict[str, Any]:
    data = [new.question, new.answer, new.cost, new.created, new.subject, new.state, new.language]
    return {
        "data": json.dumps([*data, [scope.digest.hex(), *scope[1:]]]),
        "wording": (scope.digest + new.wording).hex(),
        "part": _part(scope, new.subject, new.language),
        "template": new.template or "",
        "standing": standing_of(new.confidence),
        **{name: getattr(new, name) for name in ("marks", "state", "space")},
        **{name: _text(getattr(new, name)) for name in ("created", "expires", "confidence")},
    }


def _meets(filed: Filed, only: Selection) -> bool:
    model, entry, text = filed.scope.model or "", filed.entry, only.text
    return (
        set(only.marks) <= set(filed.marks)
        and only.user in (None, filed.scope.user)
        and (only.model is None or model == only.model or model.startswith((f"{only.model} at ", f"{only.model}#")))
        and (
            not text
            or mentions(entry.question, entry.answer, text)
            or not set(marks_of([text], [text])).isdisjoint(filed.marks)
        )
    )


class RedisStore:
    """Exact hits are served from a small tier in this process for `LEASE` seconds after Redis last said that nothing
    has changed. Whoever changes a hit waits that long before returning, so the tier never outlives an invalidation."""

    def __init__(self, url: str) -> None:
        self.connection = Connection(url)
        self.place, self._run = self.connection.place, self.connection.run
        self.relay: Relay | None = RedisRelay(self.connection)
        self._tier: tuple[int, float, dict[bytes, Known]] = (0, 0.0, {})
        history = History(partial(_write, self.connection))
        self.record, self.count, self.flush = history.record, history.count, history.flush
        self._close = weakref.finalize(self, _close, self.connection, history)
        try:
            self.revision()
        except Unreachable as error:
            warn_once(f"{error}: nothing is cached until it answers")

    def exact(self, scope: Scope, wording: bytes, settings: bytes) -> Known:
        name, asked = scope.digest + wording + settings, time.monotonic()
        _, until, tier = self._tier
        if asked < until and (known := tier.get(name)) and (known[0][0].expires or float("inf")) > time.time():
            return known
        epoch, own, accepted, similarity = self._run(
            "exact", wording=(scope.digest + wording).hex(), settings=settings.hex()
        )
        known = [
            (_filed(row).entry, score and float(score)) for row, score in ((own, None), (accepted, similarity)) if row
        ]
        seen, _, tier = self._tier
        tier = tier if int(epoch) == seen and len(tier) < _TIER else {}
        tier[name] = known
        self._tier = int(epoch), asked + LEASE, tier
        return known

    def nearest(self, scope: Scope, search: Search, horizon: float) -> list[Neighbour]:
        part, query = _part(scope, search.subject, search.language), search.vector.astype(np.float32).tobytes()
        near = self._caught_up(part, search.space, search.embed, horizon, query, most=2 * search.most)
        return nearest_of(near, search)

    def _caught_up(
        self, part: str, space: str, embed: Any, horizon: float, *query: bytes, most: int = 0
    ) -> list[Neighbour]:
        """The newest few of a partition are compared here. When they are more, they enter its vector set first."""
        while True:
            reply = self._run("nearest", *query, part=part, space=space, most=most, horizon=_text(horizon))
            if reply == b"again":
                continue
            newest, rows = reply[0], list(map(_filed, reply[1]))
            if (missing := [one for one in rows if one.vector is None]) and embed is None:
                return []
            made = iter(embed([one.template or one.entry.question for one in missing]) if missing else ())
            vectors: list[Vectors] = [next(made) if one.vector is None else one.vector for one in rows]
            if missing or newest:
                both = (form.tobytes() for vector in vectors for form in (vector, vector.astype(np.float32)))
                ids = [str(one.entry.id) for one in rows]
                self._run("vectors", *both, part=part, space=space, ids=ids, newest=newest and newest.decode())
            if not newest:
                return [Neighbour(one.entry, vector) for one, vector in zip(rows, vectors, strict=True)]

    def put(self, scope: Scope, entries: Sequence[NewEntry], room: Room, guard: Guard | None = None) -> int | None:
        held = guard and {"since": str(guard.since), "marks": [EVERYTHING, *guard.marks]}
        if held and guard and guard.replaces:
            held["replaces"] = str(guard.replaces)
        added, size, starts = None, 0, range(0, len(entries), _BATCH)
        for start in progress(starts, "Storing") if len(starts) > 1 else starts:
            batch = entries[start : start + _BATCH]
            vectors = (b"" if new.vector is None else new.vector.tobytes() for new in batch)
            listed = [_arguments(scope, new) for new in batch]
            added, size = self._run(
                "put", *vectors, entries=listed, guard=held, now=room.now, horizon=_text(room.horizon)
            )
            if added is None:
                raise Superseded(size.decode())
            for language, space in {(new.language, new.space) for new in batch if len(batch) > 1 and new.space}:
                self._caught_up(_part(scope, "", language), space, None, room.horizon)
        if added and size > room.capacity:
            self.flush()
            with suppress(StoreError):  # the entries are stored, and the next put tries again
                while gone := self._run("evict", keep=room.capacity - room.capacity // 1000, spared=added.decode()):
                    self.count({"evicted": gone})
        return added and int(added)

    def accept(self, scope: Scope, wording: bytes, settings: bytes, entry: int, similarity: float) -> None:
        value = f"{settings.hex()} {entry} {similarity!r}"
        self._run("accept", id=str(entry), wording=(scope.digest + wording).hex(), value=value)

    def retire(self, scope: Scope, subject: str, state: str, now: float) -> None:
        self._run("retire", parts=[_part(scope, subject, one) for one in _LANGUAGES], state=state, now=_text(now))
        self._tier = (0, 0.0, {})

    def entries(self, only: Selection, horizon: float, spaces: Mapping[str, str] | None = None) -> Iterator[Filed]:
        ids = None if only.ids is None else [str(one) for one in sorted(only.ids, reverse=True)]
        before, listed = "+inf", f"m:{only.marks[0]}" if only.marks else "all"
        while before:
            last, rows = self._run("page", ids=ids, set=listed, before=before, spaces=dict(spaces or {}))
            alive = (one for one in map(_filed, rows) if (one.entry.expires or float("inf")) > horizon)
            yield from (one for one in alive if _meets(one, only))
            before = f"({last.decode()}" if last and ids is None else ""

    def remove(self, ids: Sequence[int]) -> None:
        for start in range(0, len(ids), _BATCH):
            self._run("remove", ids=[str(one) for one in ids[start : start + _BATCH]])

    def announce(self, marks: Sequence[str]) -> None:
        self._run("announce", marks=list(marks))

    def revision(self) -> int:
        return int(self._run("revision"))

    def invalidated(self, guard: Guard) -> bool:
        return bool(self._run("invalidated", since=str(guard.since), marks=[EVERYTHING, *guard.marks]))

    def rate(self, entry: int, confidence: float | None = None, supported: bool | None = None) -> None:
        given = {"confidence": _text(confidence) or None, "supported": None if supported is None else int(supported)}
        self._run("rate", id=str(entry), standing=standing_of(confidence), **given)

    def label(self, pair: Pair) -> None:
        given = {"pair": digest(repr(pair[:2])).hex(), "label": json.dumps(pair), "refuse": pair.refuses}
        self._run("label", stored=digest(pair.a).hex(), asked=pair.b, **given)

    def labels(self) -> list[Pair]:
        return sorted(Pair(*json.loads(one)) for one in self._read("hvals", "labels"))

    def refusals(self, stored: Sequence[str]) -> list[tuple[str, str]]:
        found = self._run("refusals", stored=[digest(text).hex() for text in stored])
        return [(text, asked.decode()) for text, own in zip(stored, found, strict=True) for asked in own]

    def is_new_version(self, model: str, version: str, only: bool) -> bool:
        return bool(self._run("version", model=model, version=version, only=only))

    def counts(self, step: int, since: float) -> dict[int, dict[str, float]]:
        self.flush()
        return {int(start): _numbers(own) for start, own in self._run("counts", step=step, since=f"({since - step!r}")}

    def prepare(self) -> None:
        """Nothing is built in the background."""

    def _read(self, command: str, name: str, *more: object) -> Any:
        return self.connection.use(lambda client: getattr(client, command)(self.connection.prefix + name, *more))

    def questions(self) -> list[str]:
        self.flush()
        return [text.decode() for text in self._read("lrange", "questions", 0, -1)]

    def totals(self, now: float) -> Totals:
        self.flush()
        entries, flat = self._run("totals", now=_text(now))
        lookups, exact, semantic, seconds, *tokens = (_numbers(flat).get(name, 0) for name in ("lookups", *SUMS))
        return Totals(entries, int(lookups), int(exact), int(semantic), Cost(seconds, *map(int, tokens)))

    def confidence(self, now: float) -> tuple[int, float]:
        expired = set(self._read("zrangebyscore", "expiry", "-inf", now))
        rated = [float(value) for number, value in self._read("hgetall", "rated").items() if number not in expired]
        return len(rated), sum(rated)

    def clear(self, history: bool) -> int:
        self.flush()
        self.announce([EVERYTHING])
        removed, listed = 0, self.entries(Selection(), 0)
        while ids := [one.entry.id for one in islice(listed, _BATCH)]:
            self.remove(ids)
            removed += len(ids)
        if history:
            self._run("forget", steps=list(KEPT))
        return removed

    def close(self) -> None:
        self._close()


def _numbers(flat: Sequence[bytes]) -> dict[str, float]:
    return {name.decode(): float(value) for name, value in zip(flat[::2], flat[1::2], strict=True)}


def _write(connection: Connection, batch: Batch) -> None:
    lookups = batch.lookups
    connection.run(
        "history",
        used={str(lookup.entry): lookup.time for lookup in lookups if lookup.entry},
        totals={"lookups": len(lookups)} | {name: batch.total(name) for name in SUMS},
        periods=[
            {"step": step, "start": at - at % step, "kept": kept, "counts": counts}
            for step, kept in KEPT.items()
            for at, counts in batch.counts.items()
        ],
        questions=[lookup.question for lookup in lookups if lookup.question and batch.keep],
        keep=batch.keep,
    )


def _close(connection: Connection, history: History) -> None:
    history.flush()
    connection.close()
