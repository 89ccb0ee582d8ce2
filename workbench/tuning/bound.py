"""Which thresholds keep wrong hits under a bound with a stated confidence: Learn then Test (arXiv:2110.01052)."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from scipy.special import bdtr

_MOST_STARTS = 4


def _p_value(hits: int, wrong: int, max_wrong: float) -> float:
    """The chance of so few wrong hits if their true share were at the bound."""
    return float(bdtr(wrong, hits, max_wrong)) if hits else 1.0


def hits_needed(wrong: int, max_wrong: float, risk: float) -> int:
    """The fewest hits, `wrong` of them wrong, that pass the test."""
    hits = max(wrong, math.ceil(math.log(risk) / math.log1p(-max_wrong)))
    step = hits
    while _p_value(hits + step, wrong, max_wrong) > risk:
        step *= 2
    return hits + bisect_left(range(hits, hits + step), True, key=lambda n: _p_value(n, wrong, max_wrong) <= risk)


def certified(counts: Sequence[tuple[int, int]], max_wrong: float, risk: float) -> list[bool]:
    """For (hits, wrong hits) from the loosest threshold to the strictest: which pass. All of those hold together,
    except with probability `risk`.

    Tests run from strict to loose, and each that passes hands its share of the risk to the next. Shares enter at
    the thresholds with all, half, a quarter and an eighth of the most hits. Hits do not depend on the labels under
    test, so placing the shares by them spends nothing.
    """
    most = max((hits for hits, _ in counts), default=0)
    starts = max(
        (n for n in range(1, _MOST_STARTS + 1) if most / 2 ** (n - 1) >= hits_needed(0, max_wrong, risk / n)), default=1
    )
    waiting = [most / 2**halving for halving in range(starts)]
    passed, budget = [], 0.0
    for hits, wrong in reversed(counts):
        while waiting and hits >= waiting[-1]:
            waiting.pop()
            budget += risk / starts
        passed.append(budget > 0 and _p_value(hits, wrong, max_wrong) <= budget)
        budget *= passed[-1]
    return passed[::-1]
