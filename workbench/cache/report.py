"""A cache's figures over time, and the alerts that they raise."""

import time
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from workbench.cache.stores.base import Store
from workbench.cache.stores.counters import COUNTER_RETENTION, HOUR, MINUTE, STEPS_PER_DOUBLING, Cost
from workbench.config.root import Config
from workbench.errors import InputError

TIERS = ("exact", "semantic", "joined")
STAGES = ("exact", "embed", "search", "decide", "answer")
_STEPS = (MINUTE, 5 * MINUTE, 15 * MINUTE, HOUR, 6 * HOUR, 24 * HOUR, 7 * 24 * HOUR)
_MOST_PERIODS = 120


class Rate(NamedTuple):
    """A share or a mean `of` a number of cases. Without any cases, `value` is None and not zero."""

    value: float | None
    of: int


class Latency(NamedTuple):
    """How often a stage was `timed`, and its median and 95th percentile in seconds, to within 10%."""

    timed: int
    median: float
    p95: float


@dataclass(frozen=True, repr=False)
class Report:
    """A cache's figures for a span of time.

    Attributes:
        since: The start of the span, as a Unix time.
        step: The length of one period in seconds.
        periods: The counters of each period, by its start.
        counts: The sum of the counters over all periods.
        entries: The number of live entries now.
        confidence: The mean confidence of the entries that have one.
        config: The settings, which hold the prices and the limits for alerts.
        troubles: The faults that this process has at the moment.
    """

    since: float
    step: int
    periods: dict[int, Counter[str]]
    counts: Counter[str]
    entries: int
    confidence: Rate
    config: Config
    troubles: tuple[str, ...]

    def _under(self, prefix: str) -> dict[str, int]:
        counters = self.counts.most_common()
        return {name.removeprefix(prefix): int(count) for name, count in counters if name.startswith(prefix)}

    def _rate(self, bad: str, good: str) -> Rate:
        total = int(self.counts[bad] + self.counts[good])
        return Rate(self.counts[bad] / total if total else None, total)

    @property
    def hits(self) -> dict[str, int]:
        """The number of hits in each tier."""
        return {tier: int(self.counts[f"hit:{tier}"]) for tier in TIERS}

    @property
    def misses(self) -> dict[str, int]:
        """The number of misses for each cause, the most common first."""
        return self._under("miss:")

    @property
    def lookups(self) -> int:
        """The number of hits and misses."""
        return sum(self.hits.values()) + sum(self.misses.values())

    @property
    def stale(self) -> int:
        """The number of outdated answers that were served while they were refreshed."""
        return int(self.counts["stale"])

    @property
    def saved(self) -> Cost:
        """The time and the tokens that hits saved."""
        seconds, *tokens = (self.counts[f"saved:{name}"] for name in Cost._fields)
        return Cost(seconds, *map(int, tokens))

    @property
    def dollars(self) -> float:
        """The price of the saved tokens."""
        return self.config.chat.price(*self.saved[1:])

    @property
    def wrong_hits(self) -> Rate:
        """The share of rated hits that were wrong."""
        return self._rate("rated:wrong", "rated:right")

    @property
    def drifted(self) -> Rate:
        """The share of audited answers that differed from a fresh answer."""
        return self._rate("audit:drifted", "audit:agreed")

    @property
    def latency(self) -> dict[str, Latency]:
        """The latency of each stage that ran."""
        stages = {stage: self._under(f"time:{stage}:") for stage in STAGES}
        return {
            stage: Latency(sum(counts.values()), _quantile(counts, 0.5), _quantile(counts, 0.95))
            for stage, counts in stages.items()
            if counts
        }

    @property
    def alerts(self) -> dict[str, str]:
        """A message for each limit that is exceeded and for each fault, by name."""
        limits = self.config.cache.alerts
        found = {f"fault {number}": text for number, text in enumerate(self.troubles, 1)}
        for name, (value, of), limit, what in (
            ("wrong_hits", self.wrong_hits, limits.wrong_hits, "rated hits were wrong"),
            ("drifted", self.drifted, limits.drifted, "audited answers had drifted"),
        ):
            if value is not None and value > limit:
                found[name] = f"{value * of:,.0f} of {of:,} {what} ({value:.1%}; the limit is {limit * 100:g}%)"
        if self.confidence.value is not None and self.confidence.value < limits.confidence:
            mean, of = self.confidence
            found["confidence"] = (
                f"the {of:,} rated entries have a mean confidence of {mean:.2f} (the limit is {limits.confidence:g})"
            )
        return found

    def __repr__(self) -> str:
        return f"<Report: {sum(self.hits.values()):,} hits in {self.lookups:,} lookups, {len(self.alerts)} alerts>"


def _quantile(counts: dict[str, int], share: float) -> float:
    left = share * sum(counts.values())
    for bucket in sorted(counts, key=int):
        if (left := left - counts[bucket]) <= 0:
            break
    return float(2 ** (int(bucket) / STEPS_PER_DOUBLING))


def report(store: Store, config: Config, hours: float, troubles: list[str]) -> Report:
    """Read the figures of the last `hours`. Raises `InputError` if the counters do not reach that far back."""
    if not (isinstance(hours, int | float) and 0 < hours * HOUR <= COUNTER_RETENTION[HOUR]):
        raise InputError(f"hours should be above 0 and at most {COUNTER_RETENTION[HOUR] // HOUR:,}, not {hours!r}")
    now = time.time()
    span = hours * HOUR
    step = next(step for step in _STEPS if span / step <= _MOST_PERIODS)
    periods = {start: Counter[str]() for start in range(int((now - span) // step) * step, int(now) + 1, step)}
    total = Counter[str]()
    for start, counts in store.counts(MINUTE if step < HOUR else HOUR, now - span).items():
        periods.setdefault(start - start % step, Counter()).update(counts)
        total.update(counts)
    rated, summed = store.confidence(now)
    confidence = Rate(summed / rated if rated else None, rated)
    return Report(now - span, step, periods, total, store.totals(now).entries, confidence, config, tuple(troubles))
