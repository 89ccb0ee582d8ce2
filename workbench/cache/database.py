"""The layout of a cache folder's SQLite file."""

from pathlib import Path

from workbench.database import Database, Migrations

FILE = "cache.sqlite"

MIGRATIONS: Migrations = [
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


def open_cache(folder: Path) -> Database:
    return Database(folder / FILE, MIGRATIONS, "cache")
