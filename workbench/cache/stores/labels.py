"""Labelled pairs, kept in the cache's folder. Clearing the cache leaves them."""

import json
import time
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

from workbench._core.outputs import write_output
from workbench._core.sqlite import Database
from workbench.cache.stores.sqlite_schema import open_cache
from workbench.errors import InputError

PERSON = "user"


class Pair(NamedTuple):
    """A label that says whether two questions have the same answer.

    Attributes:
        a: The stored question.
        b: The question that is asked.
        same: Whether the answer to `a` serves `b`.
        labelled_by: "user", or the name of a model.
        drawn: How the pair was chosen: "random", "hard" or "feedback".
    """

    a: str
    b: str
    same: bool
    labelled_by: str = PERSON
    drawn: str = "random"

    @property
    def refuses(self) -> bool:
        """Whether it blocks this match in the live cache."""
        return not self.same and self.drawn == "feedback"

    @property
    def may_certify(self) -> bool:
        """Whether it can support a statistical bound, which needs a person's label on a random pair."""
        return self.labelled_by == PERSON and self.drawn == "random"


class LabelBook:
    """The labels in a cache folder."""

    def __init__(self, place: Path | Database) -> None:
        self._database = place if isinstance(place, Database) else open_cache(place)

    def add(self, pair: Pair) -> None:
        """Store a label. A person's label replaces any earlier one, and a model's never replaces a person's."""
        with self._database as connection:
            connection.execute(
                """INSERT INTO labels VALUES (:a, :b, :same, :labelled_by, :drawn, :time)
                ON CONFLICT (a, b) DO UPDATE SET same = :same, labelled_by = :labelled_by, time = :time
                WHERE :labelled_by = :person OR labelled_by != :person""",
                {**pair._asdict(), "time": time.time(), "person": PERSON},
            )
            # The history is trimmed and the label is not, so the label needs its own record of who asked.
            connection.execute(
                """INSERT INTO authors SELECT question, user, tenant FROM history
                WHERE user IS NOT NULL AND question IN (?, ?) EXCEPT SELECT * FROM authors""",
                (pair.a, pair.b),
            )

    def remove(self, a: str, b: str) -> None:
        """Delete the label of one pair."""
        with self._database as connection:
            connection.execute("DELETE FROM labels WHERE a = ? AND b = ?", (a, b))

    def remove_questions(self, questions: Collection[str]) -> None:
        """Delete every label and blocked match that holds one of these questions."""
        listed = "IN (SELECT value FROM json_each(:questions))"
        values = {"questions": json.dumps(list(questions))}
        with self._database as connection:
            connection.execute(f"DELETE FROM labels WHERE a {listed} OR b {listed}", values)
            connection.execute(f"DELETE FROM refusals WHERE stored {listed} OR asked {listed}", values)

    def pairs(self) -> list[Pair]:
        """Return all labels, oldest first."""
        with self._database as connection:
            rows = connection.execute("SELECT a, b, same, labelled_by, drawn FROM labels ORDER BY rowid").fetchall()
        return [Pair(a, b, bool(same), by, drawn) for a, b, same, by, drawn in rows]


def write_labels(pairs: list[Pair], file: str | Path) -> int:
    """Write labels as JSON Lines that `tune` reads, and return their number. Raises `InputError` if there are none."""
    if not pairs:
        raise InputError("there are no labels yet: mark some with %semcache tune")
    write_output(
        Path(file), "".join(json.dumps(pair._asdict(), ensure_ascii=False) + "\n" for pair in pairs), (".jsonl",)
    )
    return len(pairs)
