"""95% confidence intervals and the sign test. SciPy is imported on first use, because it is slow to load."""

import math
from collections.abc import Sequence

import numpy as np

_Z_95 = 1.96
_BOOTSTRAP_SAMPLES = 2000


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    """Return the Wilson interval of a proportion. It stays accurate near 0% and 100%."""
    from scipy.stats import binomtest

    low, high = binomtest(successes, count).proportion_ci(method="wilson")
    return float(low), float(high)


def paired_difference_interval(only_first: int, only_second: int, count: int) -> tuple[float, float]:
    """Return the Agresti-Min interval of the first success rate minus the second. SciPy does not have it.

    Args:
        only_first: The number of pairs in which only the first side succeeded.
        only_second: The number of pairs in which only the second side succeeded.
        count: The number of all pairs.
    """
    # The method adds half a pair to each of the four outcomes.
    adjusted_count = count + 2
    difference = only_first - only_second
    centre = difference / adjusted_count
    margin = _Z_95 * math.sqrt(only_first + only_second + 1 - difference**2 / adjusted_count) / adjusted_count
    return max(-1.0, centre - margin), min(1.0, centre + margin)


def bootstrap_mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """Return the percentile bootstrap interval of a mean. It is seeded, and it also takes a single value."""
    samples = np.random.default_rng(0).choice(np.array(values, float), (_BOOTSTRAP_SAMPLES, len(values)))
    low, high = np.quantile(samples.mean(axis=1), (0.025, 0.975))
    return float(low), float(high)


def sign_test(lost: int, won: int) -> float:
    """Return the one-sided p-value of losing at least `lost` of the pairs that differ, if neither side is better."""
    from scipy.stats import binom

    return float(binom.cdf(won, lost + won, 0.5))
