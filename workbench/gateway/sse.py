"""An answer on its way to one client. It outlasts a broken connection for a moment, so that the client can resume."""

import asyncio
import json
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

from starlette.types import Receive, Scope, Send

from workbench.cache.scope import digest
from workbench.gateway.errors import Refusal

_KEPT, _KEPT_SECONDS = 256, 60.0
_KEEP_ALIVE = 15.0
_STREAM = {"content-type": "text/event-stream; charset=utf-8", "cache-control": "no-cache", "x-accel-buffering": "no"}


def encoded(value: Any) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def owner_of(tenant: str | None, body: Mapping[str, Any]) -> str:
    """A stream's name starts with this, so only the same request of the same tenant and user resumes it."""
    return digest(repr((tenant, *map(body.get, ("user", "safety_identifier", "model", "messages"))))).hex()[:12]


class Transmission:
    """`task` fills it. An event's id is its name, the event's number, and a mark of the text so far."""

    def __init__(self, tenant: str | None, grace: float, name: str, first: int = 0) -> None:
        self.tenant, self.name, self._grace = tenant, name, grace
        self.status, self.headers, self.streams, self.ended = 0, dict[str, str](), False, False
        self.task: asyncio.Task[None] | None = None
        self.first, self.parts = first, list[bytes]()
        self._news: set[asyncio.Future[None]] = set()
        self._readers = 0
        self._deserted: asyncio.TimerHandle | None = None

    def start_stream(self) -> None:
        self.status, self.streams = 200, True
        self.headers |= _STREAM
        self._tell()

    def event(self, data: bytes, mark: str = "") -> None:
        self.parts.append(
            b"id: %s.%d.%s\ndata: %s\n\n" % (self.name.encode(), self.first + len(self.parts), mark.encode(), data)
        )
        self._tell()

    def whole(self, status: int, body: bytes, headers: Mapping[str, str]) -> None:
        self.status, self.parts = status, [body]
        self.headers |= {"content-type": "application/json", **headers, "content-length": str(len(body))}

    def refuse(self, refusal: Refusal) -> None:
        if self.streams:
            self.event(encoded(refusal.body))
        else:
            self.whole(refusal.status, encoded(refusal.body), refusal.headers)

    def end(self) -> None:
        self.ended = True
        self._tell()

    def _tell(self) -> None:
        while self._news:
            if not (news := self._news.pop()).done():
                news.set_result(None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send, at: int = 0) -> None:
        """Send it from the part `at` on, for as long as this client stays."""
        self._readers += 1
        if self._deserted:
            self._deserted.cancel()
        left, begun = asyncio.ensure_future(receive()), False  # the request is read, so this is its disconnect
        try:
            while not left.done():
                fresh, ended = self.parts[at:] if self.streams or self.ended else [], self.ended
                if not (fresh or ended or (self.streams and not begun)):
                    self._news.add(news := asyncio.get_running_loop().create_future())
                    done, _ = await asyncio.wait([news, left], timeout=_KEEP_ALIVE, return_when=asyncio.FIRST_COMPLETED)
                    self._news.discard(news)
                    if begun and not done:
                        await send({"type": "http.response.body", "body": b": waiting\n\n", "more_body": True})
                    continue
                if not begun:
                    headers = [(name.encode(), value.encode("latin-1")) for name, value in self.headers.items()]
                    await send({"type": "http.response.start", "status": self.status or 500, "headers": headers})
                at, begun = at + len(fresh), True
                await send({"type": "http.response.body", "body": b"".join(fresh), "more_body": not ended})
                if ended:
                    return
        finally:
            left.cancel()
            self._readers -= 1
            if self.task and not (self._readers or self.ended):
                self._deserted = asyncio.get_running_loop().call_later(self._grace * self.streams, self.task.cancel)


class Transmissions:
    """The streams under way, and the last few that ended."""

    def __init__(self) -> None:
        self._running: dict[str, Transmission] = {}
        self._ended: OrderedDict[str, tuple[float, Transmission]] = OrderedDict()

    def add(self, transmission: Transmission) -> None:
        self._running[transmission.name] = transmission

    def retire(self, transmission: Transmission, whole: bool) -> None:
        """One that was cancelled has no end to resume to."""
        now = asyncio.get_running_loop().time()
        self._running.pop(transmission.name, None)
        if transmission.streams and whole:
            self._ended[transmission.name] = now, transmission
        while self._ended and (len(self._ended) > _KEPT or next(iter(self._ended.values()))[0] < now - _KEPT_SECONDS):
            self._ended.popitem(last=False)

    def find(self, name: str, number: int, tenant: str | None) -> Transmission | None:
        found = self._running.get(name) or self._ended.get(name, (0, None))[1]
        return found if found and found.tenant == tenant and 0 <= number + 1 - found.first <= len(found.parts) else None
