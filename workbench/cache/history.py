"""Lookups and counts on their way to a store. They are written together, since a commit costs more than a hit."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from threading import Lock, RLock, Thread
from typing import NamedTuple

from workbench.errors import StoreError, warn_once
from workbench.tracing import Span

MINUTE, HOUR = 60, 3600
KEPT = {MINUTE: 2 * 86_400, HOUR: 400 * 86_400}  # how long the counts of each step stay
STEPS_PER_DOUBLING = 4
SUMS = ("hit:exact", "hit:semantic", "saved:seconds", "saved:input_tokens", "saved:output_tokens")  # kept for all time
_FLUSH_AT = 512
_FLUSH_AFTER = 5.0

Counts = Mapping[str, float]


class Cost(NamedTuple):
    """What computing an answer took, and so what a hit on it saves."""

    seconds: float = 0.0
    input_tokens: int = 0
    output_tokens: int = 0


class Lookup(NamedTuple):
    """One line of the history. `tier` is None for a miss, which has a `cause`."""

    time: float
    question: str
    tier: str | None
    cause: str | None
    entry: int | None
    seconds: float
    saved: Cost
    stages: tuple[Span, ...]


class Batch(NamedTuple):
    """`counts` are by minute. `keep` is how many lookups the store should remember."""

    lookups: list[Lookup]
    counts: dict[int, dict[str, float]]
    keep: int

    def total(self, name: str) -> float:
        return sum(counts.get(name, 0) for counts in self.counts.values())


def timing(stage: str, seconds: float) -> str:
    """The name under which a duration is counted."""
    return f"time:{stage}:{round(math.log2(max(seconds, 1e-7)) * STEPS_PER_DOUBLING)}"


class History:
    def __init__(self, write: Callable[[Batch], None]) -> None:
        self._write, self._lock, self._writing = write, Lock(), RLock()
        self._lookups: list[Lookup] = []
        self._counts: list[tuple[float, Counts]] = []
        self._keep, self._due = 0, False

    def record(self, lookup: Lookup, keep: int) -> None:
        with self._lock:
            self._lookups.append(lookup)
            self._keep = keep
            due = len(self._lookups) >= _FLUSH_AT or lookup.time - self._lookups[0].time > _FLUSH_AFTER
            if due and not self._due:  # the store may be busy, and the caller an event loop
                self._due = True
                Thread(target=self.flush, name="workbench-history", daemon=True).start()

    def count(self, counts: Counts) -> None:
        with self._lock:
            self._counts.append((time.time(), counts))

    def flush(self) -> None:
        """Only counts are at stake, so a failure is logged and no more."""
        with self._writing:
            with self._lock:
                lookups, counts, self._lookups, self._counts, self._due = self._lookups, self._counts, [], [], False
            try:
                if lookups or counts:
                    self._write(Batch(lookups, _summed(lookups, counts), self._keep))
            except StoreError as error:
                warn_once(f"lookups were not counted: {error}")


def _summed(lookups: list[Lookup], others: list[tuple[float, Counts]]) -> dict[int, dict[str, float]]:
    minutes: dict[int, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for lookup in lookups:
        counts = minutes[int(lookup.time // MINUTE) * MINUTE]
        counts[f"hit:{lookup.tier}" if lookup.tier else f"miss:{lookup.cause}"] += 1
        counts["saved:seconds"] += lookup.saved.seconds
        counts["saved:input_tokens"] += lookup.saved.input_tokens
        counts["saved:output_tokens"] += lookup.saved.output_tokens
        for stage in lookup.stages:
            counts[timing(stage.name, stage.seconds)] += 1
    for moment, other in others:
        for name, value in other.items():
            minutes[int(moment // MINUTE) * MINUTE][name] += value
    return dict(minutes)
