"""Support for `os.fork`, which gunicorn, Celery and multiprocessing use.

A child process inherits all memory but only one thread. Whatever belonged to another thread, such as a held lock, a
running event loop or a call in progress, has to be replaced in the child.
"""

import os
import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any, Protocol


class ForkAware(Protocol):
    """An object with state that a child process must not inherit."""

    def reset_after_fork(self) -> None:
        """Discard the state of the parent's other threads."""


_objects = weakref.WeakSet[ForkAware]()
_locks = weakref.WeakSet[Any]()


def register_hooks(**hooks: Callable[[], None]) -> None:
    """Call `os.register_at_fork` with these hooks, on the systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**hooks)


def reset_in_child(owner: ForkAware) -> None:
    """Call `owner.reset_after_fork` in every child process, for as long as `owner` exists."""
    _objects.add(owner)


def fork_safe_lock() -> threading.Lock:
    """Return a lock that is free in a child process, even if a thread of the parent held it."""
    lock = threading.Lock()
    _locks.add(lock)
    return lock


def _reset_child() -> None:
    for lock in list(_locks):
        lock._at_fork_reinit()
    for owner in list(_objects):
        owner.reset_after_fork()
    # GNU OpenMP would wait for ever for the worker threads of the parent.
    for module, function in (("faiss", "omp_set_num_threads"), ("torch", "set_num_threads")):
        if set_threads := getattr(sys.modules.get(module), function, None):
            set_threads(1)


register_hooks(after_in_child=_reset_child)
