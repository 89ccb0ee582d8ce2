"""What a function returns as the pieces of an answer, whether it is plain, async or a generator."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from concurrent.futures import Future
from contextvars import ContextVar, copy_context
from queue import SimpleQueue
from threading import Thread
from typing import Any

from workbench._core.concurrency import once_per_process

_END = object()
# Set in the threads that work for an async asker: its async functions use connections that belong to its loop.
caller_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("askers_loop", default=None)
_depth = ContextVar("depth", default=0)


@once_per_process
def background_loop(name: str) -> asyncio.AbstractEventLoop:
    """A notebook's own loop is busy running the cell. These last, since async clients stay bound to their first.

    Endpoints have their own, which no user's code can block.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name=f"workbench-{name}", daemon=True).start()
    return loop


def loop_for_functions() -> asyncio.AbstractEventLoop:
    """An async function that asks the cache in turn blocks its loop, so what it waits for runs one loop further in."""
    if (running := asyncio._get_running_loop()) and running is background_loop(f"functions-{_depth.get()}"):
        _depth.set(_depth.get() + 1)
    return background_loop(f"functions-{_depth.get()}")


def _free_loop() -> asyncio.AbstractEventLoop:
    if (own := caller_loop.get()) and own is asyncio._get_running_loop():
        caller_loop.set(own := None)  # it is about to be blocked
    return own if own and own.is_running() else loop_for_functions()


def awaited(value: Any, loop: asyncio.AbstractEventLoop | None = None, seconds: float | None = None) -> Any:
    """Return the value, or its result if it is awaitable. Raises `TimeoutError` after `seconds`."""
    if not inspect.isawaitable(value):
        return value

    async def run(awaitable: Awaitable[Any]) -> Any:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(run(value), loop or _free_loop())
    try:
        return future.result(seconds)
    finally:
        future.cancel()


def pieces_of(returned: Any, loop: asyncio.AbstractEventLoop | None = None) -> Generator[Any, None, None]:
    """One piece, unless it is a stream. Closing this closes the stream."""
    returned = awaited(returned)
    if isinstance(returned, AsyncIterator):
        while (piece := awaited(anext(returned, _END), loop)) is not _END:
            try:
                yield piece
            except GeneratorExit:
                if isinstance(returned, AsyncGenerator):
                    asyncio.run_coroutine_threadsafe(returned.aclose(), loop or _free_loop())
                raise
    elif isinstance(returned, Iterator):
        yield from returned
    else:
        yield returned


class _Errands:
    """One thread for all the blocking steps of one answer. A pool would be used up by calls that hang."""

    def __init__(self) -> None:
        self._waiting = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        Thread(target=copy_context().run, args=(self._work,), name="workbench-answer", daemon=True).start()

    def _work(self) -> None:
        for future, call in iter(self._waiting.get, None):
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(RuntimeError("StopIteration") if isinstance(error, StopIteration) else error)

    def run(self, call: Callable[[], Any]) -> Future[Any]:
        future = Future[Any]()
        future.set_running_or_notify_cancel()
        self._waiting.put((future, call))
        return future

    def end(self) -> None:
        self._waiting.put(None)


async def async_pieces_of(call: Callable[[], Any]) -> AsyncGenerator[Any, None]:
    """The same without blocking the running loop: async code runs on it, and blocking code in a thread."""
    errands, returned = _Errands(), None
    try:
        returned = await asyncio.wrap_future(errands.run(call))
        if inspect.isawaitable(returned):
            errands.end()
            returned, errands = await returned, _Errands()
        if isinstance(returned, AsyncIterator):
            errands.end()
            async for piece in returned:
                yield piece
        elif isinstance(returned, Iterator):
            while (piece := await asyncio.wrap_future(errands.run(lambda: next(returned, _END)))) is not _END:
                yield piece
        else:
            yield returned
    finally:
        if isinstance(returned, Generator):
            errands.run(returned.close)
        errands.end()
        if isinstance(returned, AsyncGenerator):
            await returned.aclose()
