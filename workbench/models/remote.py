"""A chat model at an OpenAI-compatible endpoint."""

import json
import os
import re
from collections.abc import AsyncGenerator, Generator, Mapping, Sequence
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from workbench._core.circuit_breaker import Breaker
from workbench._core.concurrency import once_per_process
from workbench.config.faults import FaultSettings
from workbench.config.models import EndpointSettings
from workbench.errors import ModelError, ModelUnavailable, Throttled, first_line
from workbench.models.chat import ChatModel, Message, Usage
from workbench.models.openai_chunks import ChunkReader
from workbench.models.retry import limits_for, stream_with_retries
from workbench.models.streaming import background_loop, pieces_of

_OPENAI_URL = "https://api.openai.com/v1"
# Servers have no common field for the kind of a 429, so it is recognised in the response's text.
_THROTTLING_PATTERNS = {
    "quota": r"insufficient_quota|current quota|billing_|credit balance",
    "tokens": r'"tokens"|tokens per|\bTPM\b|token rate',
}
_QUOTA_WAIT_SECONDS = 60.0
_MAX_WAIT_SECONDS = 3600.0


def scoped_model_name(model: str, url: str) -> str:
    """Return a model's name in a cache scope. It includes the endpoint, so two endpoints never share answers."""
    return f"{model} at {_public_address(url)}"


def _public_address(url: str) -> str:
    """Return the host, port and path of a URL, without any password or query."""
    parts = urlsplit(url.rstrip("/"))
    return parts.netloc.rpartition("@")[2] + parts.path


@once_per_process
def _completions_client(url: str) -> Any:
    """Return the client for a URL. It is used only on the "endpoints" loop, and has no timeouts or retries."""
    import openai

    return openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0, timeout=None).chat.completions


class RemoteModel(ChatModel):
    """A model that is called over HTTP.

    Args:
        endpoint: The model, the base URL and the environment variable that holds the API key.
        api_key: The API key. Without it, the environment variable is read at each call.

    Attributes:
        model_id: What the endpoint calls the model.
    """

    remote = True

    def __init__(self, endpoint: EndpointSettings, api_key: str | None = None) -> None:
        self.model_id = endpoint.model.removeprefix("openai:")
        self._url = (endpoint.base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL).rstrip("/")
        self.name = scoped_model_name(self.model_id, self._url)
        self._api_key_env = endpoint.api_key_env
        self._fixed_api_key = api_key

    def prepare(self) -> None:
        """Import and create the client. Raises `ModelError` if a required API key is missing."""
        self._api_key()
        _completions_client(self._url)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        """Yield the pieces of the answer and then its `Usage`, with the default timeouts and retries."""
        self.prepare()
        limits = limits_for(FaultSettings(), endpoint=True) or FaultSettings()
        pieces = stream_with_retries(lambda: self.pieces(messages, params), self.name, limits, Breaker())
        yield from pieces_of(pieces, background_loop("endpoints"))

    async def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncGenerator[str | Usage, None]:
        """Make one attempt, and yield the pieces of the answer and then its `Usage`. Failures raise `ModelError`."""
        api_key = self._api_key()
        reader = ChunkReader()
        try:
            chunks = await _completions_client(self._url).create(
                model=self.model_id,
                messages=list(messages),
                stream=True,
                stream_options={"include_usage": True},
                extra_headers={"Authorization": f"Bearer {api_key or 'none'}"},
                extra_body=dict(params),
            )
            async with chunks:
                async for chunk in chunks:
                    if text := reader.read(chunk):
                        yield text
        except Exception as error:  # In the middle of a stream, the client passes on its HTTP library's errors.
            raise self._to_model_error(error, api_key) from None
        yield reader.finish(messages, self._description)

    @property
    def _description(self) -> str:
        return f"the endpoint {_public_address(self._url)}"

    def _api_key(self) -> str:
        api_key = self._fixed_api_key or os.environ.get(self._api_key_env, "").strip()
        if not api_key and self._url == _OPENAI_URL:
            raise ModelError(f"set the environment variable {self._api_key_env} to use {self.model_id}")
        return api_key

    def _to_model_error(self, error: Exception, api_key: str) -> ModelError:
        import openai

        def redact(text: str) -> str:
            return text.replace(api_key, "***") if api_key else text

        if isinstance(error, openai.APIConnectionError):
            return ModelUnavailable(f"cannot reach {self._description}: is it running?")
        message = f"{self._description} failed for {self.model_id!r}: {redact(first_line(error))}"
        if not isinstance(error, openai.APIStatusError):
            return ModelUnavailable(message)
        return error_from_response(message, error.status_code, error.response.headers, redact(error.response.text))


def error_from_response(message: str, status: int, headers: Mapping[str, str], text: str) -> ModelError:
    """Return the exception for an endpoint's error response. Its class says whether a retry may help."""
    error: ModelError
    if status == 429:
        error = Throttled(message)
        error.kind = _throttling_kind(text)
        error.wait = _retry_after(headers) or None
        if error.wait is None and error.kind == "quota":
            error.wait = _QUOTA_WAIT_SECONDS
    elif status >= 500 or status in (408, 409):
        error = ModelUnavailable(message)
        error.wait = _retry_after(headers)
    else:
        error = ModelError(message)
    error.status = status
    with suppress(ValueError):
        error.body = json.loads(text)
    return error


def _throttling_kind(text: str) -> str:
    for kind, pattern in _THROTTLING_PATTERNS.items():
        if re.search(pattern, text, re.IGNORECASE):
            return kind
    return "requests"


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        seconds = float(headers["retry-after"])
    except (KeyError, ValueError):
        return None
    return min(max(0.0, seconds), _MAX_WAIT_SECONDS)
