"""Sentence splitting, search terms for keyword matching, and finding a quotation in a text."""

import re
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

from workbench.text.lexicon import lexicon
from workbench.text.normalize import HAN, Language, has_chinese, narrow, simplified
from workbench.text.numbers import NUMERAL

# The offset of the first character of a span, and the offset after its last.
Range = tuple[int, int]

_SENTENCE_END = re.compile(
    r"""(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|No|Co|Jr|vs))(?<!\b(?:Inc|Ltd|Mrs|Sec|Art|e\.g|i\.e))(?<!\bCorp)
    [.!?]["')\]”’]*(?=\s+[^a-z\s])|[。！？][”’」）]*|\n(?=[ \t]*(?:\n|[-*+•|#]\s))""",
    re.VERBOSE,
)
_WORD = re.compile(rf"[{HAN}]+|[^\W_{HAN}]+")
_CAMEL_CASE_BOUNDARY = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_NON_LATIN_LETTER = re.compile(r"[^\W\d_\u0000-\u024f]")
_LETTER = rf"[^\W_{HAN}]"
_INSIDE_WORD = re.compile(
    rf"(?<={_LETTER})(?={_LETTER})|(?<=\d[.,])(?=\d)|(?<=\d)(?=[.,]\d|[万亿])|(?<=\b[Nn]on-)|(?<=\s-)(?=\d)"
    r"|(?<=ty-)(?=[a-z])|(?<=hundred )(?=[a-z]+ty\b)"
    rf"|(?<={NUMERAL})(?={NUMERAL})"
    r"|(?<=\w)(?=\^[-−+(\w])|(?<=\w\^)|(?<=\w\^[-−+(])|(?<=\d)(?=[⁺⁻])"  # An exponent belongs to its base.
)
_POLITE_WORDS = "please tell know hi hello thanks check 请问 您好 你好 谢谢 帮 查 一下 告诉"
_local = threading.local()


def trimmed(text: str, start: int, end: int) -> Range:
    """Return a span without the white space at its ends."""
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return start, start + len(part.strip())


def sentences(text: str, start: int = 0, end: int | None = None) -> Iterator[Range]:
    """Yield the offsets of each sentence, list item and table row between `start` and `end`."""
    end = len(text) if end is None else end
    breaks = [match.end() for match in _SENTENCE_END.finditer(text, start, end)]
    for cut in (*breaks, end):
        if text[start:cut].strip():
            yield trimmed(text, start, cut)
        start = cut


def sentence_around(text: str, start: int, end: int, reach: int = 600) -> Range:
    """Extend a span to the whole sentences that it touches, by at most `reach` characters on each side."""
    low = max(0, start - reach)
    high = min(len(text), end + reach)
    # Move both limits to a space, so that they cut no word.
    if low and (space := text.find(" ", low, start)) >= 0:
        low = space
    if high < len(text) and (space := text.rfind(" ", end, high)) >= 0:
        high = space
    touched = [(first, last) for first, last in sentences(text, low, high) if first < end and last > start]
    if not touched:
        return start, end
    return min(start, touched[0][0]), max(end, touched[-1][1])


def main_language(text: str) -> Language:
    """Return which models read a passage best. A few non-Latin letters, as in a name, leave it English."""
    return "english" if text.isascii() or len(_NON_LATIN_LETTER.findall(text)) * 8 < len(text) else "multilingual"


@cache
def stop_words() -> frozenset[str]:
    """Return the English and Chinese words that are too common to search for."""
    return frozenset(word for name in ("english", "chinese") for word in lexicon(name).raw["stop"].split())


def search_terms(text: str) -> list[str]:
    """Return the stems of a text's words, without stop words. A Chinese compound also gives its parts."""
    words: list[str] = _WORD.findall(_CAMEL_CASE_BOUNDARY.sub(" ", narrow(text)).lower())
    if has_chinese(text):
        import rjieba

        cut = (rjieba.cut_for_search(simplified(run)) if has_chinese(run) else [run] for run in words)
        words = [word for run in cut for word in run]
    stop = stop_words()
    return list(_stemmer().stemWords([word for word in words if word not in stop]))


def other_terms(text: str, vocabulary: str) -> set[str]:
    """Return the search terms of a text that are neither in the vocabulary nor polite phrases.

    A Chinese term is known if all its characters are, because the same words are not always segmented alike.
    """
    known_terms = set(search_terms(f"{vocabulary} {_POLITE_WORDS}"))
    known_characters = set("".join(known_terms | stop_words()))
    unknown = set(search_terms(text)) - known_terms
    return {term for term in unknown if not (has_chinese(term) and set(term) <= known_characters)}


def _stemmer() -> Any:
    if not hasattr(_local, "stemmer"):  # A stemmer has state, so each thread needs its own.
        import Stemmer

        _local.stemmer = Stemmer.Stemmer("english", 200_000)
    return _local.stemmer


def cuts_a_word(text: str, offset: int) -> bool:
    """Whether an offset lies inside a word or number, as in "1|30", "1.|5" and "non-|refundable"."""
    return _INSIDE_WORD.match(text, offset) is not None


def occurrences(quote: str, text: str, start: int = 0, end: int | None = None) -> Iterator[Range]:
    """Yield each span between `start` and `end` that has the quote as whole words.

    Only capitals, spacing and the width of characters may differ.
    """
    words = narrow(quote).split()
    if not words:
        return
    pattern = r"\s+".join(map(re.escape, words))
    if has_chinese(quote):  # Chinese text may have a space or a line break between any two characters.
        pattern = r"\s*".join(map(re.escape, "".join(words)))
    for match in re.finditer(pattern, narrow(text[start:end]), re.IGNORECASE):
        first = start + match.start()
        last = start + match.end()
        if not (cuts_a_word(text, first) or cuts_a_word(text, last)):
            yield first, last
