"""A chat model at an OpenAI-compatible endpoint."""

import os
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from workbench.breaker import Breaker
from workbench.config.parts import Endpoint
from workbench.config.state import Faults
from workbench.errors import ModelError, ModelUnavailable, first_line
from workbench.models.chat import ChatModel, Message, Usage, estimated
from workbench.models.guard import guarded, limits_for
from workbench.models.pieces import background_loop, pieces_of

_OPENAI = "https://api.openai.com/v1"
CUT = {
    "length": "the length limit cut the answer",
    "content_filter": "the endpoint's filter cut the answer",
    "tool_calls": "the answer is a tool call",
    "function_call": "the answer is a tool call",
}


@lru_cache(maxsize=64)
def _client(url: str, key: str) -> Any:
    """Used only on the endpoints' loop. Time limits and retries are the guard's."""
    import openai

    return openai.AsyncOpenAI(base_url=url, api_key=key, max_retries=0, timeout=None).chat.completions


class RemoteModel(ChatModel):
    """The key is read from the environment at each call. Two endpoints never share answers."""

    remote = True

    def __init__(self, endpoint: Endpoint) -> None:
        self._model, self._key_env = endpoint.model.removeprefix("openai:"), endpoint.api_key_env
        self._url = (endpoint.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
        parts = urlsplit(self._url)
        self._place = parts.netloc.rpartition("@")[2] + parts.path
        self.name = f"{self._model} at {self._place}"

    @property
    def _key(self) -> str:
        key = os.environ.get(self._key_env, "").strip()
        if not key and self._url == _OPENAI:
            raise ModelError(f"set the environment variable {self._key_env} to use {self._model}")
        return key

    def prepare(self) -> None:
        _client(self._url, self._key or "none")

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        self.prepare()
        limits = limits_for(Faults(), endpoint=True) or Faults()
        pieces = guarded(lambda: self.pieces(messages, params), self.name, limits, Breaker())
        yield from pieces_of(pieces, background_loop("endpoints"))

    async def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncGenerator[str | Usage, None]:
        key, text, reason, usage, version = self._key, "", None, None, None
        try:
            async with await _client(self._url, key or "none").create(
                model=self._model,
                messages=list(messages),
                stream=True,
                stream_options={"include_usage": True},
                extra_body=dict(params),
            ) as chunks:
                async for chunk in chunks:
                    usage, version = chunk.usage or usage, chunk.model or version
                    for choice in (choice for choice in chunk.choices or () if not choice.index):
                        reason = "tool_calls" if choice.delta.tool_calls else reason or choice.finish_reason
                        if choice.delta.content:
                            text += choice.delta.content
                            yield choice.delta.content
        except Exception as error:  # in mid-stream the client passes on its HTTP library's errors
            raise self._worded(error, key) from None
        # Some servers end a stream without [DONE], so only the finish reason shows that it was whole.
        if reason is None:
            raise ModelUnavailable(f"the endpoint {self._place} stopped before the answer was finished")
        counted = Usage(usage.prompt_tokens, usage.completion_tokens) if usage else estimated(messages, text)
        yield replace(counted, cut=CUT.get(reason), version=version)

    def _worded(self, error: Exception, key: str) -> ModelError:
        import openai

        if isinstance(error, openai.APIConnectionError):
            return ModelUnavailable(f"cannot reach the endpoint {self._place}: is it running?")
        said = first_line(error).replace(key, "***") if key else first_line(error)
        message = f"the endpoint {self._place} failed for {self._model!r}: {said}"
        if not isinstance(error, openai.APIStatusError):
            return ModelUnavailable(message)
        if error.status_code < 500 and error.status_code not in (408, 409, 429):
            return ModelError(message)
        outage = ModelUnavailable(message)
        with suppress(KeyError, ValueError):
            outage.wait = float(error.response.headers["retry-after"])
        return outage
