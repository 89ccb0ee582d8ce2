"""What the magics remember between cells: the live cache and agent, conversations, and the last question."""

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
from workbench.notebook.magics.arguments import variable

if TYPE_CHECKING:
    from workbench.agent.agent import Agent
    from workbench.agent.verdict import Verdict
    from workbench.attention.bias import Bias
    from workbench.attention.lab import AttentionLab
    from workbench.gaps.report import GapReport

T = TypeVar("T")


class Chat(NamedTuple):
    """`cells` has for each turn the id of its cell, or its question where the front end sends no id."""

    conversation: Conversation
    cells: list[str]


class Erased(NamedTuple):
    """How much `Session.erase_user` deleted."""

    entries: int
    verdicts: int
    conversations: int


@dataclass
class Session:
    shell: Any
    chats: dict[tuple[str, str | None, str], Chat] = field(default_factory=dict)
    last: tuple[Result, ScopeArguments] | None = None
    verdict: "Verdict | None" = None
    lab: "AttentionLab | None" = None
    learned: "Bias | None" = None  # the last one, to come back to from a fixed bias
    report: "GapReport | None" = None
    _runs: dict[tuple[str, str | None, str, str], int | None] = field(default_factory=dict)
    _cache: SemanticCache | None = None
    _agent: "Agent | None" = None

    @property
    def cache(self) -> SemanticCache:
        if self._cache is None:
            self._cache = self._opened(SemanticCache)
        return self._cache

    def open_any_cache(self) -> None:
        """A broken cache must not stop an answer."""
        try:
            _ = self.cache
        except StoreError as error:
            self._scratch = TemporaryDirectory(prefix="semcache-", ignore_cleanup_errors=True)
            self._cache = SemanticCache(self._scratch.name)
            warn_once(f"{error}. Until the kernel restarts, answers are cached in a temporary folder")

    @property
    def agent(self) -> "Agent":
        """With the tools that the notebook's variables hold right now."""
        from workbench.agent.agent import Agent
        from workbench.agent.tools.decorator import Tool

        if self._agent is None:
            self._agent = self._opened(lambda folder: Agent(folder=folder))
        named = {name: value for name, value in list(self.shell.user_ns.items()) if not name.startswith("_")}
        self._agent.configuration.use(value for value in named.values() if type(value) is Tool)
        return self._agent

    def _opened(self, kind: Callable[[Path], T]) -> T:
        notebook = cache_location.current_notebook()
        folder = cache_location.folder_for(notebook, Path(self.shell.starting_dir))
        opened = kind(folder)
        if notebook:
            cache_location.remember(notebook, folder, self.cell)
        return opened

    def move(self, folder: str, settings: dict[str, Any]) -> None:
        """Use another folder from now on. The old one is left as it is, and need never have been opened."""
        old = self._cache
        self._cache = SemanticCache(folder, old.config if old else Config(), **settings)
        self._cache.lookups.update(old.lookups if old else {})
        for kind, function in old.version_functions.items() if old else ():
            self._cache.track(kind, function)

    def erase_user(self, user: str) -> Erased:
        """Delete all that this notebook's cache, agent and conversations hold about a user."""
        from workbench.agent.review_store import FILE

        keys = [key for key in self.chats if key[1] == user]
        for key in keys:
            # This first waits for facts that are still being extracted, which would otherwise be stored afterwards.
            self.chats.pop(key).conversation.forget()
        self._runs = {key: run for key, run in self._runs.items() if key[1] != user}
        if self.last and self.last[1].get("user") == user:
            self.last = None
        if self.verdict and self.verdict.user == user:
            self.verdict = None
        entries = self.cache.erase_user(user)
        own_folder = cache_location.folder_for(cache_location.current_notebook(), Path(self.shell.starting_dir))
        has_agent = self._agent is not None or (own_folder / FILE).exists()
        verdicts = self.agent.erase_user(user) if has_agent else 0
        return Erased(entries, verdicts, len(keys))

    @property
    def cell(self) -> str | None:
        """The id of the running cell, where the front end sends one."""
        request = getattr(self.shell, "parent_header", None) or {}
        cell: str | None = request.get("metadata", {}).get("cellId")
        return cell

    def named(self, name: str | None) -> Any:
        """The value of a variable of this name, such as `rows` or `chain.invoke`. Otherwise it is a file or a model."""
        namespace = self.shell.user_ns
        if name is None or name in namespace:
            return namespace.get(name)
        dotted = re.fullmatch(r"\w+(\.\w+)+", name) and name.partition(".")[0] in namespace and not os.path.exists(name)  # noqa: PTH110
        with suppress(InputError):
            return variable(name, namespace) if dotted else name
        return name

    @property
    def folder(self) -> Path:
        return self.cache.folder

    @contextmanager
    def turn(self, magic: str, name: str | None, user: str | None, question: str) -> Iterator[Conversation | None]:
        """Running a cell again takes the conversation back to where that cell began."""
        if name is None:
            yield None
            return
        if (name, user, magic) not in self.chats:
            self.chats[name, user, magic] = Chat(Conversation(self.folder, user=user, name=name), [])
        conversation, cells = self.chats[name, user, magic]
        run = self.shell.execution_count if self.cell else None
        cell = self.cell or question
        if cell in cells and (run is None or self._runs.get((name, user, magic, cell)) != run):
            conversation.rewind(cells.index(cell))
            del cells[cells.index(cell) :]
        self._runs[name, user, magic, cell] = run  # several lines of one cell are turns of their own
        yield conversation
        cells += [cell] * (len(conversation.turns) - len(cells))


@cache
def _session_of(shell: Any) -> Session:
    return Session(shell)


def session() -> Session:
    if (shell := get_ipython()) is None:
        raise InputError("there is no notebook here: use SemanticCache(folder) or Agent() instead")
    return _session_of(shell)


def live_cache() -> SemanticCache:
    """The cache that this notebook's `%%semcache` cells use."""
    return session().cache


def live_agent() -> "Agent":
    """The agent that this notebook's `%agent` lines use."""
    return session().agent


def live_lab() -> "AttentionLab":
    """The lab that this notebook's `%attention` lines use. Its `.bias` and `.graph` are the present ones."""
    from workbench.attention.lab import AttentionLab

    live = session()
    live.lab = live.lab or AttentionLab()
    return live.lab
