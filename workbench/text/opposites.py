"""Opposites: the poles of a scale, and words that differ by a negating or opposing prefix."""

from collections.abc import Iterator
from functools import lru_cache

from workbench.text.lexicon import lexicon
from workbench.text.normalize import has_chinese

_SHORTEST_STEM = 3


@lru_cache(maxsize=65_536)
def opposites_of(word: str) -> frozenset[str]:
    """Every form that would be the opposite of a lower-case word. Not all of them are real words."""
    return frozenset(_chinese(word) if has_chinese(word) else _english(word))


def _english(word: str) -> Iterator[str]:
    words = lexicon("english")
    for poles in words.opposites:
        for this, other in (poles, poles[::-1]):
            if word in this:
                yield from other
    for prefix in words.negating_prefixes:
        if len(word) >= _SHORTEST_STEM:
            yield prefix + word
        if word.startswith(prefix) and len(word) - len(prefix) >= _SHORTEST_STEM:
            yield word.removeprefix(prefix)
    for poles in words.opposed_prefixes:
        for this, other in (poles, poles[::-1]):
            for prefix in this:
                if word.startswith(prefix) and len(word) - len(prefix) >= _SHORTEST_STEM:
                    yield from (swap + word.removeprefix(prefix) for swap in other)


def _chinese(word: str) -> Iterator[str]:
    words = lexicon("chinese")
    for poles in words.opposites:
        for this, other in (poles, poles[::-1]):
            for character in this.intersection(word):
                yield from (word.replace(character, swap) for swap in other)
    yield from (prefix + word for prefix in words.negating_prefixes)


def has_antonym(text: str) -> bool:
    """Whether any of these Chinese characters is one end of a scale, as 东 (east) is."""
    return any(not (one | other).isdisjoint(text) for one, other in lexicon("chinese").opposites)


def opposed(x: str, y: str) -> bool:
    if y in opposites_of(x) or x in opposites_of(y):
        return True
    # Chinese compounds oppose through one character each, whatever the other is: 开启 and 关闭.
    return has_chinese(x) and any(c not in y and not opposites_of(c).isdisjoint(set(y) - set(x)) for c in x)
