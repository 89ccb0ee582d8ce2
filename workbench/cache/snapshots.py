"""Clustered indexes of large partitions, as files beside the database. The database says which file is valid."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path

from workbench.cache.database import FILE
from workbench.database import Database
from workbench.errors import warn_once
from workbench.vectors import VectorIndex


@dataclass(slots=True)
class Partition:
    index: VectorIndex
    newest: int = 0  # ids only grow, and commit in order, so this is all that catching up needs
    trained_on: int = 0  # how many entries there were when it was clustered
    unsaved: int = 0
    recount_at: int = 4096


def _checksum(file: Path) -> str:
    with file.open("rb") as data:
        return f"{reduce(lambda so_far, block: zlib.crc32(block, so_far), iter(partial(data.read, 2**20), b''), 0):08x}"


class Snapshots:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database, self._folder = database, folder

    def _file(self, name: str, ending: str) -> Path:
        return self._folder / f"{FILE}-index-{name}.{ending}"

    def record(self, name: str) -> tuple[str, int, int] | None:
        """The checksum, the newest entry, and how many it was trained on."""
        with self._database as connection:
            rows = connection.execute("SELECT checksum, newest, trained_on FROM indexes WHERE name = ?", (name,))
            return next(iter(rows.fetchall()), None)

    def read(self, name: str) -> Partition | None:
        if (record := self.record(name)) is None:
            return None
        file = self._file(name, record[0])
        try:
            if _checksum(file) == record[0]:
                return Partition(VectorIndex.read(file), *record[1:])
            problem = "is damaged"
        except (OSError, RuntimeError):
            problem = "is missing or unreadable"
        if self.record(name) != record:  # another process has just replaced it
            return self.read(name)
        warn_once(f"the vector index {file} {problem}. No entry is lost: it is being rebuilt from them")
        return None

    @contextmanager
    def writing(self, name: str) -> Iterator[None]:
        """One process at a time."""
        from filelock import FileLock

        with FileLock(self._folder / f"{FILE}-lock-{name}"):
            yield

    def write(self, name: str, partition: Partition) -> None:
        draft = self._file(name, "draft")
        try:
            with draft.open("wb") as file:
                partition.index.write(file)
            checksum = _checksum(draft)
            draft.replace(self._file(name, checksum))
        finally:
            draft.unlink(missing_ok=True)
        with self._database as connection:
            row = name, checksum, partition.newest, partition.trained_on
            connection.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?, ?, ?)", row)
        self.delete(name, but=checksum)

    def delete(self, name: str = "*", but: str = "") -> None:
        for file in self._folder.glob(self._file(name, "*").name):
            if file.suffix != f".{but}":
                file.unlink(missing_ok=True)
