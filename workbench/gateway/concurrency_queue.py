"""A limit on concurrent upstream calls, with a bounded priority queue for the calls that must wait."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

from workbench.config.gateway import GatewaySettings
from workbench.gateway.errors import Overloaded

LONG_CALL_TOKENS = 4000
_LONG_CALL_SHARE = 0.75  # Long calls may take this share of the slots.
_NEARLY_FULL_SHARE = 0.75
_TOKENS_PER_SECOND_OF_DELAY = 1000
_MAX_DELAY_SECONDS = 5
_SECONDS_PER_PRIORITY = 10


class _QueuedCall(NamedTuple):
    """A waiting call. `decision` becomes True when it gets a slot, and False when it is pushed out of the queue."""

    rank: float
    is_long: bool
    decision: "asyncio.Future[bool]"

    @property
    def has_slot(self) -> bool:
        return self.decision.done() and self.decision.result()


def _rank(tokens: int, priority: int) -> float:
    """Return a new call's place in the queue, as an adjusted time of arrival. The lowest goes first."""
    delay = min(tokens / _TOKENS_PER_SECOND_OF_DELAY, _MAX_DELAY_SECONDS)
    return time.monotonic() + delay - _SECONDS_PER_PRIORITY * priority


class ConcurrencyQueue:
    """Hands out `in_flight` slots, and lets at most `queue` calls wait for one.

    Short calls and calls of a higher priority go first. A long call is overtaken only for a few seconds, so it does
    not starve. Long calls never take all slots.

    Args:
        settings: Returns the current limits, which a reload may change.

    Attributes:
        running: The number of slots in use.
        waiting: The queued calls, in no particular order.
    """

    def __init__(self, settings: Callable[[], GatewaySettings]) -> None:
        self._settings = settings
        self.running = 0
        self.waiting: list[_QueuedCall] = []
        self._running_long = 0
        self._pending_lookups = 0

    @property
    def nearly_full(self) -> bool:
        """Whether all slots and most of the queue are in use."""
        settings = self._settings()
        return self.running >= settings.in_flight and len(self.waiting) >= settings.queue * _NEARLY_FULL_SHARE

    @property
    def full_if_lookups_miss(self) -> bool:
        """Whether the slots and the queue will be full if all pending cache lookups are misses."""
        settings = self._settings()
        return self.running + len(self.waiting) + self._pending_lookups >= settings.in_flight + settings.queue

    @contextmanager
    def pending_lookup(self) -> Iterator[None]:
        """Count a cache lookup, which may need a slot soon, for the length of the block."""
        self._pending_lookups += 1
        try:
            yield
        finally:
            self._pending_lookups -= 1

    def would_reject(self, tokens: int, priority: int, assume_full: bool) -> bool:
        """Return whether such a call would be rejected at once. Any thread may call this."""
        waiting = list(self.waiting)
        if self._has_free_slot(tokens > LONG_CALL_TOKENS):
            return False
        if len(waiting) < self._settings().queue and not assume_full:
            return False
        last_rank = max((call.rank for call in waiting), default=-math.inf)
        return _rank(tokens, priority) >= last_rank

    @asynccontextmanager
    async def slot(self, tokens: int, priority: int) -> AsyncIterator[None]:
        """Wait for a slot, and hold it for the length of the block.

        Raises:
            Overloaded: The queue is full, or the call has waited for `queue_seconds`.
        """
        is_long = tokens > LONG_CALL_TOKENS
        if self._has_free_slot(is_long):
            self._occupy(is_long)
        else:
            await self._wait(_QueuedCall(_rank(tokens, priority), is_long, asyncio.get_running_loop().create_future()))
        try:
            yield
        finally:
            self._release(is_long)

    async def _wait(self, call: _QueuedCall) -> None:
        settings = self._settings()
        self.waiting.append(call)
        if len(self.waiting) > settings.queue:
            # The call at the end of the queue is rejected. That need not be the new one.
            last = max(self.waiting, key=lambda queued: queued.rank)
            self.waiting.remove(last)
            last.decision.set_result(False)
        try:
            if not call.decision.done():
                await asyncio.wait([call.decision], timeout=settings.queue_seconds)
        except BaseException:
            if call.has_slot:  # It was cancelled just after it got the slot.
                self._release(call.is_long)
            raise
        finally:
            if not call.decision.done():
                self.waiting.remove(call)
        if not call.has_slot:
            raise Overloaded

    def _has_free_slot(self, is_long: bool) -> bool:
        limit = self._settings().in_flight
        if is_long and self._running_long >= max(1, int(limit * _LONG_CALL_SHARE)):
            return False
        return self.running < limit

    def _occupy(self, is_long: bool) -> None:
        self.running += 1
        if is_long:
            self._running_long += 1

    def _release(self, is_long: bool) -> None:
        self.running -= 1
        if is_long:
            self._running_long -= 1
        while startable := [call for call in self.waiting if self._has_free_slot(call.is_long)]:
            first = min(startable, key=lambda call: call.rank)
            self.waiting.remove(first)
            self._occupy(first.is_long)
            first.decision.set_result(True)
