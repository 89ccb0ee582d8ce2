"""The gateway's ASGI application: its routes, and the path of a request from arrival to response."""

import asyncio
import json
import re
from contextlib import AsyncExitStack
from functools import partial
from typing import Any

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from workbench._core import limits
from workbench.errors import InputError, first_line
from workbench.gateway.admission import AdmissionControl
from workbench.gateway.auth import Caller, authenticate, client_address
from workbench.gateway.completions import CompletionHandler
from workbench.gateway.context import RequestContext
from workbench.gateway.conversation_lock import REVISION_HEADER, ConversationLock
from workbench.gateway.errors import CannotResume, GatewayError, Overloaded, to_gateway_error
from workbench.gateway.passthrough import PassthroughHandler
from workbench.gateway.rate_limit import RateLimiter
from workbench.gateway.reload import ActiveConfig, ConfigReloader
from workbench.gateway.shared_values import SharedValues
from workbench.gateway.sse import BufferedResponse, LastEventId, ResumableStreams, new_stream_id, stream_id_prefix
from workbench.gateway.telemetry import Telemetry
from workbench.integrations.openai_protocol import parse_cacheable

_CHAT_PATH = "/chat/completions"
# No route reaches data that is kept upstream, such as files, because all tenants share the gateway's key there.
_ROUTES = {
    ("POST", _CHAT_PATH),
    ("POST", "/completions"),
    ("POST", "/embeddings"),
    ("POST", "/moderations"),
    ("GET", "/models"),
}
_MODEL_PATH = re.compile(r"/models(/\w[\w.:@-]*)+")
_REVISION = re.compile(r"[0-9]{1,15}")


class Gateway:
    """The ASGI application.

    Args:
        reloader: Holds the cache and the active settings.
        upstream_url: The base URL of the upstream server.

    Attributes:
        ready: Whether the models are loaded. The server sets it, and /readyz reports it.
    """

    def __init__(self, reloader: ConfigReloader, upstream_url: str) -> None:
        self.reloader = reloader
        self.telemetry = Telemetry()
        self.ready = False
        self._open_requests = 0
        self._streams = ResumableStreams()
        shared_values = SharedValues(reloader.cache)
        self._rate_limiter = RateLimiter(shared_values)
        self._conversation_lock = ConversationLock(shared_values)
        admission = AdmissionControl(
            lambda: reloader.active.settings, self._rate_limiter, self.telemetry.record_throttling
        )
        self._completions = CompletionHandler(upstream_url, admission)
        self._passthrough = PassthroughHandler(upstream_url, admission)
        self.telemetry.add_gauges(admission.queue, lambda: self.ready)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one HTTP request."""
        if scope["path"] in ("/healthz", "/readyz"):
            await self._health(scope["path"])(scope, receive, send)
            return
        config = self.reloader.active
        self._open_requests += 1
        try:
            response = await self._route(Request(scope, receive), config)
            await response(scope, receive, send)
        except ClientDisconnect:
            pass
        except (GatewayError, InputError) as error:
            rejection = to_gateway_error(error)
            self.telemetry.record_rejection(config.main.version, rejection.code)
            await JSONResponse(rejection.body, rejection.status, rejection.headers)(scope, receive, send)
        finally:
            self._open_requests -= 1

    def _health(self, path: str) -> Response:
        if path == "/readyz" and not self.ready:
            return JSONResponse({"status": "warming"}, 503)
        return JSONResponse({"status": "ok"})

    async def _route(self, request: Request, config: ActiveConfig) -> ASGIApp:
        """Check the caller, the path and the limits, and return the response."""
        settings = config.settings
        path = request.scope["path"].removeprefix("/v1")
        address = client_address(request, settings)
        upstream_key_env = config.main.cache.config.chat.api_key_env
        if path == "/metrics":
            authenticate(request, address, config.api_keys, upstream_key_env)
            return Response(self.telemetry.render_metrics(config), media_type=CONTENT_TYPE_PLAIN_0_0_4)

        if self._open_requests > settings.open_requests:
            raise Overloaded
        if address_limit := settings.address_requests_per_minute:
            await self._rate_limiter.consume("requests from an address", address, 1, address_limit)
        caller = authenticate(request, address, config.api_keys, upstream_key_env)
        _check_route(request.method, path)
        if caller.key and caller.key.requests_per_minute:
            await self._rate_limiter.consume("requests", caller.account, 1, caller.key.requests_per_minute)
        raw_body = await _read_body(request, settings.body_bytes)
        return self._start_or_resume(request, config, caller, path, raw_body)

    def _start_or_resume(
        self, request: Request, config: ActiveConfig, caller: Caller, path: str, raw_body: bytes
    ) -> ASGIApp:
        """Return the buffered stream that the client resumes, or start a task that writes a new response."""
        body = _parse_body(raw_body) if request.method == "POST" else {}
        prefix = stream_id_prefix(caller.tenant, body)
        if header := request.headers.get("last-event-id"):
            last_event = LastEventId.parse(header, prefix)
            stream_id = last_event.stream_id
            first_event = last_event.number + 1
            if buffered := self._streams.find(last_event, caller.tenant):
                return partial(buffered, from_event=first_event)
        else:
            last_event = None
            stream_id = new_stream_id(prefix)
            first_event = 0

        user = body.get("user") or request.headers.get("x-conversation-id") or caller.account or caller.address
        variant = config.variant_for(repr((caller.tenant, user)))
        response = BufferedResponse(caller.tenant, stream_id, first_event, config.settings.resume_seconds)
        response.headers["x-config-version"] = variant.version
        context = RequestContext(config, variant, caller, request.headers, body, response, last_event)
        if context.wants_stream:
            self._streams.add(response)
        response.producer = asyncio.create_task(self._write_response(context, request.method, path, raw_body))
        response.producer.add_done_callback(lambda task: self._finish(context, task.cancelled()))
        return response

    async def _write_response(self, context: RequestContext, method: str, path: str, raw_body: bytes) -> None:
        response = context.response
        try:
            no_store = "no-store" in context.headers.get("cache-control", "").lower()
            cacheable = parse_cacheable(context.body) if path == _CHAT_PATH and not no_store else None
            # Without this process's buffer, a stream can be resumed only through the cache.
            if context.last_event and not (context.last_event.position and cacheable and context.wants_stream):
                raise CannotResume
            async with AsyncExitStack() as locks:
                await self._lock_conversation(context, locks)
                if cacheable:
                    await self._completions.handle(context, cacheable)
                else:
                    await self._passthrough.handle(context, method, path, raw_body)
            # The stream ends only now, so that the client's next request finds the conversation unlocked.
            for data, position in context.closing_events:
                response.add_event(data, position)
        except Exception as error:
            failure = to_gateway_error(error, used_gateway_key=context.caller.upstream_key is None)
            # The traceback would form a reference cycle, and collecting many cycles stalls every request.
            error.__traceback__ = None
            context.error_code = failure.code
            response.headers.pop(REVISION_HEADER, None)
            response.set_error(failure)

    async def _lock_conversation(self, context: RequestContext, locks: AsyncExitStack) -> None:
        """Lock the request's conversation, if it names one and does not resume an earlier request."""
        conversation_id = context.header("x-conversation-id")
        if not conversation_id or context.last_event:
            return
        conversation = (context.caller.tenant, context.body.get("user"), conversation_id)
        lock = self._conversation_lock.hold(conversation, _expected_revision(context))
        revision = await locks.enter_async_context(lock)
        context.response.headers[REVISION_HEADER] = str(revision)

    def _finish(self, context: RequestContext, cancelled: bool) -> None:
        if cancelled:
            context.error_code = "client_left"
            context.response.set_error(CannotResume())
        context.response.end()
        self._streams.mark_ended(context.response, cancelled)
        self.telemetry.record_request(context)


def _check_route(method: str, path: str) -> None:
    if (method, path) in _ROUTES or (method == "GET" and _MODEL_PATH.fullmatch(path)):
        return
    served = sorted("/v1" + route for _, route in _ROUTES)
    raise GatewayError(404, "unknown_url", f"the gateway serves only {', '.join(served)}")


async def _read_body(request: Request, max_bytes: int) -> bytes:
    declared_bytes = int(request.headers.get("content-length") or 0)
    body = bytearray()
    async for block in request.stream():
        body += block
        if max(len(body), declared_bytes) > max_bytes:
            message = f"the request is larger than {max_bytes:,} bytes (gateway.body_bytes)"
            raise GatewayError(413, "request_too_large", message)
    return bytes(body)


def _parse_body(raw_body: bytes) -> dict[str, Any]:
    try:
        body = json.loads(raw_body)
        if isinstance(body, dict):
            limits.check_shape("the request", body)
            return body
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError):
        pass
    except ValueError as error:  # It comes from `check_shape`, or from a number with thousands of digits.
        raise InputError(first_line(error)) from None
    raise InputError("the request's body should be a JSON object, and not too deeply nested")


def _expected_revision(context: RequestContext) -> int | None:
    header = context.header(REVISION_HEADER)
    if not header:
        return None
    if not _REVISION.fullmatch(header):
        raise InputError("X-Conversation-Revision should be a whole number")
    return int(header)
