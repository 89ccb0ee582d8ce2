"""Forwarding a request that cannot be cached safely. The request and its response pass through unchanged."""

import asyncio
import json
import os
from collections.abc import AsyncIterator, Mapping
from typing import Any

import httpx

from workbench.errors import ModelTimeout, ModelUnavailable
from workbench.gateway.admission import AdmissionControl, TokenCount, estimate_prompt_tokens, max_answer_tokens
from workbench.gateway.context import RequestContext
from workbench.gateway.sse import DONE
from workbench.models.openai_chunks import ChunkReader, reported_usage
from workbench.models.remote import error_from_response
from workbench.models.retry import limits_for

# These belong to an account, so they are forwarded only together with the caller's own key.
_ACCOUNT_HEADERS = ("openai-organization", "openai-project", "openai-beta")
_CONNECT_SECONDS = 10
_LONGEST_PLACEHOLDER_KEY = 8  # A short key such as "none" is no secret, and would match ordinary words.


class PassthroughHandler:
    """Forwards requests to the server at `upstream_url`, under admission control and without retries."""

    def __init__(self, upstream_url: str, admission: AdmissionControl) -> None:
        self._upstream_url = upstream_url
        self._admission = admission
        self._client = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))

    async def handle(self, context: RequestContext, method: str, path: str, raw_body: bytes) -> None:
        """Send the request upstream, and write the reply to the context's response.

        Raises:
            ModelError: The upstream server answered with an error, was too slow or could not be reached.
            GatewayError: The call was not admitted.
        """
        context.outcome = "bypass"
        context.response.headers["x-cache"] = "BYPASS"
        config = context.variant.cache.config
        api_key = context.caller.upstream_key or os.environ.get(config.chat.api_key_env, "").strip() or "none"
        headers = _upstream_headers(context, api_key)
        limits = limits_for(config.faults, endpoint=True) or config.faults
        timeout = httpx.Timeout(limits.first_token if context.wants_stream else limits.total, connect=_CONNECT_SECONDS)
        url = self._upstream_url + path
        prompt_tokens = _prompt_tokens(context.body)
        tokens = prompt_tokens + _answer_tokens(context.body, path)
        try:
            async with (
                self._admission.admit(context.caller, str(context.body.get("model")), tokens) as used,
                asyncio.timeout(limits.total),
                self._client.stream(method, url, content=raw_body or None, headers=headers, timeout=timeout) as reply,
            ):
                await _raise_for_status(reply, api_key)
                used.input_tokens = prompt_tokens
                if "text/event-stream" in reply.headers.get("content-type", ""):
                    await _forward_events(reply, context, used, api_key)
                else:
                    await _forward_body(reply, context, used)
                context.input_tokens = used.input_tokens
                context.output_tokens = used.output_tokens
        except (TimeoutError, httpx.TimeoutException):
            raise ModelTimeout("the upstream server did not answer in time (faults.total)") from None
        except httpx.HTTPError:
            raise ModelUnavailable("the connection to the upstream server failed") from None


def _upstream_headers(context: RequestContext, api_key: str) -> dict[str, str]:
    headers = {"authorization": f"Bearer {api_key}", "content-type": "application/json"}
    if context.caller.upstream_key:
        headers |= {name: context.headers[name] for name in _ACCOUNT_HEADERS if name in context.headers}
    return headers


def _prompt_tokens(body: Mapping[str, Any]) -> int:
    messages = body.get("messages") or [{"content": body.get("input") or body.get("prompt")}]
    return estimate_prompt_tokens(messages)


def _answer_tokens(body: Mapping[str, Any], path: str) -> int:
    if not path.endswith("completions"):
        return 0
    choices = body.get("n")
    if not (isinstance(choices, int) and choices > 0):
        choices = 1
    return choices * max_answer_tokens(body)


async def _raise_for_status(reply: httpx.Response, api_key: str) -> None:
    if reply.is_success:
        return
    content = await reply.aread()
    text = _redact(content.decode(errors="replace"), api_key)
    message = f"the upstream server answered {reply.status_code}: {text:.300}"
    raise error_from_response(message, reply.status_code, reply.headers, text)


async def _forward_body(reply: httpx.Response, context: RequestContext, used: TokenCount) -> None:
    content = await reply.aread()
    if usage := reported_usage(_parse_object(content)):
        used.input_tokens = usage.input_tokens
        used.output_tokens = usage.output_tokens
    content_type = reply.headers.get("content-type", "application/json")
    context.response.set_body(reply.status_code, content, {"content-type": content_type})


async def _forward_events(reply: httpx.Response, context: RequestContext, used: TokenCount, api_key: str) -> None:
    response = context.response
    reader = ChunkReader()
    saw_done = False
    async for data in _event_data(reply):
        if data == DONE:
            saw_done = True
            continue
        chunk = _parse_object(data)
        if usage := reader.read_metadata(chunk):
            used.input_tokens = usage.input_tokens
            used.output_tokens = usage.output_tokens
        else:
            used.output_tokens += 1  # Without a reported usage, each chunk counts as one token.
        if chunk.get("error"):
            error = ModelUnavailable("the upstream server failed in the middle of the stream")
            error.body = json.loads(_redact(json.dumps(chunk), api_key))
            raise error
        if not response.is_stream:
            response.start_stream()
            context.record_first_token()
        response.add_event(data)
    if not (response.is_stream and (saw_done or reader.saw_finish_reason)):
        raise ModelUnavailable("the upstream server stopped before the answer was finished")
    context.closing_events.append((DONE, None))


async def _event_data(reply: httpx.Response) -> AsyncIterator[bytes]:
    """Yield the data of each event. It splits bytes, because `aiter_lines` would also split at U+2028 inside JSON."""
    partial_line = b""
    async for block in reply.aiter_bytes():
        *lines, partial_line = (partial_line + block).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                yield line.removeprefix(b"data:").strip()


def _parse_object(data: bytes) -> dict[str, Any]:
    """Return a JSON object, or an empty one if the data is anything else."""
    try:
        parsed = json.loads(data)
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}


def _redact(text: str, api_key: str) -> str:
    return text.replace(api_key, "***") if len(api_key) > _LONGEST_PLACEHOLDER_KEY else text
