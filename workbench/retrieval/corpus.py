"""The corpus: the agent's sources as they are now. A file is read again only when it has changed."""

import os
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from workbench._core.concurrency import time_limit_paused
from workbench._core.progress import progress
from workbench._core.tables import plain_name
from workbench.config.agent import SourceSettings
from workbench.errors import InputError
from workbench.retrieval import loading, records
from workbench.retrieval.documents import Document, content_hash
from workbench.retrieval.folders import files_of
from workbench.retrieval.index_store import IndexStore
from workbench.retrieval.loading import LoadedFile, stamp_of, triple_of
from workbench.retrieval.metadata import with_declarations
from workbench.retrieval.permissions import Permission, Withheld, may_read

# A file written twice within one tick of the clock can keep its stamp, so reading waits for the next tick.
CLOCK_TICK_SECONDS = 0.02
_WITHHELD_NOTE = "a file or some rows were left out, since their metadata cannot be read: the list of sources names it"
# Up to this many files are scanned before every question. With more, scans take at most 1/20 of the time.
_ALWAYS_SCANNED = 300
_PAUSE_PER_SCAN = 20
_NAMES_IN_A_NOTE = 5


class _StampedFile(NamedTuple):
    stamp: str
    loaded: LoadedFile

    def has_changed(self, stamp: str) -> bool:
        return stamp != self.stamp or self.loaded.has_stale_links()


@dataclass(eq=False)
class CorpusSnapshot:
    """One state of the sources. It never changes, so a question sees one state throughout.

    Attributes:
        databases: The paths of SQLite files, which are queried when a row is asked for.
        fetchers: The user's functions that act as tables, by name.
        skipped: For each path in a source folder that was not read, what kind of thing it is.
        documents: The files and rows, with what their owner declares for them.
    """

    sources: list[SourceSettings]
    files: dict[str, _StampedFile]
    databases: list[str]
    fetchers: dict[str, records.Fetch]
    skipped: dict[str, str] = field(default_factory=dict)
    documents: list[Document] = field(init=False)

    def __post_init__(self) -> None:
        self._sources_by_path: dict[str, list[SourceSettings]] = {}
        for source in self.sources:
            self._sources_by_path.setdefault(source.path, []).append(source)
        self.documents = []
        for path, file in self.files.items():
            declarations = self._declarations_for(path)
            self.documents += [with_declarations(document, declarations) for document in file.loaded.documents]
        self._by_key = {(document.source, document.table, document.row): document for document in self.documents}
        self._column_indexes: dict[tuple[str, str | None], dict[str, list[Document]]] = {}

    def _declarations_for(self, path: str) -> list[SourceSettings]:
        """Return the sources that cover a file, by the path that it was found under and by its real one."""
        prefixes = []
        for spelling in (path, os.path.realpath(path)):
            prefixes += [spelling[:end] for end, character in enumerate(spelling) if character == os.sep]
            prefixes.append(spelling)
        return [source for prefix in dict.fromkeys(prefixes) for source in self._sources_by_path.get(prefix, ())]

    @cached_property
    def _version(self) -> str:
        hashes = "".join(f"{document.source}{document.hash}" for document in self.documents)
        # A file's hash does not cover its style sheets, or the permission that a file gives to all its rows.
        linked = "".join(stamp for file in self.files.values() for stamp in file.loaded.linked.values())
        permissions = [[sorted(names) for names in document.permission] for document in self.documents]
        return content_hash(f"{hashes}{linked}{permissions}{self.sources}{list(self.fetchers)}")

    @cached_property
    def has_prose(self) -> bool:
        """Whether any document is text to read, and not a triple."""
        return any(triple_of(document) is None for document in self.documents)

    @cached_property
    def has_triples(self) -> bool:
        """Whether any document is a triple of the relation graph."""
        return any(triple_of(document) is not None for document in self.documents)

    @cached_property
    def highest_authority(self) -> float:
        """The highest authority that is declared for any document."""
        return max((document.authority for document in self.documents), default=0.0)

    def version(self) -> str:
        """Return a digest of every source's content and declaration. Databases are checked on each call."""
        stamps = (stamp_of(file + ending) for file in self.databases for ending in ("", "-wal"))
        return self._version + "".join(stamp for stamp in stamps if not stamp.startswith("0 "))

    def _permission_of(self, path: str, documents: list[Document]) -> Permission:
        document = documents[0] if documents else Document(path, "", "")
        return with_declarations(document, self._declarations_for(path)).permission

    @cached_property
    def _files_with_notes(self) -> list[tuple[Permission, LoadedFile]]:
        return [
            (self._permission_of(path, file.loaded.documents), file.loaded)
            for path, file in self.files.items()
            if file.loaded.notes
        ]

    @cached_property
    def _skipped_names(self) -> dict[tuple[str, Permission], list[str]]:
        names: dict[tuple[str, Permission], list[str]] = {}
        for path, kind in self.skipped.items():
            names.setdefault((kind, self._permission_of(path, [])), []).append(Path(path).name)
        return names

    def notes(self, names: frozenset[str] | None = None) -> list[str]:
        """Return a sentence for each thing that was left out.

        Args:
            names: A user's own name and their groups'. With them, only what that user may know of is told, and
                long lists are shortened. Without them, the notes are for the owner and are complete.
        """
        notes = []
        for permission, loaded in self._files_with_notes:
            if names is None:
                notes += loaded.notes
            elif may_read(permission, names):
                notes += [_WITHHELD_NOTE] if loaded.withheld else loaded.notes
        for (kind, permission), files in self._skipped_names.items():
            if names is None or may_read(permission, names):
                listed = files if names is None else files[:_NAMES_IN_A_NOTE]
                more = f" and {len(files) - len(listed):,} more" if len(listed) < len(files) else ""
                notes.append(f"{kind} were left out: {', '.join(listed)}{more}")
        return notes if names is None else list(dict.fromkeys(notes))

    def rows(self, table: str, key: str, by: str | None = None) -> list[Document]:
        """Return, from every table of this name, the rows whose column `by`, by default the first, holds `key`.

        Raises:
            InputError: If no source has such a table, or the table has no such column.
        """
        live_tables = []
        for file in self.databases:
            rows = records.sqlite_rows(file, table, key, by)
            if rows is not None:
                live_tables.append(rows)
        if table in self.fetchers:
            live_tables.append(records.fetched_rows(table, self.fetchers[table], key))
        live_rows = [with_declarations(row, self._declarations_for(row.source)) for rows in live_tables for row in rows]
        index = self._column_index(table, by)
        if not live_tables and not index:
            raise InputError(f"no source has a table named {table}")
        return live_rows + index.get(key.casefold(), [])

    def _column_index(self, table: str, by: str | None) -> dict[str, list[Document]]:
        """Return the rows of the loaded tables with this name, by the case-folded value of one column."""
        if (table, by) not in self._column_indexes:
            index: dict[str, list[Document]] = {}
            for (_, name), rows in self._tables.items():
                if plain_name(name) != plain_name(table):
                    continue
                for row in rows:
                    columns = list(row.fields)
                    column = records.column_named(by, columns, table) if by else columns[0]
                    index.setdefault(row.fields[column].casefold(), []).append(row)
            self._column_indexes[table, by] = index
        return self._column_indexes[table, by]

    @cached_property
    def _tables(self) -> dict[tuple[str, str | None], list[Document]]:
        tables: dict[tuple[str, str | None], list[Document]] = {}
        for document in self.documents:
            if document.table is not None:
                tables.setdefault((document.source, document.table), []).append(document)
        return tables

    def current(self, source: str, table: str | None, row: str | None) -> list[Document]:
        """Return the documents that evidence with this source, table and row can have come from."""
        if table is not None and row is not None and (source in self.databases or source in self.fetchers):
            return [document for document in self.rows(table, row) if document.source == source]
        # A table that is named after its file has another name once the file is renamed.
        document = self._by_key.get((source, table, row)) or self._by_key.get((source, Path(source).stem, row))
        return [document] if document else []


class Corpus:
    """Keeps the contents of the sources up to date. Without an `IndexStore`, nothing is kept on disk."""

    def __init__(self, store: IndexStore | None = None) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._contents = CorpusSnapshot([], {}, [], {})
        self._next_scan = 0.0

    def contents(
        self, sources: list[SourceSettings], fetchers: dict[str, records.Fetch], *, now: bool = False
    ) -> CorpusSnapshot:
        """Return the sources as they are. It is the same object as before if nothing has changed.

        Args:
            now: Whether to scan every file, however many there are and however recent the last scan was.
        """
        with self._lock:
            old = self._contents
            started = time.monotonic()
            is_same_request = sources == old.sources and fetchers == old.fetchers
            if is_same_request and not now and started < self._next_scan:
                return old
            listed = [file for source in sources if source.path not in fetchers for file in files_of(source.path)]
            paths = dict.fromkeys(file.path for file in listed if not file.skipped)
            skipped = {file.path: file.skipped for file in listed if file.skipped and file.path not in paths}
            databases = [path for path in paths if path.lower().endswith(records.SQLITE_SUFFIXES)]
            stamps = {path: stamp_of(path) for path in paths if not path.lower().endswith(records.SQLITE_SUFFIXES)}
            scan_seconds = time.monotonic() - started
            pause = scan_seconds * _PAUSE_PER_SCAN if len(paths) > _ALWAYS_SCANNED else 0

            changed = [path for path in stamps if path not in old.files or old.files[path].has_changed(stamps[path])]
            is_same_list = stamps.keys() == old.files.keys() and (databases, skipped) == (old.databases, old.skipped)
            if changed or not is_same_request or not is_same_list:
                with time_limit_paused():
                    time.sleep(CLOCK_TICK_SECONDS if changed else 0)
                    reloaded = {path: self._load(path, stamps[path]) for path in progress(changed, "Reading sources")}
                files = {path: reloaded.get(path) or old.files[path] for path in stamps}
                self._contents = CorpusSnapshot(sources, files, databases, dict(fetchers), skipped)
                if self._store:
                    self._store.remove_deleted_files(files)
            self._next_scan = time.monotonic() + pause
            return self._contents

    def has_changed(self, paths: Iterable[str]) -> bool:
        """Return whether one of these files has changed since it was read."""
        files = self._contents.files
        return any(files[path].has_changed(stamp_of(path)) for path in set(paths) if path in files)

    def _load(self, path: str, stamp: str) -> _StampedFile:
        """Take a parsed file from the store, or else parse it. One that cannot be parsed has only a note."""
        stored = self._store.get_file(path, stamp) if self._store else None
        if stored and not stored.has_stale_links():
            return _StampedFile(stamp, stored)
        try:
            loaded = loading.read_file(Path(path))
        except InputError as error:
            return _StampedFile(stamp, LoadedFile([], [str(error)], withheld=isinstance(error, Withheld)))
        # A note on a PDF may ask for Tesseract, which may be installed by the next time.
        if self._store and not (loaded.notes and path.lower().endswith(".pdf")):
            self._store.put_file(path, stamp, loaded)
        return _StampedFile(stamp, loaded)
