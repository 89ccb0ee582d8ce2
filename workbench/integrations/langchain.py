"""A cache for LangChain's models. Install it with `set_llm_cache(LangChainCache(cache))`."""

import inspect
import json
import re
import time
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from cachetools import LRUCache

from workbench._core.fingerprint import Fingerprint, fingerprint
from workbench._core.fork import fork_safe_lock
from workbench.cache.cache import SemanticCache
from workbench.cache.scope import digest
from workbench.cache.write import PendingAnswer
from workbench.errors import InputError, warn_once
from workbench.integrations.openai_protocol import parse_cacheable
from workbench.models.openai_chunks import why_incomplete

try:
    from langchain_core.caches import BaseCache
    from langchain_core.language_models import BaseLanguageModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, Generation
    from langchain_core.runnables import run_in_executor
except ImportError:
    raise InputError("LangChainCache needs LangChain: pip install langchain-core") from None

_ROLES = {"system": "system", "human": "user", "ai": "assistant"}
_TOOL_ARGUMENTS = re.compile(r"""["'](?:tools|functions|tool_choice)["']""")
_MAX_PENDING_PROMPTS = 10_000
_MAX_CALL_SECONDS = 900.0  # LangChain does not report a failed call, so a miss is forgotten after this time.


class _PendingMiss(NamedTuple):
    """A miss whose answer has not arrived yet, and the state of its model at the lookup."""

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
    while frame is not None:
        if frame.f_globals.get("__name__", "").startswith("langchain_core.language_models."):
            model = frame.f_locals.get("self")
            if isinstance(model, BaseLanguageModel):
                return _Caller(model, frame.f_locals.get("kwargs"))
        frame = frame.f_back
    return None


def _pending_key(prompt: str, llm_string: str, caller: _Caller | None) -> bytes:
    """Return what pairs an `update` with its `lookup`. A pending miss holds its model, so the id stays unique."""
    model_id = id(caller.model) if caller else None
    return digest(repr((prompt, llm_string, model_id)))


def _parse_chat_prompt(prompt: str) -> list[dict[str, Any]] | None:
    """Return a chat model's prompt, which LangChain gives as JSON, as OpenAI messages. Return None for plain text."""
    if not prompt.startswith('[{"lc"'):
        return None
    try:
        return [_openai_message(message["kwargs"]) for message in json.loads(prompt)]
    except (ValueError, TypeError, KeyError):
        return None


def _openai_message(fields: dict[str, Any]) -> dict[str, Any]:
    return {
        "role": _ROLES.get(fields["type"]),
        "content": fields["content"],
        "name": fields.get("name"),
        "tool_calls": fields.get("tool_calls"),
    }


class LangChainCache(BaseCache):
    """The last message is the question. The earlier ones, and the model with its parameters, are the scope.

    A model is identified by the content of its object, with its address and credentials. If that is not possible,
    its calls are not cached, and a warning on the `workbench` logger names the value. Calls with tools or images are
    not cached either.

    Args:
        cache: The cache that holds the answers.
        ignore: Names of a model's attributes and variables that do not shape its answers, such as a call counter.
        options: Keywords of `SemanticCache.put`, such as user or ttl.

    Raises:
        InputError: An option is invalid.
    """

    def __init__(self, cache: SemanticCache, *, ignore: Collection[str] = (), **options: Any) -> None:
        self._ignore = (ignore,) if isinstance(ignore, str) else tuple(ignore)
        self._cache = cache
        self._options = options
        cache.put_many([], **options)  # This reports an invalid option now, and not at the first call.
        self._model_name = options.get("model") or "langchain"
        self._pending: LRUCache[bytes, list[_PendingMiss]] = LRUCache(_MAX_PENDING_PROMPTS)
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

    def clear(self, **kwargs: Any) -> None:
        """Delete the entries that LangChain stored. If the options name a user or a tenant, delete only theirs."""
        owner: Any = {name: self._options[name] for name in ("user", "tenant") if self._options.get(name) is not None}
        self._cache.invalidate(model=self._model_name, **owner)

    def _identify(self, llm_string: str, caller: _Caller | None) -> Fingerprint | None:
        """Return the fingerprint of the model and its call, or None if they cannot be identified."""
        if caller is None and "('stop', " in llm_string:
            # LangChain wrote this string. One that a program passes by itself is that program's name for its model.
            warn_once("LangChainCache was not called by a model directly, so it cannot tell models apart or cache")
            return None
        model, keywords = caller or (None, None)
        state = fingerprint(model, {"llm_string": llm_string, "kwargs": keywords}, self._ignore)
        if state.problem:
            warn_once(f"LangChainCache does not cache this model's answers, because {state.problem}")
            return None
        return state

    def _lookup(self, prompt: str, llm_string: str, caller: _Caller | None) -> list[Generation] | None:
        chat_messages = _parse_chat_prompt(prompt)
        request = parse_cacheable({"model": "any", "messages": chat_messages or [{"role": "user", "content": prompt}]})
        if request is None or _TOOL_ARGUMENTS.search(llm_string):
            return None
        model = self._identify(llm_string, caller)
        if model is None:
            return None
        options: Any = {**request.scope, **self._options, "model": f"{self._model_name}#{model.digest}"}
        pending = self._cache.reserve(request.question, **options)
        if pending.result.hit:
            text = pending.result.answer
            return [ChatGeneration(message=AIMessage(text)) if chat_messages else Generation(text=text)]
        key = _pending_key(prompt, llm_string, caller)
        cutoff = time.time() - _MAX_CALL_SECONDS
        with self._lock:
            recent = [miss for miss in self._pending.get(key, ()) if miss.answer.started > cutoff]
            self._pending[key] = [*recent, _PendingMiss(pending, model)]
        return None

    def _update(self, prompt: str, llm_string: str, generations: Sequence[Generation], caller: _Caller | None) -> None:
        key = _pending_key(prompt, llm_string, caller)
        with self._lock:
            misses = self._pending.get(key)
            if not misses:
                return
            # This may be the answer to any of the misses, so it is checked against the state of the oldest.
            oldest = misses[0]
            ambiguous = any(miss.model.name != oldest.model.name for miss in misses)
            newest = misses.pop()
            if not misses:
                del self._pending[key]
        seconds = time.time() - newest.answer.started
        if change := oldest.model.change():
            warn_once(f"LangChainCache did not store an answer, because {change}. See its option ignore=[...].")
        elif not ambiguous and len(generations) == 1 and _is_complete_text(generations[0]):
            oldest.answer.store(generations[0].text, seconds)


def _is_complete_text(generation: Generation) -> bool:
    message = getattr(generation, "message", None)
    if message is not None and (not isinstance(message.content, str) or getattr(message, "tool_calls", None)):
        return False
    metadata = {**(generation.generation_info or {}), **getattr(message, "response_metadata", {})}
    reason = metadata.get("finish_reason") or metadata.get("stop_reason") or metadata.get("done_reason") or "stop"
    return why_incomplete(str(reason)) is None
