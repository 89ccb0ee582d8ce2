"""One answer on its way, and the askers who share it."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from threading import RLock, Thread
from typing import Any

from workbench.cache.result import Result
from workbench.errors import ModelError

_answering: ContextVar[bool] = ContextVar("answering", default=False)


class Abandoned(ModelError):
    """The call was stopped from outside, so whoever still waits may make another."""

    def __init__(self) -> None:
        super().__init__("the call that this asker shared was stopped before the answer was finished")


def is_answering() -> bool:
    """An answer function that asks the cache in turn never waits for another call: it might be its own."""
    return _answering.get()


def _signal() -> Future[Any]:
    future = Future[Any]()
    future.set_running_or_notify_cancel()  # so that a waiter who is cancelled cannot cancel it for the rest
    return future


class Flight:
    """Either a task pushes the pieces, or the first asker pulls them, so that its function runs in its own thread.

    `over` is called once, before any asker learns the outcome.
    """

    def __init__(self, over: Callable[[], None]) -> None:
        self.pieces: list[Any] = []
        self._over, self._lock = over, RLock()
        self.askers = 1
        self._outcome, self._news = _signal(), _signal()  # the outcome is a `Result` or an exception
        self._task: Future[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._source: Generator[Any, None, Result] | None = None
        self._context = copy_context()
        self._context.run(_answering.set, True)
        self._pulling = self._driven = False

    def push(self, run: Callable[[Callable[[Any], None]], Coroutine[Any, Any, Result]], loop: Any) -> None:
        """`run` gets a function to hand each piece to."""

        async def fly() -> None:
            try:
                self._end(await run(self._add))
            except Exception as error:
                self._end(error)
            except (KeyboardInterrupt, SystemExit):  # they would end a loop that others need
                self._end(Abandoned())

        self._loop = loop
        try:
            self._task = self._context.run(asyncio.run_coroutine_threadsafe, fly(), loop)
        except RuntimeError:  # the loop has closed
            self._end(Abandoned())
        else:
            self._task.add_done_callback(self._landed)

    def _landed(self, _: object) -> None:
        self._task = None
        self._end(Abandoned())

    def pull(self, source: Generator[Any, None, Result], to_the_end: bool) -> None:
        """Unless the first asker is sure to read `to_the_end`, a thread takes over as soon as another one joins."""
        self._source, self._driven = source, to_the_end

    def join(self, blocking: bool) -> bool:
        """False if it is too late, or if the wait could never end."""
        if _answering.get() or (self._loop and not self._loop.is_running()):
            return False
        if blocking and self._loop and self._loop is asyncio._get_running_loop():
            return False
        with self._lock:
            if not self.askers or self._outcome.done():
                return False
            self.askers += 1
        self.drive()
        return True

    def drive(self) -> None:
        """Someone is waiting, so it goes on however slowly the first asker reads."""
        with self._lock:
            if self._source and not self._driven:
                self._driven = True
                Thread(target=self._context.copy().run, args=(self._pump,), daemon=True).start()

    def leave(self) -> None:
        """The last one to leave cancels the call."""
        with self._lock:
            self.askers -= 1
            if self.askers or self._outcome.done():
                return
            idle = not self._pulling
        self._end(Abandoned())
        if task := self._task:
            task.cancel()
        elif self._source and idle:
            self._source.close()

    def read(self, first: bool, whole: bool) -> Iterator[Any]:
        """What has come so far, then the rest. With `whole`, it only waits for the end."""
        at = 0
        while True:
            news, done = self._news, self._outcome.done()
            fresh = [] if whole else self.pieces[at:]
            at += len(fresh)
            yield from fresh
            if done:
                return
            if not fresh and not (first and self._advance()):
                (self._outcome if whole and not first else news).result()

    async def aread(self, whole: bool) -> AsyncGenerator[Any, None]:
        at = 0
        while True:
            news, done = self._news, self._outcome.done()
            for piece in () if whole else self.pieces[at:]:
                at += 1
                yield piece
            if done:
                return
            if whole or not news.done():
                await asyncio.wrap_future(self._outcome if whole else news)

    def wait(self, known: int, seconds: float) -> bool:
        """For more than `known` pieces, or the end. True at the end."""
        news = self._news
        if len(self.pieces) <= known and not self._outcome.done():
            wait([news], seconds)
        return self._outcome.done()

    def result(self) -> Result:
        outcome: Result | Exception = self._outcome.result()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _advance(self) -> bool:
        """Pull one piece, unless someone else is doing so."""
        with self._lock:
            if not self._source or self._pulling or self._outcome.done():
                return False
            self._pulling = True
        token = _answering.set(True)
        try:
            self.pieces.append(next(self._source))
        except StopIteration as end:
            self._end(end.value)
        except Exception as error:
            self._end(error)
        except BaseException:
            self._end(Abandoned())
            raise
        finally:
            _answering.reset(token)
            with self._lock:
                self._pulling, deserted = False, not self.askers
            if deserted:
                self._source.close()
            self._tell()
        return True

    def _pump(self) -> None:
        with suppress(KeyboardInterrupt, SystemExit):
            for _ in self.read(first=True, whole=True):
                pass

    def _add(self, piece: Any) -> None:
        self.pieces.append(piece)
        self._tell()

    def _tell(self) -> None:
        with self._lock:
            news, self._news = self._news, _signal()
        news.set_result(None)

    def _end(self, outcome: Result | Exception) -> None:
        with self._lock:
            if self._outcome.done():
                return
            self._over()
            self._over = lambda: None  # it refers back to this, and a cycle would wait for a full collection
            self._outcome.set_result(outcome)
        self._tell()
