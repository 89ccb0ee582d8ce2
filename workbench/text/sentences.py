"""Running text: its sentences, its search terms, and finding a quotation in it."""

import re
import threading
from collections.abc import Iterator
from functools import cache
from typing import Any

from workbench.text.lexicon import lexicon
from workbench.text.normalize import HAN, Language, has_chinese, narrow, simplified
from workbench.text.values import NUMERAL

Range = tuple[int, int]

_BREAK = re.compile(
    r"""(?<!\b[A-Z])(?<!\b(?:Mr|Ms|Dr|St|No|Co|Jr|vs))(?<!\b(?:Inc|Ltd|Mrs|Sec|Art|e\.g|i\.e))(?<!\bCorp)
    [.!?]["')\]”’]*(?=\s+[^a-z\s])|[。！？][”’」）]*|\n(?=[ \t]*(?:\n|[-*+•|#]\s))""",
    re.VERBOSE,
)
_RUN = re.compile(rf"[{HAN}]+|[^\W_{HAN}]+")
_HUMP = re.compile(r"(?<=[a-z]{2})(?=[A-Z][a-z])")
_FOREIGN = re.compile(r"[^\W\d_\u0000-\u024f]")
_LETTER = rf"[^\W_{HAN}]"
_INSIDE = re.compile(
    rf"(?<={_LETTER})(?={_LETTER})|(?<=\d[.,])(?=\d)|(?<=\d)(?=[.,]\d|[万亿])|(?<=\b[Nn]on-)|(?<=\s-)(?=\d)"
    r"|(?<=ty-)(?=[a-z])|(?<=hundred )(?=[a-z]+ty\b)"
    rf"|(?<={NUMERAL})(?={NUMERAL})"
    r"|(?<=\w)(?=\^[-−+(\w])|(?<=\w\^)|(?<=\w\^[-−+(])|(?<=\d)(?=[⁺⁻])"  # An exponent belongs to its base.
)
_POLITE = "please tell know hi hello thanks check 请问 您好 你好 谢谢 帮 查 一下 告诉"
_local = threading.local()


def trimmed(text: str, start: int, end: int) -> Range:
    part = text[start:end]
    start += len(part) - len(part.lstrip())
    return start, start + len(part.strip())


def sentences(text: str, start: int = 0, end: int | None = None) -> Iterator[Range]:
    """The offsets of each sentence, list item and table row between `start` and `end`."""
    end = len(text) if end is None else end
    for cut in (*(found.end() for found in _BREAK.finditer(text, start, end)), end):
        if text[start:cut].strip():
            yield trimmed(text, start, cut)
        start = cut


def sentence_around(text: str, start: int, end: int, reach: int = 600) -> Range:
    """The whole sentences that a span touches, up to `reach` characters on either side."""
    low, high = max(0, start - reach), min(len(text), end + reach)
    if low and (space := text.find(" ", low, start)) >= 0:
        low = space
    if high < len(text) and (space := text.rfind(" ", end, high)) >= 0:
        high = space
    touched = [(first, last) for first, last in sentences(text, low, high) if first < end and last > start]
    return (min(start, touched[0][0]), max(end, touched[-1][1])) if touched else (start, end)


def main_language(text: str) -> Language:
    """Which models read it best. A few foreign letters, as in a name, do not make a passage foreign."""
    return "english" if text.isascii() or len(_FOREIGN.findall(text)) * 8 < len(text) else "multilingual"


@cache
def stop_words() -> frozenset[str]:
    return frozenset(word for name in ("english", "chinese") for word in lexicon(name).raw["stop"].split())


def search_terms(text: str) -> list[str]:
    """Stems of words, and Chinese words with their parts, without the commonest ones."""
    words: list[str] = _RUN.findall(_HUMP.sub(" ", narrow(text)).lower())
    if has_chinese(text):
        import rjieba

        cut = (rjieba.cut_for_search(simplified(run)) if has_chinese(run) else [run] for run in words)
        words = [word for run in cut for word in run]
    stop = stop_words()
    return list(_stemmer().stemWords([word for word in words if word not in stop]))


def other_terms(text: str, vocabulary: str) -> set[str]:
    """The text's search terms that the vocabulary lacks. Chinese goes by characters, as its words are cut unevenly."""
    known = {*search_terms(f"{vocabulary} {_POLITE}")}
    letters = set("".join(known | stop_words()))
    return {
        term for term in search_terms(text) if term not in known and not (has_chinese(term) and set(term) <= letters)
    }


def _stemmer() -> Any:
    if not hasattr(_local, "stemmer"):  # it keeps state, so each thread needs its own
        import Stemmer

        _local.stemmer = Stemmer.Stemmer("english", 200_000)
    return _local.stemmer


def cuts_a_word(text: str, at: int) -> bool:
    """Whether an offset lies inside a word or number, as in "1|30", "1.|5" and "non-|refundable"."""
    return _INSIDE.match(text, at) is not None


def occurrences(quote: str, text: str, start: int = 0, end: int | None = None) -> Iterator[Range]:
    """Where the quote stands as whole words. Only case, spacing and the shape of punctuation may differ."""
    plain, words = narrow(text[start:end]), narrow(quote).split()
    if not words:
        return
    gap = r"\s*" if has_chinese(quote) else r"\s+"
    pieces = list("".join(words)) if has_chinese(quote) else words
    for found in re.finditer(gap.join(map(re.escape, pieces)), plain, re.IGNORECASE):
        first, last = start + found.start(), start + found.end()
        if not (cuts_a_word(text, first) or cuts_a_word(text, last)):
            yield first, last
