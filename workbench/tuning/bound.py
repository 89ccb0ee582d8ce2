"""Certifying thresholds: which ones keep the share of wrong hits under a bound, with a stated confidence.

The method is Learn then Test (arXiv:2110.01052). `risk` is one minus the confidence.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence

from scipy.special import bdtr

from workbench.errors import InputError

# A sequence of tests starts where the number of hits reaches each of these fractions of its maximum.
_START_FRACTIONS = (1, 0.75, 0.5, 0.25, 0.125)


def check_bound(max_wrong: object) -> None:
    """Raise `InputError` unless `max_wrong` is a share between 0 and 1."""
    if not (isinstance(max_wrong, float) and 0 < max_wrong < 1):
        raise InputError(f"max_wrong should be a share between 0 and 1, such as 0.05, not {max_wrong!r}")


def _p_value(hits: int, wrong: int, max_wrong: float) -> float:
    """Return the binomial probability of so few wrong hits if their true share were `max_wrong`."""
    return float(bdtr(wrong, hits, max_wrong)) if hits else 1.0


def hits_needed(wrong: int, max_wrong: float, risk: float) -> int:
    """Return the smallest number of hits that passes the test when `wrong` of them are wrong."""

    def passes(hits: int) -> bool:
        return _p_value(hits, wrong, max_wrong) <= risk

    lowest = max(wrong, math.ceil(math.log(risk) / math.log1p(-max_wrong)))
    width = lowest
    while not passes(lowest + width):
        width *= 2
    return lowest + bisect_left(range(lowest, lowest + width), True, key=passes)


def certified(counts: Sequence[tuple[int, int]], max_wrong: float, risk: float) -> list[bool]:
    """Return which thresholds are certified. With probability 1 - `risk`, all of those meet the bound.

    This is fixed-sequence testing from the strictest threshold to the loosest. A test that passes hands its share of
    the risk to the next one. The starting points depend only on the numbers of hits, and not on the labels under
    test, so choosing them costs no risk.

    Args:
        counts: The hits and the wrong hits at each threshold, from the loosest to the strictest.
        max_wrong: The bound on the share of hits that are wrong.
        risk: The allowed probability of certifying any threshold that breaks the bound.
    """
    max_hits = max((hits for hits, _ in counts), default=0)
    start_count = 1
    for count, fraction in enumerate(_START_FRACTIONS, 1):
        if max_hits * fraction >= hits_needed(0, max_wrong, risk / count):
            start_count = count
    pending_starts = [max_hits * fraction for fraction in _START_FRACTIONS[:start_count]]

    results = []
    available_risk = 0.0
    for hits, wrong in reversed(counts):
        while pending_starts and hits >= pending_starts[-1]:
            pending_starts.pop()
            available_risk += risk / start_count
        passed = available_risk > 0 and _p_value(hits, wrong, max_wrong) <= available_risk
        if not passed:
            available_risk = 0.0
        results.append(passed)
    return results[::-1]
