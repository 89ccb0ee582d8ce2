"""Whether two answers say the same, judged by their embeddings, their numbers and the cache's lexical checks."""

import json
from collections.abc import Collection
from functools import partial
from typing import Any

from workbench._core.vectors import cosines
from workbench.models.embedder import Embedders
from workbench.text.alignment import align
from workbench.text.checks import differences, looks_alike, negates_shared_word
from workbench.text.normalize import language_of
from workbench.text.numbers import numbers_in
from workbench.text.sentences import sentences

_MIN_SIMILARITY = 0.75
_CONTRADICTION_CHECKS = frozenset({"id", "date", "unit", "name", "rare_term", "opposite", "negation", "roles"})
_MAX_SENTENCES = 40


def text_of(answer: Any) -> str:
    """Return an answer as text. Any other value than a string is written as JSON."""
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False, sort_keys=True, default=str)


def similarity(first: str, second: str, embedders: Embedders) -> float:
    """Return the cosine similarity of two texts, or 0 if they go to different embedders."""
    if language_of(first) != language_of(second):
        return 0.0
    return cosines(embedders.one(first)[None], embedders.one(second))[0]


def agree(first: Any, second: Any, embedders: Embedders) -> bool:
    """Return whether two answers agree.

    Texts agree if they are similar, state the same numbers, and no sentence contradicts its nearest counterpart. Other
    values agree only if they are equal.
    """
    if first == second:
        return True
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    if _numbers(first) != _numbers(second) or similarity(first, second, embedders) < _MIN_SIMILARITY:
        return False
    counterparts = _sentences(second)
    for sentence in _sentences(first):
        if counterparts and sentence not in counterparts:
            nearest = max(counterparts, key=partial(similarity, sentence, embedders=embedders))
            if contradicts(sentence, nearest):
                return False
    return True


def contradicts(first: str, second: str, checks: Collection[str] = _CONTRADICTION_CHECKS) -> bool:
    """Return whether two sentences differ in a value, a negation or their roles, by the named checks of the cache."""
    alignment = align(first, second)
    relevant = [difference for difference in differences(alignment) if difference.check in checks]
    if not relevant:
        return False
    if any(difference.check == "negation" for difference in relevant) and negates_shared_word(alignment):
        return True
    # In sentences that are worded differently, only a value that is replaced by another counts.
    has_replacement = any(difference.a and difference.b and difference.check != "roles" for difference in relevant)
    return has_replacement or looks_alike(alignment)


def _numbers(text: str) -> set[Any]:
    return {number.value for number in numbers_in(text)}


def _sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentences(text)][:_MAX_SENTENCES]
