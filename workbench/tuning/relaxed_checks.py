"""Finding the checks that reject too many right hits among the labels, and relaxing them.

A check is limited to look-alikes if it mostly rejects right hits elsewhere. It is skipped only if the labels hold many
look-alikes that differ in nothing else and are the same. Opposites are waived one pair of words at a time.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar, get_args

import numpy as np

from workbench._core.progress import progress
from workbench.cache.decision import Decider, compare, is_pointed
from workbench.config.cache import RelaxableCheck

_MAX_ENTAILMENT_CALLS = 300
_MIN_RIGHT_HITS = 5
_MIN_RIGHT_HITS_TO_SKIP = 10

_Key = TypeVar("_Key")


class Relaxations(NamedTuple):
    """The values of the settings `learned.relaxed` and `learned.same_words`, and a note on each change."""

    checks: dict[str, str]
    same_words: list[tuple[str, ...]]
    notes: list[str]


@dataclass
class _Rejections:
    """The labels of the likely hits that each check rejects. True means that the hit would have been right.

    Attributes:
        of_rewordings: By check, the pairs that are not look-alikes.
        of_lookalikes: By check, the look-alikes that no other check rejects.
        of_opposites: By pair of opposite words, the look-alikes that differ in nothing else.
    """

    of_rewordings: dict[str, list[bool]] = field(default_factory=lambda: defaultdict(list))
    of_lookalikes: dict[str, list[bool]] = field(default_factory=lambda: defaultdict(list))
    of_opposites: dict[tuple[str, ...], list[bool]] = field(default_factory=lambda: defaultdict(list))


def relax_checks(likely_hits: list[tuple[str, str, bool]], decider: Decider, max_wrong: float) -> Relaxations:
    """Decide which checks to relax.

    Args:
        likely_hits: The pairs that the learned score would accept, as `(asked, stored, same)`.
        decider: Provides the entailment check.
        max_wrong: The bound on the share of hits that are wrong.
    """
    rejections = _count_rejections(likely_hits, decider)
    checks = {}
    notes = {}
    for check, labels in _most_frequent_first(rejections.of_rewordings):
        if _may_relax(check, labels, _MIN_RIGHT_HITS, 2 * max_wrong):
            checks[check] = "lookalikes"
            notes[check] = f"The {check} check now applies only to look-alike questions. {_evidence(labels)}"

    min_right_to_skip = max(_MIN_RIGHT_HITS_TO_SKIP, len(likely_hits) // 20)
    for check, labels in _most_frequent_first(rejections.of_lookalikes):
        if _may_relax(check, labels, min_right_to_skip, max_wrong):
            checks[check] = "skip"
            notes[check] = f"The {check} check is skipped. {_evidence(labels)}"

    same_words = []
    word_notes = []
    for words, labels in _most_frequent_first(rejections.of_opposites):
        if len(labels) >= _MIN_RIGHT_HITS and all(labels):
            same_words.append(words)
            word_notes.append(
                f"“{words[0]}” and “{words[1]}” no longer count as opposites. "
                f"Your labels say that all {len(labels)} pairs which differ only in these words are the same."
            )
    return Relaxations(checks, same_words, [*notes.values(), *word_notes])


def _count_rejections(likely_hits: list[tuple[str, str, bool]], decider: Decider) -> _Rejections:
    rejections = _Rejections()
    entailment_calls = 0
    # The order is random, so that the pairs which reach the entailment model are a fair sample.
    shuffled = [likely_hits[index] for index in np.random.default_rng(0).permutation(len(likely_hits))]
    for asked, stored, same in progress(shuffled, "Testing the checks"):
        comparison = compare(asked, stored)
        has_one_difference = len(comparison.found) == 1
        for difference in comparison.found:
            if difference.check == "opposite":
                if comparison.looks_alike and has_one_difference:
                    words = tuple(sorted(term.key for term in difference.a + difference.b))
                    rejections.of_opposites[words].append(same)
            elif not is_pointed(difference, comparison):
                rejections.of_rewordings[difference.check].append(same)
            elif has_one_difference:
                rejections.of_lookalikes[difference.check].append(same)
        if not comparison.looks_alike and entailment_calls < _MAX_ENTAILMENT_CALLS:
            entailment_calls += 1
            if not decider.meaning.same(asked, stored, comparison.pair, True, None)[0]:
                rejections.of_rewordings["entailment"].append(same)
    return rejections


def _most_frequent_first(rejections: dict[_Key, list[bool]]) -> list[tuple[_Key, list[bool]]]:
    return sorted(rejections.items(), key=lambda item: -len(item[1]))


def _may_relax(check: str, labels: list[bool], min_right: int, max_wrong: float) -> bool:
    right = sum(labels)
    return check in get_args(RelaxableCheck) and right >= min_right and 1 - right / len(labels) <= max_wrong


def _evidence(labels: list[bool]) -> str:
    return f"It had rejected {len(labels)} likely hits, and your labels say that {sum(labels)} of them were right."
