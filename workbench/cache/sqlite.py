"""The store in a folder. Any number of threads and processes may share it."""

import sqlite3
import weakref
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from workbench.cache.database import open_cache
from workbench.cache.partitions import Partitions
from workbench.cache.scope import Scope
from workbench.cache.store import Cost, Entry, Lookup, Neighbour, NewEntry, Search, Totals
from workbench.database import Database
from workbench.errors import StoreError

_COLUMNS = "id, question, answer, seconds, input_tokens, output_tokens"
_ALIVE = "(expires IS NULL OR expires > :now)"
_EXACT = f"""
    SELECT {_COLUMNS}, NULL FROM entries WHERE scope = :scope AND wording = :wording AND {_ALIVE}
    UNION ALL
    SELECT {_COLUMNS}, similarity FROM wordings AS w JOIN entries ON id = entry
    WHERE w.scope = :scope AND w.wording = :wording AND settings = :settings AND {_ALIVE}
    LIMIT 1"""
_FLUSH_AT = 512
_FLUSH_AFTER = 5.0


class _History:
    """Lookups wait here and are written together, since a commit costs more than an exact hit."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.waiting: list[Lookup] = []
        self.keep = 0

    def write(self, connection: sqlite3.Connection) -> None:
        lookups, self.waiting = self.waiting, []
        if not lookups:
            return
        used = {lookup.entry: lookup.time for lookup in lookups if lookup.entry}
        connection.executemany("UPDATE entries SET used = ? WHERE id = ?", zip(used.values(), used, strict=True))
        tiers = [lookup.tier for lookup in lookups]
        saved = (sum(part) for part in zip(*(lookup.saved for lookup in lookups), strict=True))
        connection.execute(
            """UPDATE totals SET lookups = lookups + ?, exact_hits = exact_hits + ?, semantic_hits = semantic_hits + ?,
            seconds = seconds + ?, input_tokens = input_tokens + ?, output_tokens = output_tokens + ?""",
            (len(lookups), tiers.count("exact"), tiers.count("semantic"), *saved),
        )
        if self.keep:
            rows = [(lookup.time, lookup.question, lookup.tier, lookup.seconds) for lookup in lookups]
            connection.executemany("INSERT INTO history VALUES (NULL, ?, ?, ?, ?)", rows)
            connection.execute("DELETE FROM history WHERE id <= (SELECT max(id) FROM history) - ?", (self.keep,))

    def flush(self) -> None:
        if self.waiting:
            with self._database.transaction() as connection:
                self.write(connection)

    def close(self) -> None:
        with suppress(StoreError):  # only counts are at stake, and at exit nobody is left to tell
            self.flush()
        self._database.close()


class SqliteStore:
    def __init__(self, folder: Path) -> None:
        self._database = open_cache(folder)
        self._partitions = Partitions(self._database)
        self._history = _History(self._database)
        self._close = weakref.finalize(self, self._history.close)

    def exact(self, scope: Scope, wording: bytes, settings: bytes, now: float) -> tuple[Entry, float | None] | None:
        given = {"scope": scope.digest, "wording": wording, "settings": settings, "now": now}
        with self._database as connection:
            rows = connection.execute(_EXACT, given).fetchall()
        return (Entry.of(rows[0]), rows[0][6]) if rows else None

    def nearest(self, scope: Scope, search: Search, now: float) -> list[Neighbour]:
        return self._partitions.nearest(scope.digest, search, now)

    def put(self, scope: Scope, entries: Sequence[NewEntry], capacity: int, now: float, replaces: int | None) -> None:
        with self._database.transaction() as connection:
            if replaces:
                connection.execute("DELETE FROM entries WHERE id = ?", (replaces,))
            for new in entries:
                connection.execute("DELETE FROM entries WHERE scope = ? AND wording = ?", (scope.digest, new.wording))
                facts = scope.digest, new.wording, new.language, now, now, new.expires, *new.cost, *scope[1:]
                added = connection.execute(
                    f"INSERT INTO entries VALUES (NULL{', ?' * 15})", (*facts, new.question, new.answer)
                )
                if new.vector is not None:
                    row = added.lastrowid, new.space, new.vector.tobytes()
                    connection.execute("INSERT INTO vectors VALUES (?, ?, ?)", row)
            connection.execute("DELETE FROM entries WHERE expires <= ?", (now,))
            if (excess := connection.execute("SELECT entries FROM totals").fetchall()[0][0] - capacity) > 0:
                self._history.write(connection)
                oldest = "SELECT id FROM entries ORDER BY used, id LIMIT ?"
                connection.execute(f"DELETE FROM entries WHERE id IN ({oldest})", (excess,))

    def accept(self, scope: Scope, wording: bytes, settings: bytes, entry: int, similarity: float) -> None:
        with self._database as connection:
            connection.execute(
                "INSERT OR REPLACE INTO wordings SELECT ?, ?, ?, ?, id FROM entries WHERE id = ?",
                (scope.digest, wording, settings, similarity, entry),
            )

    def record(self, lookup: Lookup, keep: int) -> None:
        with self._database:
            waiting, self._history.keep = self._history.waiting, keep
            waiting.append(lookup)
            if len(waiting) >= _FLUSH_AT or lookup.time - waiting[0].time > _FLUSH_AFTER:
                self.flush()

    def flush(self) -> None:
        self._history.flush()

    def questions(self) -> list[str]:
        self.flush()
        with self._database as connection:
            return [
                row[0] for row in connection.execute("SELECT question FROM history WHERE question != '' ORDER BY id")
            ]

    def totals(self, now: float) -> Totals:
        self.flush()
        with self._database as connection:
            row = connection.execute("SELECT *, (SELECT count(*) FROM entries WHERE expires <= ?) FROM totals", (now,))
            entries, lookups, exact, semantic, *saved, expired = row.fetchall()[0]
        return Totals(entries - expired, lookups, exact, semantic, Cost(*saved))

    def clear(self, history: bool) -> int:
        with self._database.transaction() as connection:
            self._history.write(connection)
            removed = connection.execute("DELETE FROM entries").rowcount
            if history:
                connection.execute("DELETE FROM history")
                connection.execute("DELETE FROM totals")
                connection.execute("INSERT INTO totals VALUES (0, 0, 0, 0, 0, 0, 0)")
        self._partitions.forget()
        return removed

    def close(self) -> None:
        self._close()
