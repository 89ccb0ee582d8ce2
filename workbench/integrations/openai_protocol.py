"""OpenAI's chat completion format: which requests can be cached, and how a cached answer is returned."""

import secrets
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from workbench.cache.result import Result
from workbench.cache.scope import ScopeArguments

# With one of these fields, the answer is more than one text, or the request has a side effect.
_UNCACHEABLE_FIELDS = (
    "tools",
    "tool_choice",
    "functions",
    "function_call",
    "logprobs",
    "top_logprobs",
    "audio",
    "web_search_options",
    "store",
)
# These say who is asking and how the request is served. They are not generation parameters.
_UNSCOPED_FIELDS = frozenset(["user", "safety_identifier", "metadata", "prompt_cache_key", "service_tier"])
_STRUCTURAL_FIELDS = frozenset(["model", "messages", "stream", "stream_options", "n"])
_TEXT_ROLES = ("system", "developer", "user", "assistant")


class CacheableRequest(NamedTuple):
    """A chat completion request in the cache's terms.

    Attributes:
        question: The last message.
        scope: The system prompt, the history, the generation parameters and the user.
        unscoped_fields: The fields that are sent upstream, although they are not generation parameters.
    """

    question: str
    scope: ScopeArguments
    unscoped_fields: dict[str, Any]


def parse_cacheable(body: Mapping[str, Any]) -> CacheableRequest | None:
    """Split a request's body into a question and a scope. Return None if it is malformed or cannot be cached."""
    if not _asks_for_one_text(body):
        return None
    messages = _text_messages(body.get("messages"))
    if not messages:
        return None
    *history, last = messages
    if last["role"] != "user" or "name" in last or not last["content"].strip():
        return None
    system = None
    if history and history[0]["role"] == "system" and "name" not in history[0]:
        system = history.pop(0)["content"]

    user_ids = [str(body[name]) for name in ("user", "safety_identifier") if body.get(name) is not None]
    unscoped = _UNSCOPED_FIELDS
    if len(user_ids) == 2:  # The scope has only one user, so the second id must separate answers as a parameter.
        unscoped = unscoped - {"safety_identifier"}
    not_params = unscoped | _STRUCTURAL_FIELDS
    params = {name: value for name, value in body.items() if name not in not_params and value is not None}
    scope = ScopeArguments(system=system, history=history, params=params, user=user_ids[0] if user_ids else None)
    return CacheableRequest(last["content"], scope, {name: body[name] for name in unscoped & body.keys()})


def _asks_for_one_text(body: Mapping[str, Any]) -> bool:
    model = body.get("model")
    if not (isinstance(model, str) and model):
        return False
    if any(body.get(name) for name in _UNCACHEABLE_FIELDS):
        return False
    return body.get("n") in (None, 1) and body.get("modalities") in (None, ["text"])


def _text_messages(messages: Any) -> list[dict[str, Any]] | None:
    """Return the messages with only a role, a text and any name, or None if one of them holds more than that."""
    if not isinstance(messages, list):
        return None
    simplified = []
    for message in messages:
        text = _text_of(message)
        if text is None:
            return None
        simplified.append({"role": message["role"], "content": text})
        if message.get("name"):
            simplified[-1]["name"] = message["name"]
    return simplified


def _text_of(message: Any) -> str | None:
    if not isinstance(message, Mapping) or message.get("role") not in _TEXT_ROLES:
        return None
    if any(value for name, value in message.items() if name not in ("role", "content", "name")):
        return None
    content = message.get("content")
    if isinstance(content, list) and len(content) == 1:
        part = content[0]
        if isinstance(part, Mapping) and part.keys() == {"type", "text"}:
            content = part["text"]
    return content if isinstance(content, str) else None


def wants_usage(body: Mapping[str, Any]) -> bool:
    """Return whether a request asks for a chunk with the token usage at the end of its stream."""
    options = body.get("stream_options")
    return isinstance(options, Mapping) and bool(options.get("include_usage"))


class CompletionBuilder:
    """Builds the JSON objects of one answer. Their `usage` is what the answer took when it was computed.

    Args:
        model: The model's name in the objects.
        response_id: The part of their id after "chatcmpl-". By default it is random.
    """

    def __init__(self, model: str, response_id: str | None = None) -> None:
        response_id = response_id or secrets.token_hex(12)
        self._common_fields = {"id": f"chatcmpl-{response_id}", "created": int(time.time()), "model": model}

    def completion(self, result: Result) -> dict[str, Any]:
        """Return the whole answer as a `chat.completion`."""
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": result.answer},
            "finish_reason": result.finish_reason or "stop",
        }
        return {**self._common_fields, "object": "chat.completion", "choices": [choice], "usage": _usage(result)}

    def text_chunk(self, text: str, first: bool = False) -> dict[str, Any]:
        """Return a piece of the answer as a `chat.completion.chunk`. The first one also names the role."""
        return self._chunk({"role": "assistant", "content": text} if first else {"content": text})

    def closing_chunks(self, result: Result, include_usage: bool) -> list[dict[str, Any]]:
        """Return the chunks that end a stream: the finish reason, and optionally the usage."""
        finish = self._chunk({}, result.finish_reason or "stop")
        if not include_usage:
            return [finish]
        return [finish, {**finish, "choices": [], "usage": _usage(result)}]

    def _chunk(self, delta: Mapping[str, str], finish_reason: str | None = None) -> dict[str, Any]:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
        return {**self._common_fields, "object": "chat.completion.chunk", "choices": [choice]}


def _usage(result: Result) -> dict[str, int]:
    cost = result.cost
    return {
        "prompt_tokens": cost.input_tokens,
        "completion_tokens": cost.output_tokens,
        "total_tokens": cost.input_tokens + cost.output_tokens,
    }
