"""A request that cannot be cached safely: it goes upstream whole, and its answer comes back whole."""

import asyncio
import json
import os
from contextlib import suppress
from time import perf_counter
from typing import Any

import httpx

from workbench.errors import ModelTimeout, ModelUnavailable
from workbench.gateway.admission import Admission, Spending, expected_tokens
from workbench.gateway.context import Exchange
from workbench.models.remote import failure
from workbench.models.retry import limits_for

_FORWARDED = ("openai-organization", "openai-project", "openai-beta")


class Passing:
    def __init__(self, upstream: str, admission: Admission) -> None:
        self._upstream, self._admission = upstream, admission
        self._client = httpx.AsyncClient(limits=httpx.Limits(max_connections=None))

    async def __call__(self, exchange: Exchange, method: str, path: str, raw: bytes) -> None:
        config, caller, body = exchange.variant.cache.config, exchange.caller, exchange.body
        limits = limits_for(config.faults, endpoint=True) or config.faults
        key = caller.upstream_key or os.environ.get(config.chat.api_key_env, "").strip() or "none"
        headers = {"authorization": f"Bearer {key}", "content-type": "application/json"}
        headers |= {
            name: exchange.headers[name] for name in _FORWARDED if caller.upstream_key and name in exchange.headers
        }
        asked, most = expected_tokens(
            body.get("messages") or [{"content": body.get("input") or body.get("prompt")}], body
        )
        choices = body["n"] if isinstance(body.get("n"), int) and body["n"] > 0 else 1
        patience = httpx.Timeout(limits.first_token if body.get("stream") else limits.total, connect=10)
        secret, exchange.outcome = key if len(key) > 8 else "\0", "bypass"
        exchange.out.headers["x-cache"] = "BYPASS"
        try:
            async with (
                self._admission.admitted(
                    caller, str(body.get("model")), asked, most * choices * path.endswith("completions")
                ) as spent,
                asyncio.timeout(limits.total),
                self._client.stream(
                    method, self._upstream + path, content=raw or None, headers=headers, timeout=patience
                ) as reply,
            ):
                if not reply.is_success:
                    text = (await reply.aread()).decode(errors="replace").replace(secret, "***")
                    raise failure(
                        f"the upstream server answered {reply.status_code}: {text:.300}",
                        reply.status_code,
                        reply.headers,
                        text,
                    )
                spent.input_tokens = asked
                if "text/event-stream" in reply.headers.get("content-type", ""):
                    await _relay(reply, exchange, spent, secret)
                else:
                    _count(data := await reply.aread(), spent)
                    exchange.out.whole(
                        reply.status_code, data, {"content-type": reply.headers.get("content-type", "application/json")}
                    )
                exchange.tokens = spent.input_tokens, spent.output_tokens
        except (TimeoutError, httpx.TimeoutException):
            raise ModelTimeout("the upstream server did not answer in time (faults.total)") from None
        except httpx.HTTPError:
            raise ModelUnavailable("the connection to the upstream server failed") from None


def _count(data: bytes, spent: Spending) -> Any:
    """Returns the parsed object."""
    parsed: Any = {}
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        usage = (parsed := dict(json.loads(data)))["usage"]
        spent.input_tokens, spent.output_tokens = int(usage["prompt_tokens"]), int(usage.get("completion_tokens", 0))
    return parsed


async def _relay(reply: httpx.Response, exchange: Exchange, spent: Spending, secret: str) -> None:
    out, finished, rest = exchange.out, False, b""
    async for block in reply.aiter_bytes():
        *lines, rest = (rest + block).split(b"\n")  # not by lines of text: JSON may hold U+2028 as it is
        for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
            if data == b"[DONE]":
                finished = True
                continue
            spent.output_tokens += b'"completion_tokens"' not in data
            event = _count(data, spent)
            if event.get("error"):
                broken = ModelUnavailable("the upstream server failed in mid-stream")
                broken.body = json.loads(json.dumps(event).replace(secret, "***"))
                raise broken
            finished = finished or any(choice.get("finish_reason") for choice in event.get("choices") or ())
            if not out.streams:
                out.start_stream()
                exchange.first_token = perf_counter() - exchange.trace.started
            out.event(data)
    if not (finished and out.streams):
        raise ModelUnavailable("the upstream server stopped before the answer was finished")
    exchange.closing = [(b"[DONE]", "")]
