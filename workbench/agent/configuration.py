"""An agent's configuration: its pack, reloaded when it is edited, and the tools, sources and settings added to it."""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.agent.intents import IntentMatcher
from workbench.agent.packs import Pack, read_pack
from workbench.agent.tools import builtin, chat_reader, graph_walk, reader
from workbench.agent.tools.decorator import Tool, tools_in
from workbench.config.agent import AgentSettings, Intent, SourceSettings
from workbench.errors import InputError, WorkbenchError
from workbench.models.embedder import Embedders
from workbench.retrieval.corpus import CLOCK_TICK_SECONDS
from workbench.retrieval.documents import content_hash
from workbench.retrieval.records import Fetch

BUILT_IN_TOOLS = tools_in(builtin) | tools_in(reader) | tools_in(chat_reader) | tools_in(graph_walk)


@dataclass(frozen=True)
class RuleSet:
    """One state of the configuration. It is replaced whole, so that a question never sees half of a change.

    Attributes:
        tools: All tools by name.
        program_tools: The tools that the program passed, or that the notebook's cells define.
    """

    settings: AgentSettings
    tools: Mapping[str, Tool]
    pack: Pack
    program_tools: Mapping[str, Tool]

    @cached_property
    def embedders(self) -> Embedders:
        """The embedders that the settings name."""
        return Embedders(self.settings.models.embedders)

    @cached_property
    def intents(self) -> IntentMatcher:
        """The matcher for the intents in the settings."""
        # The lambda keeps the embedders from being made until a rule needs them.
        return IntentMatcher(self.settings.intents, lambda text: self.embedders.one(text))

    @cached_property
    def version(self) -> str:
        """A digest of the settings and of the pack's Python file."""
        return content_hash(self.settings.model_dump_json() + self.pack.version)

    def needed_program_tools(self) -> list[str]:
        """Return the tools that the intents use, and that a program has to pass because no file defines them."""
        used = {step.use for intent in self.settings.intents for step in intent.tools}
        return sorted(used & {*self.program_tools, *self.settings.program_tools})

    def missing_tools(self, intent: Intent) -> list[str]:
        """Return the tools of an intent that the settings expect from the program, and that it did not pass."""
        expected = {step.use for step in intent.tools}.intersection(self.settings.program_tools)
        return sorted(expected - self.program_tools.keys())

    def principals(self, user: str | None) -> frozenset[str]:
        """Return the names that give a user permissions: their own name, and the names of their groups."""
        groups = self.settings.groups
        names = {group for group, members in groups.items() if user in members}
        # A user who has the same name as a group must not get that group's permissions.
        if user is not None and user not in groups:
            names.add(user)
        return frozenset(names)


class AgentConfiguration:
    """Builds the current `RuleSet` from a pack and from what the program adds. Threads may share it.

    Attributes:
        functions: The user's functions that act as tables, by name.
        problem: Why the edited pack could not be loaded, or None if the pack is in order.
    """

    def __init__(self) -> None:
        self.functions: dict[str, Fetch] = {}
        self.problem: str | None = None
        self._program_tools: dict[str, Tool] = {}
        self._sources: dict[str, SourceSettings] = {}
        self._setting_changes: list[dict[str, Any]] = []
        self._pack_stamp: list[str] = []
        self._lock = threading.RLock()
        self._rules = self._build(Pack())

    def rules(self) -> RuleSet:
        """Return the current rules. An edited pack is read again. If it is broken, the last good rules stay."""
        with self._lock:
            pack = self._rules.pack
            stamp = pack.stamp()
            if pack.file and stamp != self._pack_stamp:
                try:
                    self.load(pack.file, pack.trusted)
                except WorkbenchError as error:
                    self._pack_stamp = stamp
                    self.problem = f"{error}. The last good rules are in use."
            return self._rules

    def load(self, path: str | os.PathLike[str], trust_code: bool = False) -> None:
        """Replace the pack. Raises `ConfigError`, and changes nothing, if the new one is invalid."""
        with self._lock:
            time.sleep(CLOCK_TICK_SECONDS)
            pack = read_pack(path, {**BUILT_IN_TOOLS, **self._program_tools}, self.functions, trust_code)
            self._rules = self._build(pack)
            self._pack_stamp = pack.stamp()
            self.problem = None

    def use(self, tools: Iterable[Tool]) -> None:
        """Replace the program's tools. Raises `InputError` for anything that `@tool` did not make."""
        by_name = {}
        for tool in tools:
            if not isinstance(tool, Tool):
                raise InputError(f"{getattr(tool, '__name__', tool)!r:.60} is not a tool: put @tool above it")
            by_name[tool.name] = tool
        with self._lock:
            if by_name == self._program_tools:
                return
            self._program_tools = by_name
            self._rules = self._build(self._rules.pack)
            if self.problem:
                self._pack_stamp = []  # The pack may have lacked only one of these tools, so it is read again.

    def add_sources(self, sources: Iterable[SourceSettings]) -> None:
        """Add sources. Adding a path again changes only the fields that are given, so a permission is never lost."""
        with self._lock:
            for source in sources:
                existing = self._sources.get(source.path)
                if existing:
                    self._sources[source.path] = existing.model_copy(update=source.model_dump(exclude_none=True))
                else:
                    self._sources[source.path] = source
            self._rules = self._build(self._rules.pack)

    def remove_source(self, path: str) -> bool:
        """Remove an added source or function, and return whether there was such a source."""
        with self._lock:
            removed = self._sources.pop(path, None)
            self.functions.pop(path, None)
            self._rules = self._build(self._rules.pack)
            return removed is not None

    def change_settings(self, changes: dict[str, Any]) -> None:
        """Change settings. The changes also apply to any pack that is loaded later."""
        if not_settings := {"tools", "sources"} & changes.keys():
            raise InputError(f"{min(not_settings)} cannot be changed as a setting: add them instead")
        with self._lock:
            self._rules = self._build(self._rules.pack, changes)
            self._setting_changes.append(changes)

    def _build(self, pack: Pack, *new_changes: dict[str, Any]) -> RuleSet:
        settings = pack.settings
        for changes in (*self._setting_changes, *new_changes):
            settings = settings.with_settings(changes)
        user_tools = {**pack.tools, **self._program_tools}
        # A tool with keywords or patterns brings its own intent, unless the settings have one with its name.
        intent_names = {intent.name for intent in settings.intents}
        tool_intents = [tool.intent for tool in user_tools.values() if tool.intent and tool.name not in intent_names]
        additions = {
            "sources": [*settings.sources, *self._sources.values()],
            "intents": [*settings.intents, *tool_intents],
        }
        return RuleSet(settings.model_copy(update=additions), BUILT_IN_TOOLS | user_tools, pack, self._program_tools)
