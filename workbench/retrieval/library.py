"""The agent's sources as they are now. A file is read again only when it has changed."""

import os
import threading
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from workbench.config.agent import Source
from workbench.errors import InputError
from workbench.progress import progress
from workbench.retrieval import reading, records
from workbench.retrieval.documents import Document, content_hash
from workbench.retrieval.metadata import Withheld, declared, may_read
from workbench.retrieval.reading import Read, triple_of
from workbench.retrieval.shelf import Shelf
from workbench.tables import plain_name
from workbench.workers import unhurried

_KINDS = (*reading.SUFFIXES, *records.SUFFIXES)
_UNREADABLE = (".doc", ".docx", ".ppt", ".pptx", ".xls", ".odt", ".ods", ".rtf", ".epub")
_WITHHELD = "a file was left out, since its metadata cannot be read: the list of sources names it"
_SKIPPED = ("node_modules", "__pycache__")
# Up to this many files are looked over before every question. With more, that takes at most 1/20 of the time.
_ALWAYS_UP_TO, _REST = 300, 20
# A file written twice within one tick of the clock can keep its stamp, so reading waits for the next tick.
TICK = 0.02


def stamp_of(path: str) -> str:
    """Changes whenever the file does. Empty if there is no file."""
    try:
        status = os.stat(path)  # noqa: PTH116 - a Path for each file would triple the time of a look
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns} {status.st_ino}"


class _File(NamedTuple):
    stamp: str
    read: Read


@dataclass(eq=False)
class Contents:
    """One state of the sources. It never changes, so a question sees one state throughout."""

    sources: list[Source]
    files: dict[str, _File]
    databases: list[str]
    fetchers: dict[str, records.Fetch]
    documents: list[Document] = field(init=False)

    def __post_init__(self) -> None:
        self._declaring: dict[str, list[Source]] = {}
        for source in self.sources:
            self._declaring.setdefault(source.path, []).append(source)
        self.documents = []
        for path, file in self.files.items():
            covering = self._covering(path)
            self.documents += [declared(document, covering) for document in file.read.documents]
        self._by_key = {(document.source, document.row): document for document in self.documents}
        self._columns: dict[tuple[str, str | None], dict[str, list[Document]]] = {}

    def _covering(self, path: str) -> list[Source]:
        """The declarations that apply to a file, by the path that it was found under and by its real one."""
        paths = dict.fromkeys((path, os.path.realpath(path)))
        cuts = (one[:at] for one in paths for at in range(len(one) + 1) if one[at : at + 1] in (os.sep, ""))
        return [source for place in dict.fromkeys(cuts) for source in self._declaring.get(place, ())]

    @cached_property
    def _version(self) -> str:
        hashes = "".join(f"{document.source}{document.hash}" for document in self.documents)
        return content_hash(f"{hashes}{self.sources}{list(self.fetchers)}")

    @cached_property
    def kinds(self) -> tuple[bool, bool]:
        """Whether there is prose to read, and whether there are triples to walk."""
        walkable = {triple_of(document) is not None for document in self.documents}
        return False in walkable, True in walkable

    @cached_property
    def highest_authority(self) -> float:
        return max((document.authority for document in self.documents), default=0.0)

    def version(self) -> str:
        """A digest of every source's content and declaration. Databases are looked at afresh."""
        stamps = (stamp_of(file + ending) for file in self.databases for ending in ("", "-wal"))
        return self._version + "".join(stamp for stamp in stamps if not stamp.startswith("0 "))

    @cached_property
    def _noted(self) -> list[tuple[Document, Read]]:
        files = ((path, file.read) for path, file in self.files.items() if file.read.notes)
        return [
            (declared((read.documents or [Document(path, "", "")])[0], self._covering(path)), read)
            for path, read in files
        ]

    def notes(self, names: frozenset[str] | None = None) -> list[str]:
        """What could not be read. With a user's names, only what that user may know of."""
        if names is None:
            return [note for _, read in self._noted for note in read.notes]
        known = (read for file, read in self._noted if may_read(file.permission, names))
        return list(dict.fromkeys(note for read in known for note in ([_WITHHELD] if read.withheld else read.notes)))

    def rows(self, table: str, key: str, by: str | None = None) -> list[Document]:
        """From every table of this name, the rows whose column `by`, by default the first, holds `key`."""
        found = [rows for file in self.databases if (rows := records.sqlite_rows(file, table, key, by)) is not None]
        if table in self.fetchers:
            found.append(records.fetched_rows(table, self.fetchers[table], key))
        live = [declared(row, self._covering(row.source)) for rows in found for row in rows]
        if (table, by) not in self._columns:
            index: dict[str, list[Document]] = {}
            for row in self.documents:
                if row.table is not None and plain_name(row.table) == plain_name(table):
                    columns = list(row.fields)
                    column = records.column_named(by, columns, table) if by else columns[0]
                    index.setdefault(row.fields[column].casefold(), []).append(row)
            self._columns[table, by] = index
        if not found and not self._columns[table, by]:
            raise InputError(f"no source has a table named {table}")
        return live + self._columns[table, by].get(key.casefold(), [])

    def rows_beside(self, row: Document) -> list[Document]:
        """Return all rows of the table that a row belongs to, in order. Permissions are not applied."""
        return self._tables.get((row.source, row.table), [])

    @cached_property
    def _tables(self) -> dict[tuple[str, str | None], list[Document]]:
        tables: dict[tuple[str, str | None], list[Document]] = {}
        for document in self.documents:
            if document.table is not None:
                tables.setdefault((document.source, document.table), []).append(document)
        return tables

    def current(self, source: str, table: str | None, row: str | None) -> list[Document]:
        """The documents that evidence with these coordinates can have come from."""
        if table is None or row is None or (source not in self.databases and source not in self.fetchers):
            return [document] if (document := self._by_key.get((source, row))) else []
        return [found for found in self.rows(table, row) if found.source == source]


class Library:
    """Without a shelf, nothing is kept on disk."""

    def __init__(self, shelf: Shelf | None = None) -> None:
        self._shelf, self._lock = shelf, threading.Lock()
        self._contents = Contents([], {}, [], {})
        self._next_look = 0.0

    def contents(self, sources: list[Source], fetchers: dict[str, records.Fetch], *, now: bool = False) -> Contents:
        """`now` looks at every file, however many there are."""
        with self._lock:
            old, started = self._contents, time.monotonic()
            same = sources == old.sources and fetchers == old.fetchers
            if same and not now and started < self._next_look:
                return old
            paths = dict.fromkeys(
                path for source in sources if source.path not in fetchers for path in _files(source.path)
            )
            databases = [path for path in paths if path.lower().endswith(records.SUFFIXES)]
            stamps = {path: stamp_of(path) for path in paths if path not in databases}
            rest = (time.monotonic() - started) * _REST * (len(paths) > _ALWAYS_UP_TO)
            changed = [path for path in stamps if path not in old.files or old.files[path].stamp != stamps[path]]
            if changed or not same or stamps.keys() != old.files.keys() or databases != old.databases:
                with unhurried():
                    time.sleep(TICK * bool(changed))
                    fresh = {path: self._read(path, stamps[path]) for path in progress(changed, "Reading sources")}
                files = {path: fresh.get(path) or old.files[path] for path in stamps}
                self._contents = Contents(sources, files, databases, dict(fetchers))
                if self._shelf:
                    self._shelf.forget_deleted(files)
            self._next_look = time.monotonic() + rest
            return self._contents

    def outdated(self, paths: Iterable[str]) -> bool:
        """Whether one of these files has changed since it was read."""
        files = self._contents.files
        return any(files[path].stamp != stamp_of(path) for path in set(paths) if path in files)

    def _read(self, path: str, stamp: str) -> _File:
        if self._shelf and (kept := self._shelf.recall(path, stamp)):
            return _File(stamp, kept)
        try:
            if path.lower().endswith(_UNREADABLE):
                raise InputError(f"{Path(path).name} is of a kind that cannot be read: save it as PDF, text or xlsx")
            read = reading.read_file(Path(path))
        except InputError as error:
            return _File(stamp, Read([], [str(error)], isinstance(error, Withheld)))
        if self._shelf and not read.notes:  # what a note asks for, such as Tesseract, may be there next time
            self._shelf.keep(path, stamp, read.documents)
        return _File(stamp, read)


def _files(path: str) -> Iterator[str]:
    """A folder's files of the kinds that can be read, but none that is hidden. A file that is named is always tried."""
    if not Path(path).is_dir():
        yield path
        return
    for folder, folders, names in os.walk(path):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED)
        for name in sorted(names):
            if name.lower().endswith((*_KINDS, *_UNREADABLE)) and not name.startswith((".", "~$")):
                yield f"{folder}{os.sep}{name}"
