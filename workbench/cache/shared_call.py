"""One upstream call whose answer any number of threads and tasks can read while it is streamed."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator, Iterator
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import ContextVar, copy_context
from threading import RLock, Thread
from typing import Any

from workbench.cache.result import Result
from workbench.errors import ModelError

_inside_answer_function: ContextVar[bool] = ContextVar("inside_answer_function", default=False)


class CallCancelled(ModelError):
    """The call was stopped from outside, so a caller that still waits may make another."""

    def __init__(self, message: str = "the shared call was stopped before the answer was finished") -> None:
        super().__init__(message)


def inside_answer_function() -> bool:
    """Return whether an answer function is asking the cache. It must never wait for a call, which may be its own."""
    return _inside_answer_function.get()


def _new_signal() -> Future[Any]:
    future = Future[Any]()
    future.set_running_or_notify_cancel()  # A waiter that is cancelled then cannot cancel it for the others.
    return future


class SharedCall:
    """Buffers the pieces of an answer for its subscribers. The call is cancelled when the last one leaves.

    It runs either as a task on an event loop, or as a generator that the first subscriber advances. A generator keeps
    the user's function in the user's own thread.

    Args:
        on_end: Is called once, before any subscriber learns the outcome.
    """

    def __init__(self, on_end: Callable[[], None]) -> None:
        self.pieces: list[Any] = []
        self.subscribers = 1
        self._on_end = on_end
        self._lock = RLock()
        self._outcome = _new_signal()  # It holds a `Result` or an exception.
        self._changed = _new_signal()
        self._task: Future[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._generator: Generator[Any, None, Result] | None = None
        self._advancing = False
        self._will_finish = False
        self._context = copy_context()
        self._context.run(_inside_answer_function.set, True)

    def run_as_task(
        self, run: Callable[[Callable[[Any], None]], Coroutine[Any, Any, Result]], loop: asyncio.AbstractEventLoop
    ) -> None:
        """Start `run` on an event loop. It gets a function to which it hands each piece."""

        async def run_to_end() -> None:
            try:
                self._end(await run(self._add))
            except Exception as error:
                self._end(error)
            except (KeyboardInterrupt, SystemExit):  # They would end a loop that others need.
                self._end(CallCancelled())

        self._loop = loop
        try:
            self._task = self._context.run(asyncio.run_coroutine_threadsafe, run_to_end(), loop)
        except RuntimeError:  # The loop is closed.
            self._end(CallCancelled())
        else:
            self._task.add_done_callback(self._task_done)

    def _task_done(self, _: object) -> None:
        self._task = None
        self._end(CallCancelled())

    def run_as_generator(self, generator: Generator[Any, None, Result], read_to_end: bool) -> None:
        """Let the first subscriber advance the call. Unless it will `read_to_end`, a thread helps once others join."""
        self._generator = generator
        self._will_finish = read_to_end

    def join(self, blocking: bool) -> bool:
        """Add a subscriber. Return False if the call has ended, or if the wait could never end."""
        if _inside_answer_function.get() or (self._loop and not self._loop.is_running()):
            return False
        if blocking and self._loop and self._loop is asyncio._get_running_loop():
            return False
        with self._lock:
            if not self.subscribers or self._outcome.done():
                return False
            self.subscribers += 1
        self.ensure_progress()
        return True

    def ensure_progress(self) -> None:
        """Let the call go on however slowly its first subscriber reads, because somebody else is waiting."""
        with self._lock:
            if self._generator and not self._will_finish:
                self._will_finish = True
                Thread(target=self._context.copy().run, args=(self._advance_to_end,), daemon=True).start()

    def leave(self) -> None:
        """Remove a subscriber, and cancel the call if it was the last."""
        with self._lock:
            self.subscribers -= 1
            if self.subscribers or self._outcome.done():
                return
            idle = not self._advancing
        self._end(CallCancelled())
        if task := self._task:
            task.cancel()
        elif self._generator and idle:
            self._generator.close()

    def read(self, first: bool, streaming: bool) -> Iterator[Any]:
        """Yield all pieces from the start. Without `streaming`, yield nothing and only wait for the end."""
        position = 0
        while True:
            changed = self._changed
            done = self._outcome.done()
            new_pieces = self.pieces[position:] if streaming else []
            position += len(new_pieces)
            yield from new_pieces
            if done:
                return
            if not new_pieces and not (first and self._advance()):
                (changed if streaming or first else self._outcome).result()

    async def aread(self, streaming: bool) -> AsyncGenerator[Any, None]:
        """Do `read` without blocking the event loop."""
        position = 0
        while True:
            changed = self._changed
            done = self._outcome.done()
            for piece in self.pieces[position:] if streaming else ():
                position += 1
                yield piece
            if done:
                return
            if not (streaming and changed.done()):
                await asyncio.wrap_future(changed if streaming else self._outcome)

    def wait(self, known: int, seconds: float) -> bool:
        """Wait at most `seconds` for more than `known` pieces. Return whether the call has ended."""
        changed = self._changed
        if len(self.pieces) <= known and not self._outcome.done():
            wait([changed], seconds)
        return self._outcome.done()

    def result(self) -> Result:
        """Wait for the end, and return the result or raise what the call raised."""
        outcome: Result | Exception = self._outcome.result()
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def _advance(self) -> bool:
        """Take one piece from the generator. Return False if there is none, or if another thread is doing so."""
        with self._lock:
            if not self._generator or self._advancing or self._outcome.done():
                return False
            self._advancing = True
        token = _inside_answer_function.set(True)
        try:
            self.pieces.append(next(self._generator))
        except StopIteration as end:
            self._end(end.value)
        except Exception as error:
            self._end(error)
        except BaseException:
            self._end(CallCancelled())
            raise
        finally:
            _inside_answer_function.reset(token)
            with self._lock:
                self._advancing = False
                deserted = not self.subscribers
            if deserted:
                self._generator.close()
            self._notify()
        return True

    def _advance_to_end(self) -> None:
        with suppress(KeyboardInterrupt, SystemExit):
            for _ in self.read(first=True, streaming=False):
                pass

    def _add(self, piece: Any) -> None:
        self.pieces.append(piece)
        self._notify()

    def _notify(self) -> None:
        with self._lock:
            changed = self._changed
            self._changed = _new_signal()
        changed.set_result(None)

    def _end(self, outcome: Result | Exception) -> None:
        with self._lock:
            if self._outcome.done():
                return
            self._on_end()
            self._on_end = lambda: None  # It refers back to this object, and a cycle would delay freeing both.
            self._outcome.set_result(outcome)
        self._notify()


class Subscription:
    """One caller's interest in a shared call.

    Attributes:
        first: Whether this caller started the call in this process.
        own: Whether the call asks the upstream for this caller, and does not only repeat another's answer.
        similarity: That of this caller's question to the call's question.
    """

    def __init__(self, call: SharedCall, *, first: bool, own: bool, similarity: float = 1.0) -> None:
        self.call = call
        self.first = first
        self.own = own
        self.similarity = similarity
        self._active = [True]

    def cancel(self) -> None:
        """Leave the call. Only the first use has an effect."""
        with suppress(IndexError):
            self._active.pop()
            self.call.leave()
