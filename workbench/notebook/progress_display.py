"""What a cell shows while it works."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Lock, Thread
from typing import Any

from IPython.core.getipython import get_ipython

from workbench._core.progress import reporting
from workbench.notebook.display import note, show

_SILENCE = 2.0  # seconds


class _Line:
    def __init__(self) -> None:
        self._started = self._heard = time.monotonic()
        self._last, self._lock, self._over = "", Lock(), Event()
        self._handle: Any = None

    def _draw(self, text: str) -> None:
        with self._lock:
            if not self._over.is_set():
                self._handle = show(note(text), self._handle)

    def say(self, text: str) -> None:
        self._heard, self._last = time.monotonic(), text
        self._draw(text)

    def count(self) -> None:
        while not self._over.wait(1):
            if (now := time.monotonic()) - self._heard >= _SILENCE:
                self._draw(f"Working for {now - self._started:.0f} s{self._last and ' · '}{self._last}")

    def clear(self) -> None:
        self._over.set()
        with self._lock:
            if self._handle:
                show({"text/html": "", "text/plain": ""}, self._handle)


@contextmanager
def showing_progress() -> Iterator[None]:
    """One quiet line, which counts the seconds where the work reports nothing, and is gone when the block ends."""
    line = _Line()
    try:
        if hasattr(get_ipython(), "kernel"):  # a terminal cannot redraw the line
            Thread(target=copy_context().run, args=(line.count,), daemon=True).start()
        with reporting(line.say):
            yield
    finally:
        line.clear()
