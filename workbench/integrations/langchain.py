"""A LangChain cache: `set_llm_cache(LangChainCache(cache))`."""

import json
import re
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from threading import Lock
from typing import Any, NamedTuple

from workbench.cache.answers import Draft
from workbench.cache.request import Request, terms_of
from workbench.cache.result import Result
from workbench.cache.scope import digest
from workbench.cache.semantic import SemanticCache
from workbench.cache.store import Guard
from workbench.errors import InputError, StoreError
from workbench.integrations.protocol import cacheable
from workbench.models.remote import cut_by

try:
    from langchain_core.caches import BaseCache
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, Generation
except ImportError:
    raise InputError("LangChainCache needs LangChain: pip install langchain-core") from None

_ROLES = {"system": "system", "human": "user", "ai": "assistant"}
_TOOLS = re.compile(r"""["'](?:tools|functions|tool_choice)["']""")
_WAITING = 10_000
_LONGEST_CALL = 900.0  # LangChain does not say when a call has failed


class _Miss(NamedTuple):
    request: Request
    found: Result
    draft: Draft
    guard: Guard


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

    `options` are those of `put`, such as user or ttl. Calls with tools or images are not cached.
    """

    def __init__(self, cache: SemanticCache, **options: Any) -> None:
        self._cache, self._terms, self._scope = cache, terms_of(options), options
        self._missed, self._lock = OrderedDict[bytes, list[_Miss]](), Lock()

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        messages, desk = _messages(prompt), self._cache.desk
        asked = cacheable({"model": "any", "messages": messages or [{"role": "user", "content": prompt}]})
        if asked is None or _TOOLS.search(llm_string):
            return None
        scope: Any = {**asked.scope, "model": f"langchain#{digest(llm_string).hex()}", **self._scope}
        request = Request.of(asked.question, self._cache.setup, scope)
        found = desk.finder.note(request, desk.finder.find(request))
        if found.hit:
            return [ChatGeneration(message=AIMessage(found.answer)) if messages else Generation(text=found.answer)]
        with suppress(StoreError):
            guard = Guard(desk.store.revision(), request.marks(self._terms.tags))
            draft = Draft(asked.question, request.trace.child("answer"))
            with self._lock:
                waiting = self._missed.setdefault(digest(prompt + llm_string), [])
                waiting[:] = [one for one in waiting if one.draft.began > time.time() - _LONGEST_CALL]
                waiting.append(_Miss(request, found, draft, guard))
                if len(self._missed) > _WAITING:
                    self._missed.popitem(last=False)
        return None

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        with self._lock:
            if not (waiting := self._missed.get(name := digest(prompt + llm_string))):
                return
            # This may be the answer to any of the misses, so it is held to the state of the oldest.
            request, found, first, guard = waiting[0]
            draft = waiting.pop().draft
            draft.began = first.began
            if not waiting:
                del self._missed[name]
        if not request.barred and len(return_val) == 1 and _is_whole_text(return_val[0]):
            draft.add(return_val[0].text)
            self._cache.desk.keeper.keep(request, found, draft, self._terms, guard)

    def clear(self, **kwargs: Any) -> None:
        """Only what LangChain stored, and only for this user and tenant."""
        own: Any = {name: self._scope[name] for name in ("user", "tenant") if self._scope.get(name) is not None}
        self._cache.invalidate(model="langchain", **own)


def _is_whole_text(generation: Generation) -> bool:
    message = getattr(generation, "message", None)
    facts = {**(generation.generation_info or {}), **getattr(message, "response_metadata", {})}
    reason = facts.get("finish_reason") or facts.get("stop_reason") or facts.get("done_reason") or "stop"
    plain = message is None or (isinstance(message.content, str) and not getattr(message, "tool_calls", None))
    return plain and not cut_by(str(reason))
