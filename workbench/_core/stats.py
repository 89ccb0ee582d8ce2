"""95% intervals for shares and means."""

import math
from collections.abc import Sequence

import numpy as np

Z = 1.96


def wilson_interval(hits: float, count: int) -> tuple[float, float]:
    """It holds up near 0% and 100%."""
    share = hits / count
    middle, spread = share + Z**2 / 2 / count, Z * math.sqrt(share * (1 - share) / count + (Z / 2 / count) ** 2)
    low, high = (min(1.0, max(0.0, (middle + sign * spread) / (1 + Z**2 / count))) for sign in (-1, 1))
    return min(low, share), max(high, share)  # whatever the rounding


def bootstrap_mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """A seeded bootstrap."""
    draws = np.random.default_rng(0).choice(np.array(values, float), (2000, len(values))).mean(axis=1)
    low, high = np.quantile(draws, (0.025, 0.975))
    return float(low), float(high)


def sign_test(lost: int, won: int) -> float:
    """The sign test: how likely at least so many of the pairs that differ would be lost, were neither side better."""
    return sum(math.comb(lost + won, some) for some in range(won + 1)) / (1 << (lost + won))
