"""Vector indexes, one for each scope, subject and embedder, derived from the rows and kept in step with them."""

import json
import math
from collections import OrderedDict
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

import numpy as np

from workbench.cache.database import ALIVE, ENTRY, VECTOR
from workbench.cache.scope import digest
from workbench.cache.snapshots import Partition, Snapshots
from workbench.cache.store import Entry, Neighbour, NewEntry, Rebuilding, Search, nearest_of
from workbench.database import Database
from workbench.errors import WorkbenchError, first_line, warn_once
from workbench.progress import progress
from workbench.vectors import SAMPLE_PER_CLUSTER, VectorIndex, Vectors

CLUSTER_FROM = 30_000  # entries that no saved index holds
MOST_EXHAUSTIVE = 250_000  # a larger partition takes too long and too much memory to load while it is clustered
_FEWEST_KEPT = 32  # a smaller index is made for each search, so that a million keys hold no memory
_MOST_PARTITIONS = 4096
_BATCH = 4096
_OWN = "entries INDEXED BY entries_by_scope WHERE scope = :scope AND subject = :subject AND language = :language"
_LISTED = "entries WHERE id IN (SELECT value FROM json_each(:ids))"

Embed = Callable[[Sequence[str]], list[Vectors]]


class _Place(NamedTuple):
    scope: bytes
    subject: str
    language: str
    space: str

    @property
    def name(self) -> str:
        return digest(repr(tuple(self))).hex()


class Partitions:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._snapshots = database, Snapshots(database, folder)
        self._loaded: OrderedDict[_Place, Partition] = OrderedDict()
        self._building: dict[_Place, Thread] = {}
        self._stopped = Event()

    def nearest(self, scope: bytes, search: Search, horizon: float) -> list[Neighbour]:
        with self._database as connection:
            index = self._current(_Place(scope, search.subject, search.language, search.space), search).index
            enough = wanted = search.most * (1 if index.exhaustive else 2)
            while ids := index.nearest(search.vector, wanted):
                given = {"space": search.space, "ids": json.dumps(ids), "horizon": horizon}
                query = f"SELECT {ENTRY}, {VECTOR} FROM {_LISTED} AND {ALIVE}"
                rows = {row[0]: row for row in connection.execute(query, given)}
                if len(rows) < len(ids):
                    index.remove([gone for gone in ids if gone not in rows])
                if len(rows) >= search.most or len(ids) < wanted:
                    live = [rows[found] for found in ids if found in rows][:enough]
                    near = [Neighbour(Entry.of(row), np.frombuffer(row[-1], np.float16)) for row in live]
                    return near if index.exhaustive else nearest_of(near, search)
                wanted = min(wanted * 4, 16_384)
            return []

    def grown(self, scope: bytes, entries: Sequence[NewEntry], last: int) -> None:
        """A bulk put leaves its index ready. Single ones see to it now and then, in the background."""
        if len(entries) > 1 or last % CLUSTER_FROM == 0:
            for place in {
                _Place(scope, "", new.language, new.space) for new in entries if new.space and not new.subject
            }:
                if self._count(place, (self._snapshots.record(place.name) or ("", 0))[1]) >= CLUSTER_FROM:
                    self._build(place, None) if len(entries) > 1 else self._build_later(place, None)

    def _current(self, place: _Place, search: Search) -> Partition:
        # Out of the table while it changes: an interrupt then costs a reload, not a half-updated index.
        partition = self._loaded.pop(place, None) or self._opened(place, search)
        if self._mostly_gone(partition, place):
            partition.unsaved = CLUSTER_FROM
            if partition.index.exhaustive:
                partition = Partition(VectorIndex(len(search.vector)))
        while self._catch_up(partition, place, search.embed) == _BATCH:
            pass
        if partition.unsaved >= CLUSTER_FROM:
            partition.unsaved = 0
            self._build_later(place, search.embed)
        if len(partition.index) >= _FEWEST_KEPT:
            self._loaded[place] = partition
        if len(self._loaded) > _MOST_PARTITIONS:
            self._loaded.popitem(last=False)
        return partition

    def _opened(self, place: _Place, search: Search) -> Partition:
        if place not in self._building and (saved := self._snapshots.read(place.name)):
            return saved
        if self._count(place) <= MOST_EXHAUSTIVE:
            return Partition(VectorIndex(len(search.vector)))
        self._build_later(place, search.embed)
        raise Rebuilding("the vector index is being built, so only exact matches are served for now")

    def _count(self, place: _Place, after: int = 0) -> int:
        with self._database as connection:
            query = f"SELECT count(*) FROM {_OWN} AND id > :after"
            return int(connection.execute(query, {**place._asdict(), "after": after}).fetchall()[0][0])

    def _mostly_gone(self, partition: Partition, place: _Place) -> bool:
        """Deleted entries leave the index only when a search meets them. Count now and then, so they cannot pile up."""
        size = len(partition.index)
        if size < partition.recount_at:
            return False
        partition.recount_at = size + size // 2
        return self._count(place) < size // 2

    def _vectors(self, place: _Place, rows: str, embed: Embed | None, **given: object) -> tuple[list[int], Vectors]:
        """Those that were stored under another embedder are embedded now, and kept."""
        query = f"SELECT id, {VECTOR}, template, question FROM {rows}"
        with self._database as connection:
            found = connection.execute(query, place._asdict() | given).fetchall()
        vectors = {entry: vector for entry, vector, _, _ in found}
        if missing := [row for row in found if row[1] is None]:
            if embed is None:
                raise Rebuilding("the vectors are made by the next search")
            made = embed([template or question for _, _, template, question in missing])
            with self._database.transaction() as connection:
                for (entry, _, template, _), vector in zip(missing, made, strict=True):
                    vectors[entry] = vector.tobytes()
                    table, owner = ("shared", "template") if template else ("vectors", "id")
                    keep = f"INSERT OR IGNORE INTO {table} SELECT {owner}, ?, ? FROM entries WHERE id = ?"
                    connection.execute(keep, (place.space, vectors[entry], entry))
        numbers = np.frombuffer(b"".join(vectors.values()), np.float16)
        return list(vectors), numbers.reshape(len(found), -1) if found else numbers

    def _catch_up(self, partition: Partition, place: _Place, embed: Embed | None) -> int:
        newer = f"{_OWN} AND id > :newest ORDER BY id LIMIT {_BATCH}"
        ids, vectors = self._vectors(place, newer, embed, newest=partition.newest)
        if ids:
            partition.index.add(ids, vectors)
            partition.newest, partition.unsaved = ids[-1], partition.unsaved + len(ids)
        return len(ids)

    def _build_later(self, place: _Place, embed: Embed | None) -> None:
        with self._database:
            if place not in self._building:
                self._building[place] = Thread(target=self._build, args=(place, embed, True), daemon=True)
                self._building[place].start()

    def _build(self, place: _Place, embed: Embed | None, background: bool = False) -> None:
        """Bring the saved index up to date. It is clustered anew once its entries have doubled, or many are gone."""
        try:
            with self._snapshots.writing(place.name):
                count, partition = self._count(place), self._snapshots.read(place.name)
                if not partition or count > 2 * partition.trained_on or count < 0.8 * len(partition.index):
                    partition = None  # its memory first
                    partition = self._clustered(place, embed)
                batches = iter(lambda: not self._stopped.is_set() and self._catch_up(partition, place, embed), 0)
                for _ in batches if background else progress(batches, "Indexing"):
                    pass
                changed, partition.unsaved = partition.unsaved, 0
                try:
                    if changed and partition.trained_on:
                        self._snapshots.write(place.name, partition)
                finally:
                    with self._database:
                        self._loaded[place] = partition
        except Rebuilding:
            pass
        except (OSError, RuntimeError, WorkbenchError) as error:
            warn_once(f"the vector index was not saved ({first_line(error)}). No entry is lost")
        finally:
            if background:
                with self._database:
                    del self._building[place]

    def _clustered(self, place: _Place, embed: Embed | None) -> Partition:
        with self._database as connection:
            ids = np.fromiter((row[0] for row in connection.execute(f"SELECT id FROM {_OWN}", place._asdict())), int)
        size = min(len(ids), math.isqrt(len(ids)) * SAMPLE_PER_CLUSTER)
        drawn = np.sort(np.random.default_rng(0).choice(ids, size, replace=False)).tolist()
        pages = (json.dumps(drawn[at : at + _BATCH]) for at in range(0, size, _BATCH))
        sample = [vector for page in pages for vector in self._vectors(place, _LISTED, embed, ids=page)[1]]
        if not sample:
            raise Rebuilding("nothing is left")
        if len(ids) < CLUSTER_FROM // 2:
            return Partition(VectorIndex(len(sample[0])))
        return Partition(VectorIndex.clustered(np.array(sample)), trained_on=len(ids))

    def wait(self) -> None:
        for thread in list(self._building.values()):
            thread.join()

    def stop(self) -> None:
        """An index that is half built is saved as far as it got."""
        self._stopped.set()
        self.wait()

    def forget(self) -> None:
        with self._database:
            self._loaded.clear()
        self._snapshots.delete()
