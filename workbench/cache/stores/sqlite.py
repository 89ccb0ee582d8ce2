"""The store in a folder. Any number of threads and processes may share it. `Store` documents the methods."""

import json
import sqlite3
import time
import weakref
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from workbench._core.sqlite import Database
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
    mentions,
)
from workbench.cache.stores.counters import ALL_TIME_COUNTERS, COUNTER_RETENTION, Cost, CounterBatch, CounterBuffer
from workbench.cache.stores.faiss_index import PartitionIndexes
from workbench.cache.stores.labels import LabelBook, Pair
from workbench.cache.stores.sqlite_schema import ALIVE, ENTRY, VECTOR, open_cache
from workbench.errors import StoreError

_EXACT = f"""
    SELECT {ENTRY}, NULL FROM entries WHERE scope = :scope AND wording = :question
    UNION ALL
    SELECT {ENTRY}, similarity FROM wordings AS w JOIN entries ON id = entry
    WHERE w.scope = :scope AND w.wording = :question AND settings = :settings"""
_RECORDS = f"""
    SELECT {ENTRY}, scope, model, user, key, version, language, template,
    (SELECT json_group_array(mark) FROM marks WHERE entry = id), supported, {{vector}}
    FROM entries WHERE id < :before AND {ALIVE} {{conditions}} ORDER BY id DESC LIMIT :page"""
_VECTOR_BY_LANGUAGE = VECTOR.replace(":space", "(SELECT value FROM json_each(:spaces) WHERE json_each.key = language)")
_CONDITIONS = {
    "model": "(model = :model OR instr(model, :model || ' at ') = 1 OR instr(model, :model || '#') = 1)",
    "user": "user = :user",
    "ids": "id IN (SELECT value FROM json_each(:ids))",
    "text": """(mentions(question, answer, :text)
        OR id IN (SELECT entry FROM marks WHERE mark IN ('key:' || :folded, 'tag:' || :text)))""",
}
_INSERT = """
    INSERT INTO entries (
        scope, model, user, key, version, wording, language, question, answer, created, used, expires,
        seconds, input_tokens, output_tokens, subject, state, template, confidence, standing, lifetime, function
    ) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"""
_OWNED = "(user IS :user AND (:tenant IS NULL OR tenant IS :tenant))"
_INVALIDATIONS_KEPT = 100_000
_LARGEST_PAGE = 16_384


class SqliteStore:
    """Keeps entries and vectors in one SQLite file, and derives FAISS indexes from them."""

    def __init__(self, folder: Path) -> None:
        self.place = str(folder)
        self.relay: CallRelay | None = None
        self._database = open_cache(folder, {"mentions": mentions})
        self._reader = open_cache(folder)  # With its own connection, an exact hit never waits for a search or a write.
        self._indexes = PartitionIndexes(self._database, folder)
        self.wait_for_indexes = self._indexes.wait
        counters = CounterBuffer(partial(_write_counters, self._database))
        self.record = counters.record
        self.count = counters.count
        self.flush = counters.flush
        self._close = weakref.finalize(self, _close, self._database, self._reader, counters, self._indexes)

    def _execute(self, query: str, values: Any = ()) -> list[Any]:
        with self._database as connection:
            return connection.execute(query, values).fetchall()

    def _column(self, query: str, values: Any = ()) -> list[Any]:
        return [row[0] for row in self._execute(query, values)]

    def exact(self, scope: Scope, question_digest: bytes, settings: bytes) -> list[tuple[Entry, float | None]]:
        values = {"scope": scope.digest, "question": question_digest, "settings": settings}
        with self._reader as connection:
            rows = connection.execute(_EXACT, values).fetchall()
        return [(_entry(row), row[-1]) for row in rows]

    def nearest(self, scope: Scope, query: VectorQuery, horizon: float) -> list[Neighbour]:
        return self._indexes.nearest(scope.digest, query, horizon, _entry)

    def put(
        self,
        scope: Scope,
        entries: Sequence[NewEntry],
        limits: EvictionLimits,
        precondition: WritePrecondition | None = None,
    ) -> int | None:
        last_id = None
        with self._database.transaction() as connection:
            if precondition:
                entries = [self._check_precondition(scope, entries[0], precondition)]
            for entry in entries:
                last_id = _insert(connection, scope, entry, limits.now)
            connection.execute("DELETE FROM entries WHERE expires <= ?", (limits.horizon,))
            full = connection.execute("SELECT entries FROM totals").fetchall()[0][0] > limits.capacity
        if full:
            self._evict(limits.capacity, last_id)
        self._indexes.entries_added(scope.digest, entries, last_id or 0)
        return last_id

    def _check_precondition(self, scope: Scope, new: NewEntry, precondition: WritePrecondition) -> NewEntry:
        """Delete the entry that `new` replaces, and return `new` with the tags that it inherits."""
        same_question = "SELECT id FROM entries WHERE scope = :scope AND wording = :question"
        values = {"scope": scope.digest, "question": new.question_digest}
        inherited = self._column(
            f"SELECT mark FROM marks WHERE (entry = :replaces OR entry = ({same_question})) AND mark LIKE 'tag:%'",
            {**values, "replaces": precondition.replaces},
        )
        if self.invalidated(precondition._replace(marks=(*precondition.marks, *inherited))):
            raise PreconditionFailed("it was invalidated while it was computed")
        if self._execute(f"{same_question} AND created > :created", {**values, "created": new.created}):
            raise PreconditionFailed("a newer answer was stored while it was computed")
        self._execute("DELETE FROM entries WHERE id = ?", (precondition.replaces,))
        return new._replace(marks=tuple({*new.marks, *inherited}))

    def _evict(self, capacity: int, spared: int | None) -> None:
        """The new entries are stored by now, so a failure here is not reported. The next put tries again."""
        self.flush()
        weakest = """SELECT id FROM entries WHERE id != ? ORDER BY used + standing, id
            LIMIT max(0, (SELECT entries FROM totals) - ?)"""
        with suppress(StoreError), self._database.unsynced() as connection:
            deleted = connection.execute(f"DELETE FROM entries WHERE id IN ({weakest})", (spared or 0, capacity))
            self.count({"evicted": deleted.rowcount})

    def accept(self, scope: Scope, question_digest: bytes, settings: bytes, entry: int, similarity: float) -> None:
        with self._database.unsynced() as connection:
            connection.execute(
                "INSERT OR REPLACE INTO wordings SELECT ?, ?, ?, ?, id FROM entries WHERE id = ?",
                (scope.digest, question_digest, settings, similarity, entry),
            )

    def expire_other_states(self, scope: Scope, subject: str, state: str, now: float) -> None:
        self._execute(
            f"""UPDATE entries INDEXED BY entries_by_scope SET expires = :horizon
            WHERE scope = :scope AND subject = :subject AND state != :state AND {ALIVE}""",
            {"scope": scope.digest, "subject": subject, "state": state, "horizon": now},
        )

    def entries(
        self, only: EntryFilter, horizon: float, spaces: Mapping[str, str] | None = None
    ) -> Iterator[EntryRecord]:
        values: dict[str, Any] = {
            **only._asdict(),
            **{f"mark{index}": mark for index, mark in enumerate(only.marks)},
            "ids": json.dumps(only.ids),
            "folded": (only.text or "").casefold(),
            "spaces": json.dumps(dict(spaces or {})),
            "horizon": horizon,
            "before": 2**62,
            "page": 64,
        }
        conditions = [sql for name, sql in _CONDITIONS.items() if getattr(only, name) is not None]
        conditions += [f"id IN (SELECT entry FROM marks WHERE mark = :mark{index})" for index in range(len(only.marks))]
        query = _RECORDS.format(
            vector=_VECTOR_BY_LANGUAGE if spaces else "NULL",
            conditions="".join(f" AND {condition}" for condition in conditions),
        )
        while rows := self._execute(query, values):
            yield from map(_record, rows)
            if len(rows) < values["page"]:
                return
            values["before"] = rows[-1][0]
            values["page"] = min(values["page"] * 4, _LARGEST_PAGE)

    def remove(self, ids: Sequence[int]) -> None:
        self._execute("DELETE FROM entries WHERE id IN (SELECT value FROM json_each(?))", (json.dumps(list(ids)),))

    def log_invalidation(self, marks: Sequence[str]) -> None:
        with self._database.transaction() as connection:
            _log_invalidation(connection, marks)

    def revision(self) -> int:
        with self._reader as connection:
            return int(connection.execute("SELECT max(id) FROM invalidations").fetchall()[0][0] or 0)

    def invalidated(self, precondition: WritePrecondition) -> bool:
        later = self._column("SELECT mark FROM invalidations WHERE id > ?", (precondition.since,))
        if len(later) >= _INVALIDATIONS_KEPT:
            return True
        return bool(later) and not set(map(digest, (EVERYTHING, *precondition.marks))).isdisjoint(later)

    def rate(self, entry: int, confidence: float | None = None, supported: bool | None = None) -> None:
        if confidence is not None:
            values = (confidence, eviction_offset(confidence), entry)
            self._execute("UPDATE entries SET confidence = ?, standing = ? WHERE id = ?", values)
        if supported is not None:
            self._execute("UPDATE entries SET supported = ? WHERE id = ?", (supported, entry))

    def label(self, pair: Pair) -> None:
        with self._database.transaction() as connection:
            LabelBook(self._database).add(pair)
            if pair.refuses:
                connection.execute("INSERT OR IGNORE INTO refusals VALUES (?, ?)", (pair.a, pair.b))
                connection.execute("DELETE FROM wordings")  # Similar matches are blocked too, so all are decided again.
            else:
                connection.execute("DELETE FROM refusals WHERE stored = ? AND asked = ?", (pair.a, pair.b))

    def labels(self) -> list[Pair]:
        return LabelBook(self._database).pairs()

    def blocked_matches(self, stored: Sequence[str]) -> list[tuple[str, str]]:
        return self._execute(f"SELECT * FROM refusals WHERE stored IN ({','.join('?' * len(stored))})", stored)

    def set_rejected(self, scope: Scope, question: str, answer_digest: bytes, rejected: bool) -> None:
        values = (scope.digest, answer_digest, question)
        if rejected:
            self._execute("INSERT OR IGNORE INTO rejections VALUES (?, ?, ?)", values)
        else:
            self._execute("DELETE FROM rejections WHERE scope = ? AND answer = ? AND question = ?", values)

    def rejections(self, scope: Scope, answer_digest: bytes) -> list[str]:
        query = "SELECT question FROM rejections WHERE scope = ? AND answer = ?"
        return self._column(query, (scope.digest, answer_digest))

    def record_author(self, owner: Owner, questions: Collection[str]) -> None:
        with self._database.transaction() as connection:
            connection.executemany("INSERT INTO authors VALUES (?, ?, ?)", [(text, *owner) for text in questions])

    def delete_history(self, owner: Owner) -> None:
        self.flush()
        with self._database.transaction() as connection:
            connection.execute(f"DELETE FROM history WHERE {_OWNED} OR NOT attributed", owner._asdict())
            connection.execute("INSERT OR REPLACE INTO erasures VALUES (?, ?)", (digest(owner.user), time.time()))

    def erase_user(self, owner: Owner, questions: Collection[str]) -> Collection[str]:
        self.flush()
        values = owner._asdict()
        askers = """SELECT question, user, tenant FROM history WHERE attributed
            UNION ALL SELECT question, user, tenant FROM authors"""
        with self._database.transaction() as connection:
            private = {*questions, *self._column(f"SELECT question FROM ({askers}) WHERE {_OWNED}", values)}
            private -= set(self._column(f"SELECT question FROM ({askers}) WHERE NOT {_OWNED}", values))
            LabelBook(self._database).remove_questions(private)
            connection.executemany("DELETE FROM rejections WHERE question = ?", [(text,) for text in private])
            connection.execute(f"DELETE FROM authors WHERE {_OWNED}", values)
        self.delete_history(owner)
        self._indexes.delete_unused_files()
        self._database.purge()
        return private

    def is_new_version(self, model: str, version: str, only: bool) -> bool:
        with self._database.transaction() as connection:
            known = self._column("SELECT version FROM models WHERE model = ?", (model,))
            if version not in known:
                if only:
                    connection.execute("DELETE FROM models WHERE model = ?", (model,))
                connection.execute("INSERT INTO models VALUES (?, ?)", (model, version))
        return bool(known) and version not in known

    def counts(self, step: int, since: float) -> dict[int, dict[str, float]]:
        self.flush()
        periods: dict[int, dict[str, float]] = defaultdict(dict)
        query = "SELECT start, name, value FROM counts WHERE step = ? AND start > ?"
        for start, name, value in self._execute(query, (step, since - step)):
            periods[start][name] = value
        return dict(periods)

    def questions(self) -> list[str]:
        self.flush()
        return self._column("SELECT question FROM history WHERE question != '' ORDER BY id")

    def totals(self, now: float) -> Totals:
        self.flush()
        query = "SELECT *, (SELECT count(*) FROM entries WHERE expires <= ?) FROM totals"
        entries, lookups, exact, semantic, *saved, expired = self._execute(query, (now,))[0]
        return Totals(entries - expired, lookups, exact, semantic, Cost(*saved))

    def confidence(self, now: float) -> tuple[int, float]:
        query = f"SELECT count(*), total(confidence) FROM entries WHERE confidence IS NOT NULL AND {ALIVE}"
        count, total = self._execute(query, {"horizon": now})[0]
        return count, total

    def clear(self, history: bool) -> int:
        self.flush()
        self._indexes.wait()
        with self._database.transaction() as connection:
            _log_invalidation(connection, [EVERYTHING])
            removed = connection.execute("DELETE FROM entries").rowcount
            connection.execute("DELETE FROM indexes")
            if history:
                for table in ("history", "totals", "counts"):
                    connection.execute(f"DELETE FROM {table}")
                connection.execute("INSERT INTO totals VALUES (0, 0, 0, 0, 0, 0, 0)")
        self._indexes.clear()
        return removed

    def close(self) -> None:
        self._close()


def _entry(row: Sequence[Any]) -> Entry:
    """Read a row that starts with the `ENTRY` columns, of which three are the cost."""
    return Entry(row[0], row[1], row[2], Cost(*row[3:6]), *row[6:13])


def _record(row: Sequence[Any]) -> EntryRecord:
    *scope, language, template, marks, supported, vector = row[13:]
    return EntryRecord(
        entry=_entry(row),
        scope=Scope(*scope),
        language=language,
        template=template,
        marks=tuple(json.loads(marks)),
        supported=supported,
        vector=vector and np.frombuffer(vector, np.float16),
    )


def _insert(connection: sqlite3.Connection, scope: Scope, new: NewEntry, now: float) -> int | None:
    connection.execute("DELETE FROM entries WHERE scope = ? AND wording = ?", (scope.digest, new.question_digest))
    values = (
        *scope,
        *(new.question_digest, new.language, new.question, new.answer),
        *(new.created, now, new.expires),
        *new.cost,
        *(new.subject, new.state, new.template),
        *(new.confidence, eviction_offset(new.confidence), new.lifetime, new.function),
    )
    entry_id = connection.execute(_INSERT, values).lastrowid
    if new.vector is not None:
        table = "vectors" if new.template is None else "shared"
        owner = entry_id if new.template is None else new.template
        connection.execute(f"INSERT OR IGNORE INTO {table} VALUES (?, ?, ?)", (owner, new.space, new.vector.tobytes()))
    for mark in new.marks:
        connection.execute("INSERT INTO marks VALUES (?, ?)", (entry_id, mark))
    return entry_id


def _log_invalidation(connection: sqlite3.Connection, marks: Sequence[str]) -> None:
    """The log outlives the entries, so it holds digests and not the names of users or keys."""
    connection.executemany("INSERT INTO invalidations VALUES (NULL, ?)", [(digest(mark),) for mark in marks])
    trim = "DELETE FROM invalidations WHERE id <= (SELECT max(id) FROM invalidations) - ?"
    connection.execute(trim, (_INVALIDATIONS_KEPT,))


def _write_counters(database: Database, batch: CounterBatch) -> None:
    last_used = {lookup.entry: lookup.time for lookup in batch.lookups if lookup.entry}
    with database.unsynced(), database.transaction() as connection:
        connection.executemany(
            "UPDATE entries SET used = ? WHERE id = ?", [(used, entry) for entry, used in last_used.items()]
        )
        connection.execute(
            """UPDATE totals SET lookups = lookups + ?, exact_hits = exact_hits + ?, semantic_hits = semantic_hits + ?,
            seconds = seconds + ?, input_tokens = input_tokens + ?, output_tokens = output_tokens + ?""",
            (len(batch.lookups), *map(batch.total, ALL_TIME_COUNTERS)),
        )
        for step, retention in COUNTER_RETENTION.items():
            connection.executemany(
                """INSERT INTO counts VALUES (?, ?, ?, ?)
                ON CONFLICT (step, start, name) DO UPDATE SET value = value + excluded.value""",
                [
                    (step, minute - minute % step, name, value)
                    for minute, counts in batch.counts.items()
                    for name, value in counts.items()
                ],
            )
            connection.execute("DELETE FROM counts WHERE step = ? AND start < ?", (step, max(batch.counts) - retention))
        if batch.keep:
            _write_history(connection, batch)


def _write_history(connection: sqlite3.Connection, batch: CounterBatch) -> None:
    """Another process may have erased a user while this one buffered that user's lookups."""
    oldest = min((lookup.time for lookup in batch.lookups), default=0)
    erased = dict(connection.execute("SELECT user, time FROM erasures WHERE time >= ?", (oldest,)))
    rows = [
        (lookup.time, lookup.question, lookup.tier, lookup.seconds, *(lookup.owner or (None, None)))
        for lookup in batch.lookups
        if not (erased and lookup.owner and lookup.time <= erased.get(digest(lookup.owner.user), 0))
    ]
    connection.executemany("INSERT INTO history VALUES (NULL, ?, ?, ?, ?, ?, ?, 1)", rows)
    connection.execute("DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - ?", (batch.keep,))


def _close(database: Database, reader: Database, counters: CounterBuffer, indexes: PartitionIndexes) -> None:
    indexes.stop()
    counters.flush()
    reader.close()
    database.close()
