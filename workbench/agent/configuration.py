"""An agent's rules, tools and sources as they stand now: the pack as last read well, and what was added to it."""

import os
import threading
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from workbench.agent.intents import Intents
from workbench.agent.packs import Pack, read_pack
from workbench.agent.tools import builtin, graph_walk, reader
from workbench.agent.tools.decorator import Tool
from workbench.config.agent import AgentSettings, Intent, SourceSettings
from workbench.errors import InputError, WorkbenchError
from workbench.models.embedder import Embedders
from workbench.retrieval.corpus import TICK
from workbench.retrieval.documents import content_hash
from workbench.retrieval.records import Fetch

BUILT_IN = {
    found.name: found
    for module in (builtin, reader, graph_walk)
    for found in vars(module).values()
    if isinstance(found, Tool)
}


@dataclass(frozen=True)
class RuleSet:
    """Swapped whole, so that a question never sees half of a change."""

    settings: AgentSettings
    tools: Mapping[str, Tool]
    pack: Pack
    program_tools: Mapping[str, Tool]  # those that the program passed, or that the notebook's cells define

    def needed_program_tools(self) -> list[str]:
        """Return the tools that the intents use, and that a program has to pass because no file defines them."""
        used = {step.use for intent in self.settings.intents for step in intent.tools}
        return sorted(used & {*self.program_tools, *self.settings.program_tools})

    def missing_tools(self, intent: Intent) -> list[str]:
        """Return the tools of an intent that the settings expect from the program, and that it did not pass."""
        expected = {step.use for step in intent.tools}.intersection(self.settings.program_tools)
        return sorted(expected - self.program_tools.keys())

    @cached_property
    def embedders(self) -> Embedders:
        return Embedders(self.settings.models.embedders)

    @cached_property
    def intents(self) -> Intents:
        return Intents(self.settings.intents, lambda text: self.embedders.one(text))

    @cached_property
    def version(self) -> str:
        return content_hash(self.settings.model_dump_json() + self.pack.version)

    def names_of(self, user: str | None) -> frozenset[str]:
        """A user who is called like a group gets nothing by that."""
        groups = self.settings.groups
        own = {user} - {None, *groups}
        return frozenset(map(str, own | {group for group, members in groups.items() if user in members}))


class AgentConfiguration:
    def __init__(self) -> None:
        self.own_tools: dict[str, Tool] = {}
        self.functions: dict[str, Fetch] = {}
        self.problem: str | None = None
        self._sources: dict[str, SourceSettings] = {}
        self._changes: list[dict[str, Any]] = []
        self._stamp: list[str] = []
        self._lock = threading.RLock()
        self._rules = self._built(Pack())

    def _built(self, pack: Pack, *more: dict[str, Any]) -> RuleSet:
        settings = pack.settings
        for changes in (*self._changes, *more):
            settings = settings.with_settings(changes)
        ruled = {intent.name for intent in settings.intents}
        own = [
            tool.intent for tool in {**pack.tools, **self.own_tools}.values() if tool.intent and tool.name not in ruled
        ]
        added = {"sources": [*settings.sources, *self._sources.values()], "intents": [*settings.intents, *own]}
        tools = {**BUILT_IN, **pack.tools, **self.own_tools}
        return RuleSet(settings.model_copy(update=added), tools, pack, self.own_tools)

    def rules(self) -> RuleSet:
        """An edited pack is read again. If it is broken, `problem` says where, and the last good rules stay."""
        with self._lock:
            pack = self._rules.pack
            if pack.file and (stamp := pack.stamp()) != self._stamp:
                try:
                    self.load(pack.file, pack.trusted)
                except WorkbenchError as error:
                    self._stamp, self.problem = stamp, f"{error}. The last good rules are in use."
            return self._rules

    def load(self, path: str | os.PathLike[str], trust_code: bool = False) -> None:
        with self._lock:
            time.sleep(TICK)
            pack = read_pack(path, {**BUILT_IN, **self.own_tools}, self.functions, trust_code)
            self._rules, self._stamp, self.problem = self._built(pack), pack.stamp(), None

    def use(self, tools: Iterable[Tool]) -> None:
        tools = list(tools)
        if odd := [tool for tool in tools if not isinstance(tool, Tool)]:
            raise InputError(f"{getattr(odd[0], '__name__', odd[0])!r:.60} is no tool: put @tool above it")
        with self._lock:
            if (named := {tool.name: tool for tool in tools}) != self.own_tools:
                self.own_tools = named
                self._rules = self._built(self._rules.pack)
                self._stamp = [] if self.problem else self._stamp  # the rules may have lacked only this tool

    def add(self, sources: Iterable[SourceSettings]) -> None:
        """Naming a path again changes what is given, and keeps the rest: a permission is never dropped by a slip."""
        with self._lock:
            for source in sources:
                before = self._sources.get(source.path)
                given = source.model_dump(exclude_none=True)
                self._sources[source.path] = before.model_copy(update=given) if before else source
            self._rules = self._built(self._rules.pack)

    def remove(self, path: str) -> bool:
        with self._lock:
            found = self._sources.pop(path, None) is not None
            self.functions.pop(path, None)
            self._rules = self._built(self._rules.pack)
            return found

    def change(self, changes: dict[str, Any]) -> None:
        if fixed := {"tools", "sources"} & changes.keys():
            raise InputError(f"{min(fixed)} is no setting to change: add them instead")
        with self._lock:
            self._rules = self._built(self._rules.pack, changes)
            self._changes.append(changes)
