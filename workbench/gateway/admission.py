"""What an upstream call has to get first: its tokens, a slot, and leave from the upstream's last 429."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Mapping, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from workbench.config.gateway import GatewaySettings
from workbench.errors import Throttled
from workbench.gateway.auth import Caller
from workbench.gateway.concurrency_queue import Slots
from workbench.gateway.rate_limit import Ledger
from workbench.models.chat import ChatModel, Message, Usage, estimate_tokens, estimate_usage
from workbench.models.remote import RemoteModel

_UNSTATED_ANSWER = 500  # tokens reserved where a request sets no limit
_SPACING = 0.004  # seconds between the starts of two calls: a wave of them would hold up the loop


@dataclass
class Spending:
    """The block sets what was used, as far as it knows."""

    input_tokens: int = 0
    output_tokens: int = 0


def expected_tokens(messages: Any, params: Mapping[str, Any]) -> tuple[int, int]:
    """Of the prompt, and at most of the answer."""
    limit = params.get("max_completion_tokens") or params.get("max_tokens")
    listed = [one for one in messages if isinstance(one, Mapping)] if isinstance(messages, list | tuple) else []
    parts = (
        part
        for one in listed
        for part in (one["content"] if isinstance(one.get("content"), list) else [one.get("content")])
    )
    asked = sum(
        estimate_tokens(str(part.get("text", "")) if isinstance(part, Mapping) else str(part or "")) for part in parts
    )
    return asked, limit if isinstance(limit, int) and limit > 0 else _UNSTATED_ANSWER


class Admission:
    def __init__(
        self, settings: Callable[[], GatewaySettings], ledger: Ledger, throttled: Callable[[str], None]
    ) -> None:
        self._settings, self._ledger, self._throttled = settings, ledger, throttled
        self.slots, self._spare = Slots(settings), Slots(lambda: settings().model_copy(update={"queue": 0}))
        self._next_start = 0.0
        self._pauses: dict[tuple[str | None, str], tuple[float, int, Throttled]] = {}

    def slots_of(self, model: str) -> Slots:
        return self._spare if model == self._settings().overflow_model else self.slots

    def _heed(self, limit: tuple[str | None, str], tokens: int) -> None:
        until, least, error = self._pauses.get(limit, (0, 0, None))
        if error and (left := until - time.monotonic()) > 0 and tokens >= least:
            again = Throttled(str(error))
            again.kind, again.wait, again.body = error.kind, left, error.body
            raise again

    def _pause(self, limit: tuple[str | None, str], tokens: int, error: Throttled) -> None:
        """A request rate or a spent quota stops every call for a while. A token rate lets much smaller ones try."""
        now = time.monotonic()
        self._pauses = {name: pause for name, pause in self._pauses.items() if pause[0] > now}
        self._pauses[limit] = now + (error.wait or 0.1), tokens // 2 if error.kind == "tokens" else 0, error
        self._throttled(error.kind)

    @asynccontextmanager
    async def admitted(self, caller: Caller, model: str, asked: int, most: int) -> AsyncIterator[Spending]:
        """Tokens are reserved before the call and settled after it."""
        quota, reserved, spent = caller.key and caller.key.tokens_per_minute, asked + most, Spending()
        limit = caller.upstream_key and caller.account, model
        self._heed(limit, reserved)
        if quota:
            await self._ledger.take("tokens", caller.account, reserved, quota)
        try:
            async with self.slots_of(model).taken(reserved, caller.priority):
                self._next_start = max(self._next_start + _SPACING, now := time.monotonic())
                await asyncio.sleep(self._next_start - now)
                self._heed(limit, reserved)
                try:
                    yield spent
                except Throttled as error:
                    self._pause(limit, reserved, error)
                    raise
        finally:
            if quota:
                used = spent.input_tokens + spent.output_tokens
                await self._ledger.take("tokens", caller.account, used - reserved, quota, anyway=True)


class Admitted(ChatModel):
    """An upstream model for one caller. Hits and shared calls never get here, so they use no slot and no tokens."""

    remote = True

    def __init__(
        self, upstream: RemoteModel, model: str, admission: Admission, caller: Caller, aside: Mapping[str, Any]
    ) -> None:
        self.name, self._upstream, self._model = upstream.name, upstream, model
        self._admission, self._caller, self._aside = admission, caller, aside

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        return self._upstream.stream(messages, params)

    async def pieces(self, messages: Sequence[Message], params: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        said = ""
        async with (
            self._admission.admitted(self._caller, self._model, *expected_tokens(messages, params)) as spent,
            aclosing(self._upstream.pieces(messages, {**params, **self._aside})) as pieces,
        ):
            usage = None
            try:
                async for piece in pieces:
                    usage, said = (piece, said) if isinstance(piece, Usage) else (None, said + piece)
                    yield piece
            finally:
                if usage := usage or (estimate_usage(messages, said) if said else None):
                    spent.input_tokens, spent.output_tokens = usage.input_tokens, usage.output_tokens
