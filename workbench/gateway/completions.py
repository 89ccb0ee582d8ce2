"""Answering a chat completion request through the cache."""

import hashlib
from collections.abc import AsyncGenerator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from typing import Any, NamedTuple
from urllib.parse import quote

from workbench.cache.result import Result
from workbench.cache.streams import AsyncStream, StreamStatus
from workbench.config.models import EndpointSettings
from workbench.errors import InputError
from workbench.gateway.admission import AdmissionControl, AdmittedModel, estimate_prompt_tokens, max_answer_tokens
from workbench.gateway.concurrency_queue import ConcurrencyQueue
from workbench.gateway.context import RequestContext
from workbench.gateway.errors import CannotResume, GatewayError, Overloaded
from workbench.gateway.sse import DONE, TextPosition, encode_json
from workbench.integrations.openai_protocol import CacheableRequest, CompletionBuilder, wants_usage
from workbench.models.chat import Message
from workbench.models.remote import RemoteModel

_MAX_HEADER_LENGTH = 1000


class CompletionHandler:
    """Answers cacheable requests. On a miss, the cache calls the server at `upstream_url` under admission control."""

    def __init__(self, upstream_url: str, admission: AdmissionControl) -> None:
        self._upstream_url = upstream_url
        self._admission = admission
        # Lookups in an overload have their own threads, so that a 503 does not wait behind vector searches.
        self._overload_threads = ThreadPoolExecutor(2, "workbench-overload")

    async def handle(self, context: RequestContext, request: CacheableRequest) -> None:
        """Write the answer to the context's response. If the queue is full, try the overflow model."""
        requested_model = context.body["model"]
        try:
            await self._answer(context, request, requested_model)
        except Overloaded:
            overflow_model = context.config.settings.overflow_model
            if overflow_model is None or overflow_model == requested_model:
                raise
            await self._answer(context, request, overflow_model)

    async def _answer(self, context: RequestContext, request: CacheableRequest, model_name: str) -> None:
        cache = context.variant.cache
        model = self._model(context, request, model_name)
        fallback = self._fallback_model(context, request)
        _, scope = cache.chat(model, **request.scope)
        options = {**scope, **_options_from_headers(context), "tenant": context.caller.tenant, "fallback": fallback}

        queue = self._admission.queue_for(model_name)
        tokens = estimate_prompt_tokens(context.body["messages"]) + max_answer_tokens(scope.get("params") or {})
        load = _QueueLoadShedder(queue, tokens, context.caller.priority, queue.full_if_lookups_miss)

        stream = cache.open_stream(request.question, model, options, streaming=context.wants_stream, load=load)
        writer = _AnswerWriter(context, model, fallback)
        try:
            async with aclosing(stream):
                await self._look_up(stream, load)
                async for piece in stream:
                    if context.wants_stream and isinstance(piece, str):
                        writer.write_piece(piece, stream.status)
        finally:
            if stream.started:
                context.trace.children.append(stream.status.lookup.trace)

        result = stream.result
        context.input_tokens = result.cost.input_tokens
        context.output_tokens = result.cost.output_tokens
        if not isinstance(result.answer, str):
            raise GatewayError(500, "not_text", "the cached answer is not text: invalidate its entry")
        if context.wants_stream:
            writer.finish_stream(result, stream.status)
        else:
            writer.write_whole(result, stream.status)

    async def _look_up(self, stream: AsyncStream, load: "_QueueLoadShedder") -> None:
        if load.arrived_in_overload:
            await stream.start(self._overload_threads)
        else:
            with load.queue.pending_lookup():
                await stream.start()

    def _model(
        self, context: RequestContext, request: CacheableRequest, endpoint: EndpointSettings | str
    ) -> AdmittedModel:
        """Return the model for an endpoint, or for the name of a model on the upstream server."""
        if isinstance(endpoint, str):
            api_key_env = context.variant.cache.config.chat.api_key_env
            endpoint = EndpointSettings.model_construct(model=endpoint, api_key_env=api_key_env)
        url = endpoint.base_url or self._upstream_url
        # The caller's key goes to the upstream server, and never to a fallback on another server.
        api_key = context.caller.upstream_key if url.rstrip("/") == self._upstream_url else None
        upstream = RemoteModel(endpoint.model_copy(update={"base_url": url}), api_key)
        model_class = _ResumeOnlyModel if context.last_event else AdmittedModel
        return model_class(upstream, endpoint.model, self._admission, context.caller, request.unscoped_fields)

    def _fallback_model(self, context: RequestContext, request: CacheableRequest) -> AdmittedModel | None:
        fallback = context.variant.cache.config.faults.fallback
        if fallback is None:
            return None
        return self._model(context, request, fallback if fallback.base_url else fallback.model)


class _ResumeOnlyModel(AdmittedModel):
    """Refuses to make a call. A new answer would not continue the text that a resuming client already has."""

    def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        raise CannotResume


class _QueueLoadShedder(NamedTuple):
    """Tells the cache to do less work for a request when the queue is full.

    Attributes:
        arrived_in_overload: Whether the lookups before this request were already enough to fill the queue.
    """

    queue: ConcurrencyQueue
    tokens: int
    priority: int
    arrived_in_overload: bool

    def exact_only(self) -> bool:
        return self.arrived_in_overload or self.queue.nearly_full

    def check_capacity(self) -> None:
        if self.queue.would_reject(self.tokens, self.priority, assume_full=self.arrived_in_overload):
            raise Overloaded


def _options_from_headers(context: RequestContext) -> dict[str, Any]:
    """Return the keywords of `SemanticCache.ask` that the X-Cache-* and Cache-Control headers give."""
    ttl_header = context.header("x-cache-ttl")
    try:
        ttl = float(ttl_header) if ttl_header else None
    except ValueError:
        raise InputError("X-Cache-TTL should be a number of seconds") from None

    refresh = (context.header("x-cache-refresh") or "false").lower() not in ("0", "false", "no")
    if not refresh:
        refresh = "no-cache" in (context.header("cache-control") or "").lower()

    tags_header = context.header("x-cache-tags") or ""
    tags = [tag.strip() for tag in tags_header.split(",") if tag.strip()]
    if any(tag.startswith("tenant:") for tag in tags):
        raise InputError("tags that start with tenant: are reserved: use another name in X-Cache-Tags")

    return {
        "key": context.header("x-cache-key"),
        "version": context.header("x-cache-version"),
        "ttl": ttl,
        "tags": tags,
        "refresh": refresh and not context.last_event,
    }


def _record_outcome(context: RequestContext, status: StreamStatus) -> None:
    """Note how the request is answered, for telemetry and in the X-Cache headers."""
    lookup = status.lookup
    if lookup.stale:
        context.outcome = "stale"
    elif lookup.hit:
        context.outcome = "hit"
    elif status.own_call:
        context.outcome = "miss"
    else:
        context.outcome = "joined"
    # The reason for a miss quotes stored questions, so only its cause is sent.
    context.detail = (lookup.cause if status.own_call else lookup.tier) or ""
    context.record_first_token()
    headers = {
        "x-cache": context.outcome.upper(),
        "x-cache-detail": context.detail,
        "x-cache-key": ",".join(lookup.keys),
        "x-cache-version": context.header("x-cache-version"),
    }
    for name, value in headers.items():
        if value:
            context.response.headers[name] = quote(value, safe=":,/")[:_MAX_HEADER_LENGTH]


class _AnswerWriter:
    """Writes an answer to the response, whole or as events. For a resuming client, it skips what the client has."""

    def __init__(self, context: RequestContext, model: AdmittedModel, fallback: AdmittedModel | None) -> None:
        self._context = context
        self._response = context.response
        self._model = model
        self._fallback = fallback
        self._resume_from = context.last_event.position if context.last_event else None
        self._builder: CompletionBuilder | None = None  # It is made when the answer starts.
        self._characters = 0
        self._checksum = hashlib.blake2b(digest_size=6)

    def write_whole(self, result: Result, status: StreamStatus) -> None:
        """Write the answer as one completion."""
        self._response.set_body(200, encode_json(self._start(status).completion(result)))

    def write_piece(self, text: str, status: StreamStatus) -> None:
        """Write the next piece of the answer as an event. The first one starts the stream."""
        is_first_event = False
        if self._builder is None:
            if self._resume_from:
                remainder = self._skip_received(text, self._resume_from)
                if remainder is None:
                    return
                text = remainder
            else:
                is_first_event = True
            self._builder = self._start(status)
            self._response.start_stream()
        if text or is_first_event:
            self._advance(text)
            self._response.add_event(encode_json(self._builder.text_chunk(text, is_first_event)), self._position())

    def finish_stream(self, result: Result, status: StreamStatus) -> None:
        """Hand the events that end the stream to the context."""
        self.write_piece("", status)  # An empty answer has not started the stream yet.
        if self._builder is None:  # The answer is shorter than the text that the resuming client has.
            raise CannotResume
        chunks = self._builder.closing_chunks(result, wants_usage(self._context.body))
        events = [*map(encode_json, chunks), DONE]
        already_received = self._resume_from.closing_events if self._resume_from else 0
        for count, data in enumerate(events, 1):
            if count > already_received:
                self._context.closing_events.append((data, self._position(count)))

    def _start(self, status: StreamStatus) -> CompletionBuilder:
        _record_outcome(self._context, status)
        model = self._model
        if self._fallback and status.model == self._fallback.name:
            model = self._fallback
        return CompletionBuilder(model.upstream.model_id, self._response.response_id)

    def _skip_received(self, text: str, received: TextPosition) -> str | None:
        """Return what is new to the client in this piece, or None if the client has even more text than this.

        Raises:
            CannotResume: The client's text is not the start of this answer.
        """
        missing = received.characters - self._characters
        self._advance(text[:missing])
        if self._characters < received.characters:
            return None
        if self._checksum.hexdigest() != received.checksum:
            raise CannotResume
        return text[missing:]

    def _advance(self, text: str) -> None:
        self._characters += len(text)
        self._checksum.update(text.encode(errors="surrogatepass"))

    def _position(self, closing_events: int = 0) -> TextPosition:
        return TextPosition(self._characters, closing_events, self._checksum.hexdigest())
