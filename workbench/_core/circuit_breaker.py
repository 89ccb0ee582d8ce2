"""Circuit breakers: stop calling what keeps failing, and try it again later with one probe."""

from time import monotonic

from workbench._core.fork import fork_safe_lock

_MAX_BREAKERS = 1024


class Breaker:
    """A circuit breaker. It opens after several failures in a row, and closes at the next success."""

    def __init__(self) -> None:
        self._lock = fork_safe_lock()
        self._failures = 0
        self._opened_at: float | None = None

    def wait(self, cooldown: float) -> float:
        """Return 0 if a call may go ahead, or else the seconds until one may. This never blocks.

        While the breaker is open, it lets one probe through every `cooldown` seconds.
        """
        if self._opened_at is None:
            return 0.0
        with self._lock:
            if self._opened_at is None:
                return 0.0
            if (remaining := self._opened_at + cooldown - monotonic()) > 0:
                return remaining
            self._opened_at = monotonic()  # A probe that never reports back then costs only one more cooldown.
            return 0.0

    def succeeded(self) -> None:
        """Record a success, which closes the breaker."""
        with self._lock:
            self._failures = 0
            self._opened_at = None

    def failed(self, limit: int) -> None:
        """Record a failure. The breaker opens at `limit` failures in a row."""
        with self._lock:
            self._failures += 1
            if self._failures >= limit:
                self._opened_at = monotonic()

    @property
    def open(self) -> bool:
        """Whether calls are being held back."""
        return self._opened_at is not None


class BreakerRegistry:
    """Circuit breakers by name. The names may come from clients, so closed breakers are dropped when there are many."""

    def __init__(self) -> None:
        self._breakers: dict[str, Breaker] = {}

    def get(self, name: str) -> Breaker:
        """Return the breaker of this name, which is created on first use."""
        if len(self._breakers) > _MAX_BREAKERS:
            self._breakers = {name: self._breakers[name] for name in self.open_names()}
        return self._breakers.setdefault(name, Breaker())

    def open_names(self) -> list[str]:
        """Return the names of the breakers that are open."""
        return [name for name, breaker in list(self._breakers.items()) if breaker.open]
