"""Where a fresh answer comes from: a function of the question, or a chat model."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from typing import Any, NamedTuple

from workbench.breaker import Breaker
from workbench.cache.scope import ScopeArguments
from workbench.config.parts import Chat
from workbench.config.state import Faults
from workbench.errors import InputError
from workbench.models.chat import ChatModel
from workbench.models.choice import chat_model
from workbench.models.guard import guarded, limits_for
from workbench.models.pieces import async_pieces_of, background_loop

AnswerSource = Callable[[str], Any] | ChatModel | None


def configured(chat: Chat, source: ChatModel | None, scope: ScopeArguments) -> tuple[ChatModel, ScopeArguments]:
    """A chat model, by default the configured one, and its scope with the configured prompt and parameters."""
    model = source or chat_model(chat.changed({"model": scope["model"]}) if scope.get("model") else chat)
    system = chat.system if scope.get("system") is None else scope["system"]
    params = {**chat.params, **(scope.get("params") or {})}
    return model, {**scope, "model": model.name, "system": system, "params": params}


class Source(NamedTuple):
    """`scope` is the one that its answers belong to."""

    origin: Callable[[str], Any] | ChatModel
    scope: ScopeArguments

    @classmethod
    def of(cls, given: AnswerSource, scope: ScopeArguments, chat: Chat) -> "Source":
        if given is None:
            return cls(*configured(chat, None, scope))
        if isinstance(given, ChatModel):
            return cls(given, {**scope, "model": given.name})
        if not callable(given):
            raise InputError(f"answer_fn should be a function or a chat model, not a {type(given).__name__}")
        return cls(given, scope)

    @property
    def model(self) -> ChatModel | None:
        return self.origin if isinstance(self.origin, ChatModel) else None

    @property
    def name(self) -> str:
        return str(self.scope.get("model") or getattr(self.origin, "__qualname__", type(self.origin).__name__))

    def call(self, question: str) -> Any:
        if not isinstance(self.origin, ChatModel):
            return self.origin(question)
        scope = self.scope
        system = [{"role": "system", "content": scope["system"]}] if scope.get("system") else []
        messages = [*system, *(scope.get("history") or []), {"role": "user", "content": question}]
        return self.origin.pieces(messages, scope.get("params") or {})

    def limits(self, faults: Faults) -> Faults | None:
        return limits_for(faults, endpoint=bool(self.model and self.model.remote))

    def loop(self, faults: Faults, own: asyncio.AbstractEventLoop | None) -> asyncio.AbstractEventLoop | None:
        """The loop that its call runs on, given the asker's own. None for the asker's thread."""
        if self.model and self.model.remote:
            return background_loop("endpoints")
        return own or (background_loop("functions") if self.limits(faults) else None)

    async def pieces(self, question: str, faults: Faults, breaker: Breaker) -> AsyncGenerator[Any, None]:
        if (limits := self.limits(faults)) is None:
            return async_pieces_of(lambda: self.call(question))
        if self.model:
            await asyncio.to_thread(self.model.prepare)
        return guarded(lambda: self.call(question), self.name, limits, breaker)
