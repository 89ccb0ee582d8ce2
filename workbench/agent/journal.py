"""The agent's memory on disk: verdicts, people's reviews of them, and the finished tools of unfinished runs."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from workbench.agent import saved
from workbench.agent.evidence import Finding, shown
from workbench.agent.verdict import Review, Verdict
from workbench.config.agent import ALWAYS_KNOWN
from workbench.database import Database, Migrations
from workbench.errors import InputError
from workbench.retrieval.documents import content_hash
from workbench.text.normal import normalise

KEPT = 10_000  # verdicts that nobody has reviewed
_RESUMABLE = 86_400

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
    )
]


class Rates(NamedTuple):
    """Over the verdicts that are kept. A rate with nothing behind it is None."""

    verdicts: int
    verified: int
    for_review: int
    unclear: int
    reviewed: int
    overturned: int

    @property
    def review_rate(self) -> float | None:
        return self.for_review / self.verdicts if self.verdicts else None

    @property
    def overturn_rate(self) -> float | None:
        return self.overturned / self.reviewed if self.reviewed else None


def _matter(verdict: Verdict) -> str:
    """What a review is about: this answer from these quotes. It outlasts a change of wording, user or settings."""
    leading = (fact.positions[0].claims[0].finding.evidence[-1] for fact in verdict.facts.values() if fact.positions)
    quotes = sorted({(one.source, one.row or "", one.quote) for one in leading})
    searched = not verdict.intent or not quotes or verdict.intent.name == "search"
    slots = {name: shown(value) for name, value in verdict.known.items() if name not in ALWAYS_KNOWN}
    asked = normalise(verdict.question) if searched else verdict.intent and (verdict.intent.name, slots)
    return content_hash(repr((asked, [shown(fact.value) for fact in verdict.facts.values()], quotes)))


class Journal:
    def __init__(self, folder: Path) -> None:
        self._database = Database(folder / "agent.sqlite", MIGRATIONS, "agent's journal", durable=False)

    def cached(self, key: str) -> Verdict | None:
        with self._database as connection:
            query = "SELECT verdict FROM verdicts WHERE cache_key = ? ORDER BY id DESC LIMIT 1"
            rows = connection.execute(query, (key,)).fetchall()
        return saved.loads(rows[0][0]) if rows else None

    def record(self, verdict: Verdict, run: str, *, cache: bool) -> Verdict:
        """Ends the run. Returns the verdict with its id."""
        now = time.time()
        with self._database.transaction() as connection:
            row = now, verdict.status, run if cache else None, _matter(verdict), saved.dumps(verdict)
            number = connection.execute("INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?)", row).lastrowid or 0
            connection.execute("DELETE FROM steps WHERE run = ? OR time < ?", (run, now - _RESUMABLE))
            if number % 100 == 0:
                old = "DELETE FROM verdicts WHERE id <= ? AND id NOT IN (SELECT verdict FROM reviews)"
                connection.execute(old, (number - KEPT,))
        return replace(verdict, id=number)

    def finished(self, run: str) -> dict[str, list[Finding]]:
        with self._database as connection:
            query = "SELECT step, findings FROM steps WHERE run = ? AND time > ?"
            rows = connection.execute(query, (run, time.time() - _RESUMABLE)).fetchall()
        return {step: saved.load_findings(findings) for step, findings in rows}

    def finish(self, run: str, step: str, findings: list[Finding]) -> None:
        row = run, step, time.time(), saved.dump_findings(findings)
        with self._database as connection:
            connection.execute("INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?)", row)

    def review(self, number: int, review: Review) -> None:
        user = self.verdict(number).known["user"]
        with self._database as connection:
            connection.execute("PRAGMA synchronous = FULL")  # a person's work cannot be made again
            try:
                connection.execute(
                    "INSERT OR REPLACE INTO reviews SELECT id, ?, matter, ?, ?, ?, ? FROM verdicts WHERE id = ?",
                    (time.time(), user, *review, number),
                )
            finally:
                connection.execute("PRAGMA synchronous = NORMAL")

    def review_of(self, verdict: Verdict) -> Review | None:
        """The latest word on the same matter. What the reviewer wrote is shown only to the user it was written for."""
        with self._database as connection:
            query = "SELECT user, accepted, answer, reviewer FROM reviews WHERE matter = ? ORDER BY time DESC LIMIT 1"
            rows = connection.execute(query, (_matter(verdict),)).fetchall()
        for user, accepted, *written in rows:
            return Review(bool(accepted), *(written if user == verdict.known["user"] else ()))
        return None

    def _select(self, where: str, *values: object) -> list[Verdict]:
        columns = "id, verdicts.verdict, accepted, answer, reviewer"
        with self._database as connection:
            query = f"SELECT {columns} FROM verdicts LEFT JOIN reviews ON reviews.verdict = id WHERE {where}"
            rows = connection.execute(query, values).fetchall()
        return [
            replace(saved.loads(data), id=number, review=None if accepted is None else Review(bool(accepted), *rest))
            for number, data, accepted, *rest in rows
        ]

    def verdict(self, number: int) -> Verdict:
        if not (found := self._select("id = ?", number)):
            raise InputError(f"there is no verdict {number}")
        return found[0]

    def holds(self, verdict: Verdict) -> bool:
        """Whether the verdict's id is one of this journal's, and not another agent's."""
        return any(found.known == verdict.known for found in self._select("id = ?", verdict.id))

    def waiting(self, most: int) -> list[Verdict]:
        """The newest verdict of each matter that was sent to review and has had none."""
        newest = "SELECT max(id) FROM verdicts WHERE status = 'manual_review' GROUP BY matter"
        unseen = "verdicts.matter NOT IN (SELECT matter FROM reviews)"
        return self._select(f"id IN ({newest}) AND {unseen} ORDER BY id DESC LIMIT ?", most)

    def reviewed(self) -> list[Verdict]:
        return self._select("accepted IS NOT NULL ORDER BY reviews.time")

    def rates(self) -> Rates:
        with self._database as connection:
            counts = dict(connection.execute("SELECT status, count(*) FROM verdicts GROUP BY status").fetchall())
            reviewed, accepted = connection.execute("SELECT count(*), total(accepted) FROM reviews").fetchall()[0]
        by_status = (counts.get(status, 0) for status in ("verified", "manual_review", "needs_clarification"))
        return Rates._make([sum(counts.values()), *by_status, reviewed, reviewed - int(accepted)])

    def close(self) -> None:
        self._database.close()
