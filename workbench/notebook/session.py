"""The state that the magics keep between cells: the cache, the agent, the lab, conversations and the last results."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from IPython.core.getipython import get_ipython

from workbench.cache.cache import SemanticCache
from workbench.cache.result import Result
from workbench.cache.scope import ScopeArguments
from workbench.config.root import Config
from workbench.conversation.conversation import Conversation
from workbench.errors import InputError, StoreError, warn_once
from workbench.notebook import cache_location
from workbench.notebook.magics.arguments import read_variable

if TYPE_CHECKING:
    from workbench.agent.agent import Agent
    from workbench.agent.verdict import Verdict
    from workbench.attention.bias import Bias
    from workbench.attention.lab import AttentionLab
    from workbench.gaps.report import GapReport

T = TypeVar("T")


class ChatKey(NamedTuple):
    """Identifies a conversation. `%%semcache` and `%agent` keep separate ones, even under the same name."""

    name: str
    user: str | None
    magic: str


@dataclass
class NotebookChat:
    """A conversation, and the cells that its turns came from.

    Attributes:
        cells: For each turn, the id of its cell, or its question where the front end sends no id.
        execution_counts: For each cell, the execution count of its last run.
    """

    conversation: Conversation
    cells: list[str] = field(default_factory=list)
    execution_counts: dict[str, int | None] = field(default_factory=dict)


class LastAsk(NamedTuple):
    """The result of the last `%%semcache` cell, and the scope that it was asked in."""

    result: Result
    scope: ScopeArguments


class ErasedCounts(NamedTuple):
    """How much `Session.erase_user` deleted."""

    entries: int
    verdicts: int
    conversations: int


@dataclass
class Session:
    """The state of one IPython shell. The cache and the agent are opened on first use.

    Attributes:
        learned_bias: The last learned bias, so that `%attention bias learned` can return to it.
        report: All that `%gaps` has measured.
    """

    shell: Any
    chats: dict[ChatKey, NotebookChat] = field(default_factory=dict)
    last_ask: LastAsk | None = None
    last_verdict: "Verdict | None" = None
    lab: "AttentionLab | None" = None
    learned_bias: "Bias | None" = None
    report: "GapReport | None" = None
    _cache: SemanticCache | None = None
    _agent: "Agent | None" = None

    @property
    def variables(self) -> dict[str, Any]:
        """The notebook's variables."""
        variables: dict[str, Any] = self.shell.user_ns
        return variables

    @property
    def cache(self) -> SemanticCache:
        """The notebook's cache."""
        if self._cache is None:
            self._cache = self._open_in_notebook_folder(SemanticCache)
        return self._cache

    @property
    def agent(self) -> "Agent":
        """The notebook's agent, with the tools that the notebook's variables hold now."""
        from workbench.agent.agent import Agent
        from workbench.agent.tools.decorator import Tool

        if self._agent is None:
            self._agent = self._open_in_notebook_folder(lambda folder: Agent(folder=folder))
        public_values = [value for name, value in list(self.variables.items()) if not name.startswith("_")]
        self._agent.configuration.use(value for value in public_values if type(value) is Tool)
        return self._agent

    @property
    def cell_id(self) -> str | None:
        """The id of the running cell, if the front end sends one."""
        request = getattr(self.shell, "parent_header", None) or {}
        cell_id: str | None = request.get("metadata", {}).get("cellId")
        return cell_id

    def _open_in_notebook_folder(self, open_folder: Callable[[Path], T]) -> T:
        notebook = cache_location.current_notebook()
        folder = cache_location.folder_for(notebook, Path(self.shell.starting_dir))
        opened = open_folder(folder)
        if notebook:
            cache_location.remember(notebook, folder, self.cell_id)
        return opened

    def ensure_cache(self) -> None:
        """Open the cache. If that fails, use a temporary one, because a broken cache must not prevent an answer."""
        try:
            _ = self.cache
        except StoreError as error:
            self._temporary_folder = TemporaryDirectory(prefix="semcache-", ignore_cleanup_errors=True)
            self._cache = SemanticCache(self._temporary_folder.name)
            warn_once(f"{error}. Until the kernel restarts, answers are cached in a temporary folder")

    def switch_cache(self, folder: str, settings: dict[str, Any]) -> None:
        """Use the cache in another folder from now on. The old one is left as it is, and is not opened for this."""
        old = self._cache
        self._cache = SemanticCache(folder, old.config if old else Config(), **settings)
        if old:
            self._cache.lookups.update(old.lookups)
            for kind, function in old.version_functions.items():
                self._cache.track(kind, function)

    def erase_user(self, user: str) -> ErasedCounts:
        """Delete all that this notebook's cache, agent and conversations hold about a user."""
        from workbench.agent.review_schema import FILE

        chat_keys = [key for key in self.chats if key.user == user]
        for key in chat_keys:
            # This first waits for facts that are still being extracted, which would otherwise be stored afterwards.
            self.chats.pop(key).conversation.forget()
        if self.last_ask and self.last_ask.scope.get("user") == user:
            self.last_ask = None
        if self.last_verdict and self.last_verdict.user == user:
            self.last_verdict = None
        entries = self.cache.erase_user(user)
        notebook_folder = cache_location.folder_for(cache_location.current_notebook(), Path(self.shell.starting_dir))
        has_agent = self._agent is not None or (notebook_folder / FILE).exists()
        verdicts = self.agent.erase_user(user) if has_agent else 0
        return ErasedCounts(entries, verdicts, len(chat_keys))

    def resolve(self, name: str | None) -> Any:
        """Return the value of a variable, such as `rows` or `chain.invoke`.

        Any other name is returned unchanged, because it may be that of a file or a model.
        """
        if name is None:
            return None
        if name in self.variables:
            return self.variables[name]
        is_attribute = re.fullmatch(r"\w+(\.\w+)+", name) and name.partition(".")[0] in self.variables
        if is_attribute and not os.path.exists(name):  # noqa: PTH110 - Path.exists raises for a very long name
            with suppress(InputError):
                return read_variable(name, self.variables)
        return name

    def assign(self, name: str | None, value: object) -> None:
        """Put a value in a notebook variable, if a name is given."""
        if name:
            self.variables[name] = value

    @contextmanager
    def turn(self, magic: str, name: str | None, user: str | None, question: str) -> Iterator[Conversation | None]:
        """Yield the named conversation for one turn, or None if there is no name.

        Running a cell again rewinds the conversation to where that cell began.
        """
        if name is None:
            yield None
            return
        key = ChatKey(name, user, magic)
        if key not in self.chats:
            self.chats[key] = NotebookChat(Conversation(self.cache.folder, user=user, name=name))
        chat = self.chats[key]
        cell = self.cell_id or question
        execution_count = self.shell.execution_count if self.cell_id else None
        # Several magic lines in one run of a cell are separate turns, so only a new run rewinds.
        is_new_run = execution_count is None or chat.execution_counts.get(cell) != execution_count
        if cell in chat.cells and is_new_run:
            first_turn = chat.cells.index(cell)
            chat.conversation.rewind(first_turn)
            del chat.cells[first_turn:]
        chat.execution_counts[cell] = execution_count
        yield chat.conversation
        new_turns = len(chat.conversation.turns) - len(chat.cells)
        chat.cells += [cell] * new_turns


@cache
def _session_of(shell: Any) -> Session:
    return Session(shell)


def current_session() -> Session:
    """Return the session of the running IPython shell. Raises `InputError` outside IPython."""
    shell = get_ipython()
    if shell is None:
        raise InputError("this is not a notebook: use SemanticCache(folder) or Agent() instead")
    return _session_of(shell)


def live_cache() -> SemanticCache:
    """Return the cache that this notebook's `%%semcache` cells use.

    Raises:
        InputError: If it is called outside a notebook.
        StoreError: If the cache's folder cannot be opened.
    """
    return current_session().cache


def live_agent() -> "Agent":
    """Return the agent that this notebook's `%agent` lines use.

    Raises:
        InputError: If it is called outside a notebook.
    """
    return current_session().agent


def live_lab() -> "AttentionLab":
    """Return the lab that this notebook's `%attention` lines use. Its `bias` and `graph` are the current ones.

    Raises:
        InputError: If it is called outside a notebook.
    """
    from workbench.attention.lab import AttentionLab

    session = current_session()
    if session.lab is None:
        session.lab = AttentionLab()
    return session.lab
