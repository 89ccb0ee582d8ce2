"""An answer piece by piece, for threads and for asyncio. A hit comes as one piece."""

import asyncio
from collections.abc import AsyncGenerator, Generator
from concurrent.futures import Executor
from contextlib import aclosing
from contextvars import copy_context
from typing import Any, Self

from workbench.cache.asking import Asker
from workbench.cache.result import Result
from workbench.cache.scope import ScopeArguments
from workbench.errors import InputError
from workbench.models.pieces import askers_loop

_LEFT = "the stream was left before its end, so it has no result"


class Stream:
    """`hit` says that the answer was stored already. If the last asker leaves early, nothing is stored."""

    def __init__(self, asker: Asker) -> None:
        self._asker, self._results = asker, list[Result]()
        asker.begin()
        self.hit = asker.found.hit
        self._run = _read(asker, self._results)

    def __iter__(self) -> Self:
        return self

    @property
    def scope(self) -> ScopeArguments:
        """The one that it was looked up in, after the gate, memory and live facts."""
        return self._asker.source.scope

    def __next__(self) -> Any:
        return next(self._run)

    @property
    def result(self) -> Result:
        """The outcome. Reads the rest of the stream if there is any."""
        for _ in self._run:
            pass
        if not self._results:
            raise InputError(_LEFT)
        return self._results[0]

    def close(self) -> None:
        self._run.close()
        self._asker.leave()

    def __del__(self) -> None:
        self._asker.leave()


def _read(asker: Asker, results: list[Result]) -> Generator[Any, None, None]:
    shown = False
    while True:
        try:
            if asker.departure:
                for piece in asker.departure.flight.read(asker.first, asker.wishes.whole):
                    shown = True
                    yield piece
            results.append(asker.result())
            break
        except Exception as error:
            if not asker.recovers(error, shown):
                raise
        finally:
            asker.leave()
        asker.begin()
    if not asker.departure:
        yield results[0].answer


class AsyncStream:
    """The same with `async for`. The lookup is made at the first step, and `result` is there after the last."""

    def __init__(self, asker: Asker, *, begun: bool = False) -> None:
        self._results = list[Result]()
        self._run = _aread(asker, self._results, begun)

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        return await anext(self._run)

    @property
    def result(self) -> Result:
        if not self._results:
            raise InputError(_LEFT)
        return self._results[0]

    async def aclose(self) -> None:
        await self._run.aclose()


async def begin(asker: Asker, threads: Executor | None = None) -> None:
    loop = asyncio.get_running_loop()
    asker.wishes = asker.wishes._replace(loop=loop)

    def blocking() -> None:
        askers_loop.set(asker.wishes.loop)
        asker.begin()

    begun = loop.run_in_executor(threads, copy_context().run, blocking)
    try:
        await asyncio.shield(begun)
    except asyncio.CancelledError:  # the thread goes on, and may yet take a seat
        begun.add_done_callback(lambda _: asker.leave())
        raise
    finally:
        del begun  # it holds any error, which holds this frame


async def _aread(asker: Asker, results: list[Result], begun: bool) -> AsyncGenerator[Any, None]:
    shown = False
    while not results:
        if not begun:
            await begin(asker)
        begun = False
        try:
            if asker.departure:
                async with aclosing(asker.departure.flight.aread(asker.wishes.whole)) as pieces:
                    async for piece in pieces:
                        shown = True
                        yield piece
            results.append(asker.result())
        except Exception as error:
            if not asker.recovers(error, shown):
                raise
        finally:
            asker.leave()
    if not asker.departure:
        yield results[0].answer
