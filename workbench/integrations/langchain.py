"""A LangChain cache: `set_llm_cache(LangChainCache(cache))`."""

import inspect
import json
import re
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from cachetools import LRUCache

from workbench._core.fingerprint import Fingerprint, fingerprint
from workbench._core.fork import fork_safe_lock
from workbench.cache.cache import SemanticCache
from workbench.cache.policy import pop_write_options
from workbench.cache.scope import digest
from workbench.cache.write import PendingAnswer
from workbench.errors import InputError, warn_once
from workbench.integrations.openai_protocol import cacheable
from workbench.models.remote import cut_by

try:
    from langchain_core.caches import BaseCache
    from langchain_core.language_models import BaseLanguageModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, Generation
    from langchain_core.runnables import run_in_executor
except ImportError:
    raise InputError("LangChainCache needs LangChain: pip install langchain-core") from None

_ROLES = {"system": "system", "human": "user", "ai": "assistant"}
_TOOLS = re.compile(r"""["'](?:tools|functions|tool_choice)["']""")
_WAITING = 10_000
_LONGEST_CALL = 900.0  # LangChain does not say when a call has failed


class _Miss(NamedTuple):
    answer: PendingAnswer
    model: Fingerprint


class _Caller(NamedTuple):
    """The LangChain model that is using the cache, and the keywords of its call."""

    model: BaseLanguageModel[Any]
    keywords: Any


def _find_caller() -> _Caller | None:
    """Find the model on the call stack.

    LangChain gives a cache only an `llm_string`. That never holds the credentials, and for many models, such as
    ChatOllama, it does not even name the model.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_globals.get("__name__", "").startswith("langchain_core.language_models."):
            model = frame.f_locals.get("self")
            if isinstance(model, BaseLanguageModel):
                return _Caller(model, frame.f_locals.get("kwargs"))
    return None


def _pending_key(prompt: str, llm_string: str, caller: _Caller | None) -> bytes:
    """Return what pairs an `update` with its `lookup`. A pending miss holds its model, so the id stays unique."""
    return digest(repr((prompt, llm_string, caller and id(caller.model))))


def _messages(prompt: str) -> list[Any] | None:
    """A chat model's prompt is its messages as JSON. None for any other."""
    with suppress(ValueError, TypeError, KeyError):
        if prompt.startswith('[{"lc"'):
            return [
                {
                    "role": _ROLES.get(one["type"]),
                    "content": one["content"],
                    "name": one.get("name"),
                    "more": one.get("tool_calls"),
                }
                for one in (message["kwargs"] for message in json.loads(prompt))
            ]
    return None


class LangChainCache(BaseCache):
    """The last message is the question. The earlier ones, and the model with its parameters, are the scope.

    A model is identified by the content of its object, with its address and credentials. If that is not possible,
    its calls are not cached, and a warning on the `workbench` logger names the value. Calls with tools or images are
    not cached either.

    Args:
        cache: The cache that holds the answers.
        ignore: Names of a model's attributes and variables that do not shape its answers, such as a call counter.
        options: Keywords of `SemanticCache.put`, such as user or ttl.
    """

    def __init__(self, cache: SemanticCache, *, ignore: Collection[str] = (), **options: Any) -> None:
        self._ignore = (ignore,) if isinstance(ignore, str) else tuple(ignore)
        self._cache = cache
        self._options = options
        pop_write_options(dict(options))  # An invalid option is reported now, and not at the first call.
        self._model_name = options.get("model") or "langchain"
        self._missed: LRUCache[bytes, list[_Miss]] = LRUCache(_WAITING)
        self._lock = fork_safe_lock()

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        """Return the cached generation for a prompt, or None on a miss."""
        return self._lookup(prompt, llm_string, _find_caller())

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        """Do a `lookup` without blocking the event loop."""
        return await run_in_executor(None, self._lookup, prompt, llm_string, _find_caller())

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        """Store the answer to an earlier miss, if it is one whole text and its model has not changed since."""
        self._update(prompt, llm_string, return_val, _find_caller())

    async def aupdate(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        """Do an `update` without blocking the event loop."""
        await run_in_executor(None, self._update, prompt, llm_string, return_val, _find_caller())

    def _identify(self, llm_string: str, caller: _Caller | None) -> Fingerprint | None:
        """Return the fingerprint of the model and its call, or None if they cannot be identified."""
        if caller is None and "('stop', " in llm_string:
            # LangChain wrote this string. One that a program passes by itself is that program's name for its model.
            warn_once("LangChainCache was not called by a model directly, so it cannot tell models apart or cache")
            return None
        model, keywords = caller or (None, None)
        taken = fingerprint(model, {"llm_string": llm_string, "kwargs": keywords}, self._ignore)
        if taken.problem:
            warn_once(f"LangChainCache does not cache this model's answers, because {taken.problem}")
            return None
        return taken

    def _lookup(self, prompt: str, llm_string: str, caller: _Caller | None) -> list[Generation] | None:
        messages = _messages(prompt)
        asked = cacheable({"model": "any", "messages": messages or [{"role": "user", "content": prompt}]})
        if asked is None or _TOOLS.search(llm_string):
            return None
        if (model := self._identify(llm_string, caller)) is None:
            return None
        options: Any = {**asked.scope, **self._options, "model": f"{self._model_name}#{model.digest}"}
        pending = self._cache.reserve(asked.question, **options)
        if pending.result.hit:
            text = pending.result.answer
            return [ChatGeneration(message=AIMessage(text)) if messages else Generation(text=text)]
        key = _pending_key(prompt, llm_string, caller)
        with self._lock:
            recent = [miss for miss in self._missed.get(key, ()) if miss.answer.started > time.time() - _LONGEST_CALL]
            self._missed[key] = [*recent, _Miss(pending, model)]
        return None

    def _update(self, prompt: str, llm_string: str, return_val: Sequence[Generation], caller: _Caller | None) -> None:
        with self._lock:
            if not (waiting := self._missed.get(name := _pending_key(prompt, llm_string, caller))):
                return
            # This may be the answer to any of the misses, so it is held to the state of the oldest.
            oldest, model = waiting[0]
            ambiguous = any(miss.model.name != model.name for miss in waiting)
            seconds = time.time() - waiting.pop().answer.started
            if not waiting:
                del self._missed[name]
        if change := model.change():
            warn_once(f"LangChainCache did not store an answer, because {change}. See its option ignore=[...].")
        elif not ambiguous and len(return_val) == 1 and _is_whole_text(return_val[0]):
            oldest.store(return_val[0].text, seconds)

    def clear(self, **kwargs: Any) -> None:
        """Only what LangChain stored, and only for this user and tenant."""
        own: Any = {name: self._options[name] for name in ("user", "tenant") if self._options.get(name) is not None}
        self._cache.invalidate(model=self._model_name, **own)


def _is_whole_text(generation: Generation) -> bool:
    message = getattr(generation, "message", None)
    facts = {**(generation.generation_info or {}), **getattr(message, "response_metadata", {})}
    reason = facts.get("finish_reason") or facts.get("stop_reason") or facts.get("done_reason") or "stop"
    plain = message is None or (isinstance(message.content, str) and not getattr(message, "tool_calls", None))
    return plain and not cut_by(str(reason))
