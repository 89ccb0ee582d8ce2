"""A chat model at an OpenAI-compatible endpoint."""

import os
from collections.abc import Generator, Mapping, Sequence
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from workbench.config.parts import Endpoint
from workbench.errors import ModelError, first_line
from workbench.models.chat import ChatModel, Message, Usage, estimate_tokens

_OPENAI = "https://api.openai.com/v1"
_CUT = {
    "length": "the length limit cut the answer",
    "content_filter": "the endpoint's filter cut the answer",
    "tool_calls": "the answer is a tool call",
    "function_call": "the answer is a tool call",
}


@lru_cache(maxsize=8)
def _client(url: str, key: str) -> Any:
    import openai

    return openai.OpenAI(base_url=url, api_key=key, max_retries=1)


class RemoteModel(ChatModel):
    """The key is read from the environment at each call. Two endpoints never share answers."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._model, self._key_env = endpoint.model.removeprefix("openai:"), endpoint.api_key_env
        self._url = (endpoint.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI).rstrip("/")
        parts = urlsplit(self._url)
        self._place = parts.netloc.rpartition("@")[2] + parts.path
        self.name = f"{self._model} at {self._place}"

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        key = os.environ.get(self._key_env, "").strip()
        if not key and self._url == _OPENAI:
            raise ModelError(f"set the environment variable {self._key_env} to use {self._model}")
        import openai

        text, reason, usage = "", None, None
        try:
            with _client(self._url, key or "none").chat.completions.create(
                model=self._model,
                messages=list(messages),
                stream=True,
                stream_options={"include_usage": True},
                extra_body=dict(params),
            ) as chunks:
                for chunk in chunks:
                    usage = chunk.usage or usage
                    for choice in (choice for choice in chunk.choices or () if not choice.index):
                        reason = "tool_calls" if choice.delta.tool_calls else reason or choice.finish_reason
                        if choice.delta.content:
                            text += choice.delta.content
                            yield choice.delta.content
        except openai.APIConnectionError:
            raise ModelError(f"cannot reach the endpoint {self._place}: is it running?") from None
        except Exception as error:  # in mid-stream the client passes on its HTTP library's errors
            said = first_line(error).replace(key, "***") if key else first_line(error)
            raise ModelError(f"the endpoint {self._place} failed for {self._model!r}: {said}") from None
        # Some servers end a stream without [DONE], so only the finish reason shows that it was whole.
        if reason is None:
            raise ModelError(f"the endpoint {self._place} stopped before the answer was finished")
        if usage:
            yield Usage(usage.prompt_tokens, usage.completion_tokens, _CUT.get(reason))
        else:
            asked = sum(estimate_tokens(str(message.get("content"))) for message in messages)
            yield Usage(asked, estimate_tokens(text), _CUT.get(reason))
