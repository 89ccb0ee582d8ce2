"""Sending responses, whole or as server-sent events (SSE), and resuming a stream from Last-Event-ID.

An event id has the form STREAM.NUMBER.POSITION. The process that buffers the stream resumes it from NUMBER. Any other
process gets the answer from the cache and resumes from POSITION, which is empty for a request that is passed through.
"""

import asyncio
import json
import re
import secrets
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from cachetools import TTLCache
from starlette.types import Receive, Scope, Send

from workbench.cache.scope import digest
from workbench.gateway.errors import CannotResume, GatewayError

DONE = b"[DONE]"

_MAX_ENDED_STREAMS = 256
_ENDED_STREAM_SECONDS = 60.0
_KEEP_ALIVE_SECONDS = 15.0
_REQUEST_DIGEST_LENGTH = 12
_STREAM_HEADERS = {
    "content-type": "text/event-stream; charset=utf-8",
    "cache-control": "no-cache",
    "x-accel-buffering": "no",
}
_EVENT_ID = re.compile(
    r"(?P<stream>[0-9a-f]{36})\.(?P<number>\d{1,9})\."
    r"(?:(?P<characters>\d{1,9})-(?P<closing_events>\d)-(?P<checksum>[0-9a-f]+))?"
)


def encode_json(value: Any) -> bytes:
    """Return a value as compact JSON on one line."""
    return json.dumps(value, separators=(",", ":")).encode()


def stream_id_prefix(tenant: str | None, body: Mapping[str, Any]) -> str:
    """Return a digest of a request, so that only the same request of the same tenant and user resumes its stream."""
    if not body.get("stream"):
        return "0" * _REQUEST_DIGEST_LENGTH
    fields = [body.get(name) for name in ("user", "safety_identifier", "model", "messages")]
    return digest(repr((tenant, *fields))).hex()[:_REQUEST_DIGEST_LENGTH]


def new_stream_id(prefix: str) -> str:
    """Return a stream id that cannot be guessed."""
    return prefix + secrets.token_hex(12)


class TextPosition(NamedTuple):
    """How much of an answer a client has received.

    Attributes:
        characters: The length of the text so far.
        closing_events: How many of the events after the text it has: the finish reason, the usage and [DONE].
        checksum: A digest of the text so far.
    """

    characters: int
    closing_events: int
    checksum: str

    def __str__(self) -> str:
        return f"{self.characters}-{self.closing_events}-{self.checksum}"


class LastEventId(NamedTuple):
    """The last event that a resuming client has received."""

    stream_id: str
    number: int
    position: TextPosition | None

    @classmethod
    def parse(cls, header: str, prefix: str) -> Self:
        """Read a Last-Event-ID header. Raises `CannotResume` (404) unless its stream id starts with `prefix`."""
        match = _EVENT_ID.fullmatch(header.strip())
        if not match or not match["stream"].startswith(prefix):
            raise CannotResume(404, "unknown_stream")
        position = None
        if match["checksum"]:
            position = TextPosition(int(match["characters"]), int(match["closing_events"]), match["checksum"])
        return cls(match["stream"], int(match["number"]), position)


class BufferedResponse:
    """A response that a task writes into memory, independently of the connection that reads it.

    It outlives a broken connection for `resume_seconds`, so that the client can resume it. It is used only on the
    gateway's event loop.

    Attributes:
        tenant: The only tenant who may read it.
        stream_id: The first part of its event ids.
        status: The HTTP status, or 0 until that is known.
        headers: The response headers.
        is_stream: Whether it has started as a stream of events.
        producer: The task that writes it. The task is cancelled when no client reads the response any more.
    """

    def __init__(self, tenant: str | None, stream_id: str, first_event: int, resume_seconds: float) -> None:
        self.tenant = tenant
        self.stream_id = stream_id
        self.status = 0
        self.headers: dict[str, str] = {}
        self.is_stream = False
        self.producer: asyncio.Task[None] | None = None
        self._first_event = first_event
        self._resume_seconds = resume_seconds
        self._parts: list[bytes] = []  # These are the events of a stream, or else the one body.
        self._ended = False
        self._readers = 0
        self._waiters: set[asyncio.Future[None]] = set()
        self._cancel_timer: asyncio.TimerHandle | None = None

    # Writing.

    @property
    def response_id(self) -> str:
        """The random part of the stream id."""
        return self.stream_id[_REQUEST_DIGEST_LENGTH:]

    def start_stream(self) -> None:
        """Make it a stream of events. Its headers are sent now."""
        self.status = 200
        self.is_stream = True
        self.headers |= _STREAM_HEADERS
        self._wake_readers()

    def add_event(self, data: bytes, position: TextPosition | None = None) -> None:
        """Add an event, after which the client has the answer up to `position`."""
        event_id = f"{self.stream_id}.{self._first_event + len(self._parts)}.{position or ''}"
        self._parts.append(b"id: %s\ndata: %s\n\n" % (event_id.encode(), data))
        self._wake_readers()

    def set_body(self, status: int, body: bytes, headers: Mapping[str, str] | None = None) -> None:
        """Make it a plain response, by default of JSON. It is sent at `end`."""
        self.status = status
        self._parts = [body]
        self.headers |= {"content-type": "application/json", **(headers or {}), "content-length": str(len(body))}

    def set_error(self, error: GatewayError) -> None:
        """Make it an error response. A stream that has started gets an error event."""
        if self.is_stream:
            self.add_event(encode_json(error.body))
        else:
            self.set_body(error.status, encode_json(error.body), error.headers)

    def end(self) -> None:
        """Mark it as complete."""
        self._ended = True
        self.producer = None
        self._wake_readers()

    def _wake_readers(self) -> None:
        while self._waiters:
            waiter = self._waiters.pop()
            if not waiter.done():
                waiter.set_result(None)

    # Reading.

    def can_resume_at(self, event: int) -> bool:
        """Return whether the event with this number is in the buffer, or is the next to be added."""
        return 0 <= event - self._first_event <= len(self._parts)

    async def __call__(self, scope: Scope, receive: Receive, send: Send, from_event: int | None = None) -> None:
        """Send it as an ASGI response, until it ends or the client disconnects."""
        self._readers += 1
        if self._cancel_timer:
            self._cancel_timer.cancel()
        # The request's body has been read, so the next message can only be the disconnect.
        disconnect = asyncio.ensure_future(receive())
        try:
            await self._send_parts(send, disconnect, 0 if from_event is None else from_event - self._first_event)
        finally:
            disconnect.cancel()
            self._readers -= 1
            if self.producer and not self._readers:
                delay = self._resume_seconds if self.is_stream else 0
                self._cancel_timer = asyncio.get_running_loop().call_later(delay, self.producer.cancel)

    async def _send_parts(self, send: Send, disconnect: asyncio.Future[Any], index: int) -> None:
        while not (self.is_stream or self._ended or disconnect.done()):
            await self._wait_for_change(disconnect)
        if disconnect.done():
            return
        headers = [(name.encode(), value.encode("latin-1")) for name, value in self.headers.items()]
        await send({"type": "http.response.start", "status": self.status or 500, "headers": headers})

        while not disconnect.done():
            ended = self._ended
            new_parts = self._parts[index:]
            index += len(new_parts)
            if new_parts or ended:
                await send({"type": "http.response.body", "body": b"".join(new_parts), "more_body": not ended})
                if ended:
                    return
            elif not await self._wait_for_change(disconnect):
                await send({"type": "http.response.body", "body": b": waiting\n\n", "more_body": True})

    async def _wait_for_change(self, disconnect: asyncio.Future[Any]) -> bool:
        """Wait for a write or the disconnect. Return False if it is time for a keep-alive comment instead."""
        waiter = asyncio.get_running_loop().create_future()
        self._waiters.add(waiter)
        done, _ = await asyncio.wait(
            [waiter, disconnect], timeout=_KEEP_ALIVE_SECONDS, return_when=asyncio.FIRST_COMPLETED
        )
        self._waiters.discard(waiter)
        return bool(done)


class ResumableStreams:
    """The streams that this process can resume from its buffers: the running ones, and the last few that ended."""

    def __init__(self) -> None:
        self._running: dict[str, BufferedResponse] = {}
        self._ended: TTLCache[str, BufferedResponse] = TTLCache(_MAX_ENDED_STREAMS, _ENDED_STREAM_SECONDS)

    def add(self, response: BufferedResponse) -> None:
        """Register a response that is about to be written."""
        self._running[response.stream_id] = response

    def mark_ended(self, response: BufferedResponse, cancelled: bool) -> None:
        """Keep an ended stream for a while. A cancelled one is incomplete, so it is forgotten."""
        self._running.pop(response.stream_id, None)
        self._ended.expire()
        if response.is_stream and not cancelled:
            self._ended[response.stream_id] = response

    def find(self, last_event: LastEventId, tenant: str | None) -> BufferedResponse | None:
        """Return the tenant's response that continues after this event, if this process has it."""
        response = self._running.get(last_event.stream_id) or self._ended.get(last_event.stream_id)
        if response and response.tenant == tenant and response.can_resume_at(last_event.number + 1):
            return response
        return None
