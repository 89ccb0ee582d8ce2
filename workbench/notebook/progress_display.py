"""The progress line that a cell shows while a magic runs."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event, Lock, Thread
from typing import Any

from workbench._core.progress import reporting
from workbench.notebook import display

# After this many seconds without a progress message, the line shows the elapsed time.
_SILENT_SECONDS = 2.0


class _ProgressLine:
    """One line of output that is updated in place."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._last_message_time = self._started
        self._last_message = ""
        self._lock = Lock()
        self._finished = Event()
        self._handle: Any = None

    def _draw(self, text: str) -> None:
        with self._lock:
            if not self._finished.is_set():
                self._handle = display.show(display.note(text), self._handle)

    def report(self, text: str) -> None:
        """Show a progress message."""
        self._last_message_time = time.monotonic()
        self._last_message = text
        self._draw(text)

    def show_elapsed_time(self) -> None:
        """Show the elapsed time each second while no message arrives. Blocks until `clear` is called."""
        while not self._finished.wait(1):
            now = time.monotonic()
            if now - self._last_message_time >= _SILENT_SECONDS:
                self._draw(display.dotted(f"Working for {now - self._started:.0f} s", self._last_message))

    def clear(self) -> None:
        """Remove the line, and ignore later messages."""
        self._finished.set()
        with self._lock:
            if self._handle:
                display.show({"text/html": "", "text/plain": ""}, self._handle)


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the block's progress messages, or else its elapsed time, in one line that is removed at the end."""
    line = _ProgressLine()
    try:
        if display.can_redraw():
            Thread(target=copy_context().run, args=(line.show_elapsed_time,), daemon=True).start()
        with reporting(line.report):
            yield
    finally:
        line.clear()
