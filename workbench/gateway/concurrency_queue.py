"""A limit on calls in flight, with a bounded queue."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import NamedTuple

from workbench.config.gateway import GatewaySettings
from workbench.gateway.errors import Full

LONG = 4000  # tokens
_LONG_SHARE = _CROWDED = 0.75


class _Waiter(NamedTuple):
    due: float
    long: bool
    turn: "asyncio.Future[bool]"


def _due(tokens: int, priority: int) -> float:
    return time.monotonic() + min(tokens / 1000, 5) - 10 * priority


class Slots:
    """The queue is ordered by arrival, plus a second for each thousand tokens (five at most), less ten for each step
    of priority. So short calls go first, and a long one is passed only for a while. Long calls never fill all slots."""

    def __init__(self, settings: Callable[[], GatewaySettings]) -> None:
        self._settings = settings
        self.waiting: list[_Waiter] = []
        self.running = self._long = self._looking = 0

    @property
    def crowded(self) -> bool:
        settings = self._settings()
        return self.running >= settings.in_flight and len(self.waiting) >= settings.queue * _CROWDED

    @property
    def spoken_for(self) -> bool:
        """Whether it will be full if the lookups under way all miss."""
        settings = self._settings()
        return self.running + len(self.waiting) + self._looking >= settings.in_flight + settings.queue

    @contextmanager
    def looking(self, counts: bool) -> Iterator[None]:
        self._looking += counts
        try:
            yield
        finally:
            self._looking -= counts

    def refuses(self, tokens: int, priority: int, as_if_full: bool) -> bool:
        """Whether such a call would be turned away at once. Any thread may ask."""
        waiting = list(self.waiting)
        if self._fits(tokens > LONG) or (len(waiting) < self._settings().queue and not as_if_full):
            return False
        return _due(tokens, priority) >= max((one.due for one in waiting), default=-math.inf)

    def _fits(self, long: bool) -> bool:
        most = self._settings().in_flight
        return self.running < most and not (long and self._long >= max(1, int(most * _LONG_SHARE)))

    def _count(self, long: bool, step: int) -> None:
        self.running, self._long = self.running + step, self._long + step * long

    def _release(self, long: bool) -> None:
        self._count(long, -1)
        while fitting := [one for one in self.waiting if self._fits(one.long)]:
            self.waiting.remove(first := min(fitting, key=lambda one: one.due))
            self._count(first.long, 1)
            first.turn.set_result(True)

    async def _queue(self, waiter: _Waiter) -> None:
        settings = self._settings()
        self.waiting.append(waiter)
        if len(self.waiting) > settings.queue:  # the last in line goes, who need not be the newcomer
            self.waiting.remove(last := max(self.waiting, key=lambda one: one.due))
            last.turn.set_result(False)
        try:
            if not waiter.turn.done():
                await asyncio.wait([waiter.turn], timeout=settings.queue_seconds)
        except BaseException:
            if waiter.turn.done() and waiter.turn.result():
                self._release(waiter.long)
            raise
        finally:
            if not waiter.turn.done():
                self.waiting.remove(waiter)
        if not (waiter.turn.done() and waiter.turn.result()):
            raise Full

    @asynccontextmanager
    async def taken(self, tokens: int, priority: int) -> AsyncIterator[None]:
        long = tokens > LONG
        if self._fits(long):
            self._count(long, 1)
        else:
            await self._queue(_Waiter(_due(tokens, priority), long, asyncio.get_running_loop().create_future()))
        try:
            yield
        finally:
            self._release(long)
