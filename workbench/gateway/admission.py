"""Admission control for upstream calls: the caller's token limit, a concurrency slot, and backoff after a 429."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

from workbench.config.gateway import GatewaySettings
from workbench.errors import Throttled
from workbench.gateway.auth import Caller
from workbench.gateway.concurrency_queue import ConcurrencyQueue
from workbench.gateway.rate_limit import RateLimiter
from workbench.models.chat import ChatModel, Message, Usage, estimate_tokens, estimate_usage
from workbench.models.remote import RemoteModel

_DEFAULT_ANSWER_TOKENS = 500  # This many are reserved if a request sets no limit.
_SECONDS_BETWEEN_STARTS = 0.004  # Many calls that start together would block the event loop.
_DEFAULT_BACKOFF_SECONDS = 0.1

# The upstream server limits each API key and model. The account is None for the gateway's own key.
_AccountAndModel = tuple[str | None, str]


@dataclass
class TokenCount:
    """The tokens that a call has used so far."""

    input_tokens: int = 0
    output_tokens: int = 0


class _Backoff(NamedTuple):
    """After a 429, calls of at least `min_tokens` fail with the same error `until` a monotonic time."""

    until: float
    min_tokens: int
    error: Throttled


def estimate_prompt_tokens(messages: Any) -> int:
    """Estimate the tokens in the text of a request's messages, which may be malformed."""
    if not isinstance(messages, list | tuple):
        return 0
    tokens = 0
    for message in messages:
        if not isinstance(message, Mapping):
            continue
        content = message.get("content")
        parts = content if isinstance(content, list) else [content]
        for part in parts:
            text = part.get("text", "") if isinstance(part, Mapping) else part or ""
            tokens += estimate_tokens(str(text))
    return tokens


def max_answer_tokens(params: Mapping[str, Any]) -> int:
    """Return the tokens to reserve for one answer."""
    limit = params.get("max_completion_tokens") or params.get("max_tokens")
    return limit if isinstance(limit, int) and limit > 0 else _DEFAULT_ANSWER_TOKENS


class AdmissionControl:
    """Decides when an upstream call may start.

    Args:
        settings: Returns the current settings.
        rate_limiter: Holds the callers' token limits.
        on_throttled: Is called with the kind of each 429 from the upstream server.

    Attributes:
        queue: The slots for all models except the overflow model.
    """

    def __init__(
        self, settings: Callable[[], GatewaySettings], rate_limiter: RateLimiter, on_throttled: Callable[[str], None]
    ) -> None:
        self._settings = settings
        self._rate_limiter = rate_limiter
        self._on_throttled = on_throttled
        self.queue = ConcurrencyQueue(settings)
        self._overflow_queue = ConcurrencyQueue(lambda: settings().model_copy(update={"queue": 0}))
        self._next_start = 0.0
        self._backoffs: dict[_AccountAndModel, _Backoff] = {}

    def queue_for(self, model: str) -> ConcurrencyQueue:
        """Return a model's queue. The overflow model has its own slots, and no call waits for them."""
        return self._overflow_queue if model == self._settings().overflow_model else self.queue

    @asynccontextmanager
    async def admit(self, caller: Caller, model: str, tokens: int) -> AsyncIterator[TokenCount]:
        """Reserve `tokens` and a slot for the call that the block makes.

        The block writes the tokens that it really used into the yielded count, and the difference is settled.

        Raises:
            GatewayError: The caller's token limit is reached, or the queue is full.
            Throttled: The upstream server has recently answered such a call with 429.
        """
        token_limit = caller.key.tokens_per_minute if caller.key else None
        target = (caller.account if caller.upstream_key else None, model)
        used = TokenCount()
        self._check_backoff(target, tokens)
        if token_limit:
            await self._rate_limiter.consume("tokens", caller.account, tokens, token_limit)
        try:
            async with self.queue_for(model).slot(tokens, caller.priority):
                await self._space_out_starts()
                self._check_backoff(target, tokens)
                try:
                    yield used
                except Throttled as error:
                    self._start_backoff(target, tokens, error)
                    raise
        finally:
            if token_limit:
                excess = used.input_tokens + used.output_tokens - tokens
                await self._rate_limiter.adjust("tokens", caller.account, excess, token_limit)

    async def _space_out_starts(self) -> None:
        now = time.monotonic()
        self._next_start = max(self._next_start + _SECONDS_BETWEEN_STARTS, now)
        await asyncio.sleep(self._next_start - now)

    def _check_backoff(self, target: _AccountAndModel, tokens: int) -> None:
        backoff = self._backoffs.get(target)
        if backoff is None or tokens < backoff.min_tokens:
            return
        remaining = backoff.until - time.monotonic()
        if remaining > 0:
            error = Throttled(str(backoff.error))
            error.kind = backoff.error.kind
            error.body = backoff.error.body
            error.wait = remaining
            raise error

    def _start_backoff(self, target: _AccountAndModel, tokens: int, error: Throttled) -> None:
        now = time.monotonic()
        self._backoffs = {other: backoff for other, backoff in self._backoffs.items() if backoff.until > now}
        # A request limit or an empty quota stops every call. Under a token limit, a much smaller call may succeed.
        min_tokens = tokens // 2 if error.kind == "tokens" else 0
        self._backoffs[target] = _Backoff(now + (error.wait or _DEFAULT_BACKOFF_SECONDS), min_tokens, error)
        self._on_throttled(error.kind)


class AdmittedModel(ChatModel):
    """An upstream model whose calls go through admission control for one caller.

    Cache hits and shared calls never call the model, so they use no slot and no tokens.

    Args:
        upstream: The model to call.
        requested_name: The model's name as the request or the settings give it.
        admission: The admission control.
        caller: Whose limits apply.
        unscoped_fields: Request fields that are sent upstream, although they are not part of the scope.
    """

    remote = True

    def __init__(
        self,
        upstream: RemoteModel,
        requested_name: str,
        admission: AdmissionControl,
        caller: Caller,
        unscoped_fields: Mapping[str, Any],
    ) -> None:
        self.name = upstream.name
        self.upstream = upstream
        self._requested_name = requested_name
        self._admission = admission
        self._caller = caller
        self._unscoped_fields = unscoped_fields

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        """Call the model directly. `ChatModel` requires this method, but the cache calls `pieces`."""
        return self.upstream.stream(messages, params)

    async def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        """Wait for admission, and then yield the pieces of the answer and its `Usage`."""
        tokens = estimate_prompt_tokens(messages) + max_answer_tokens(params)
        async with (
            self._admission.admit(self._caller, self._requested_name, tokens) as used,
            aclosing(self.upstream.pieces(messages, {**params, **self._unscoped_fields})) as pieces,
        ):
            text = ""
            usage = None
            try:
                async for piece in pieces:
                    if isinstance(piece, Usage):
                        usage = piece
                    else:
                        text += piece
                    yield piece
            finally:
                if usage is None and text:  # An answer that broke off has used tokens too.
                    usage = estimate_usage(messages, text)
                if usage:
                    used.input_tokens = usage.input_tokens
                    used.output_tokens = usage.output_tokens
