"""Long-term facts about each user, in a folder."""

import json
import os
import time
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from workbench._core.inputs import check_question, id_text
from workbench._core.sqlite import Database, Migrations
from workbench.conversation.fact_extraction import UserStatement, extract, in_force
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


class Fact(NamedTuple):
    """`conversation` and `turn` say where it was stated. `time` is a Unix time."""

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
    """Every method reaches one user's facts only, within `tenant`. With no folder, they last as long as this object."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, tenant: Any = None) -> None:
        self._tenant = id_text("tenant", tenant)
        file = None if folder is None else Path(folder).expanduser() / _FILE
        self._database = Database(file, MIGRATIONS, "memory")

    def _run(self, query: str, *values: object) -> list[Any]:
        with self._database as connection:
            return connection.execute(query, values).fetchall()

    def _all(self, user: Any) -> list[Fact]:
        rows = self._run("SELECT * FROM facts WHERE user = ? ORDER BY time, id", self._name(user))
        return [Fact._make([*row[:5], bool(row[5]), *row[6:9]]) for row in rows]

    def facts(self, user: Any) -> list[Fact]:
        """Those in force, oldest first."""
        return in_force(self._all(user))

    def add(
        self, user: Any, said: Iterable[UserStatement], conversation: str = "", turn: int = 0, run: str = ""
    ) -> None:
        rows = [(*one, time.time(), conversation, turn, self._name(user), run) for one in said]
        if rows:
            with self._database.transaction() as connection:
                connection.executemany(f"INSERT INTO facts VALUES (NULL{', ?' * 10})", rows)

    def correct(self, user: Any, fact: int, text: str) -> None:
        """The user's own word: it is certain, and the newest."""
        old, text = self._one(user, fact), check_question(text).strip()
        read = next((one for one in extract(text) if one.value), UserStatement(text, old.slot))
        with self._database.transaction():
            self.delete(user, fact)
            row = (
                text,
                read.slot,
                read.value,
                1.0,
                old.constraint,
                time.time(),
                old.conversation,
                old.turn,
                self._name(user),
            )
            self._run(f"INSERT INTO facts VALUES (?{', ?' * 9}, '')", fact, *row)

    def delete(self, user: Any, fact: int | None = None) -> int:
        """One fact, or all of the user's. What it had replaced goes too, so that does not come back."""
        facts = self._all(user)
        if fact is not None:
            chosen = self._one(user, fact)
            facts = [
                one
                for one in facts
                if one == chosen or (one.time <= chosen.time and one not in in_force([one, chosen]))
            ]
        for one in facts:
            self._run("DELETE FROM facts WHERE id = ?", one.id)
        return len(facts)

    def take_back(self, user: Any, run: str, turn: int) -> None:
        """Forget what one conversation stated from this turn on."""
        self._run("DELETE FROM facts WHERE user = ? AND run = ? AND turn >= ?", self._name(user), run, turn)

    def _one(self, user: Any, fact: int) -> Fact:
        if found := next((one for one in self._all(user) if one.id == fact), None):
            return found
        raise InputError(f"there is no fact {fact!r} in this user's memory")

    def close(self) -> None:
        self._database.close()

    def erase(self, user: str) -> None:
        """Delete a user's facts so that no file holds their text. Without a tenant, this covers every tenant."""
        self._run(
            """DELETE FROM facts WHERE json_extract(user, '$[1]') = ?
            AND (? IS NULL OR json_extract(user, '$[0]') = ?)""",
            user,
            self._tenant,
            self._tenant,
        )
        self._database.purge()

    def _name(self, user: Any) -> str:
        if (name := id_text("user", user)) is None:
            raise InputError("memory belongs to a user: say which")
        return json.dumps([self._tenant, name])


def erase_from_folder(folder: Path, user: str, tenant: str | None) -> None:
    """Do `Memory.erase` in a folder, if it holds any memory."""
    if (folder / _FILE).exists():
        with closing(Memory(folder, tenant)) as memory:
            memory.erase(user)
