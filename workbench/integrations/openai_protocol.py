"""OpenAI's chat completions: which requests can be cached, and a cached answer in their shape."""

import secrets
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from workbench.cache.result import Result
from workbench.cache.scope import ScopeArguments

# With one of these, the answer is more than one text, or has an effect.
_UNSAFE = frozenset(
    [
        "tools",
        "tool_choice",
        "functions",
        "function_call",
        "logprobs",
        "top_logprobs",
        "audio",
        "web_search_options",
        "store",
    ]
)
# These say who asks and how the answer travels. They do not shape it.
_ASIDE = frozenset(["user", "safety_identifier", "metadata", "prompt_cache_key", "service_tier"])
_FRAME = frozenset(["model", "messages", "stream", "stream_options", "n"])


class Cacheable(NamedTuple):
    """`aside` are the fields that go upstream and are no part of the scope."""

    question: str
    scope: ScopeArguments
    aside: dict[str, Any]


def _text(message: Any) -> str | None:
    """None if the message is more than text."""
    if not isinstance(message, Mapping) or message.get("role") not in ("system", "developer", "user", "assistant"):
        return None
    content = message.get("content")
    if any(value for name, value in message.items() if name not in ("role", "content", "name")):
        return None
    if isinstance(content, list) and len(content) == 1 and isinstance(content[0], Mapping):
        content = content[0].get("text") if content[0].keys() == {"type", "text"} else None
    return content if isinstance(content, str) else None


def cacheable(body: Mapping[str, Any]) -> Cacheable | None:
    messages = body.get("messages")
    if not (isinstance(messages, list) and messages and isinstance(body.get("model"), str) and body["model"]):
        return None
    if (
        any(body.get(name) for name in _UNSAFE)
        or body.get("n") not in (None, 1)
        or body.get("modalities") not in (None, ["text"])
    ):
        return None
    texts = list(map(_text, messages))
    if None in texts or messages[-1]["role"] != "user" or messages[-1].get("name") or not (texts[-1] or "").strip():
        return None
    history = [
        {"role": one["role"], "content": text, **({"name": one["name"]} if one.get("name") else {})}
        for one, text in zip(messages[:-1], texts, strict=False)
    ]
    system = (
        history.pop(0)["content"]
        if history and history[0].keys() == {"role", "content"} and history[0]["role"] == "system"
        else None
    )
    users = [str(body[name]) for name in ("user", "safety_identifier") if body.get(name) is not None]
    aside = _ASIDE - {"safety_identifier"} if users[1:] else _ASIDE  # beside a user, it narrows the scope
    params = {name: value for name, value in body.items() if name not in aside | _FRAME and value is not None}
    scope = ScopeArguments(system=system, history=history, params=params, user=next(iter(users), None))
    return Cacheable(texts[-1] or "", scope, {name: body[name] for name in aside & body.keys()})


def wants_usage(body: Mapping[str, Any]) -> bool:
    options = body.get("stream_options")
    return isinstance(options, Mapping) and bool(options.get("include_usage"))


class Shapes:
    """The objects of one answer. `usage` is what the answer took when it was computed."""

    def __init__(self, model: str, name: str | None = None) -> None:
        self._head = {"id": f"chatcmpl-{name or secrets.token_hex(12)}", "created": int(time.time()), "model": model}

    def completion(self, result: Result) -> dict[str, Any]:
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": result.answer},
            "finish_reason": result.finish_reason or "stop",
        }
        return {**self._head, "object": "chat.completion", "choices": [choice], "usage": _usage(result)}

    def chunk(self, delta: Mapping[str, str], finish: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {**self._head, "object": "chat.completion.chunk", "choices": [choice]}

    def piece(self, text: str, first: bool) -> dict[str, Any]:
        return self.chunk({"role": "assistant", "content": text} if first else {"content": text})

    def endings(self, result: Result, usage: bool) -> list[dict[str, Any]]:
        last = self.chunk({}, result.finish_reason or "stop")
        return [last, {**last, "choices": [], "usage": _usage(result)}] if usage else [last]


def _usage(result: Result) -> dict[str, int]:
    _, asked, said = result.cost
    return {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}
