"""Calls that run side by side, each under a time limit."""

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

_GLANCE = 0.1
_enclosing: ContextVar[tuple["Job[Any]", ...]] = ContextVar("jobs", default=())


class Job(Generic[T]):
    """Starts at once. Python cannot stop a thread, so a call that is late is left behind and cannot delay an exit."""

    def __init__(self, call: Callable[[], T], seconds: float) -> None:
        self.deadline, self.pauses = monotonic() + seconds, 0
        self._seconds, self._done = seconds, Event()
        self._error: BaseException | None = None
        Thread(target=copy_context().run, args=(self._run, call), daemon=True, name="workbench-job").start()

    def _run(self, call: Callable[[], T]) -> None:
        _enclosing.set((*_enclosing.get(), self))
        try:
            self._value = call()
        except BaseException as error:
            self._error = error
        self._done.set()

    def result(self) -> T:
        """What the call returned. Raises what it raised, or `TimeoutError`."""
        while not self._done.wait(_GLANCE if self.pauses else max(0.0, self.deadline - monotonic())):
            if not self.pauses and monotonic() >= self.deadline:
                raise TimeoutError(f"no answer within {self._seconds:g} s")
        if self._error:
            raise self._error
        return self._value


@contextmanager
def time_limit_paused() -> Iterator[None]:
    """Work that is done once, such as a download or indexing, does not count against a time limit."""
    jobs, started = _enclosing.get(), monotonic()
    for job in jobs:
        job.pauses += 1
    try:
        yield
    finally:
        for job in jobs:
            job.deadline += monotonic() - started
            job.pauses -= 1


def loaded_once(load: Callable[[T], U]) -> Callable[[T], U]:
    """Remembers what it loaded. Threads that ask at the same time wait for one load, and that wait is unhurried."""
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
    """Like `loaded_once`, for what a forked child cannot use: thread pools, event loops and network clients.

    The child keeps the parent's objects alive, because finalising them would close what the parent still uses.
    """
    created: Callable[[tuple[int, T]], U] = loaded_once(lambda process_and_key: create(process_and_key[1]))
    return lambda key: created((os.getpid(), key))


@once_per_process
def _pool(name: str) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), name)


def parallel_map(function: Callable[[T], U], items: Sequence[T]) -> list[U]:
    """For short calls into a library that releases the GIL. `function` must not call this in turn."""
    if len(items) < 2:
        return list(map(function, items))
    pool = _pool("workbench-core")
    futures = [pool.submit(copy_context().run, function, item) for item in items]
    return [future.result() for future in futures]
