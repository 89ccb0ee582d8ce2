"""Progress for any wait that turns out to be long. It goes to standard error, unless a face takes it."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

T = TypeVar("T")

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)


class _Lines(io.TextIOBase):
    """Hands each state of a bar to a listener."""

    def __init__(self, listener: Callable[[str], None]) -> None:
        self._listener = listener

    def write(self, text: str) -> int:
        if line := text.strip():
            self._listener(line)
        return len(text)


@contextmanager
def reporting(listener: Callable[[str], None]) -> Iterator[None]:
    """Within the block, give progress to `listener`, one line at a time."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def announce(text: str) -> None:
    """For a wait whose length is unknown."""
    (_listener.get() or (lambda line: print(line, file=sys.stderr, flush=True)))(text)


def bar_class(doing: str) -> Any:
    """A tqdm that appears once it has taken a second, for libraries that make their own bars."""
    from tqdm import tqdm

    listener = _listener.get()
    options = {"desc": doing, "delay": 1, "leave": False, "position": 0}  # a notebook cannot move the cursor up
    if listener:
        options |= {"file": _Lines(listener), "mininterval": 0.3, "ncols": len(doing) + 60, "ascii": "░█"}

    class Bar(tqdm):  # type: ignore[misc]
        def __init__(self, *given: Any, name: str | None = None, **theirs: Any) -> None:
            super().__init__(*given, **theirs | options)

    return Bar


def progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterable[T]:
    """The same items, with a bar, or with the time so far if their number is unknown."""
    shape = None if total or isinstance(items, Sized) else "{desc}: {elapsed}"
    return cast("Iterable[T]", bar_class(doing)(items, total=total, unit="", bar_format=shape))
