"""The store in a folder. Any number of threads and processes may share it."""

import json
import sqlite3
import weakref
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from workbench.cache.database import ALIVE, ENTRY, VECTOR, open_cache
from workbench.cache.history import KEPT, SUMS, Batch, Cost, History
from workbench.cache.labels import LabelBook, Pair
from workbench.cache.partitions import Partitions
from workbench.cache.scope import Scope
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
    mentions,
    standing_of,
)
from workbench.database import Database
from workbench.errors import StoreError

_EXACT = f"""
    SELECT {ENTRY}, NULL FROM entries WHERE scope = ?1 AND wording = ?2
    UNION ALL
    SELECT {ENTRY}, similarity FROM wordings AS w JOIN entries ON id = entry
    WHERE w.scope = ?1 AND w.wording = ?2 AND settings = ?3"""
_FILED = f"""
    SELECT {ENTRY}, scope, model, user, key, version, language, template,
    (SELECT json_group_array(mark) FROM marks WHERE entry = id), supported, {{}}
    FROM entries WHERE id < :before AND {ALIVE} {{}} ORDER BY id DESC LIMIT :page"""
_CONDITIONS = {
    "model": "(model = :model OR instr(model, :model || ' at ') = 1 OR instr(model, :model || '#') = 1)",
    "user": "user = :user",
    "ids": "id IN (SELECT value FROM json_each(:ids))",
    "text": """(mentions(question, answer, :text)
        OR id IN (SELECT entry FROM marks WHERE mark IN ('key:' || :folded, 'tag:' || :text)))""",
}
_INVALIDATIONS_KEPT = 100_000


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        self._database, self.place = open_cache(folder, {"mentions": mentions}), str(folder)
        self._reader = open_cache(folder)  # so that an exact hit never waits for a search or a write
        self.relay: Relay | None = None
        self._partitions = Partitions(self._database, folder)
        history = History(partial(_write, self._database))
        self.record, self.count, self.flush = history.record, history.count, history.flush
        self.prepare = self._partitions.wait
        self._close = weakref.finalize(self, _close, self._database, self._reader, history, self._partitions)

    def _rows(self, query: str, values: Any = ()) -> list[Any]:
        with self._database as connection:
            return connection.execute(query, values).fetchall()

    def exact(self, scope: Scope, wording: bytes, settings: bytes) -> list[tuple[Entry, float | None]]:
        with self._reader as connection:
            rows = connection.execute(_EXACT, (scope.digest, wording, settings)).fetchall()
        return [(Entry.of(row), row[-1]) for row in rows]

    def nearest(self, scope: Scope, search: Search, horizon: float) -> list[Neighbour]:
        return self._partitions.nearest(scope.digest, search, horizon)

    def put(self, scope: Scope, entries: Sequence[NewEntry], room: Room, guard: Guard | None = None) -> int | None:
        added = None
        with self._database.transaction() as connection:
            if guard:
                entries = [self._checked(scope, entries[0], guard)]
            for new in entries:
                added = _insert(connection, scope, new, room.now)
            connection.execute("DELETE FROM entries WHERE expires <= ?", (room.horizon,))
            full = self._rows("SELECT entries FROM totals")[0][0] > room.capacity
        if full:
            self._evict(room.capacity, added)
        self._partitions.grown(scope.digest, entries, added or 0)
        return added

    def _checked(self, scope: Scope, new: NewEntry, guard: Guard) -> NewEntry:
        if self.invalidated(guard):
            raise Superseded("it was invalidated while it was computed")
        newer = "SELECT 1 FROM entries WHERE scope = ? AND wording = ? AND created > ?"
        if self._rows(newer, (scope.digest, new.wording, new.created)):
            raise Superseded("a newer answer was stored while it was computed")
        old = "SELECT id FROM entries WHERE scope = ? AND wording = ?"
        tags = f"SELECT mark FROM marks WHERE (entry = ? OR entry = ({old})) AND mark LIKE 'tag:%'"
        marks = {*new.marks, *(row[0] for row in self._rows(tags, (guard.replaces, scope.digest, new.wording)))}
        if len(marks) > len(new.marks) and self.invalidated(guard._replace(marks=(*marks,))):
            raise Superseded("it was invalidated while it was computed")
        self._rows("DELETE FROM entries WHERE id = ?", (guard.replaces,))
        return new._replace(marks=(*marks,))

    def _evict(self, capacity: int, spared: int | None) -> None:
        """The entries are stored by now, so a failure here must not say otherwise. The next put tries again."""
        self.flush()
        weakest = """SELECT id FROM entries WHERE id != ? ORDER BY used + standing, id
            LIMIT max(0, (SELECT entries FROM totals) - ?)"""
        with suppress(StoreError), self._database.unsynced() as connection:
            gone = connection.execute(f"DELETE FROM entries WHERE id IN ({weakest})", (spared or 0, capacity))
            self.count({"evicted": gone.rowcount})

    def accept(self, scope: Scope, wording: bytes, settings: bytes, entry: int, similarity: float) -> None:
        with self._database.unsynced() as connection:
            connection.execute(
                "INSERT OR REPLACE INTO wordings SELECT ?, ?, ?, ?, id FROM entries WHERE id = ?",
                (scope.digest, wording, settings, similarity, entry),
            )

    def retire(self, scope: Scope, subject: str, state: str, now: float) -> None:
        self._rows(
            f"""UPDATE entries INDEXED BY entries_by_scope SET expires = :horizon
            WHERE scope = :scope AND subject = :subject AND state != :state AND {ALIVE}""",
            {"scope": scope.digest, "subject": subject, "state": state, "horizon": now},
        )

    def entries(self, only: Selection, horizon: float, spaces: Mapping[str, str] | None = None) -> Iterator[Filed]:
        given: dict[str, Any] = {**only._asdict(), "horizon": horizon, "before": 2**62, "page": 64}
        given |= {"ids": json.dumps(only.ids), "folded": (only.text or "").casefold()}
        given |= {f"mark{at}": mark for at, mark in enumerate(only.marks)} | {"spaces": json.dumps(dict(spaces or {}))}
        conditions = [sql for name, sql in _CONDITIONS.items() if getattr(only, name) is not None]
        conditions += [f"id IN (SELECT entry FROM marks WHERE mark = :mark{at})" for at in range(len(only.marks))]
        vector = VECTOR.replace(":space", ":spaces ->> language") if spaces else "NULL"
        query = _FILED.format(vector, "".join(f" AND {condition}" for condition in conditions))
        while rows := self._rows(query, given):
            for *row, language, template, marks, supported, data in rows:
                numbers = data and np.frombuffer(data, np.float16)
                yield Filed(
                    Entry.of(row), Scope(*row[11:]), language, template, (*json.loads(marks),), supported, numbers
                )
            if len(rows) < given["page"]:
                return
            given |= {"before": rows[-1][0], "page": min(given["page"] * 4, 16_384)}

    def remove(self, ids: Sequence[int]) -> None:
        self._rows("DELETE FROM entries WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(list(ids)),))

    def announce(self, marks: Sequence[str]) -> None:
        with self._database.transaction() as connection:
            _announce(connection, marks)

    def revision(self) -> int:
        with self._reader as connection:
            return int(connection.execute("SELECT max(id) FROM invalidations").fetchall()[0][0] or 0)

    def invalidated(self, guard: Guard) -> bool:
        later = [row[0] for row in self._rows("SELECT mark FROM invalidations WHERE id > ?", (guard.since,))]
        return len(later) >= _INVALIDATIONS_KEPT or not {EVERYTHING, *guard.marks}.isdisjoint(later)

    def rate(self, entry: int, confidence: float | None = None, supported: bool | None = None) -> None:
        if confidence is not None:
            row = confidence, standing_of(confidence), entry
            self._rows("UPDATE entries SET confidence = ?, standing = ? WHERE id = ?", row)
        if supported is not None:
            self._rows("UPDATE entries SET supported = ? WHERE id = ?", (supported, entry))

    def label(self, pair: Pair) -> None:
        with self._database.transaction() as connection:
            LabelBook(self._database).add(pair)
            if not pair.refuses:
                connection.execute("DELETE FROM refusals WHERE stored = ? AND asked = ?", pair[:2])
            else:
                connection.execute("INSERT OR IGNORE INTO refusals VALUES (?, ?)", pair[:2])
                connection.execute("DELETE FROM wordings")  # its neighbours' too; they are only reviewed again

    def labels(self) -> list[Pair]:
        return LabelBook(self._database).pairs()

    def refusals(self, stored: Sequence[str]) -> list[tuple[str, str]]:
        return self._rows(f"SELECT * FROM refusals WHERE stored IN ({','.join('?' * len(stored))})", stored)

    def is_new_version(self, model: str, version: str, only: bool) -> bool:
        with self._database.transaction() as connection:
            known = [row[0] for row in self._rows("SELECT version FROM models WHERE model = ?", (model,))]
            if version not in known:
                connection.execute("DELETE FROM models WHERE model = ? AND ?", (model, only))
                connection.execute("INSERT INTO models VALUES (?, ?)", (model, version))
        return bool(known) and version not in known

    def counts(self, step: int, since: float) -> dict[int, dict[str, float]]:
        self.flush()
        periods: dict[int, dict[str, float]] = defaultdict(dict)
        query = "SELECT start, name, value FROM counts WHERE step = ? AND start > ?"
        for start, name, value in self._rows(query, (step, since - step)):
            periods[start][name] = value
        return dict(periods)

    def questions(self) -> list[str]:
        self.flush()
        return [row[0] for row in self._rows("SELECT question FROM history WHERE question != '' ORDER BY id")]

    def totals(self, now: float) -> Totals:
        self.flush()
        query = "SELECT *, (SELECT count(*) FROM entries WHERE expires <= ?) FROM totals"
        entries, lookups, exact, semantic, *saved, expired = self._rows(query, (now,))[0]
        return Totals(entries - expired, lookups, exact, semantic, Cost(*saved))

    def confidence(self, now: float) -> tuple[int, float]:
        query = f"SELECT count(*), total(confidence) FROM entries WHERE confidence IS NOT NULL AND {ALIVE}"
        count, total = self._rows(query, {"horizon": now})[0]
        return count, total

    def clear(self, history: bool) -> int:
        self.flush()
        self._partitions.wait()
        with self._database.transaction() as connection:
            _announce(connection, [EVERYTHING])
            removed = connection.execute("DELETE FROM entries").rowcount
            for table in ("indexes", *(("history", "totals", "counts") if history else ())):
                connection.execute(f"DELETE FROM {table}")
            if history:
                connection.execute("INSERT INTO totals VALUES (0, 0, 0, 0, 0, 0, 0)")
        self._partitions.forget()
        return removed

    def close(self) -> None:
        self._close()


def _insert(connection: sqlite3.Connection, scope: Scope, new: NewEntry, now: float) -> int | None:
    connection.execute("DELETE FROM entries WHERE scope = ? AND wording = ?", (scope.digest, new.wording))
    facts = scope.digest, new.wording, new.language, new.created, now, new.expires, *new.cost, *scope[1:]
    filing = new.subject, new.state, new.template, new.confidence, standing_of(new.confidence)
    added = connection.execute(
        f"INSERT INTO entries VALUES (NULL{', ?' * 20}, 0)", (*facts, new.question, new.answer, *filing)
    ).lastrowid
    if new.vector is not None:
        table, owner = ("vectors", added) if new.template is None else ("shared", new.template)
        connection.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?)", (owner, new.space, new.vector.tobytes()))
    for mark in new.marks:
        connection.execute("INSERT INTO marks VALUES (?, ?)", (added, mark))
    return added


def _announce(connection: sqlite3.Connection, marks: Sequence[str]) -> None:
    connection.executemany("INSERT INTO invalidations VALUES (NULL, ?)", [(mark,) for mark in marks])
    old = "DELETE FROM invalidations WHERE id <= (SELECT max(id) FROM invalidations) - ?"
    connection.execute(old, (_INVALIDATIONS_KEPT,))


def _write(database: Database, batch: Batch) -> None:
    lookups = batch.lookups
    used = {lookup.entry: lookup.time for lookup in lookups if lookup.entry}
    with database.unsynced(), database.transaction() as connection:
        connection.executemany("UPDATE entries SET used = ? WHERE id = ?", zip(used.values(), used, strict=True))
        connection.execute(
            """UPDATE totals SET lookups = lookups + ?, exact_hits = exact_hits + ?, semantic_hits = semantic_hits + ?,
            seconds = seconds + ?, input_tokens = input_tokens + ?, output_tokens = output_tokens + ?""",
            (len(lookups), *map(batch.total, SUMS)),
        )
        for step, kept in KEPT.items():
            connection.executemany(
                "INSERT INTO counts VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value",
                [(step, at - at % step, *count) for at, counts in batch.counts.items() for count in counts.items()],
            )
            connection.execute("DELETE FROM counts WHERE step = ? AND start < ?", (step, max(batch.counts) - kept))
        if batch.keep:
            rows = [(lookup.time, lookup.question, lookup.tier, lookup.seconds) for lookup in lookups]
            connection.executemany("INSERT INTO history VALUES (NULL, ?, ?, ?, ?)", rows)
            connection.execute("DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - ?", (batch.keep,))


def _close(database: Database, reader: Database, history: History, partitions: Partitions) -> None:
    partitions.stop()
    history.flush()
    reader.close()
    database.close()
