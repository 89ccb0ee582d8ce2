"""The FAISS indexes of a folder store: one for each scope, subject and embedder, derived from the rows."""

import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event, Thread
from typing import Any, NamedTuple

import numpy as np
from cachetools import LRUCache

from workbench._core.fork import reset_in_child
from workbench._core.progress import progress
from workbench._core.sqlite import Database
from workbench._core.vectors import SAMPLE_PER_CLUSTER, VectorIndex, Vectors
from workbench.cache.scope import digest
from workbench.cache.stores.base import Entry, IndexRebuilding, Neighbour, NewEntry, VectorQuery, rerank_exactly
from workbench.cache.stores.index_files import IndexFiles, PartitionIndex
from workbench.cache.stores.sqlite_schema import ALIVE, ENTRY, VECTOR
from workbench.errors import WorkbenchError, first_line, warn_once

CLUSTER_FROM = 30_000  # A clustered index is built once this many entries are in no saved index.
MOST_EXHAUSTIVE = 250_000  # A larger partition takes too much time and memory to load while it is being clustered.
_SMALLEST_KEPT = 32  # A smaller index is made for each search, so that a million business keys take no memory.
_MAX_LOADED = 4096
_BATCH = 4096
_IN_PARTITION = (
    "entries INDEXED BY entries_by_scope WHERE scope = :scope AND subject = :subject AND language = :language"
)
_WITH_IDS = "entries WHERE id IN (SELECT value FROM json_each(:ids))"

Embed = Callable[[Sequence[str]], list[Vectors]]


class _Partition(NamedTuple):
    scope: bytes
    subject: str
    language: str
    space: str

    @property
    def name(self) -> str:
        return digest(repr(tuple(self))).hex()


class PartitionIndexes:
    """Loads, updates, clusters and saves the indexes. The database's lock protects them too."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._files = IndexFiles(database, folder)
        self._loaded: LRUCache[_Partition, PartitionIndex] = LRUCache(_MAX_LOADED)
        self._building: dict[_Partition, Thread] = {}
        self._stopped = Event()
        reset_in_child(self)

    def reset_after_fork(self) -> None:
        """Forget the builds that the parent's threads are running."""
        self._building.clear()

    def nearest(
        self, scope: bytes, query: VectorQuery, horizon: float, read_entry: Callable[[Sequence[Any]], Entry]
    ) -> list[Neighbour]:
        """Return the nearest entries that had not expired by `horizon`. `read_entry` reads the `ENTRY` columns.

        Raises:
            IndexRebuilding: The partition is large, and its index is being built in the background.
        """
        partition = _Partition(scope, query.subject, query.language, query.space)
        sql = f"SELECT {ENTRY}, {VECTOR} FROM {_WITH_IDS} AND {ALIVE}"
        with self._database as connection:
            index = self._up_to_date(partition, query).index
            enough = query.limit * (1 if index.exhaustive else 2)
            wanted = enough
            while ids := index.nearest(query.vector, wanted):
                values = {"space": query.space, "ids": json.dumps(ids), "horizon": horizon}
                rows = {row[0]: row for row in connection.execute(sql, values)}
                if len(rows) < len(ids):
                    index.remove([entry_id for entry_id in ids if entry_id not in rows])
                if len(rows) >= query.limit or len(ids) < wanted:
                    live = [rows[entry_id] for entry_id in ids if entry_id in rows][:enough]
                    neighbours = [Neighbour(read_entry(row), np.frombuffer(row[-1], np.float16)) for row in live]
                    return neighbours if index.exhaustive else rerank_exactly(neighbours, query)
                wanted = min(wanted * 4, 16_384)
            return []

    def entries_added(self, scope: bytes, entries: Sequence[NewEntry], last_id: int) -> None:
        """Cluster partitions that have grown. A bulk put waits for that; single puts start it now and then."""
        bulk = len(entries) > 1
        if not bulk and last_id % CLUSTER_FROM:
            return
        grown = {_Partition(scope, "", new.language, new.space) for new in entries if new.space and not new.subject}
        for partition in grown:
            saved = self._files.saved(partition.name)
            if self._count(partition, after=saved.newest if saved else 0) < CLUSTER_FROM:
                continue
            if bulk:
                self._build(partition, None)
            else:
                self._build_in_background(partition, None)

    def _up_to_date(self, partition: _Partition, query: VectorQuery) -> PartitionIndex:
        # The index leaves the table while it changes, so an interrupt costs a reload and leaves no half-updated index.
        loaded = self._loaded.pop(partition, None) or self._load(partition, query)
        if self._is_mostly_deleted(loaded, partition):
            loaded.unsaved = CLUSTER_FROM
            if loaded.index.exhaustive:
                loaded = PartitionIndex(VectorIndex(len(query.vector)))
        while self._add_new_entries(loaded, partition, query.embed) == _BATCH:
            pass
        if loaded.unsaved >= CLUSTER_FROM:
            loaded.unsaved = 0
            self._build_in_background(partition, query.embed)
        if len(loaded.index) >= _SMALLEST_KEPT:
            self._loaded[partition] = loaded
        return loaded

    def _load(self, partition: _Partition, query: VectorQuery) -> PartitionIndex:
        if partition not in self._building and (saved := self._files.read(partition.name)):
            return saved
        if self._count(partition) <= MOST_EXHAUSTIVE:
            return PartitionIndex(VectorIndex(len(query.vector)))
        self._build_in_background(partition, query.embed)
        raise IndexRebuilding("the vector index is being built, so only exact matches are served for now")

    def _count(self, partition: _Partition, after: int = 0) -> int:
        with self._database as connection:
            sql = f"SELECT count(*) FROM {_IN_PARTITION} AND id > :after"
            return int(connection.execute(sql, {**partition._asdict(), "after": after}).fetchall()[0][0])

    def _is_mostly_deleted(self, loaded: PartitionIndex, partition: _Partition) -> bool:
        """Deleted entries leave the index only when a search meets them. An occasional count limits their number."""
        size = len(loaded.index)
        if size < loaded.recount_at:
            return False
        loaded.recount_at = size + size // 2
        return self._count(partition) < size // 2

    def _read_vectors(
        self, partition: _Partition, source: str, embed: Embed | None, **values: object
    ) -> tuple[list[int], Vectors]:
        """Return ids and vectors. Entries that were stored under another embedder are embedded now, and kept."""
        sql = f"SELECT id, {VECTOR}, template, question FROM {source}"
        with self._database as connection:
            rows = connection.execute(sql, partition._asdict() | values).fetchall()
        vectors = {entry_id: vector for entry_id, vector, _, _ in rows}
        if missing := [row for row in rows if row[1] is None]:
            if embed is None:
                raise IndexRebuilding("the next search makes the vectors")
            embedded = embed([template or question for _, _, template, question in missing])
            with self._database.transaction() as connection:
                for (entry_id, _, template, _), vector in zip(missing, embedded, strict=True):
                    vectors[entry_id] = vector.tobytes()
                    target = "shared SELECT template" if template else "vectors SELECT id"
                    insert = f"INSERT OR IGNORE INTO {target}, ?, ? FROM entries WHERE id = ?"
                    connection.execute(insert, (partition.space, vectors[entry_id], entry_id))
        numbers = np.frombuffer(b"".join(vectors.values()), np.float16)
        return list(vectors), numbers.reshape(len(rows), -1) if rows else numbers

    def _add_new_entries(self, loaded: PartitionIndex, partition: _Partition, embed: Embed | None) -> int:
        """Add one batch of the rows that the index lacks, and return its size."""
        newer = f"{_IN_PARTITION} AND id > :newest ORDER BY id LIMIT {_BATCH}"
        ids, vectors = self._read_vectors(partition, newer, embed, newest=loaded.newest)
        if ids:
            loaded.index.add(ids, vectors)
            loaded.newest = ids[-1]
            loaded.unsaved += len(ids)
        return len(ids)

    def _build_in_background(self, partition: _Partition, embed: Embed | None) -> None:
        with self._database:
            if partition not in self._building:
                self._building[partition] = Thread(target=self._build, args=(partition, embed, True), daemon=True)
                self._building[partition].start()

    def _build(self, partition: _Partition, embed: Embed | None, background: bool = False) -> None:
        """Update the saved index. It is clustered again once its entries have doubled, or a fifth are deleted."""
        try:
            with self._files.locked(partition.name):
                count = self._count(partition)
                loaded = self._files.read(partition.name)
                if not loaded or count > 2 * loaded.trained_on or count < 0.8 * len(loaded.index):
                    loaded = None  # Its memory is freed before the next one is made.
                    loaded = self._cluster(partition, embed)
                batches = iter(
                    lambda: not self._stopped.is_set() and self._add_new_entries(loaded, partition, embed), 0
                )
                for _ in batches if background else progress(batches, "Indexing"):
                    pass
                changed = loaded.unsaved
                loaded.unsaved = 0
                try:
                    if changed and loaded.trained_on:
                        self._files.write(partition.name, loaded)
                finally:
                    with self._database:
                        self._loaded[partition] = loaded
        except IndexRebuilding:
            pass
        except (OSError, RuntimeError, WorkbenchError) as error:
            warn_once(f"the vector index was not saved ({first_line(error)}). No entry is lost")
        finally:
            if background:
                with self._database:
                    del self._building[partition]

    def _cluster(self, partition: _Partition, embed: Embed | None) -> PartitionIndex:
        with self._database as connection:
            rows = connection.execute(f"SELECT id FROM {_IN_PARTITION}", partition._asdict())
            ids = np.fromiter((row[0] for row in rows), int)
        size = min(len(ids), math.isqrt(len(ids)) * SAMPLE_PER_CLUSTER)
        sampled_ids = np.sort(np.random.default_rng(0).choice(ids, size, replace=False)).tolist()
        sample: list[Vectors] = []
        for start in range(0, size, _BATCH):
            page = json.dumps(sampled_ids[start : start + _BATCH])
            sample.extend(self._read_vectors(partition, _WITH_IDS, embed, ids=page)[1])
        if not sample:
            raise IndexRebuilding("the partition is empty")
        if len(ids) < CLUSTER_FROM // 2:
            return PartitionIndex(VectorIndex(len(sample[0])))
        return PartitionIndex(VectorIndex.clustered(np.array(sample)), trained_on=len(ids))

    def delete_unused_files(self) -> None:
        """Delete the saved indexes of partitions that have no entries left."""
        self.wait()
        with self._database as connection:
            if not (saved := {row[0] for row in connection.execute("SELECT name FROM indexes")}):
                return
            in_use = connection.execute(
                """SELECT DISTINCT scope, subject, language, space FROM entries,
                (SELECT space FROM vectors UNION SELECT space FROM shared)"""
            )
            for name in saved - {_Partition(*row).name for row in in_use}:
                connection.execute("DELETE FROM indexes WHERE name = ?", (name,))
                self._files.delete(name)

    def wait(self) -> None:
        """Wait for the builds that run in the background."""
        for thread in list(self._building.values()):
            thread.join()

    def stop(self) -> None:
        """End the builds. An index that is half built is saved as far as it got."""
        self._stopped.set()
        self.wait()

    def clear(self) -> None:
        """Drop all indexes, in memory and on disk."""
        with self._database:
            self._loaded.clear()
        self._files.delete()
