"""The gateway as an ASGI application: the door, and the routes."""

import asyncio
import json
import re
import secrets
from contextlib import AsyncExitStack
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Receive, Scope, Send

from workbench._core import limits
from workbench.errors import InputError, first_line
from workbench.gateway.admission import Admission
from workbench.gateway.auth import address_of, caller_of
from workbench.gateway.completions import Answering
from workbench.gateway.context import GONE, Exchange, Place
from workbench.gateway.errors import Full, Refusal, refusal_of
from workbench.gateway.passthrough import Passing
from workbench.gateway.rate_limit import Ledger
from workbench.gateway.reload import Release, Releases
from workbench.gateway.sse import Transmission, Transmissions, owner_of
from workbench.gateway.telemetry import Watch
from workbench.integrations.openai_protocol import cacheable

_CHAT = "/chat/completions"
# Nothing that is kept upstream, such as files: all tenants share the gateway's key there.
_ROUTES = {
    ("POST", _CHAT),
    ("POST", "/completions"),
    ("POST", "/embeddings"),
    ("POST", "/moderations"),
    ("GET", "/models"),
}
_MODEL = re.compile(r"/models(/\w[\w.:@-]*)+")


class Gateway:
    def __init__(self, releases: Releases, upstream: str) -> None:
        self.releases, self.watch, self.ready = releases, Watch(), False
        self._ledger, self._streams, self._open = Ledger(releases.cache.store), Transmissions(), 0
        admission = Admission(
            lambda: releases.now.settings, self._ledger, lambda kind: self.watch.throttled.labels(kind).inc()
        )
        self._answer, self._pass = Answering(upstream, admission), Passing(upstream, admission)
        self.watch.running.set_function(lambda: admission.slots.running)
        self.watch.waiting.set_function(lambda: len(admission.slots.waiting))
        self.watch.ready.set_function(lambda: self.ready)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, release = Request(scope, receive), self.releases.now
        if scope["path"] in ("/healthz", "/readyz"):
            well = self.ready or scope["path"] == "/healthz"
            return await JSONResponse({"status": "ok" if well else "warming"}, 200 if well else 503)(
                scope, receive, send
            )
        self._open += 1
        try:
            respond, *more = await self._admit(request, release)
            await respond(scope, receive, send, *more)
        except ClientDisconnect:
            pass
        except (Refusal, InputError) as error:
            refusal = refusal_of(error)
            self.watch.refusal(release.main.version, refusal.code)
            await JSONResponse(refusal.body, refusal.status, refusal.headers)(scope, receive, send)
        finally:
            self._open -= 1
        return None

    async def _admit(self, request: Request, release: Release) -> tuple[Any, ...]:
        """What answers the request, and its further arguments."""
        settings, address, path = (
            release.settings,
            address_of(request, release),
            request.scope["path"].removeprefix("/v1"),
        )
        if path == "/metrics":
            caller_of(request, release, address)
            return (self._metrics(release),)
        if self._open > settings.open_requests:
            raise Full
        if settings.address_requests_per_minute:
            await self._ledger.take("requests from an address", address, 1, settings.address_requests_per_minute)
        caller = caller_of(request, release, address)
        if (request.method, path) not in _ROUTES and not (request.method == "GET" and _MODEL.fullmatch(path)):
            raise Refusal(
                404, "unknown_url", f"the gateway serves {', '.join(sorted('/v1' + one for _, one in _ROUTES))}"
            )
        if caller.key and caller.key.requests_per_minute:
            await self._ledger.take("requests", caller.account, 1, caller.key.requests_per_minute)
        raw = await _body_of(request, settings.body_bytes)
        body = _parsed(raw) if request.method == "POST" else {}
        owner = owner_of(caller.tenant, body) if body.get("stream") else "0" * 12
        place = Place.of(event, owner) if (event := request.headers.get("last-event-id")) else None
        if place and (known := self._streams.find(place.name, place.number, caller.tenant)):
            return known, place.number + 1 - known.first
        name, first = (place.name, place.number + 1) if place else (owner + secrets.token_hex(12), 0)
        who = body.get("user") or request.headers.get("x-conversation-id") or caller.account or caller.address
        out, variant = (
            Transmission(caller.tenant, settings.resume_seconds, name, first),
            release.variant(repr((caller.tenant, who))),
        )
        exchange = Exchange(release, variant, caller, request.headers, body, out, place)
        out.headers["x-config-version"] = variant.version
        if body.get("stream"):
            self._streams.add(out)
        out.task = asyncio.create_task(self._produce(exchange, request.method, path, raw))
        out.task.add_done_callback(lambda task: self._finish(exchange, task.cancelled()))
        return (out,)

    async def _produce(self, exchange: Exchange, method: str, path: str, raw: bytes) -> None:
        out, stored = exchange.out, "no-store" not in exchange.headers.get("cache-control", "").lower()
        try:
            async with AsyncExitStack() as held:
                asked = cacheable(exchange.body) if path == _CHAT and stored else None
                if exchange.resumes and (
                    exchange.resumes.offset is None or not (asked and exchange.body.get("stream"))
                ):
                    raise Refusal(410, "stream_gone", GONE)
                if (conversation := exchange.header("x-conversation-id")) and not exchange.resumes:
                    name = exchange.caller.tenant, exchange.body.get("user"), conversation
                    revision = await held.enter_async_context(self._ledger.turn(name, _revision(exchange)))
                    out.headers["x-conversation-revision"] = str(revision)
                await (self._answer(exchange, asked) if asked else self._pass(exchange, method, path, raw))
            # Only now, so that a client who goes straight on finds its conversation free.
            for data, mark in exchange.closing:
                out.event(data, mark)
        except Exception as error:
            refusal = refusal_of(error, own_key=exchange.caller.upstream_key is None)
            error.__traceback__ = None  # or each refusal leaves a cycle, and collecting those stalls every request
            exchange.error = refusal.code
            out.headers.pop("x-conversation-revision", None)
            out.refuse(refusal)

    def _finish(self, exchange: Exchange, cancelled: bool) -> None:
        if cancelled:
            exchange.error = "client_left"
            exchange.out.refuse(Refusal(410, "stream_gone", GONE))
        exchange.out.end()
        exchange.out.task = None
        self._streams.retire(exchange.out, whole=not cancelled)
        self.watch.done(exchange)

    def _metrics(self, release: Release) -> Response:
        share = release.settings.canary.share if release.canary and release.settings.canary else 0
        self.watch.share.clear()
        self.watch.share.labels(release.main.version).set(1 - share)
        if release.canary:
            self.watch.share.labels(release.canary.version).inc(share)
        return Response(generate_latest(self.watch.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)


async def _body_of(request: Request, most: int) -> bytes:
    body = bytearray()
    async for block in request.stream():
        body += block
        if max(len(body), int(request.headers.get("content-length") or 0)) > most:
            raise Refusal(413, "request_too_large", f"the request is larger than {most:,} bytes (gateway.body_bytes)")
    return bytes(body)


def _parsed(raw: bytes) -> dict[str, Any]:
    try:
        if isinstance(body := json.loads(raw), dict):
            limits.check_shape("the request", body)
            return body
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        pass
    except ValueError as error:  # ours, or a number of thousands of digits
        raise InputError(first_line(error)) from None
    raise InputError("the request's body should be a JSON object, and not too deeply nested")


def _revision(exchange: Exchange) -> int | None:
    if (given := exchange.header("x-conversation-revision")) and not (
        given.isascii() and given.isdecimal() and len(given) < 16
    ):
        raise InputError("X-Conversation-Revision should be a whole number")
    return int(given) if given else None
