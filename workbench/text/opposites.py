"""Antonyms: listed pairs of words, and words that differ by a negating or an opposing prefix."""

from collections.abc import Iterator
from functools import lru_cache

from workbench.text.lexicon import Antonyms, lexicon
from workbench.text.normalize import has_chinese

_MIN_STEM_LENGTH = 3


@lru_cache(maxsize=65_536)
def opposites_of(word: str) -> frozenset[str]:
    """Return every form that would be the opposite of a lower-case word. Not all of them are real words."""
    return frozenset(_chinese_opposites(word) if has_chinese(word) else _english_opposites(word))


def _both_directions(antonyms: list[Antonyms]) -> Iterator[Antonyms]:
    for left, right in antonyms:
        yield left, right
        yield right, left


def _has_prefix(word: str, prefix: str) -> bool:
    return word.startswith(prefix) and len(word) - len(prefix) >= _MIN_STEM_LENGTH


def _english_opposites(word: str) -> Iterator[str]:
    english = lexicon("english")
    for words, opposites in _both_directions(english.opposites):
        if word in words:
            yield from opposites
    for prefix in english.negating_prefixes:
        if len(word) >= _MIN_STEM_LENGTH:
            yield prefix + word
        if _has_prefix(word, prefix):
            yield word.removeprefix(prefix)
    for prefixes, opposites in _both_directions(english.opposed_prefixes):
        for prefix in prefixes:
            if _has_prefix(word, prefix):
                yield from (opposite + word.removeprefix(prefix) for opposite in opposites)


def _chinese_opposites(word: str) -> Iterator[str]:
    chinese = lexicon("chinese")
    for characters, opposites in _both_directions(chinese.opposites):
        for character in characters.intersection(word):
            yield from (word.replace(character, opposite) for opposite in opposites)
    yield from (prefix + word for prefix in chinese.negating_prefixes)


def has_antonym(text: str) -> bool:
    """Whether any of these Chinese characters has a listed opposite, as 东 (east) has."""
    return any(not (left | right).isdisjoint(text) for left, right in lexicon("chinese").opposites)


def are_opposites(first: str, second: str) -> bool:
    """Whether two lower-case words have opposite meanings."""
    if second in opposites_of(first) or first in opposites_of(second):
        return True
    if not has_chinese(first):
        return False
    # One character in each Chinese compound is enough, whatever the other characters are: 开启 and 关闭.
    only_second = set(second) - set(first)
    return any(character not in second and not opposites_of(character).isdisjoint(only_second) for character in first)
