"""A request that can be cached."""

import hashlib
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, NamedTuple
from urllib.parse import quote

from workbench.cache.streams import StreamStatus
from workbench.config.models import EndpointSettings
from workbench.errors import InputError
from workbench.gateway.admission import Admission, Admitted, expected_tokens
from workbench.gateway.concurrency_queue import Slots
from workbench.gateway.context import GONE, Exchange
from workbench.gateway.errors import Full, Refusal
from workbench.gateway.sse import encoded
from workbench.integrations.openai_protocol import Cacheable, Shapes, wants_usage
from workbench.models.chat import Message
from workbench.models.remote import RemoteModel


class _Unasked(Admitted):
    """A stream that another process began is resumed from the cache or from the call under way, or not at all."""

    def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        raise Refusal(410, "stream_gone", GONE)


class _Load(NamedTuple):
    """A request is `late` if, as it came, the lookups before it could already have filled the queue."""

    slots: Slots
    tokens: int
    priority: int
    late: bool

    def exact_only(self) -> bool:
        return self.late or self.slots.crowded

    def check_capacity(self) -> None:
        if self.slots.refuses(self.tokens, self.priority, as_if_full=self.late):
            raise Full


def _wishes(exchange: Exchange) -> dict[str, Any]:
    header = exchange.header
    try:
        ttl = float(seconds) if (seconds := header("x-cache-ttl")) else None
    except ValueError:
        raise InputError("X-Cache-TTL should be a number of seconds") from None
    refresh = (header("x-cache-refresh") or "false").lower() not in ("0", "false", "no") or "no-cache" in (
        header("cache-control") or ""
    ).lower()
    tags = [tag.strip() for tag in (header("x-cache-tags") or "").split(",") if tag.strip()]
    if any(tag.startswith("tenant:") for tag in tags):
        raise InputError("tags that start with tenant: are the gateway's own")
    scope = {"key": header("x-cache-key"), "version": header("x-cache-version"), "tenant": exchange.caller.tenant}
    return scope | {"ttl": ttl, "tags": tags, "refresh": refresh and not exchange.resumes}


class Answering:
    def __init__(self, upstream: str, admission: Admission) -> None:
        self._upstream, self._admission = upstream, admission
        self._door = ThreadPoolExecutor(2, "workbench-door")  # a refusal must not wait behind searches

    def _model(self, exchange: Exchange, asked: Cacheable, named: EndpointSettings | str) -> Admitted:
        """The caller's own key goes to the upstream server and nowhere else."""
        own = exchange.variant.cache.config.chat.api_key_env
        endpoint = EndpointSettings.model_construct(model=named, api_key_env=own) if isinstance(named, str) else named
        url = endpoint.base_url or self._upstream
        key = exchange.caller.upstream_key if url.rstrip("/") == self._upstream else None
        upstream = RemoteModel(endpoint.model_copy(update={"base_url": url}), key)
        kind = _Unasked if exchange.resumes else Admitted
        return kind(upstream, endpoint.model, self._admission, exchange.caller, asked.aside)

    async def __call__(self, exchange: Exchange, asked: Cacheable) -> None:
        try:
            await self._answer(exchange, asked, exchange.body["model"])
        except Full:
            if (smaller := exchange.release.settings.overflow_model) in (None, exchange.body["model"]):
                raise
            await self._answer(exchange, asked, smaller or "")

    async def _answer(self, exchange: Exchange, asked: Cacheable, name: str) -> None:
        cache, streams = exchange.variant.cache, bool(exchange.body.get("stream"))
        model, scope = cache.chat(self._model(exchange, asked, name), **asked.scope)
        spare = cache.config.faults.fallback
        fallback = spare and self._model(exchange, asked, spare if spare.base_url else spare.model)
        options = {**scope, **_wishes(exchange), "fallback": fallback}
        tokens = sum(expected_tokens(exchange.body["messages"], scope.get("params") or {}))
        slots = self._admission.slots_of(name)
        load = _Load(slots, tokens, exchange.caller.priority, slots.spoken_for)
        stream = cache.open_stream(asked.question, model, options, streaming=streams, load=load)
        text = _Text(exchange)
        try:
            async with aclosing(stream):
                with slots.looking(not load.late):
                    await stream.start(self._door if load.late else None)
                async for piece in stream:
                    if streams:
                        text.add(piece, stream.status)
        finally:
            if stream.started:
                exchange.trace.children.append(stream.status.lookup.trace)
        result = stream.result
        exchange.tokens = result.cost[1:]
        if not isinstance(result.answer, str):
            raise Refusal(500, "not_text", "the cached answer is not text: invalidate it")
        if streams:
            text.add("", stream.status)
            if not exchange.out.streams:  # shorter than what the client has
                raise Refusal(410, "stream_gone", GONE)
            text.close([encoded(one) for one in text.shapes.endings(result, wants_usage(exchange.body))])
        else:
            exchange.out.whole(200, encoded(_begun(exchange, stream.status).completion(result)), {})


def _begun(exchange: Exchange, status: StreamStatus) -> Shapes:
    """The headers give the cause of a miss and not its reason, which quotes stored questions."""
    found = status.lookup
    own = status.own_call
    exchange.outcome = "stale" if found.stale else "hit" if found.hit else "miss" if own else "joined"
    exchange.cause = (found.cause if own else found.tier) or ""
    exchange.first_token = time.perf_counter() - exchange.trace.started
    told = {
        "": exchange.outcome.upper(),
        "-detail": exchange.cause,
        "-key": ",".join(found.keys),
        "-version": exchange.header("x-cache-version"),
    }
    exchange.out.headers |= {f"x-cache{name}": quote(value, safe=":,/")[:1000] for name, value in told.items() if value}
    return Shapes(status.model.rpartition(" at ")[0], exchange.out.name[12:])


class _Text:
    """Each event's mark says how much text the client has, so that any process can go on from there."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange, self._place = exchange, exchange.resumes
        self._sum, self._length = hashlib.blake2b(digest_size=6), 0
        self._skip = (self._place.offset or 0) if self._place else 0

    def _count(self, text: str) -> None:
        self._sum.update(text.encode(errors="surrogatepass"))
        self._length += len(text)

    def _mark(self, endings: int = 0) -> str:
        return f"{self._length}-{endings}-{self._sum.hexdigest()}"

    def add(self, piece: Any, status: StreamStatus) -> None:
        out = self._exchange.out
        if not isinstance(piece, str):
            return
        first = not out.streams
        if first:
            had, piece = piece[: self._skip - self._length], piece[self._skip - self._length :]
            self._count(had)
            if self._length < self._skip:
                return
            if self._place and self._sum.hexdigest() != self._place.checksum:
                raise Refusal(410, "stream_gone", GONE)
            self.shapes = _begun(self._exchange, status)
            out.start_stream()
        if piece or (first and not self._place):
            self._count(piece)
            out.event(encoded(self.shapes.piece(piece, first and not self._place)), self._mark())

    def close(self, endings: list[bytes]) -> None:
        marked = [(data, self._mark(at)) for at, data in enumerate([*endings, b"[DONE]"], 1)]
        self._exchange.closing = marked[self._place.endings if self._place else 0 :]
