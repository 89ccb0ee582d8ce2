"""Matching a question against a rule of keywords, regular expressions and example questions."""

import re
from collections.abc import Callable
from functools import cached_property

from workbench._core.vectors import Vectors, cosines
from workbench.config.rules import MatchRule
from workbench.text.normalize import has_chinese, language_of, narrow, simplified


def _no_embedder(text: str) -> Vectors:
    raise TypeError("a matcher without an embedder can only find spans")


class Matcher:
    """A compiled rule. Policies, business keys and intents all use it.

    Args:
        rule: The keywords, patterns and examples.
        embed: Returns the vector of a text. It is called only for a rule that has examples.
    """

    def __init__(self, rule: MatchRule, embed: Callable[[str], Vectors] = _no_embedder) -> None:
        self._rule = rule
        self._embed = embed
        patterns = (*map(_keyword_pattern, rule.keywords), *rule.patterns)
        self._patterns = [re.compile(pattern, re.IGNORECASE) for pattern in patterns]

    @cached_property
    def _examples(self) -> list[tuple[str, Vectors]]:
        return [(language_of(text), self._embed(text)[None]) for text in self._rule.like]

    def matches(self, question: str) -> bool:
        """Return whether the question has a keyword, matches a pattern, or is similar enough to an example."""
        spellings = {question, simplified(narrow(question))}
        if any(pattern.search(spelling) for pattern in self._patterns for spelling in spellings):
            return True
        return any(
            language == language_of(question) and cosines(example, self._embed(question))[0] >= self._rule.likeness
            for language, example in self._examples
        )

    def captures(self, question: str) -> list[str]:
        """Return the distinct texts that the keywords and patterns find. A pattern with groups gives the first one."""
        text = simplified(narrow(question))
        return list(dict.fromkeys(text[start:end] for start, end in self.spans(text)))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Return the offsets of the captures. The text must already have been through `narrow` and `simplified`."""
        return [_captured_span(match) for pattern in self._patterns for match in pattern.finditer(text)]


def _captured_span(match: re.Match[str]) -> tuple[int, int]:
    """Return the span of the first group that captured any text, or else that of the whole match."""
    for number, text in enumerate(match.groups(), 1):
        if text:
            return match.span(number)
    return match.span()


def _keyword_pattern(keyword: str) -> str:
    """Return a pattern for a whole word with its regular endings. Chinese has neither word boundaries nor endings."""
    words = simplified(narrow(keyword)).replace("-", " ").split()
    pattern = r"[\s-]*".join(map(re.escape, words))
    if has_chinese(keyword):
        return pattern
    return rf"(?<![a-z\d]){pattern}(?:s|es|d|ed|ing)?(?![a-z\d])"
