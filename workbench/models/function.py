"""A user's function as a source of answers, whether it is plain, async or a generator."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from functools import cache
from threading import Thread
from typing import Any

from workbench.models.chat import ChatModel, Message
from workbench.models.fingerprint import identity, running

_END = object()


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """A notebook's own loop is busy running the cell. This one lasts, since async clients stay bound to their first."""
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="workbench-async", daemon=True).start()
    return loop


def _wait(awaitable: Awaitable[Any]) -> Any:
    async def run() -> Any:
        return await awaitable

    future = asyncio.run_coroutine_threadsafe(run(), _loop())
    try:
        return future.result()
    finally:
        future.cancel()


def pieces_of(returned: Any) -> Generator[Any, None, None]:
    """What a function returned, as the pieces of an answer: one, unless it is a stream."""
    if inspect.isawaitable(returned):
        returned = _wait(returned)
    if isinstance(returned, AsyncIterator):
        while (piece := _wait(anext(returned, _END))) is not _END:
            yield piece
    elif isinstance(returned, Iterator):
        yield from returned
    else:
        yield returned


async def async_pieces_of(call: Callable[[], Any]) -> AsyncGenerator[Any, None]:
    """The same without blocking the running loop: async code runs on it, and blocking code in a thread."""
    returned = await asyncio.to_thread(call)
    if inspect.isawaitable(returned):
        returned = await returned
    if isinstance(returned, AsyncIterator):
        async for piece in returned:
            yield piece
    elif isinstance(returned, Iterator):
        while (piece := await asyncio.to_thread(next, returned, _END)) is not _END:
            yield piece
    else:
        yield returned


class FunctionModel(ChatModel):
    """Called as `function(messages, **params)`. Its name holds a digest of its code, so an edit starts afresh."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def name(self) -> str:  # type: ignore[override]
        return identity(self._function)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        with running(self._function):
            yield from pieces_of(self._function(list(messages), **params))
