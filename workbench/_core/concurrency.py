"""Threads: calls under a time limit, objects that are loaded only once, and a parallel map."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from threading import Event, Thread
from time import monotonic
from typing import Any, Generic, TypeVar

from workbench._core.fork import fork_safe_lock

T = TypeVar("T")
U = TypeVar("U")

_POLL_SECONDS = 0.1
_enclosing_jobs: ContextVar[tuple["Job[Any]", ...]] = ContextVar("enclosing_jobs", default=())


class Job(Generic[T]):
    """A call that starts at once in its own thread, with a time limit of `seconds`.

    Python cannot stop a thread, so a late call keeps running. It is a daemon, and does not delay the program's exit.
    """

    def __init__(self, call: Callable[[], T], seconds: float) -> None:
        self.deadline = monotonic() + seconds
        self.pauses = 0  # The number of `time_limit_paused` blocks that the call is in.
        self._seconds = seconds
        self._done = Event()
        self._error: BaseException | None = None
        Thread(target=copy_context().run, args=(self._run, call), daemon=True, name="workbench-job").start()

    def _run(self, call: Callable[[], T]) -> None:
        _enclosing_jobs.set((*_enclosing_jobs.get(), self))
        try:
            self._value = call()
        except BaseException as error:
            self._error = error
        self._done.set()

    def result(self) -> T:
        """Wait for the call and return its result. Raise its exception, or `TimeoutError` after the time limit."""
        while not self._done.wait(_POLL_SECONDS if self.pauses else max(0.0, self.deadline - monotonic())):
            if not self.pauses and monotonic() >= self.deadline:
                raise TimeoutError(f"no answer within {self._seconds:g} s")
        if self._error:
            raise self._error
        return self._value


@contextmanager
def time_limit_paused() -> Iterator[None]:
    """Stop the clock of every enclosing `Job`. This is for work that is done once, such as a download or indexing."""
    jobs = _enclosing_jobs.get()
    started = monotonic()
    for job in jobs:
        job.pauses += 1
    try:
        yield
    finally:
        for job in jobs:
            job.deadline += monotonic() - started
            job.pauses -= 1


def loaded_once(load: Callable[[T], U]) -> Callable[[T], U]:
    """Memoise a slow function of one argument. Concurrent callers wait for one load, with their time limits paused."""
    loaded: dict[T, U] = {}
    lock = fork_safe_lock()

    def get(key: T) -> U:
        if key not in loaded:
            with time_limit_paused(), lock:
                if key not in loaded:
                    loaded[key] = load(key)
        return loaded[key]

    return get


def once_per_process(create: Callable[[T], U]) -> Callable[[T], U]:
    """Memoise as `loaded_once` does, but anew in a forked child. This is for thread pools, event loops and clients.

    The child keeps the parent's objects alive, because finalising them would close what the parent still uses.
    """
    created: Callable[[tuple[int, T]], U] = loaded_once(lambda process_and_key: create(process_and_key[1]))
    return lambda key: created((os.getpid(), key))


@once_per_process
def _thread_pool(name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), name)


def parallel_map(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """Apply a function to each item on a shared thread pool, and return the results in order.

    This is for short calls into a library that releases the GIL. `function` must not call `parallel_map` itself,
    because the pool could then deadlock.
    """
    if len(items) < 2:
        return list(map(function, items))
    pool = _thread_pool("workbench-core")
    futures = [pool.submit(copy_context().run, function, item) for item in items]
    return [future.result() for future in futures]
