"""`Conversation`: the turns so far, and what its user has said before."""

import math
import os
import secrets
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from workbench._core.concurrency import once_per_process
from workbench._core.inputs import id_text
from workbench.conversation.fact_extraction import SURE, Extractor, UserStatement, extract, in_force
from workbench.conversation.memory import Fact, Memory
from workbench.conversation.token_budget import Counting, Turn, fit_history, tokens
from workbench.errors import InputError, first_line
from workbench.models.chat import Message
from workbench.tracing import Span

_PATIENCE = 2.0  # for the extraction of earlier turns; after that they are told as they stand
_ANONYMOUS = ""


@once_per_process
def _extracting(name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, name)  # one, so that facts keep their order


class Conversation:
    """Give it to `cache.ask` or `agent.ask` as `chat=`. Its turns last as long as it does.

    The facts of a named `user` are kept in `folder`, for that user's later conversations too. `extractor` finds them
    in a message. `count` counts a text's tokens, if the estimate will not do.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        user: Any = None,
        tenant: Any = None,
        name: str = "chat",
        extractor: Extractor = extract,
        count: Counting = tokens,
    ) -> None:
        self.user, self.name, self.turns, self.count = id_text("user", user), name, list[Turn](), count
        self._folder, self._extractor, self._run = folder, extractor, secrets.token_hex(8)
        self.tenant = id_text("tenant", tenant)
        self._owner = _ANONYMOUS if self.user is None else self.user
        self._memory = Memory() if self.user is None or folder is None else None
        self._pending: dict[Future[None], str] = {}
        self._unsure: list[Fact] = []

    @property
    def memory(self) -> Memory:
        self._memory = self._memory or Memory(self._folder, self.tenant)
        return self._memory

    def check_user(self, user: Any, tenant: Any = None) -> str | None:
        """The user of a question in this conversation."""
        if tenant is not None and id_text("tenant", tenant) != self.tenant:
            raise InputError(f"this conversation is not one of the tenant {tenant}: give Conversation that tenant=")
        if user is not None and id_text("user", user) != self.user:
            raise InputError(f"this conversation belongs to {self.user or 'no user'}, not to {user}")
        return self.user

    def add(self, question: str, answer: str, *, private: bool = False) -> None:
        """A finished turn. Its facts are extracted in the background; if it is `private`, none outlasts this."""
        self.turns.append(Turn(question, answer))
        turn = len(self.turns)

        def remember() -> None:
            said, least = list(self._extractor(question)), math.inf if private else SURE
            self._unsure += [Fact(0, *one, time.time(), self.name, turn) for one in said if one.confidence < least]
            self.memory.add(self._owner, [one for one in said if one.confidence >= least], self.name, turn, self._run)

        self._pending[_extracting("workbench-memory").submit(remember)] = question

    def rewind(self, turns: int) -> None:
        """Keep the first turns, and forget the rest with what they stated."""
        if turns < len(self.turns):
            self.wait()
            del self.turns[turns:]
            self._pending.clear()
            self._unsure = [one for one in self._unsure if one.turn <= turns]
            self.memory.take_back(self._owner, self._run, turns + 1)

    def wait(self, seconds: float | None = None) -> None:
        wait(list(self._pending), seconds)

    def facts(self) -> list[Fact]:
        self.wait()
        return self.memory.facts(self._owner)

    def correct(self, fact: int, text: str) -> None:
        self.wait()
        self.memory.correct(self._owner, fact, text)

    def forget(self, fact: int | None = None) -> int:
        """One fact, or all."""
        self.wait()
        if fact is None:
            self._unsure = []
        return self.memory.delete(self._owner, fact)

    def recalled(self, question: str, span: Span) -> list[Fact | UserStatement]:
        """The facts that `question` does not overrule, oldest first. A failure is noted in `span`, and gives none."""
        self.wait(_PATIENCE)
        unread = []
        for job, text in list(self._pending.items()):
            if not job.done() or job.exception():
                unread.append(UserStatement(text, "about", confidence=SURE))
                why = first_line(job.exception() or TimeoutError()) if job.done() else "it takes too long"
                span.attributes["error"] = f"the facts of a turn were not saved: {why}"
            else:
                self._pending.pop(job, None)
        try:
            newest = [one for one in extract(question) if one.confidence >= SURE]
            facts = sorted(self.memory.facts(self._owner) + self._unsure, key=lambda fact: fact.time)
            known: list[Fact | UserStatement] = [*facts, *unread, *newest]
        except Exception as error:  # the question is answered without it
            span.attributes["error"] = f"memory was not loaded, so the answer is without it: {first_line(error)}"
            return []
        return [one for one in in_force(known) if not any(one is own for own in newest)]

    def history(self, question: str, room: int, span: Span, *, alone: bool = False) -> list[Message]:
        """The messages before `question`, in `room` tokens. One that stands `alone` gets facts and no turns."""
        notes = self.recalled(question, span)
        messages, lost = fit_history(question, [] if alone else self.turns, notes, room, self.count)
        span.attributes.update(facts=len(notes), **({"constraints_dropped": lost} if lost else {}))
        return messages

    def __repr__(self) -> str:
        return f"<Conversation {self.name!r}{f' of {self.user}' * (self.user is not None)}, {len(self.turns)} turns>"
