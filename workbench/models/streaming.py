"""Reading a function's result as a stream of pieces, whether the function is plain, async or a generator."""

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
# This is set in the threads that work for an async caller, whose async functions use connections of that event loop.
caller_loop: ContextVar[asyncio.AbstractEventLoop | None] = ContextVar("caller_loop", default=None)
_nesting_depth = ContextVar("nesting_depth", default=0)


@once_per_process
def background_loop(name: str) -> asyncio.AbstractEventLoop:
    """Return the event loop of this name, which runs in its own thread.

    A notebook's own loop is busy running the cell. These loops never end, because an async client stays bound to the
    first loop that it used. Endpoints have a separate one, which no user's code can block.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name=f"workbench-{name}", daemon=True).start()
    return loop


def loop_for_functions() -> asyncio.AbstractEventLoop:
    """Return the background loop for users' async functions.

    Such a function blocks its loop if it calls the cache in turn, so each level of nesting has a loop of its own.
    """
    running = asyncio._get_running_loop()
    if running and running is background_loop(f"functions-{_nesting_depth.get()}"):
        _nesting_depth.set(_nesting_depth.get() + 1)
    return background_loop(f"functions-{_nesting_depth.get()}")


def _unblocked_loop() -> asyncio.AbstractEventLoop:
    """Return a loop that keeps running while this thread waits. The caller's loop is preferred."""
    loop = caller_loop.get()
    if loop and loop is asyncio._get_running_loop():
        caller_loop.set(None)  # This thread is about to block it.
    elif loop and loop.is_running():
        return loop
    return loop_for_functions()


def awaited(value: Any, loop: asyncio.AbstractEventLoop | None = None, seconds: float | None = None) -> Any:
    """Return the value, or its result if it is awaitable. Raises `TimeoutError` after `seconds`."""
    if not inspect.isawaitable(value):
        return value

    async def run(awaitable: Awaitable[Any]) -> Any:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(run(value), loop or _unblocked_loop())
    try:
        return future.result(seconds)
    finally:
        future.cancel()


def pieces_of(result: Any, loop: asyncio.AbstractEventLoop | None = None) -> Generator[Any, None, None]:
    """Yield the items of an iterator or an async iterator, or else the result itself. Closing this closes it too."""
    result = awaited(result)
    if isinstance(result, AsyncIterator):
        while (piece := awaited(anext(result, _END), loop)) is not _END:
            try:
                yield piece
            except GeneratorExit:
                if isinstance(result, AsyncGenerator):
                    asyncio.run_coroutine_threadsafe(result.aclose(), loop or _unblocked_loop())
                raise
    elif isinstance(result, Iterator):
        yield from result
    else:
        yield result


class _WorkerThread:
    """A daemon thread for all the blocking steps of one answer. A pool would be used up by calls that hang."""

    def __init__(self) -> None:
        self._queue = SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None]()
        Thread(target=copy_context().run, args=(self._work,), name="workbench-answer", daemon=True).start()

    def _work(self) -> None:
        for future, call in iter(self._queue.get, None):
            try:
                future.set_result(call())
            except StopIteration:  # An asyncio future cannot hold this exception.
                future.set_exception(RuntimeError("StopIteration"))
            except BaseException as error:
                future.set_exception(error)

    def submit(self, call: Callable[[], Any]) -> Future[Any]:
        """Queue a call. Its future cannot be cancelled."""
        future = Future[Any]()
        future.set_running_or_notify_cancel()
        self._queue.put((future, call))
        return future

    def shutdown(self) -> None:
        """Let the thread end after the queued calls. This does not wait."""
        self._queue.put(None)


async def async_pieces_of(call: Callable[[], Any]) -> AsyncGenerator[Any, None]:
    """Yield the pieces of `call()`, as `pieces_of` does. Async code runs on this loop, other code in a thread."""
    worker = _WorkerThread()
    result = None
    try:
        result = await asyncio.wrap_future(worker.submit(call))
        if inspect.isawaitable(result):
            worker.shutdown()  # No thread is held during the wait.
            result = await result
            worker = _WorkerThread()
        if isinstance(result, AsyncIterator):
            worker.shutdown()
            async for piece in result:
                yield piece
        elif isinstance(result, Iterator):
            while (piece := await asyncio.wrap_future(worker.submit(lambda: next(result, _END)))) is not _END:
                yield piece
        else:
            yield result
    finally:
        if isinstance(result, Generator):
            worker.submit(result.close)
        worker.shutdown()
        if isinstance(result, AsyncGenerator):
            await result.aclose()
