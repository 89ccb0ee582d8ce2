"""Whether two answers say the same."""

import json
from collections.abc import Collection
from typing import Any

from workbench._core.vectors import cosines
from workbench.models.embedder import Embedders
from workbench.text.alignment import align
from workbench.text.checks import differences, looks_alike, negates_shared_word
from workbench.text.normalize import language_of
from workbench.text.sentences import sentences
from workbench.text.values import numbers_in

_ALIKE = 0.75
_VALUES = frozenset({"id", "date", "unit", "name", "rare_term", "opposite", "negation", "roles"})
_MOST_SENTENCES = 40


def text_of(answer: Any) -> str:
    return answer if isinstance(answer, str) else json.dumps(answer, ensure_ascii=False, sort_keys=True, default=str)


def similarity(one: str, other: str, embedders: Embedders) -> float:
    if language_of(one) != language_of(other):
        return 0.0
    return cosines(embedders.one(one)[None], embedders.one(other))[0]


def agree(one: Any, other: Any, embedders: Embedders) -> bool:
    """Texts agree if they are similar, state the same numbers, and no sentence contradicts its counterpart."""
    if one == other or not (isinstance(one, str) and isinstance(other, str)):
        return bool(one == other)
    if {found.value for found in numbers_in(one)} != {found.value for found in numbers_in(other)}:
        return False
    if similarity(one, other, embedders) < _ALIKE:
        return False
    ours, theirs = ([text[start:end] for start, end in sentences(text)][:_MOST_SENTENCES] for text in (one, other))
    return not any(
        contradicts(sentence, max(theirs, key=lambda rival: similarity(sentence, rival, embedders)))
        for sentence in ours
        if theirs and sentence not in theirs
    )


def contradicts(one: str, other: str, checks: Collection[str] = _VALUES) -> bool:
    """Whether two sentences differ in a value, a negation or their roles, by the named checks of the cache."""
    pair = align(one, other)
    found = [difference for difference in differences(pair) if difference.check in checks]
    if any(difference.check == "negation" for difference in found) and negates_shared_word(pair):
        return True
    return any(looks_alike(pair) or (one.a and one.b and one.check != "roles") for one in found)
