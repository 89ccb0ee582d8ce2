"""The agent's journal: verdicts, their reviews, and the results of tools in runs that have not finished."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from workbench.agent.evidence import Finding, format_value
from workbench.agent.review_matching import SEARCH_INTENT, subject_of
from workbench.agent.review_schema import ADD_REVIEW, open_journal, read_reviews
from workbench.agent.reviews import Reviews, StoredReview
from workbench.agent.serialization import dump_findings, dump_verdict, load_findings, load_verdict
from workbench.agent.verdict import Verdict
from workbench.agent.verdict_record import Review
from workbench.config.agent import ALWAYS_KNOWN, ReviewSubject
from workbench.errors import InputError
from workbench.retrieval.documents import content_hash
from workbench.text.normalize import normalise

MAX_UNREVIEWED_VERDICTS = 10_000
_RESUMABLE_SECONDS = 86_400


class Rates(NamedTuple):
    """Counts over the verdicts that the journal holds."""

    verdicts: int
    verified: int
    for_review: int
    unclear: int
    reviewed: int
    overturned: int

    @property
    def review_rate(self) -> float | None:
        """The share of verdicts that were sent to review, or None if there are no verdicts."""
        return self.for_review / self.verdicts if self.verdicts else None

    @property
    def overturn_rate(self) -> float | None:
        """The share of reviewed verdicts that were overturned, or None if none was reviewed."""
        return self.overturned / self.reviewed if self.reviewed else None


def run_key(user: str | None, inputs: str) -> str:
    """Return the key of a run. It starts with a digest of the user, so that a user's unfinished runs can be erased."""
    return f"{content_hash(user or '')}:{content_hash(inputs)}"


def _duplicate_key(verdict: Verdict) -> str:
    """Verdicts with the same key are listed once in the review queue."""
    facts = verdict.facts.values()
    leading = [fact.candidates[0].finding.evidence[-1] for fact in facts if fact.candidates]
    quotes = sorted({(evidence.source, evidence.row or "", evidence.quote) for evidence in leading})
    request: object = normalise(verdict.question)
    if verdict.intent and verdict.intent.name != SEARCH_INTENT and quotes:
        slots = {name: format_value(value) for name, value in verdict.known.items() if name not in ALWAYS_KNOWN}
        request = (verdict.intent.name, slots)
    return content_hash(repr((request, [format_value(fact.value) for fact in facts], quotes)))


class Journal:
    """The file `agent.sqlite` in an agent's folder. Threads and processes may share it.

    A verdict is stored as the arbiter decided it, and reviews are applied when it is read. So the state that is shown
    is always the present one. All methods raise `StoreError` if the file cannot be used.
    """

    def __init__(self, folder: Path) -> None:
        self._folder = str(folder)
        self._database = open_journal(folder)
        self._reviews: list[StoredReview] = []
        self._reviews_stamp: object = None

    def cached(self, key: str) -> Verdict | None:
        """Return the newest verdict that was cached under this run key."""
        with self._database as connection:
            query = "SELECT verdict FROM verdicts WHERE cache_key = ? ORDER BY id DESC LIMIT 1"
            rows = connection.execute(query, (key,)).fetchall()
        return load_verdict(rows[0][0], Verdict) if rows else None

    def record(self, verdict: Verdict, run: str, *, cache: bool) -> Verdict:
        """Store a verdict and end its run. Returns the verdict with its id."""
        now = time.time()
        data = dump_verdict(verdict.with_review(None))
        row = (now, verdict.status, run if cache else None, _duplicate_key(verdict), data, verdict.user)
        with self._database.unsynced(), self._database.transaction() as connection:
            number = connection.execute("INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?, ?, ?)", row).lastrowid or 0
            connection.execute("DELETE FROM steps WHERE run = ? OR time < ?", (run, now - _RESUMABLE_SECONDS))
            if number % 100 == 0:
                unreviewed = "NOT EXISTS (SELECT 1 FROM reviews WHERE reviews.verdict = verdicts.id)"
                connection.execute(
                    f"DELETE FROM verdicts WHERE id <= ? AND {unreviewed}", (number - MAX_UNREVIEWED_VERDICTS,)
                )
        return replace(verdict, id=number, journal_folder=self._folder)

    def finished(self, run: str) -> dict[str, list[Finding]]:
        """Return the findings of the steps that an interrupted run had finished."""
        with self._database as connection:
            query = "SELECT step, findings FROM steps WHERE run = ? AND time > ?"
            rows = connection.execute(query, (run, time.time() - _RESUMABLE_SECONDS)).fetchall()
        return {step: load_findings(findings) for step, findings in rows}

    def finish(self, run: str, step: str, findings: list[Finding]) -> None:
        """Keep a step's findings until its run ends."""
        row = (run, step, time.time(), dump_findings(findings))
        with self._database.unsynced() as connection:
            connection.execute("INSERT OR REPLACE INTO steps VALUES (?, ?, ?, ?)", row)

    def add_review(self, verdict: Verdict, review: Review) -> None:
        """Store a review of one of this journal's verdicts. Earlier reviews stay."""
        row = (verdict.id, time.time(), verdict.user, subject_of(verdict).model_dump_json(), *review)
        with self._database as connection:
            connection.execute(ADD_REVIEW, row)

    def delete_reviews(self, reviews: Sequence[StoredReview]) -> None:
        """Delete reviews that `reviews()` returned."""
        with self._database.transaction() as connection:
            connection.executemany("DELETE FROM reviews WHERE id = ?", [(stored.id,) for stored in reviews])

    def reviews(self) -> list[StoredReview]:
        """Return all reviews, oldest first. They are read again only when one was added, deleted or made anonymous."""
        with self._database as connection:
            query = "SELECT count(*), max(id), count(verdict), count(reviewer) FROM reviews"
            stamp = connection.execute(query).fetchall()
            if stamp != self._reviews_stamp:
                self._reviews = read_reviews(connection)
                self._reviews_stamp = stamp
            return self._reviews

    def _stored(self, number: int | None) -> Verdict | None:
        with self._database as connection:
            rows = connection.execute("SELECT verdict FROM verdicts WHERE id = ?", (number,)).fetchall()
        return replace(load_verdict(rows[0][0], Verdict), id=number, journal_folder=self._folder) if rows else None

    def _selected(self, query: str) -> Iterator[Verdict]:
        with self._database as connection:
            rows = connection.execute(query).fetchall()
        return filter(None, (self._stored(number) for (number,) in rows))

    def verdict(self, number: int) -> Verdict:
        """Return a verdict under this journal's reviews. Raises `InputError` if there is none with this id."""
        verdict = self._stored(number)
        if verdict is None:
            raise InputError(f"there is no verdict {number}")
        return Reviews([], self.reviews()).applied_to(verdict)

    def holds(self, verdict: Verdict) -> bool:
        """Return whether the verdict's id is one of this journal's, and not another agent's."""
        stored = self._stored(verdict.id)
        return stored is not None and stored.known == verdict.known

    def waiting(self, limit: int, reviews: Reviews) -> list[Verdict]:
        """Return up to `limit` verdicts that still need a review, newest first and without duplicates."""
        query = """SELECT max(id) AS newest FROM verdicts WHERE status = 'manual_review' GROUP BY matter, user
            HAVING newest NOT IN (SELECT verdict FROM reviews WHERE verdict IS NOT NULL) ORDER BY newest DESC"""
        found: dict[str, Verdict] = {}
        for verdict in map(reviews.applied_to, self._selected(query)):
            if len(found) >= limit:
                break
            if verdict.status == "manual_review" and verdict.review is None:
                found.setdefault(_duplicate_key(verdict), verdict)
        return list(found.values())

    def reviewed(self) -> list[Verdict]:
        """Return the verdicts that have a review, in the order of their latest reviews."""
        reviews = Reviews([], self.reviews())
        query = "SELECT verdict FROM reviews WHERE verdict IS NOT NULL GROUP BY verdict ORDER BY max(id)"
        return list(map(reviews.applied_to, self._selected(query)))

    def rates(self) -> Rates:
        """Count the verdicts by the status that they were returned with, and the reviewed ones."""
        each = "SELECT min(accepted) AS accepted FROM reviews WHERE verdict IS NOT NULL GROUP BY verdict"
        with self._database as connection:
            counts = dict(connection.execute("SELECT status, count(*) FROM verdicts GROUP BY status").fetchall())
            reviewed, accepted = connection.execute(f"SELECT count(*), total(accepted) FROM ({each})").fetchall()[0]
        by_status = (counts.get(status, 0) for status in ("verified", "manual_review", "needs_clarification"))
        return Rates._make([sum(counts.values()), *by_status, reviewed, reviewed - int(accepted)])

    def erase_user(self, user: str) -> int:
        """Delete a user's verdicts, reviews and unfinished runs, and their name as a reviewer.

        Of an overturn, only the digests of the wrong answer and its quotes stay. They come from the sources, and they
        keep that answer from being verified for others. Returns the number of verdicts that were deleted.
        """
        with self._database.transaction() as connection:
            query = "SELECT id, subject FROM reviews WHERE user = ? AND NOT accepted"
            for number, data in connection.execute(query, (user,)).fetchall():
                subject = ReviewSubject.model_validate_json(data)
                if subject.answers:
                    anonymous = subject.model_copy(update={"question": None, "intent": None, "slots": None})
                    connection.execute(
                        """UPDATE reviews SET verdict = NULL, time = 0, user = NULL, answer = NULL, reviewer = NULL,
                        subject = ? WHERE id = ?""",
                        (anonymous.model_dump_json(), number),
                    )
            connection.execute("DELETE FROM reviews WHERE user = ?", (user,))
            connection.execute("UPDATE reviews SET reviewer = NULL WHERE reviewer = ?", (user,))
            # The run keys of format 1 do not name their user, so all of those steps go.
            user_runs = f"{content_hash(user)}:%"
            connection.execute("DELETE FROM steps WHERE run LIKE ? OR run NOT LIKE '%:%'", (user_runs,))
            deleted = connection.execute("DELETE FROM verdicts WHERE user = ?", (user,)).rowcount
        with self._database as connection:
            connection.execute("VACUUM")  # free pages can hold rows that an earlier release deleted
        self._database.purge()
        return deleted

    def close(self) -> None:
        """Close the file."""
        self._database.close()
