"""A cache folder's SQLite file: opening it, its migrations, and its transactions."""

import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from workbench.errors import StoreError

FILE = "cache.sqlite"
_PATIENCE = 60.0

# Applied in order and never edited once released. A store's format version is how many it has had.
MIGRATIONS: list[tuple[str, list[str]]] = [
    (
        "entries, vectors, wordings, history and labels",
        [
            """CREATE TABLE entries (
                id INTEGER PRIMARY KEY AUTOINCREMENT, scope BLOB NOT NULL, wording BLOB NOT NULL,
                language TEXT NOT NULL, created REAL NOT NULL, used REAL NOT NULL, expires REAL,
                seconds REAL NOT NULL, input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
                model TEXT, user TEXT, key TEXT, version TEXT, question TEXT NOT NULL, answer TEXT NOT NULL,
                UNIQUE (scope, wording))""",
            "CREATE INDEX entries_by_scope ON entries (scope, language)",
            "CREATE INDEX entries_by_use ON entries (used)",
            "CREATE INDEX entries_by_expiry ON entries (expires) WHERE expires IS NOT NULL",
            """CREATE TABLE vectors (
                entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE, space TEXT NOT NULL, vector BLOB NOT NULL,
                UNIQUE (entry, space))""",
            """CREATE TABLE wordings (
                scope BLOB, wording BLOB, settings BLOB, similarity REAL NOT NULL,
                entry INTEGER NOT NULL REFERENCES entries ON DELETE CASCADE,
                PRIMARY KEY (scope, wording, settings)) WITHOUT ROWID""",
            "CREATE INDEX wordings_by_entry ON wordings (entry)",
            """CREATE TABLE totals (
                entries INTEGER, lookups INTEGER, exact_hits INTEGER, semantic_hits INTEGER,
                seconds REAL, input_tokens INTEGER, output_tokens INTEGER)""",
            "INSERT INTO totals VALUES (0, 0, 0, 0, 0, 0, 0)",
            "CREATE TRIGGER entry_added AFTER INSERT ON entries BEGIN UPDATE totals SET entries = entries + 1; END",
            "CREATE TRIGGER entry_gone AFTER DELETE ON entries BEGIN UPDATE totals SET entries = entries - 1; END",
            "CREATE TABLE history (id INTEGER PRIMARY KEY, time REAL, question TEXT, tier TEXT, seconds REAL)",
            """CREATE TABLE labels (
                a TEXT NOT NULL, b TEXT NOT NULL, same INTEGER NOT NULL, labelled_by TEXT NOT NULL,
                drawn TEXT NOT NULL, time REAL NOT NULL, UNIQUE (a, b))""",
        ],
    ),
]


class Database:
    """One connection, shared by threads. `with database as connection` locks it and words its errors."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._lock = threading.RLock()
        try:
            folder.mkdir(parents=True, exist_ok=True)
            ignore = folder / ".gitignore"
            if not ignore.exists():
                # A folder that holds other things, such as a project's root, must not vanish from git.
                others = any(not file.name.startswith((FILE, ".gitignore")) for file in folder.iterdir())
                ignore.write_text(f"/{FILE}*\n" if others else "*\n")
            self._connection = sqlite3.connect(
                folder / FILE, timeout=_PATIENCE, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            raise StoreError(f"cannot open a cache in {folder}: {getattr(error, 'strerror', error)}") from None
        with self as connection:
            self._check_version()
            self._use_write_ahead_log()
            connection.execute("PRAGMA synchronous = FULL")
            connection.execute("PRAGMA foreign_keys = ON")
        self._migrate()

    def _check_version(self) -> int:
        version: int = self._connection.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise StoreError(
                f"the cache in {self.folder} has format {version}, from a newer release: upgrade to open it"
            )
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
            if self._check_version() == len(MIGRATIONS):
                return
        with self.transaction() as connection:
            for _, statements in MIGRATIONS[self._check_version() :]:
                for statement in statements:
                    connection.execute(statement)
            connection.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")

    def __enter__(self) -> sqlite3.Connection:
        self._lock.acquire()
        return self._connection

    def __exit__(self, _kind: object, error: BaseException | None, _trace: Any) -> None:
        self._lock.release()
        if isinstance(error, sqlite3.Error):
            raise StoreError(f"the cache in {self.folder} cannot be used: {error}") from None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        with self as connection, connection:
            connection.execute("BEGIN IMMEDIATE")
            yield connection

    def close(self) -> None:
        with self as connection:
            connection.close()
