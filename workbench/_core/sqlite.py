"""SQLite files: opening, migrations, transactions and forking. All SQL in the package runs on SQLite 3.34."""

import re
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench._core.fork import register_hooks
from workbench.errors import StoreError

_BUSY_TIMEOUT = 60.0
_GENERATED_GITIGNORE = re.compile(r"(/\w+\.sqlite\*\n)+")
_READ_ONLY = "; is the folder read-only? Make it writable, or copy it to where it is"
_ADVICE = {
    sqlite3.SQLITE_FULL: "; make room, and what was stored before is still there",
    sqlite3.SQLITE_IOERR: "; is the disk or a quota full? What was stored before is still there",
    sqlite3.SQLITE_READONLY: _READ_ONLY,
    sqlite3.SQLITE_CANTOPEN: _READ_ONLY,
    sqlite3.SQLITE_CORRUPT: "; the file is damaged: restore it, or move it away to start afresh",
}

# Named steps, applied in order and never edited once released. A file's format version is how many it has had.
Migrations = list[tuple[str, list[str | Callable[[sqlite3.Connection], None]]]]


def _prepare_folder(file: Path) -> None:
    """Make the folder, and keep the file out of git."""
    file.parent.mkdir(parents=True, exist_ok=True)
    ignore = file.with_name(".gitignore")
    line = f"/{file.name}*\n"
    if not ignore.exists():
        # A folder that holds other things, such as a project's root, must not vanish from git.
        has_other_files = any(not other.name.startswith((file.name, ".gitignore")) for other in file.parent.iterdir())
        ignore.write_text(line if has_other_files else "*\n")
        return
    listed = ignore.read_text("latin-1")
    if _GENERATED_GITIGNORE.fullmatch(listed) and line not in listed:  # A file that the user wrote is left alone.
        ignore.write_text(listed + line)


class Database:
    """One connection that threads share. `with database as connection` locks it and raises `StoreError` on failure.

    Args:
        file: The SQLite file, or None for a database in memory.
        migrations: The steps that bring the file to the present format.
        noun: What error messages call the database, such as "cache".
        durable: Whether a commit survives a loss of power. It always survives the end of the process.
        functions: SQL functions to define, by name.
    """

    def __init__(
        self,
        file: Path | None,
        migrations: Migrations,
        noun: str,
        *,
        durable: bool = True,
        functions: Mapping[str, Callable[..., Any]] | None = None,
    ) -> None:
        self._file = file.absolute() if file else None
        self._migrations = migrations
        self._functions = functions or {}
        self._name = f"the {noun} in {file.parent}" if file else f"the {noun}"
        self._lock = threading.RLock()
        self._synchronous = f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}"
        self._connection: sqlite3.Connection | None = None
        self._closed = False
        with _registry_lock:
            _registry.add(self)
        self._migrate()

    def _connect(self) -> sqlite3.Connection:
        if self._closed:
            raise StoreError(f"{self._name} is closed")
        try:
            if self._file:
                _prepare_folder(self._file)
            connection = sqlite3.connect(
                self._file or ":memory:", timeout=_BUSY_TIMEOUT, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot open {self._name}: {getattr(error, 'strerror', error)}") from None
        self._format_version(connection)
        _use_write_ahead_log(connection)
        connection.execute(self._synchronous)
        connection.execute("PRAGMA foreign_keys = ON")
        connection.execute("PRAGMA secure_delete = ON")
        for name, function in self._functions.items():
            connection.create_function(name, -1, function, deterministic=True)
        return connection

    def _format_version(self, connection: sqlite3.Connection) -> int:
        version: int = connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._migrations):
            raise StoreError(f"{self._name} has format {version}, from a newer release: upgrade to open it")
        return version

    def _migrate(self) -> None:
        with self as connection:
            if self._format_version(connection) == len(self._migrations):
                return
        with self.transaction() as connection:
            for _, statements in self._migrations[self._format_version(connection) :]:
                for statement in statements:
                    if callable(statement):
                        statement(connection)
                    else:
                        connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(self._migrations)}")

    def __enter__(self) -> sqlite3.Connection:
        self._lock.acquire()
        if self._connection is None:
            try:
                self._connection = self._connect()
            except BaseException as error:
                self.__exit__(type(error), error, None)
                raise
        return self._connection

    def __exit__(self, _kind: object, error: BaseException | None, _trace: Any) -> None:
        self._lock.release()
        if isinstance(error, sqlite3.Error):
            advice = _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
            raise StoreError(f"{self._name} cannot be used: {error}{advice}") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Run a block as one write transaction, which an exception rolls back."""
        with self as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def unsynced(self) -> Iterator[sqlite3.Connection]:
        """Run writes that a loss of power may undo. The next ordinary write makes them durable too."""
        with self as connection:
            connection.execute("PRAGMA synchronous = NORMAL")
            try:
                yield connection
            finally:
                connection.execute(self._synchronous)

    def purge(self) -> None:
        """Empty the write-ahead log, so that no file holds the text of deleted rows."""
        with self as connection:
            if connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]:
                raise StoreError(f"another process keeps {self._name} busy, so its log still holds deleted text")

    def close(self) -> None:
        """Close the connection. Any later use raises `StoreError`."""
        with self._lock:
            self._closed = True
            self._disconnect()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None


def _use_write_ahead_log(connection: sqlite3.Connection) -> None:
    """Turn on WAL mode. It needs its own retries, because this statement ignores the busy timeout."""
    deadline = time.monotonic() + _BUSY_TIMEOUT
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


# No connection may be open during a fork. The child would believe that it holds the parent's file locks, even in
# connections that it opens later. The parent could then delete the write-ahead log that the child writes to.
_registry = weakref.WeakSet[Database]()
_registry_lock = threading.RLock()
_locked_for_fork: list[Database] = []


def _lock_all() -> bool:
    """Lock every database, or none. A thread that holds one lock may be waiting for another."""
    _registry_lock.acquire()
    for database in list(_registry):
        if not database._lock.acquire(timeout=1):
            _unlock_all()
            return False
        _locked_for_fork.append(database)
    return True


def _unlock_all() -> None:
    while _locked_for_fork:
        _locked_for_fork.pop()._lock.release()
    _registry_lock.release()


def _disconnect_all() -> None:
    while not _lock_all():
        time.sleep(0.01)
    for database in _locked_for_fork:
        if database._file:
            database._disconnect()


register_hooks(before=_disconnect_all, after_in_parent=_unlock_all, after_in_child=_unlock_all)
