"""Progress bars and status lines for long waits. They go to standard error, unless a listener is set."""

import io
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

T = TypeVar("T")

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("progress", default=None)


class _ListenerStream(io.TextIOBase):
    """A text stream that passes each state of a progress bar to a listener."""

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
    """Show a status line, such as one before a wait of unknown length."""
    if listener := _listener.get():
        listener(text)
    else:
        print(text, file=sys.stderr, flush=True)


def bar_class(description: str) -> Any:
    """Return a tqdm class whose bars appear only after a second. Libraries that make their own bars can be given it."""
    from tqdm import tqdm

    # The position is fixed, because a notebook cannot move the cursor up.
    options = {"desc": description, "delay": 1, "leave": False, "position": 0}
    if listener := _listener.get():
        width = len(description) + 60
        options |= {"file": _ListenerStream(listener), "mininterval": 0.3, "ncols": width, "ascii": "░█"}

    class DelayedBar(tqdm):  # type: ignore[misc]
        # The hub client passes `name`, which tqdm does not take.
        def __init__(self, *args: Any, name: str | None = None, **kwargs: Any) -> None:
            super().__init__(*args, **kwargs | options)

    return DelayedBar


def progress(items: Iterable[T], description: str, total: int | None = None) -> Iterable[T]:
    """Iterate over the items with a progress bar. If their number is unknown, only the elapsed time is shown."""
    bar_format = None if total or isinstance(items, Sized) else "{desc}: {elapsed}"
    return cast("Iterable[T]", bar_class(description)(items, total=total, unit="", bar_format=bar_format))
