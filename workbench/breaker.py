"""A circuit breaker: stop calling what keeps failing, and try it again with one probe."""

from time import monotonic

from workbench.fork import fork_safe_lock


class Breaker:
    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._failures = 0
        self._opened: float | None = None

    def wait(self, rest: float) -> float:
        """0 if a call may go ahead, or else the seconds until one may. Each `rest` lets one probe through."""
        if self._opened is None:
            return 0.0
        with self._lock:
            if self._opened is None:
                return 0.0
            if (left := self._opened + rest - monotonic()) > 0:
                return left
            self._opened = monotonic()  # so a probe that never reports back costs only one more rest
            return 0.0

    def succeeded(self) -> None:
        with self._lock:
            self._failures, self._opened = 0, None

    def failed(self, most: int) -> None:
        with self._lock:
            self._failures += 1
            if self._failures >= most:
                self._opened = monotonic()

    @property
    def open(self) -> bool:
        return self._opened is not None
