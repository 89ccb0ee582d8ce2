"""A SQLite file of ours: opening it, migrating it, and its transactions."""

import re
import sqlite3
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.errors import StoreError

_PATIENCE = 60.0
_OURS = re.compile(r"(/\w+\.sqlite\*\n)+")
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


def _make_room_for(file: Path) -> None:
    """Make the folder, and keep the file out of git."""
    file.parent.mkdir(parents=True, exist_ok=True)
    ignore, line = file.with_name(".gitignore"), f"/{file.name}*\n"
    if not ignore.exists():
        # A folder that holds other things, such as a project's root, must not vanish from git.
        others = any(not other.name.startswith((file.name, ".gitignore")) for other in file.parent.iterdir())
        ignore.write_text(line if others else "*\n")
    elif _OURS.fullmatch(listed := ignore.read_text("latin-1")) and line not in listed:
        ignore.write_text(listed + line)


class Database:
    """One connection, shared by threads. `with database as connection` locks it and words its errors.

    `noun` is what errors call it. A commit always survives the process; if `durable`, a loss of power too.
    With no file, it is in memory.
    """

    def __init__(self, file: Path | None, migrations: Migrations, noun: str, *, durable: bool = True) -> None:
        self._migrations, self._name = migrations, f"the {noun} in {file.parent}" if file else f"the {noun}"
        self._lock = threading.RLock()
        self._synchronous = f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}"
        try:
            if file:
                _make_room_for(file)
            place = file or ":memory:"
            self._connection = sqlite3.connect(place, timeout=_PATIENCE, isolation_level=None, check_same_thread=False)
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot open {self._name}: {getattr(error, 'strerror', error)}") from None
        with self as connection:
            self._check_version()
            self._use_write_ahead_log()
            connection.execute(self._synchronous)
            connection.execute("PRAGMA foreign_keys = ON")
        self._migrate()

    def _check_version(self) -> int:
        version: int = self._connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(self._migrations):
            raise StoreError(f"{self._name} has format {version}, from a newer release: upgrade to open it")
        return version

    def _use_write_ahead_log(self) -> None:
        """Changing the journal mode does not wait for other processes the way other statements do."""
        deadline = time.monotonic() + _PATIENCE
        while True:
            try:
                self._connection.execute("PRAGMA journal_mode = WAL")
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def _migrate(self) -> None:
        with self:
            if self._check_version() == len(self._migrations):
                return
        with self.transaction() as connection:
            for _, statements in self._migrations[self._check_version() :]:
                for statement in statements:
                    statement(connection) if callable(statement) else connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(self._migrations)}")

    def __enter__(self) -> sqlite3.Connection:
        self._lock.acquire()
        return self._connection

    def __exit__(self, _kind: object, error: BaseException | None, _trace: Any) -> None:
        self._lock.release()
        if isinstance(error, sqlite3.Error):
            advice = _ADVICE.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, "")
            raise StoreError(f"{self._name} cannot be used: {error}{advice}") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    @contextmanager
    def unsynced(self) -> Iterator[sqlite3.Connection]:
        """For writes that a loss of power may take back. The next synced one makes them last too."""
        with self as connection:
            connection.execute("PRAGMA synchronous = NORMAL")
            try:
                yield connection
            finally:
                connection.execute(self._synchronous)

    def close(self) -> None:
        with self as connection:
            connection.close()
