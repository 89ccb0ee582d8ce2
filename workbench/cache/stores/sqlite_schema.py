"""The tables of a cache folder's SQLite file.

`wording` is a question digest, and `wordings` holds the accepted rewordings. `standing` is the eviction offset.
`shared` holds the vectors of templates, `refusals` the matches that were marked wrong, and `rejections` the answers.
"""

import sqlite3
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from workbench._core.sqlite import Database, Migrations
from workbench.cache.keys import KeyExtractor

FILE = "cache.sqlite"
# The fields of an `Entry`, and an entry's vector in the space that `:space` names.
ENTRY = """id, question, answer, seconds, input_tokens, output_tokens, created, expires, confidence, subject, state,
    lifetime, function"""
VECTOR = """CASE WHEN template IS NULL THEN (SELECT vector FROM vectors WHERE entry = id AND space = :space)
    ELSE (SELECT vector FROM shared WHERE shared.template = entries.template AND space = :space) END"""
ALIVE = "(expires IS NULL OR expires > :horizon)"


def _add_business_keys(connection: sqlite3.Connection) -> None:
    """Give earlier entries the keys that the built-in rules find. Their shared vectors are made on first use."""
    extractor = KeyExtractor((), builtin=True)
    rows = connection.execute("SELECT id, question, key, language FROM entries").fetchall()
    for entry, question, key, language in rows:
        if (found := extractor.extract(question, key)).keys:
            values = (found.subject, found.template if language else None, entry)
            connection.execute("UPDATE entries SET subject = ?, template = ? WHERE id = ?", values)
            connection.execute("DELETE FROM vectors WHERE entry = ?", (entry,))
            marks = [(entry, f"key:{name}") for name in {name.casefold() for name in found.keys}]
            connection.executemany("INSERT INTO marks VALUES (?, ?)", marks)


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
    (
        "business keys, shared vectors, invalidation, feedback, counts and index files",
        [
            "ALTER TABLE entries ADD subject TEXT NOT NULL DEFAULT ''",
            "ALTER TABLE entries ADD state TEXT NOT NULL DEFAULT ''",
            "ALTER TABLE entries ADD template TEXT",
            "ALTER TABLE entries ADD confidence REAL",
            "ALTER TABLE entries ADD standing REAL NOT NULL DEFAULT 0",
            "ALTER TABLE entries ADD supported INTEGER NOT NULL DEFAULT 0",
            "DROP INDEX entries_by_scope",
            "DROP INDEX entries_by_use",
            "CREATE INDEX entries_by_scope ON entries (scope, subject, language)",
            "CREATE INDEX entries_by_weight ON entries (used + standing)",
            "CREATE INDEX entries_by_template ON entries (template) WHERE template IS NOT NULL",
            "CREATE INDEX entries_rated ON entries (confidence, expires) WHERE confidence IS NOT NULL",
            "CREATE TABLE shared (template TEXT, space TEXT, vector BLOB NOT NULL, PRIMARY KEY (template, space))",
            """CREATE TRIGGER template_gone AFTER DELETE ON entries WHEN old.template IS NOT NULL
                AND NOT EXISTS (SELECT 1 FROM entries WHERE template = old.template)
                BEGIN DELETE FROM shared WHERE template = old.template; END""",
            """CREATE TABLE marks (
                entry INTEGER REFERENCES entries ON DELETE CASCADE, mark TEXT,
                PRIMARY KEY (entry, mark)) WITHOUT ROWID""",
            "CREATE INDEX marks_by_name ON marks (mark)",
            "CREATE TABLE invalidations (id INTEGER PRIMARY KEY AUTOINCREMENT, mark TEXT NOT NULL)",
            "CREATE TABLE refusals (stored TEXT, asked TEXT, PRIMARY KEY (stored, asked)) WITHOUT ROWID",
            "CREATE TABLE models (model TEXT, version TEXT, PRIMARY KEY (model, version)) WITHOUT ROWID",
            """CREATE TABLE counts (
                step INTEGER, start INTEGER, name TEXT, value REAL, PRIMARY KEY (step, start, name)) WITHOUT ROWID""",
            "CREATE TABLE indexes (name TEXT PRIMARY KEY, checksum TEXT, newest INTEGER, trained_on INTEGER)",
            _add_business_keys,
        ],
    ),
    (
        "lifetime classes, function digests, rejected answers, and who asked what",
        [
            "ALTER TABLE entries ADD lifetime TEXT",
            "ALTER TABLE entries ADD function TEXT",
            "ALTER TABLE history ADD user TEXT",
            "ALTER TABLE history ADD tenant TEXT",
            "ALTER TABLE history ADD attributed INTEGER NOT NULL DEFAULT 0",
            """CREATE TABLE rejections (
                scope BLOB, answer BLOB, question TEXT, PRIMARY KEY (scope, answer, question)) WITHOUT ROWID""",
            "CREATE TABLE authors (question TEXT NOT NULL, user TEXT NOT NULL, tenant TEXT)",
            "CREATE TABLE erasures (user BLOB PRIMARY KEY, time REAL NOT NULL) WITHOUT ROWID",
            "UPDATE invalidations SET mark = ''",  # Marks are stored as digests from this format on.
        ],
    ),
]


def open_cache(folder: Path, functions: Mapping[str, Callable[..., Any]] | None = None) -> Database:
    """Open or create the cache database of a folder, and migrate it to the present format."""
    return Database(folder / FILE, MIGRATIONS, "cache", functions=functions)
