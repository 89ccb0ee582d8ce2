"""An answer piece by piece, for threads and for asyncio. A hit comes as one piece."""

import asyncio
from collections.abc import AsyncGenerator
from concurrent.futures import Executor
from contextlib import aclosing
from contextvars import copy_context
from typing import Any, NamedTuple, Self

from workbench.cache.ask import AskPipeline, AskProgress, Attempt, Question
from workbench.cache.result import Result
from workbench.cache.scope import ScopeArguments
from workbench.errors import InputError
from workbench.models.streaming import caller_loop

_NO_RESULT = "the stream was left before its end, so it has no result"


class Stream:
    """An iterator over the pieces of an answer. If the last reader of a call leaves early, nothing is stored.

    Attributes:
        hit: Whether the answer was stored already.
    """

    _progress: AskProgress | None = None

    def __init__(self, pipeline: AskPipeline, question: Question) -> None:
        attempt = pipeline.start(question)
        self.hit = attempt.found.hit
        self._progress = AskProgress(attempt)
        self._pieces = pipeline.pieces(self._progress)

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        return next(self._pieces)

    @property
    def scope(self) -> ScopeArguments:
        """The scope of the lookup, after the context gate, memory and live facts have changed it."""
        return self._progress.attempt.question.upstream.scope if self._progress else {}

    @property
    def result(self) -> Result:
        """The outcome, after reading the rest of the stream. Raises `InputError` if the stream was closed early."""
        for _ in self._pieces:
            pass
        if self._progress is None or self._progress.result is None:
            raise InputError(_NO_RESULT)
        return self._progress.result

    def close(self) -> None:
        """Stop reading. The upstream call is cancelled unless others are reading it."""
        self._pieces.close()
        self.__del__()

    def __del__(self) -> None:
        if self._progress:
            self._progress.attempt.cancel()


class StreamStatus(NamedTuple):
    """What is known of an answer before it is complete.

    Attributes:
        lookup: The result of the lookup. On a miss it has no answer.
        own_call: Whether this request calls the upstream, and does not share another's call.
        model: The name of the model that answers, which may be the fallback.
    """

    lookup: Result
    own_call: bool
    model: str


class AsyncStream:
    """The same for `async for`. The lookup is made at the first step, and `result` is there after the last."""

    def __init__(self, pipeline: AskPipeline, question: Question) -> None:
        self._pipeline = pipeline
        self._question = question
        self._progress: AskProgress | None = None
        self._pieces: AsyncGenerator[Any, None] | None = None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Any:
        return await anext(self._pieces or await self.start())

    async def start(self, threads: Executor | None = None) -> AsyncGenerator[Any, None]:
        """Make the lookup now, in one of `threads` or in the loop's default executor, and return the pieces."""
        self._progress = AskProgress(await _start(self._pipeline, self._question, threads))
        self._pieces = _pieces(self._pipeline, self._progress)
        return self._pieces

    @property
    def started(self) -> bool:
        """Whether the lookup has been made."""
        return self._progress is not None

    @property
    def status(self) -> StreamStatus:
        """What the lookup found. Raises `InputError` before it is made."""
        if self._progress is None:
            raise InputError("the stream has not started")
        question, _, found, subscription = self._progress.attempt
        return StreamStatus(found, bool(subscription and subscription.own), question.upstream.name)

    @property
    def result(self) -> Result:
        """The outcome. Raises `InputError` if the stream has not been read to its end."""
        if self._progress is None or self._progress.result is None:
            raise InputError(_NO_RESULT)
        return self._progress.result

    async def aclose(self) -> None:
        """Stop reading. The upstream call is cancelled unless others are reading it."""
        if self._pieces and self._progress:
            await self._pieces.aclose()
            self._progress.attempt.cancel()


async def _start(pipeline: AskPipeline, question: Question, threads: Executor | None = None) -> Attempt:
    loop = asyncio.get_running_loop()

    def start_in_thread() -> Attempt:
        caller_loop.set(loop)
        return pipeline.start(question._replace(options=question.options._replace(loop=loop)))

    started = loop.run_in_executor(threads, copy_context().run, start_in_thread)
    try:
        return await asyncio.shield(started)
    except asyncio.CancelledError:  # The thread goes on, and may still subscribe to a call.
        started.add_done_callback(_cancel_attempt)
        raise
    finally:
        del started  # It holds any exception, which holds this frame.


def _cancel_attempt(started: asyncio.Future[Attempt]) -> None:
    if not started.cancelled() and not started.exception():
        started.result().cancel()


async def _pieces(pipeline: AskPipeline, progress: AskProgress) -> AsyncGenerator[Any, None]:
    """This is `AskPipeline.pieces` for asyncio."""
    while True:
        attempt = progress.attempt
        delivered = False
        try:
            if attempt.subscription:
                async with aclosing(attempt.subscription.call.aread(attempt.question.options.streaming)) as pieces:
                    async for piece in pieces:
                        delivered = True
                        yield piece
            progress.result = pipeline.finish(attempt)
            break
        except Exception as error:
            question = pipeline.retry_or_raise(attempt, error, delivered)
        finally:
            attempt.cancel()
        progress.attempt = await _start(pipeline, question)
    if attempt.subscription is None:
        yield progress.result.answer
