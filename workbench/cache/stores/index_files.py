"""The clustered indexes of large partitions, as files beside the database. The database says which file is valid."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from workbench._core.sqlite import Database
from workbench._core.vectors import VectorIndex
from workbench.cache.stores.sqlite_schema import FILE
from workbench.errors import warn_once


@dataclass(slots=True)
class PartitionIndex:
    """The vector index of one partition, and how far it has followed the rows."""

    index: VectorIndex
    newest: int = 0  # Ids only grow and commit in order, so the rows to add are those after this id.
    trained_on: int = 0  # It is the number of entries when the index was clustered.
    unsaved: int = 0
    recount_at: int = 4096


class SavedIndex(NamedTuple):
    """What the database records about an index file."""

    checksum: str
    newest: int
    trained_on: int


class IndexFiles:
    """Reads and writes the index files of one folder, by partition name."""

    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = folder

    def _file(self, name: str, suffix: str) -> Path:
        return self._folder / f"{FILE}-index-{name}.{suffix}"

    def saved(self, name: str) -> SavedIndex | None:
        """Return the record of a partition's file, if it has one."""
        with self._database as connection:
            rows = connection.execute("SELECT checksum, newest, trained_on FROM indexes WHERE name = ?", (name,))
            return next(map(SavedIndex._make, rows.fetchall()), None)

    def read(self, name: str) -> PartitionIndex | None:
        """Load an index. Return None if there is no file, or if it is damaged."""
        if (saved := self.saved(name)) is None:
            return None
        file = self._file(name, saved.checksum)
        try:
            if _checksum(file) == saved.checksum:
                return PartitionIndex(VectorIndex.read(file), saved.newest, saved.trained_on)
            problem = "is damaged"
        except (OSError, RuntimeError):
            problem = "is missing or unreadable"
        if self.saved(name) != saved:  # Another process has just replaced it.
            return self.read(name)
        warn_once(f"the vector index {file} {problem}. No entry is lost: it is being rebuilt from them")
        return None

    @contextmanager
    def locked(self, name: str) -> Iterator[None]:
        """Let one process at a time build a partition's index."""
        from filelock import FileLock

        with FileLock(self._folder / f"{FILE}-lock-{name}"):
            yield

    def write(self, name: str, loaded: PartitionIndex) -> None:
        """Save an index atomically, and delete the partition's earlier files."""
        draft = self._file(name, "draft")
        try:
            with draft.open("wb") as file:
                loaded.index.write(file)
            checksum = _checksum(draft)
            draft.replace(self._file(name, checksum))
        finally:
            draft.unlink(missing_ok=True)
        with self._database as connection:
            values = (name, checksum, loaded.newest, loaded.trained_on)
            connection.execute("INSERT OR REPLACE INTO indexes VALUES (?, ?, ?, ?)", values)
        self.delete(name, keep=checksum)

    def delete(self, name: str = "*", keep: str = "") -> None:
        """Delete the files of one partition or of all, except the one with the checksum `keep`."""
        for file in self._folder.glob(self._file(name, "*").name):
            if file.suffix != f".{keep}":
                file.unlink(missing_ok=True)


def _checksum(file: Path) -> str:
    value = 0
    with file.open("rb") as data:
        while block := data.read(2**20):
            value = zlib.crc32(block, value)
    return f"{value:08x}"
