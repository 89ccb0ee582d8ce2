"""Long-term memory: the facts that each user has stated, stored in SQLite."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from workbench._core.inputs import check_question, id_text
from workbench._core.sqlite import Database, Migrations
from workbench.conversation.fact_extraction import UserStatement, current_statements, extract
from workbench.errors import InputError

_FILE = "memory.sqlite"

MIGRATIONS: Migrations = [
    (
        "facts",
        [
            """CREATE TABLE facts (
                id INTEGER PRIMARY KEY AUTOINCREMENT, text TEXT NOT NULL, slot TEXT NOT NULL, value TEXT NOT NULL,
                confidence REAL NOT NULL, is_constraint INTEGER NOT NULL, time REAL NOT NULL,
                conversation TEXT NOT NULL, turn INTEGER NOT NULL, user TEXT NOT NULL, run TEXT NOT NULL)""",
            "CREATE INDEX facts_by_user ON facts (user)",
        ],
    )
]


_INSERT = "INSERT INTO facts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"


class Fact(NamedTuple):
    """A stored statement.

    Attributes:
        id: Identifies the fact for correcting or deleting it.
        text: The statement in the user's words.
        slot: Its kind, such as "name" or "allergy".
        value: The slot's value, such as "nuts".
        confidence: How sure the extractor was, from 0 to 1.
        constraint: Whether answers have to obey it.
        time: When it was stated, as a Unix time.
        conversation: The name of the conversation in which it was stated.
        turn: The number of that turn, counted from 1.
    """

    id: int
    text: str
    slot: str
    value: str
    confidence: float
    constraint: bool
    time: float
    conversation: str
    turn: int


class Memory:
    """The stored facts of all users. Each method reaches only the facts of the user that it is given.

    Args:
        folder: Holds `memory.sqlite`. Without it, the facts last as long as this object.
        tenant: Keeps users of the same name in different tenants apart.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, tenant: Any = None) -> None:
        self._tenant = id_text("tenant", tenant)
        file = None if folder is None else Path(folder).expanduser() / _FILE
        self._database = Database(file, MIGRATIONS, "memory")

    def facts(self, user: Any) -> list[Fact]:
        """Return the user's facts that no later one has replaced, oldest first."""
        return current_statements(self._all_facts(user))

    def add(
        self, user: Any, statements: Iterable[UserStatement], conversation: str = "", turn: int = 0, run: str = ""
    ) -> None:
        """Store statements as facts. `run` identifies one `Conversation` object, for `delete_from_turn`."""
        user_key = self._user_key(user)
        rows = [(None, *statement, time.time(), conversation, turn, user_key, run) for statement in statements]
        if rows:
            with self._database.transaction() as connection:
                connection.executemany(_INSERT, rows)

    def correct(self, user: Any, fact: int, text: str) -> None:
        """Replace the text of the fact whose id is `fact`. It then counts as certain, and as the newest.

        Raises:
            InputError: The user has no such fact, or the text is empty.
        """
        old = self._find_fact(user, fact)
        text = check_question(text).strip()
        parsed = next((statement for statement in extract(text) if statement.value), UserStatement(text, old.slot))
        with self._database.transaction():
            self.delete(user, fact)
            new = old._replace(text=text, slot=parsed.slot, value=parsed.value, confidence=1.0, time=time.time())
            self._execute(_INSERT, *new, self._user_key(user), "")

    def delete(self, user: Any, fact: int | None = None) -> int:
        """Delete the fact whose id is `fact`, or all of the user's facts. Return how many were deleted.

        The older facts that this one had replaced are deleted too, so that they do not come back.

        Raises:
            InputError: The user has no such fact.
        """
        to_delete = self._all_facts(user)
        if fact is not None:
            target = self._find_fact(user, fact)
            to_delete = [other for other in to_delete if other == target or _is_replaced_by(other, target)]
        for deleted in to_delete:
            self._execute("DELETE FROM facts WHERE id = ?", deleted.id)
        return len(to_delete)

    def delete_from_turn(self, user: Any, run: str, turn: int) -> None:
        """Delete the facts that one conversation stated in this turn and in later ones."""
        self._execute("DELETE FROM facts WHERE user = ? AND run = ? AND turn >= ?", self._user_key(user), run, turn)

    def erase(self, user: str) -> None:
        """Delete a user's facts so that no file holds their text. Without a tenant, this covers every tenant."""
        self._execute(
            """DELETE FROM facts WHERE json_extract(user, '$[1]') = ?
            AND (? IS NULL OR json_extract(user, '$[0]') = ?)""",
            user,
            self._tenant,
            self._tenant,
        )
        self._database.purge()

    def close(self) -> None:
        """Close the database."""
        self._database.close()

    def _execute(self, query: str, *values: object) -> list[Any]:
        with self._database as connection:
            return connection.execute(query, values).fetchall()

    def _all_facts(self, user: Any) -> list[Fact]:
        query = """SELECT id, text, slot, value, confidence, is_constraint, time, conversation, turn
            FROM facts WHERE user = ? ORDER BY time, id"""
        facts = map(Fact._make, self._execute(query, self._user_key(user)))
        return [fact._replace(constraint=bool(fact.constraint)) for fact in facts]

    def _find_fact(self, user: Any, fact_id: int) -> Fact:
        for fact in self._all_facts(user):
            if fact.id == fact_id:
                return fact
        raise InputError(f"there is no fact {fact_id!r} in this user's memory")

    def _user_key(self, user: Any) -> str:
        name = id_text("user", user)
        if name is None:
            raise InputError("memory belongs to a user: say which")
        return json.dumps([self._tenant, name])


def _is_replaced_by(fact: Fact, newer: Fact) -> bool:
    return fact.time <= newer.time and fact not in current_statements([fact, newer])


def erase_from_folder(folder: Path, user: str, tenant: str | None) -> None:
    """Do `Memory.erase` in a folder, if it holds any memory."""
    if (folder / _FILE).exists():
        with closing(Memory(folder, tenant)) as memory:
            memory.erase(user)
