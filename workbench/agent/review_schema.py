"""The SQLite schema of the agent's journal, its migrations, and reading its reviews."""

import json
import sqlite3
from pathlib import Path

from workbench._core.sqlite import Database, Migrations
from workbench.agent.review_matching import subject_of
from workbench.agent.reviews import StoredReview
from workbench.agent.serialization import load_verdict
from workbench.agent.verdict_record import Review, VerdictRecord
from workbench.config.agent import ReviewSubject

FILE = "agent.sqlite"
ADD_REVIEW = """INSERT INTO reviews (verdict, time, user, subject, accepted, answer, reviewer)
    VALUES (?, ?, ?, ?, ?, ?, ?)"""


def _fill_users_and_subjects(connection: sqlite3.Connection) -> None:
    """Migration 2: index verdicts by user, and describe each review's subject. Reviews leave the verdicts' JSON."""
    for (number,) in connection.execute("SELECT id FROM verdicts").fetchall():
        (data,) = connection.execute("SELECT verdict FROM verdicts WHERE id = ?", (number,)).fetchone()
        record = json.loads(data)
        record.pop("review", None)
        row = (record["known"]["user"] or None, json.dumps(record, ensure_ascii=False).encode(), number)
        connection.execute("UPDATE verdicts SET user = ?, verdict = ? WHERE id = ?", row)
    query = """SELECT id, verdicts.verdict, old.time, verdicts.user, accepted, answer, reviewer
        FROM old_reviews AS old JOIN verdicts ON id = old.verdict ORDER BY old.time"""
    for number, data, when, user, *review in connection.execute(query).fetchall():
        subject = subject_of(load_verdict(data, VerdictRecord)).model_dump_json()
        connection.execute(ADD_REVIEW, (number, when, user, subject, *review))


MIGRATIONS: Migrations = [
    (
        "verdicts, reviews and steps",
        [
            """CREATE TABLE verdicts (
                id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, status TEXT NOT NULL, cache_key TEXT,
                matter TEXT NOT NULL, verdict BLOB NOT NULL)""",
            "CREATE INDEX verdicts_by_key ON verdicts (cache_key) WHERE cache_key IS NOT NULL",
            """CREATE TABLE reviews (
                verdict INTEGER PRIMARY KEY REFERENCES verdicts, time REAL NOT NULL, matter TEXT NOT NULL, user TEXT,
                accepted INTEGER NOT NULL, answer TEXT, reviewer TEXT)""",
            "CREATE INDEX reviews_by_matter ON reviews (matter)",
            "CREATE TABLE steps (run TEXT, step TEXT, time REAL, findings BLOB, PRIMARY KEY (run, step))",
        ],
    ),
    (
        "users, and reviews with their own subject",
        [
            "ALTER TABLE verdicts ADD COLUMN user TEXT",
            "ALTER TABLE reviews RENAME TO old_reviews",
            """CREATE TABLE reviews (
                id INTEGER PRIMARY KEY AUTOINCREMENT, verdict INTEGER REFERENCES verdicts, time REAL NOT NULL,
                user TEXT, subject TEXT NOT NULL, accepted INTEGER NOT NULL, answer TEXT, reviewer TEXT)""",
            "CREATE INDEX reviews_by_verdict ON reviews (verdict)",
            _fill_users_and_subjects,
            "DROP TABLE old_reviews",
        ],
    ),
]


def open_journal(folder: Path) -> Database:
    """Return the journal's database in an agent's folder."""
    return Database(folder / FILE, MIGRATIONS, "agent's journal")


def read_reviews(connection: sqlite3.Connection) -> list[StoredReview]:
    """Return all reviews, oldest first."""
    query = "SELECT id, user, subject, accepted, answer, reviewer FROM reviews ORDER BY id"
    reviews = []
    for review_id, user, subject, accepted, answer, reviewer in connection.execute(query).fetchall():
        review = Review(bool(accepted), answer, reviewer)
        reviews.append(StoredReview(ReviewSubject.model_validate_json(subject), review, user, review_id))
    return reviews
