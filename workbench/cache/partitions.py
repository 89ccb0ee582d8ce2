"""In-memory vector indexes, one for each scope and embedder, derived from the rows and kept in step with them."""

from collections import OrderedDict
from dataclasses import dataclass

import numpy as np

from workbench.cache.store import Entry, Neighbour, Search
from workbench.database import Database
from workbench.vectors import VectorIndex

_MOST_PARTITIONS = 4096
_BATCH = 4096
_NEWER = """
    SELECT id, vector, CASE WHEN vector IS NULL THEN question END
    FROM entries INDEXED BY entries_by_scope LEFT JOIN vectors ON entry = id AND space = ?
    WHERE scope = ? AND language = ? AND id > ? ORDER BY id LIMIT ?"""
_LIVE = """
    SELECT id, question, answer, seconds, input_tokens, output_tokens, vector
    FROM entries JOIN vectors ON entry = id AND space = ?
    WHERE id IN ({}) AND (expires IS NULL OR expires > ?)"""


@dataclass(slots=True)
class _Partition:
    index: VectorIndex
    newest: int = 0  # ids only grow, and commit in order, so this is all that catching up needs
    recount_at: int = _BATCH


class Partitions:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._loaded: OrderedDict[tuple[bytes, str, str], _Partition] = OrderedDict()

    def nearest(self, scope: bytes, search: Search, now: float) -> list[Neighbour]:
        with self._database as connection:
            index = self._current(scope, search).index
            wanted = search.most
            while ids := index.nearest(search.vector, wanted):
                query = _LIVE.format(",".join("?" * len(ids)))
                rows = {row[0]: row for row in connection.execute(query, (search.space, *ids, now))}
                if len(rows) < len(ids):
                    index.remove([gone for gone in ids if gone not in rows])
                if len(rows) >= search.most or len(ids) < wanted:
                    live = [rows[found] for found in ids if found in rows][: search.most]
                    return [Neighbour(Entry.of(row), np.frombuffer(row[6], np.float16)) for row in live]
                wanted = min(wanted * 4, 16_384)
            return []

    def _current(self, scope: bytes, search: Search) -> _Partition:
        # Out of the table while it changes: an interrupt then costs a reload, not a half-updated index.
        key = scope, search.language, search.space
        partition = self._loaded.pop(key, None)
        if partition is None or self._mostly_gone(partition, scope, search.language):
            partition = _Partition(VectorIndex(len(search.vector)))
        while self._catch_up(partition, scope, search) == _BATCH:
            pass
        self._loaded[key] = partition
        if len(self._loaded) > _MOST_PARTITIONS:
            self._loaded.popitem(last=False)
        return partition

    def _mostly_gone(self, partition: _Partition, scope: bytes, language: str) -> bool:
        """Deleted entries leave the index only when a search meets them. Count now and then, so they cannot pile up."""
        size = len(partition.index)
        if size < partition.recount_at:
            return False
        partition.recount_at = size + size // 2
        with self._database as connection:
            count = "SELECT count(*) FROM entries WHERE scope = ? AND language = ?"
            return bool(connection.execute(count, (scope, language)).fetchone()[0] < size // 2)

    def _catch_up(self, partition: _Partition, scope: bytes, search: Search) -> int:
        with self._database as connection:
            rows = connection.execute(
                _NEWER, (search.space, scope, search.language, partition.newest, _BATCH)
            ).fetchall()
        if not rows:
            return 0
        vectors = {entry: vector for entry, vector, _ in rows}
        if missing := {entry: question for entry, vector, question in rows if vector is None}:
            vectors |= zip(missing, (v.tobytes() for v in search.embed(list(missing.values()))), strict=True)
            with self._database.transaction() as connection:
                connection.executemany(
                    "INSERT OR IGNORE INTO vectors SELECT id, ?, ? FROM entries WHERE id = ?",
                    [(search.space, vectors[entry], entry) for entry in missing],
                )
        partition.index.add(list(vectors), np.frombuffer(b"".join(vectors.values()), np.float16).reshape(len(rows), -1))
        partition.newest = rows[-1][0]
        return len(rows)

    def forget(self) -> None:
        with self._database:
            self._loaded.clear()
