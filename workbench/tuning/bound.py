"""Which thresholds keep wrong hits under a bound with a stated confidence: Learn then Test (arXiv:2110.01052)."""

import math
from bisect import bisect_left
from collections.abc import Sequence

from scipy.special import bdtr

from workbench.errors import InputError

_STARTS = (1, 0.75, 0.5, 0.25, 0.125)


def check_bound(max_wrong: object) -> None:
    if not (isinstance(max_wrong, float) and 0 < max_wrong < 1):
        raise InputError(f"max_wrong should be a share between 0 and 1, such as 0.05, not {max_wrong!r}")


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
    the thresholds whose hits reach fixed fractions of the most. Hits do not depend on the labels under test, so
    placing the shares by them spends nothing.
    """
    most = max((hits for hits, _ in counts), default=0)
    usable = (n for n, part in enumerate(_STARTS, 1) if most * part >= hits_needed(0, max_wrong, risk / n))
    starts = max(usable, default=1)
    waiting = [most * part for part in _STARTS[:starts]]
    passed, budget = [], 0.0
    for hits, wrong in reversed(counts):
        while waiting and hits >= waiting[-1]:
            waiting.pop()
            budget += risk / starts
        passed.append(budget > 0 and _p_value(hits, wrong, max_wrong) <= budget)
        budget *= passed[-1]
    return passed[::-1]
