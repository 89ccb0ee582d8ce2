"""The upstream: the function or chat model that computes the answer to a miss."""

import asyncio
import dis
import enum
import functools
import inspect
import time
import uuid
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from numbers import Number
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from workbench._core.circuit_breaker import Breaker
from workbench._core.fingerprint import fingerprint
from workbench._core.inputs import id_text
from workbench.cache.request import AnsweredBy
from workbench.cache.scope import FACTS_VERSION_PREFIX, ScopeArguments, digest
from workbench.cache.stores.counters import Cost
from workbench.config.faults import FaultSettings
from workbench.config.models import ChatSettings
from workbench.conversation.prompt import PromptContext
from workbench.errors import InputError
from workbench.models.chat import ChatModel, Usage, build_messages, estimate_tokens
from workbench.models.resolve import chat_model
from workbench.models.retry import limits_for, stream_with_retries
from workbench.models.streaming import async_pieces_of, background_loop, loop_for_functions
from workbench.tracing import Span

_TEXTS = (str, bytes, enum.Enum, uuid.UUID)
_VALUES = (*_TEXTS, Number, type(None))


class ScopedFunction(NamedTuple):
    """An answer function that takes the scope as a second argument."""

    function: Callable[[str, ScopeArguments], Any]


AnswerSource = Callable[[str], Any] | ChatModel | ScopedFunction | None


def configured_model(
    chat: ChatSettings, model: ChatModel | None, scope: ScopeArguments
) -> tuple[ChatModel, ScopeArguments]:
    """Return a chat model, by default the configured one, and its scope with the configured prompt and parameters."""
    model = model or chat_model(chat.changed({"model": scope["model"]}) if scope.get("model") else chat)
    system = chat.system if scope.get("system") is None else scope["system"]
    params = {**chat.params, **(scope.get("params") or {})}
    return model, {**scope, "model": model.name, "system": system, "params": params}


class Upstream(NamedTuple):
    """A source of answers, and the scope that its answers belong to.

    Attributes:
        function: The digest of the answer function, if the scope names no model.
        bypass: Why a function model cannot be cached, if it cannot.
        verify: Checks that the values which a function model reads did not change during the call.
    """

    source: Callable[[str], Any] | ChatModel | ScopedFunction
    scope: ScopeArguments
    answered_by: AnsweredBy
    function: str | None = None
    bypass: str | None = None
    verify: Callable[[], bool] | None = None

    @classmethod
    def of(cls, source: AnswerSource, scope: ScopeArguments, chat: ChatSettings, question: str = "") -> "Upstream":
        """Describe what the caller gave as `answer_fn`. None means the configured chat model.

        Raises:
            InputError: `source` cannot compute answers.
        """
        if source is None:
            return cls(*configured_model(chat, None, scope), "model")
        if isinstance(source, ChatModel):
            if (state := source.fingerprint()) is None:
                return cls(source, {**scope, "model": source.name}, "model")
            options = state.ask_options()
            scope = {**scope, "model": options["model"]}
            return cls(source, scope, "function", bypass=options.get("bypass"), verify=options.get("verify"))
        function = source.function if isinstance(source, ScopedFunction) else source
        if not callable(function):
            raise InputError(f"answer_fn should be a function or a chat model, not a {type(source).__name__}")
        return cls(source, scope, "function", None if scope.get("model") else function_digest(function, question))

    @property
    def model(self) -> ChatModel | None:
        """The chat model, or None if the source is a function."""
        return self.source if isinstance(self.source, ChatModel) else None

    @property
    def name(self) -> str:
        """What messages call it."""
        if model := self.scope.get("model"):
            return str(model)
        function = getattr(self.source, "func", self.source)
        name = getattr(function, "__qualname__", type(function).__name__)
        line = getattr(getattr(function, "__code__", None), "co_firstlineno", None)
        return f"{name} (line {line})" if line else name

    @property
    def breaker_name(self) -> str:
        """Each tenant has its own circuit breaker, so that one tenant's failures do not stop the others."""
        tenant = self.scope.get("tenant")
        return self.name if tenant is None else f"{self.name}, for {tenant},"

    @property
    def reads_context(self) -> bool:
        """Whether it is given the system prompt and the history. Only then may the cache change those."""
        return isinstance(self.source, ChatModel | ScopedFunction)

    def with_context(self, context: PromptContext) -> "Upstream":
        """Return it with another prompt and history. The version of live facts joins the caller's version."""
        scope: ScopeArguments = {**self.scope, "system": context.system, "history": context.history}
        if context.version:
            given = id_text("version", scope.get("version"))
            prefix = FACTS_VERSION_PREFIX if given is None else ""
            scope["version"] = prefix + digest(repr((given, context.version))).hex()
        return self._replace(scope=scope)

    def call(self, question: str) -> Any:
        """Make one attempt. The result may be a value, an awaitable or a stream."""
        if isinstance(self.source, ChatModel):
            messages = build_messages(question, self.scope.get("system"), self.scope.get("history"))
            return self.source.pieces(messages, self.scope.get("params") or {})
        if isinstance(self.source, ScopedFunction):
            return self.source.function(question, self.scope)
        return self.source(question)

    def event_loop(
        self, faults: FaultSettings, callers: asyncio.AbstractEventLoop | None
    ) -> asyncio.AbstractEventLoop | None:
        """Return the event loop that its call runs on, or None if it runs in the caller's thread."""
        if self.model and self.model.remote:
            return background_loop("endpoints")
        return callers or (loop_for_functions() if self._limits(faults) else None)

    async def pieces(self, question: str, faults: FaultSettings, breaker: Breaker) -> AsyncGenerator[Any, None]:
        """Return the stream of its answer, under the time limits, retries and circuit breaker that apply to it."""
        if (limits := self._limits(faults)) is None:
            return async_pieces_of(lambda: self.call(question))
        if self.model and type(self.model).prepare is not ChatModel.prepare:
            await asyncio.to_thread(self.model.prepare)
        return stream_with_retries(lambda: self.call(question), self.name, limits, breaker)

    def _limits(self, faults: FaultSettings) -> FaultSettings | None:
        return limits_for(faults, endpoint=bool(self.model and self.model.remote))


def function_digest(function: Callable[..., Any], question: str) -> str:
    """Return a digest that tells answer functions apart, and is the same after a restart.

    It covers a function's code, its default and bound arguments, the texts and numbers in its closure and in its
    object's attributes, and the same for the functions that it wraps or calls in its own module. Containers, and
    numbers that the function itself assigns, are left out as logs and counters. The question is left out of any text.
    """
    return digest(_FunctionDescriber(question).describe(function)).hex()


class _FunctionDescriber:
    def __init__(self, question: str) -> None:
        self._question = question
        self._seen: set[int] = set()

    def describe(self, value: Any) -> str:
        if isinstance(value, str):
            return repr(value.replace(self._question, ""))
        if isinstance(value, _VALUES):
            return repr(value)
        if isinstance(value, tuple):
            return repr([self.describe(item) for item in value])
        if not callable(value) or id(value) in self._seen:
            return type(value).__qualname__
        self._seen.add(id(value))
        if isinstance(value, FunctionType):
            return self._describe_function(value)
        if isinstance(value, functools.partial):
            # Unlike a default, a bound argument is rarely a log, so all of its content counts.
            bound = fingerprint(None, {"args": value.args, "keywords": value.keywords})
            return f"{self.describe(value.func)} {bound.digest}"
        if isinstance(value, MethodType):
            return self._describe_method(value.__self__, value.__func__)
        if hasattr(value, "__wrapped__"):
            return self.describe(value.__wrapped__)
        if inspect.isroutine(value) or inspect.isclass(value):
            return f"{getattr(value, '__module__', '')} {getattr(value, '__qualname__', '')}"
        return self._describe_method(value, type(value).__call__)

    def _describe_function(self, function: FunctionType) -> str:
        code = function.__code__
        parts = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # The variable is not assigned yet.
                if callable(cell.cell_contents) or _is_setting(name, cell.cell_contents, code):
                    parts.append(cell.cell_contents)
        for name in code.co_names:
            helper = function.__globals__.get(name)
            if isinstance(helper, FunctionType) and helper.__module__ == function.__module__:
                parts.append(helper)
        return f"{function.__module__} {_describe_code(code)} {list(map(self.describe, parts))}"

    def _describe_method(self, owner: object, function: Any) -> str:
        code = getattr(function, "__code__", None)
        attributes = list(getattr(owner, "__dict__", {}).items())
        settings = sorted((name, self.describe(value)) for name, value in attributes if _is_setting(name, value, code))
        return f"{getattr(owner, '__qualname__', type(owner).__qualname__)} {settings} {self.describe(function)}"


def _is_setting(name: str, value: Any, code: CodeType | None) -> bool:
    """Return whether a variable holds a text, or a number that the code does not assign, as it would a counter."""
    if isinstance(value, Number):
        return code is None or name not in _assigned_names(code)
    return isinstance(value, _TEXTS)


@functools.lru_cache(maxsize=1024)
def _assigned_names(code: CodeType) -> set[str]:
    return {step.argval for step in dis.get_instructions(code) if step.opname in ("STORE_DEREF", "STORE_ATTR")}


@functools.lru_cache(maxsize=1024)
def _describe_code(code: CodeType) -> str:
    constants = [_describe_constant(constant) for constant in code.co_consts]
    return digest(repr((code.co_code, code.co_names, code.co_freevars, constants))).hex()


def _describe_constant(constant: Any) -> str:
    if isinstance(constant, CodeType):
        return _describe_code(constant)
    if isinstance(constant, frozenset):  # Its order differs between processes.
        return repr(sorted(map(_describe_constant, constant)))
    return repr(constant)


class ComputedAnswer(NamedTuple):
    """A finished upstream call. `started` is a Unix time, and `usage` is what the model reported."""

    answer: Any
    cost: Cost
    usage: Usage
    started: float
    span: Span


class AnswerCollector:
    """Collects an answer while it is streamed. Pieces of text are joined, and several other values make a list."""

    def __init__(self, question: str, span: Span) -> None:
        self._question = question
        self._span = span
        self._started = time.time()
        self._pieces: list[Any] = []
        self._usage: Usage | None = None

    def add(self, piece: Any) -> bool:
        """Take the next piece. Return whether it is part of the answer, which the caller should see."""
        if isinstance(piece, Usage):
            self._usage = piece
            return False
        self._span.attributes.setdefault("first_piece_seconds", time.perf_counter() - self._span.started)
        self._pieces.append(piece)
        return True

    def finish(self) -> ComputedAnswer:
        """End the span, and return the whole answer with its cost."""
        self._span.end()
        pieces = self._pieces
        answer: Any = pieces
        if len(pieces) == 1:
            answer = pieces[0]
        elif all(piece is None or isinstance(piece, str) for piece in pieces):
            answer = "".join(filter(None, pieces))  # A stream of an API's deltas often opens or closes with None.
        usage = self._usage or Usage(estimate_tokens(self._question), estimate_tokens(str(answer)))
        self._span.attributes.update(input_tokens=usage.input_tokens, output_tokens=usage.output_tokens)
        cost = Cost(usage.seconds or self._span.seconds, usage.input_tokens, usage.output_tokens)
        return ComputedAnswer(answer, cost, usage, self._started, self._span)
