"""`Conversation`, which holds the turns of one chat and the facts that its user has stated."""

import os
import secrets
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

from workbench._core.concurrency import once_per_process
from workbench._core.inputs import id_text
from workbench.conversation.fact_extraction import (
    MIN_CONFIDENCE_TO_SAVE,
    Extractor,
    UserStatement,
    current_statements,
    extract,
)
from workbench.conversation.memory import Fact, Memory
from workbench.conversation.token_budget import TokenCounter, Turn, fit_history, overestimate_tokens
from workbench.errors import InputError, first_line
from workbench.models.chat import Message
from workbench.tracing import Span

# A question waits this long for the facts of earlier turns. After that, those turns go into the prompt whole.
_EXTRACTION_WAIT_SECONDS = 2.0
_ANONYMOUS = ""


@once_per_process
def _extraction_pool(name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(1, name)  # A single thread keeps the facts in their order.


class Conversation:
    """One chat with memory. Pass it to `cache.ask` or `agent.ask` as `chat=`.

    The turns last as long as this object. The facts that a named user states are saved in `folder`, and reach that
    user's later conversations too.

    Args:
        folder: Where facts are saved, usually `cache.folder`. Without it they end with the conversation.
        user: Whose conversation it is. Without a user, no fact is saved.
        tenant: Keeps users of the same name in different tenants apart.
        name: Is recorded with each fact, to show where it was stated.
        extractor: A function from a user's message to the `UserStatement`s in it.
        count: Counts the tokens of a text. The default is an estimate on the high side.

    Raises:
        InputError: `user` or `tenant` is not a valid id.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        user: Any = None,
        tenant: Any = None,
        name: str = "chat",
        extractor: Extractor = extract,
        count: TokenCounter = overestimate_tokens,
    ) -> None:
        self.user = id_text("user", user)
        self.tenant = id_text("tenant", tenant)
        self.name = name
        self.count = count
        self.turns: list[Turn] = []
        self._folder = folder
        self._extractor = extractor
        self._run_id = secrets.token_hex(8)
        self._owner = _ANONYMOUS if self.user is None else self.user
        self._memory = Memory() if self.user is None or folder is None else None
        self._pending_extractions: dict[Future[None], str] = {}
        self._unsaved_facts: list[Fact] = []

    @property
    def memory(self) -> Memory:
        """The store of facts. It is opened when it is first used."""
        if self._memory is None:
            self._memory = Memory(self._folder, self.tenant)
        return self._memory

    def check_user(self, user: Any, tenant: Any = None) -> str | None:
        """Return this conversation's user. Raises `InputError` if a question names another user or tenant."""
        if tenant is not None and id_text("tenant", tenant) != self.tenant:
            raise InputError(
                f"this conversation does not belong to the tenant {tenant}: pass the same tenant= to Conversation"
            )
        if user is not None and id_text("user", user) != self.user:
            raise InputError(f"this conversation belongs to {self.user or 'no user'}, not to {user}")
        return self.user

    def add(self, question: str, answer: str, *, private: bool = False) -> None:
        """Add a finished turn. Its facts are extracted in the background.

        Args:
            question: What the user said.
            answer: The reply.
            private: Whether the turn's facts must end with this conversation.
        """
        self.turns.append(Turn(question, answer))
        job = _extraction_pool("workbench-memory").submit(self._remember, question, len(self.turns), private)
        self._pending_extractions[job] = question

    def _remember(self, question: str, turn_number: int, private: bool) -> None:
        to_save = []
        for statement in self._extractor(question):
            if private or statement.confidence < MIN_CONFIDENCE_TO_SAVE:
                self._unsaved_facts.append(Fact(0, *statement, time.time(), self.name, turn_number))
            else:
                to_save.append(statement)
        self.memory.add(self._owner, to_save, self.name, turn_number, self._run_id)

    def rewind(self, turns: int) -> None:
        """Keep the first `turns` turns. Forget the later ones, and the facts that they stated."""
        if turns >= len(self.turns):
            return
        self.wait()
        del self.turns[turns:]
        self._pending_extractions.clear()
        self._unsaved_facts = [fact for fact in self._unsaved_facts if fact.turn <= turns]
        self.memory.delete_from_turn(self._owner, self._run_id, turns + 1)

    def wait(self, seconds: float | None = None) -> None:
        """Wait until the facts of all turns have been extracted, or until `seconds` have passed."""
        wait(list(self._pending_extractions), seconds)

    def facts(self) -> list[Fact]:
        """Return the user's saved facts that still hold, oldest first."""
        self.wait()
        return self.memory.facts(self._owner)

    def correct(self, fact: int, text: str) -> None:
        """Replace the text of the fact whose id is `fact`. Raises `InputError` if the user has no such fact."""
        self.wait()
        self.memory.correct(self._owner, fact, text)

    def forget(self, fact: int | None = None) -> int:
        """Delete the fact whose id is `fact`, or all of the user's facts. Return how many were deleted.

        Raises:
            InputError: The user has no such fact.
        """
        self.wait()
        if fact is None:
            self._unsaved_facts = []
        return self.memory.delete(self._owner, fact)

    def recalled(self, question: str, span: Span) -> list[Fact | UserStatement]:
        """Return the facts that `question` does not overrule, oldest first.

        If the memory cannot be loaded, the result is empty and `span` records the error.
        """
        unextracted = self._unextracted_turns(span)
        try:
            stated_now = [found for found in extract(question) if found.confidence >= MIN_CONFIDENCE_TO_SAVE]
            facts = sorted(self.memory.facts(self._owner) + self._unsaved_facts, key=lambda fact: fact.time)
        except Exception as error:  # The question is answered without memory.
            span.attributes["error"] = f"memory was not loaded, so the answer is without it: {first_line(error)}"
            return []
        statements: list[Fact | UserStatement] = [*facts, *unextracted, *stated_now]
        stated_now_ids = set(map(id, stated_now))
        return [statement for statement in current_statements(statements) if id(statement) not in stated_now_ids]

    def _unextracted_turns(self, span: Span) -> list[UserStatement]:
        """Return as a statement each question whose extraction failed or is still running."""
        self.wait(_EXTRACTION_WAIT_SECONDS)
        statements = []
        for job, question in list(self._pending_extractions.items()):
            if not job.done():
                cause = "it takes too long"
            elif error := job.exception():
                cause = first_line(error)
            else:
                self._pending_extractions.pop(job, None)
                continue
            span.attributes["error"] = f"the facts of a turn were not saved: {cause}"
            statements.append(UserStatement(question, "about", confidence=MIN_CONFIDENCE_TO_SAVE))
        return statements

    def history(self, question: str, budget: int, span: Span, *, alone: bool = False) -> list[Message]:
        """Return the messages that go before `question`, within `budget` tokens.

        A question that stands `alone` gets the facts, but no turns.
        """
        facts = self.recalled(question, span)
        turns = [] if alone else self.turns
        messages, dropped_constraints = fit_history(question, turns, facts, budget, self.count)
        span.attributes["facts"] = len(facts)
        if dropped_constraints:
            span.attributes["constraints_dropped"] = dropped_constraints
        return messages

    def __repr__(self) -> str:
        owner = "" if self.user is None else f" of {self.user}"
        return f"<Conversation {self.name!r}{owner}, {len(self.turns)} turns>"
