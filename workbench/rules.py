"""The one matcher that says whether a question is of a kind."""

import re
from collections.abc import Callable
from functools import cached_property

from workbench._core.vectors import Vectors, cosines
from workbench.config.rules import MatchRule
from workbench.text.normalize import has_chinese, language_of, narrow, simplified


def _no_embedder(text: str) -> Vectors:
    raise TypeError("a matcher without an embedder can only find spans")


class Matcher:
    """Matches on any keyword, any pattern, or likeness to any example. Only likeness embeds anything."""

    def __init__(self, rule: MatchRule, embed: Callable[[str], Vectors] = _no_embedder) -> None:
        self._rule, self._embed = rule, embed
        self._patterns = [
            re.compile(pattern, re.IGNORECASE) for pattern in (*map(_keyword, rule.keywords), *rule.patterns)
        ]

    @cached_property
    def _examples(self) -> list[tuple[str, Vectors]]:
        return [(language_of(text), self._embed(text)[None]) for text in self._rule.like]

    def captures(self, question: str) -> list[str]:
        """What the keywords and patterns find, without repeats: a pattern's first group, or else all of it."""
        text = simplified(narrow(question))
        return list(dict.fromkeys(text[start:end] for start, end in self.spans(text)))

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Where those captures stand, in a text that is already narrow and simplified."""
        found = (match for pattern in self._patterns for match in pattern.finditer(text))
        return [match.span(next((at for at, part in enumerate(match.groups(), 1) if part), 0)) for match in found]

    def matches(self, question: str) -> bool:
        forms = {question, simplified(narrow(question))}
        if any(pattern.search(form) for pattern in self._patterns for form in forms):
            return True
        return any(
            language == language_of(question) and cosines(example, self._embed(question))[0] >= self._rule.likeness
            for language, example in self._examples
        )


def _keyword(word: str) -> str:
    """A whole word with its regular endings; Chinese has neither word boundaries nor endings."""
    text = r"[\s-]*".join(map(re.escape, simplified(narrow(word)).replace("-", " ").split()))
    return text if has_chinese(word) else rf"(?<![a-z\d]){text}(?:s|es|d|ed|ing)?(?![a-z\d])"
