"""A chat model at an OpenAI-compatible endpoint."""

import json
import os
import re
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

from workbench._core.circuit_breaker import Breaker
from workbench._core.concurrency import once_per_process
from workbench.config.faults import FaultSettings
from workbench.config.models import EndpointSettings
from workbench.errors import ModelError, ModelUnavailable, Throttled, first_line
from workbench.models.chat import ChatModel, Message, Usage, estimate_usage
from workbench.models.retry import limits_for, stream_with_retries
from workbench.models.streaming import background_loop, pieces_of

_OPENAI = "https://api.openai.com/v1"
_LIMITS = {
    "quota": r"insufficient_quota|current quota|billing_|credit balance",
    "tokens": r'"tokens"|tokens per|\bTPM\b|token rate',
}
_QUOTA_WAIT, _LONGEST_WAIT = 60.0, 3600.0
_WHOLE = ("stop", "end_turn", "stop_sequence", "eos", "eos_token")
_OTHER = "the endpoint ended the answer early: "
_CUT = {
    "length": "the length limit cut the answer",
    "content_filter": "the endpoint's filter cut the answer",
    "tool_calls": "the answer is a tool call",
    "function_call": "the answer is a tool call",
}


def cut_by(reason: str) -> str | None:
    """Why an answer with this finish reason is not whole. One that is unknown is taken for a cut."""
    return None if reason.lower() in _WHOLE else _CUT.get(reason, _OTHER + reason)


def finished(usage: Usage, reason: str, version: str | None) -> Usage:
    """Return `usage` with what an endpoint said at the end of an answer: its finish reason and the model's version."""
    cut = cut_by(reason)
    return replace(usage, cut=cut, finish_reason=reason if cut else None, version=version)


def name_at(model: str, url: str) -> str:
    """What an endpoint's model is called in a scope."""
    parts = urlsplit(url.rstrip("/"))
    return f"{model} at {parts.netloc.rpartition('@')[2]}{parts.path}"


@once_per_process
def _client(url: str) -> Any:
    """Used only on the endpoints' loop. Time limits and retries are the guard's."""
    import openai

    return openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0, timeout=None).chat.completions


class RemoteModel(ChatModel):
    """The key is read from the environment at each call, unless it is given. Two endpoints never share answers."""

    remote = True

    def __init__(self, endpoint: EndpointSettings, key: str | None = None) -> None:
        self._model, self._key_env = endpoint.model.removeprefix("openai:"), endpoint.api_key_env
        self._url = (endpoint.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
        self.name, self._own_key = name_at(self._model, self._url), key
        self._place = self.name.rpartition(" at ")[2]

    @property
    def _key(self) -> str:
        key = self._own_key or os.environ.get(self._key_env, "").strip()
        if not key and self._url == _OPENAI:
            raise ModelError(f"set the environment variable {self._key_env} to use {self._model}")
        return key

    def prepare(self) -> None:
        _ = self._key, _client(self._url)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        self.prepare()
        limits = limits_for(FaultSettings(), endpoint=True) or FaultSettings()
        pieces = stream_with_retries(lambda: self.pieces(messages, params), self.name, limits, Breaker())
        yield from pieces_of(pieces, background_loop("endpoints"))

    async def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncGenerator[str | Usage, None]:
        key, text, reason, usage, version = self._key, "", None, None, None
        try:
            async with await _client(self._url).create(
                model=self._model,
                messages=list(messages),
                stream=True,
                stream_options={"include_usage": True},
                extra_headers={"Authorization": f"Bearer {key or 'none'}"},
                extra_body=dict(params),
            ) as chunks:
                async for chunk in chunks:
                    usage, version = chunk.usage or usage, chunk.model or version
                    for choice in (choice for choice in chunk.choices or () if not choice.index):
                        reason = "tool_calls" if choice.delta.tool_calls else reason or choice.finish_reason
                        reason = "content_filter" if choice.delta.refusal else reason
                        if said := choice.delta.content or choice.delta.refusal:
                            text += said
                            yield said
        except Exception as error:  # in mid-stream the client passes on its HTTP library's errors
            raise self._worded(error, key) from None
        # Some servers end a stream without [DONE], so only the finish reason shows that it was whole.
        if reason is None:
            raise ModelUnavailable(f"the endpoint {self._place} stopped before the answer was finished")
        counted = Usage(usage.prompt_tokens, usage.completion_tokens) if usage else estimate_usage(messages, text)
        yield finished(counted, reason, version)

    def _worded(self, error: Exception, key: str) -> ModelError:
        import openai

        if isinstance(error, openai.APIConnectionError):
            return ModelUnavailable(f"cannot reach the endpoint {self._place}: is it running?")
        said = first_line(error).replace(key, "***") if key else first_line(error)
        message = f"the endpoint {self._place} failed for {self._model!r}: {said}"
        if not isinstance(error, openai.APIStatusError):
            return ModelUnavailable(message)
        return failure(
            message, error.status_code, error.response.headers, error.response.text.replace(key or "\0", "***")
        )


def failure(message: str, status: int, headers: Mapping[str, str], text: str) -> ModelError:
    """An endpoint's refusal, by its kind."""
    made = (
        Throttled(message)
        if status == 429
        else ModelUnavailable(message)
        if status >= 500 or status in (408, 409)
        else ModelError(message)
    )
    made.status = status
    with suppress(ValueError):
        made.body = json.loads(text)
    if isinstance(made, ModelUnavailable):
        with suppress(KeyError, ValueError):
            made.wait = min(max(0.0, float(headers["retry-after"])), _LONGEST_WAIT)
    if isinstance(made, Throttled):
        made.kind = next((kind for kind, sign in _LIMITS.items() if re.search(sign, text, re.IGNORECASE)), "requests")
        made.wait = made.wait or (_QUOTA_WAIT if made.kind == "quota" else None)
    return made
