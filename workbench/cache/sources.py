"""Where a fresh answer comes from: a function of the question, or a chat model."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any, NamedTuple

from workbench.breaker import Breaker
from workbench.cache.scope import OF_FACTS, ScopeArguments, digest
from workbench.config.parts import Chat
from workbench.config.state import Faults
from workbench.conversation.context import Context
from workbench.errors import InputError
from workbench.inputs import id_text
from workbench.models.chat import ChatModel, prompt_of
from workbench.models.choice import chat_model
from workbench.models.guard import guarded, limits_for
from workbench.models.pieces import async_pieces_of, background_loop, loop_for_functions


class Scoped(NamedTuple):
    """A function of the question and its scope."""

    function: Callable[[str, ScopeArguments], Any]


AnswerSource = Callable[[str], Any] | ChatModel | Scoped | None


def configured(chat: Chat, source: ChatModel | None, scope: ScopeArguments) -> tuple[ChatModel, ScopeArguments]:
    """A chat model, by default the configured one, and its scope with the configured prompt and parameters."""
    model = source or chat_model(chat.changed({"model": scope["model"]}) if scope.get("model") else chat)
    system = chat.system if scope.get("system") is None else scope["system"]
    params = {**chat.params, **(scope.get("params") or {})}
    return model, {**scope, "model": model.name, "system": system, "params": params}


class Source(NamedTuple):
    """`scope` is the one that its answers belong to."""

    origin: Callable[[str], Any] | ChatModel | Scoped
    scope: ScopeArguments

    @classmethod
    def of(cls, given: AnswerSource, scope: ScopeArguments, chat: Chat) -> "Source":
        if given is None:
            return cls(*configured(chat, None, scope))
        if isinstance(given, ChatModel):
            return cls(given, {**scope, "model": given.name})
        if not (callable(given) or isinstance(given, Scoped)):
            raise InputError(f"answer_fn should be a function or a chat model, not a {type(given).__name__}")
        return cls(given, scope)

    @property
    def model(self) -> ChatModel | None:
        return self.origin if isinstance(self.origin, ChatModel) else None

    @property
    def name(self) -> str:
        function = getattr(self.origin, "func", self.origin)
        line = getattr(getattr(function, "__code__", None), "co_firstlineno", None)
        own = getattr(function, "__qualname__", type(function).__name__) + (f" (line {line})" if line else "")
        return str(self.scope.get("model") or own)

    @property
    def breaker(self) -> str:
        """Each tenant has its own, so that one's requests cannot shut a model for the others."""
        return self.name if (tenant := self.scope.get("tenant")) is None else f"{self.name}, for {tenant},"

    def call(self, question: str) -> Any:
        origin, scope = self.origin, self.scope
        if isinstance(origin, ChatModel):
            return origin.pieces(
                prompt_of(question, scope.get("system"), scope.get("history")), scope.get("params") or {}
            )
        return origin.function(question, scope) if isinstance(origin, Scoped) else origin(question)

    def within(self, context: Context) -> "Source":
        """The live facts' version joins any that the caller gave."""
        scope: ScopeArguments = {**self.scope, "system": context.system, "history": context.history}
        if context.version:
            given = id_text("version", scope.get("version"))
            scope["version"] = (OF_FACTS if given is None else "") + digest(repr((given, context.version))).hex()
        return Source(self.origin, scope)

    @property
    def reads_context(self) -> bool:
        """Whether its prompt is made here. Only then may the history be changed in its scope."""
        return isinstance(self.origin, ChatModel | Scoped)

    def limits(self, faults: Faults) -> Faults | None:
        return limits_for(faults, endpoint=bool(self.model and self.model.remote))

    def loop(self, faults: Faults, own: asyncio.AbstractEventLoop | None) -> asyncio.AbstractEventLoop | None:
        """The loop that its call runs on, given the asker's own. None for the asker's thread."""
        if self.model and self.model.remote:
            return background_loop("endpoints")
        return own or (loop_for_functions() if self.limits(faults) else None)

    async def pieces(self, question: str, faults: Faults, breaker: Breaker) -> AsyncGenerator[Any, None]:
        if (limits := self.limits(faults)) is None:
            return async_pieces_of(lambda: self.call(question))
        if self.model and type(self.model).prepare is not ChatModel.prepare:
            await asyncio.to_thread(self.model.prepare)
        return guarded(lambda: self.call(question), self.name, limits, breaker)
