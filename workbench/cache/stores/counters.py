"""The buffer for the lookup history and the counters. They are written in batches: a commit costs more than a hit."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from threading import Lock, RLock, Thread
from typing import NamedTuple

from workbench._core.fork import reset_in_child
from workbench.cache.scope import Owner
from workbench.errors import StoreError, warn_once
from workbench.tracing import Span

MINUTE = 60
HOUR = 3600
COUNTER_RETENTION = {MINUTE: 2 * 86_400, HOUR: 400 * 86_400}  # Seconds for which the counters of each step are kept.
STEPS_PER_DOUBLING = 4
ALL_TIME_COUNTERS = ("hit:exact", "hit:semantic", "saved:seconds", "saved:input_tokens", "saved:output_tokens")
_FLUSH_SIZE = 512
_FLUSH_SECONDS = 5.0

Counts = Mapping[str, float]


class Cost(NamedTuple):
    """What computing an answer took, which is also what a hit on it saves."""

    seconds: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0


class LookupRecord(NamedTuple):
    """One row of the history. A hit has a `tier`, and a miss has a `cause`."""

    time: float
    question: str
    tier: str | None
    cause: str | None
    entry: int | None
    seconds: float
    saved: Cost
    stages: tuple[Span, ...]
    owner: Owner | None


class CounterBatch(NamedTuple):
    """What one flush writes. `counts` are by minute, and `keep` is how many lookups the store should remember."""

    lookups: list[LookupRecord]
    counts: dict[int, dict[str, float]]
    keep: int

    def total(self, name: str) -> float:
        """Return a counter's sum over all minutes."""
        return sum(counts.get(name, 0) for counts in self.counts.values())


def latency_bucket(stage: str, seconds: float) -> str:
    """Return the name of the histogram bucket that counts this duration."""
    return f"time:{stage}:{round(math.log2(max(seconds, 1e-7)) * STEPS_PER_DOUBLING)}"


class CounterBuffer:
    """Collects lookups and counters, and hands them to `write` in batches."""

    def __init__(self, write: Callable[[CounterBatch], None]) -> None:
        self._write = write
        self._keep = 0
        self.reset_after_fork()
        reset_in_child(self)

    def reset_after_fork(self) -> None:
        """Start empty. What was buffered before a fork is the parent's to write."""
        self._lock = Lock()
        self._write_lock = RLock()
        self._lookups: list[LookupRecord] = []
        self._counts: list[tuple[float, Counts]] = []
        self._flush_started = False

    def record(self, lookup: LookupRecord, keep: int) -> None:
        """Buffer a lookup. A due flush runs in another thread, because the caller may be an event loop."""
        with self._lock:
            self._lookups.append(lookup)
            self._keep = keep
            due = len(self._lookups) >= _FLUSH_SIZE or lookup.time - self._lookups[0].time > _FLUSH_SECONDS
            if due and not self._flush_started:
                self._flush_started = True
                Thread(target=self.flush, name="workbench-history", daemon=True).start()

    def count(self, counts: Counts) -> None:
        """Buffer increments of named counters."""
        with self._lock:
            self._counts.append((time.time(), counts))

    def flush(self) -> None:
        """Write the buffer. Only statistics are at stake, so a failure is logged and not raised."""
        with self._write_lock:
            with self._lock:
                lookups = self._lookups
                counts = self._counts
                self._lookups = []
                self._counts = []
                self._flush_started = False
            try:
                if lookups or counts:
                    self._write(CounterBatch(lookups, _sum_by_minute(lookups, counts), self._keep))
            except StoreError as error:
                warn_once(f"lookups were not counted: {error}")


def _sum_by_minute(lookups: list[LookupRecord], others: list[tuple[float, Counts]]) -> dict[int, dict[str, float]]:
    minutes: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for lookup in lookups:
        counts = minutes[int(lookup.time // MINUTE) * MINUTE]
        counts[f"hit:{lookup.tier}" if lookup.tier else f"miss:{lookup.cause}"] += 1
        counts["saved:seconds"] += lookup.saved.seconds
        counts["saved:input_tokens"] += lookup.saved.input_tokens
        counts["saved:output_tokens"] += lookup.saved.output_tokens
        for stage in lookup.stages:
            counts[latency_bucket(stage.name, stage.seconds)] += 1
    for moment, other in others:
        for name, value in other.items():
            minutes[int(moment // MINUTE) * MINUTE][name] += value
    return dict(minutes)
