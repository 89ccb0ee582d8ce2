"""Writing the words of a PDF as text, with the box of each word."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import groupby

from workbench.retrieval.builder import superscript
from workbench.retrieval.loaders.pdf_layout import LIST_MARKER, Line, TextRun, joined, lines_of, runs_of
from workbench.retrieval.loaders.pdf_words import CHINESE, PageWord
from workbench.retrieval.structure import Box, Word

_FOOTNOTE_START = re.compile(r"[(\[]?(\d{1,2})[.)\]]?")


class PdfPage:
    """What is needed to write any words of one page.

    Args:
        number: The page's number, from 1.
        words: All upright words of the page.
    """

    def __init__(self, number: int, words: Sequence[PageWord]) -> None:
        self.number = number
        self._footnote_marks = _footnote_marks(runs_of(words))

    def box(self, words: Collection[PageWord]) -> Box:
        """Return the box around some words."""
        left = min(word.left for word in words)
        top = min(word.top for word in words)
        right = max(word.right for word in words)
        bottom = max(word.bottom for word in words)
        return self._rounded(left, top, right, bottom)

    def _rounded(self, left: float, top: float, right: float, bottom: float) -> Box:
        return Box(self.number, round(left, 1), round(top, 1), round(right, 1), round(bottom, 1))

    def spell(self, words: Iterable[PageWord]) -> list[tuple[str, str, Box]]:
        """Return the gap before, the text and the box of each word of a line. Struck-out words are left out."""
        spelt: list[tuple[str, str, Box]] = []
        last = None
        for is_raised, group in groupby((word for word in words if word.text), lambda word: word.is_raised):
            members = list(group)
            if not is_raised:
                for word in members:
                    box = self._rounded(word.left, word.top, word.right, word.bottom)
                    spelt.append((_gap(last, word) if last else "", word.text, box))
                    last = word
                continue
            mark = "".join(word.text for word in members)
            before = "".join(gap + text for gap, text, _ in spelt[-3:])
            # A raised 2 after a unit is a square, even on a page that has a footnote 2.
            text = superscript(before, mark, is_footnote=mark in self._footnote_marks and before[-1:].isdigit())
            spelt.append((" " if spelt and text[0] == " " else "", text.strip(), self.box(members)))
            last = members[-1]
        return spelt

    def cell_text(self, run: TextRun) -> str:
        """Return the text of a table cell, which may have several lines."""
        text = ""
        is_hyphenated = False
        for line in lines_of(runs_of(run.words)):
            words = joined(line).words
            part = "".join(gap + word for gap, word, _ in self.spell(words))
            runs_on = is_hyphenated or (CHINESE.match(text[-1:]) and CHINESE.match(part))
            text += part if runs_on else f" {part}"
            is_hyphenated = words[-1].is_hyphenated
        return text.strip()


def _gap(last: PageWord, word: PageWord) -> str:
    size = max(last.size, word.size)
    gap = word.left - last.right
    if gap > 2.3 * size and word.order == last.order + 1:
        return "\t"
    is_chinese = CHINESE.match(last.text[-1]) and CHINESE.match(word.text)
    starts_footnote = last.is_raised and word.text[0].isalnum() and not CHINESE.match(word.text)
    is_apart = gap > (0.9 if is_chinese else 0.13) * size or gap < -size or not word.is_upright
    is_apart |= word.order != last.order + 1 and word.text[0].isalnum() and not is_chinese
    return " " if word.follows_space or is_apart or starts_footnote else ""


def _footnote_marks(runs: Sequence[TextRun]) -> set[str]:
    """Return the numbers that start a line as a raised mark, or in smaller type than the page's text."""
    sizes = sorted(word.size for run in runs for word in run.words)
    firsts = (run.words[0] for run in runs)
    marks = (word.text for word in firsts if word.is_raised or word.size < 0.95 * sizes[-1 - len(sizes) // 4])
    return {found[1] for mark in marks if (found := _FOOTNOTE_START.fullmatch(mark))}


class ParagraphWriter:
    """Joins lines into paragraphs, also from one column or page to the next."""

    def __init__(self) -> None:
        self._paragraphs: list[tuple[list[str], list[Word]]] = []
        self._length = 0
        self._last: tuple[int, TextRun, bool] | None = None

    def add_line(self, page: PdfPage, line: Line, right_edge: float) -> None:
        """Add a line of a column whose text reaches as far as `right_edge`."""
        run = joined(line)
        spelt = page.spell(run.words)
        if not spelt:
            return
        separator = self._separator(page, run, spelt[0][1])
        if separator is None:
            self._paragraphs.append(([], []))
            self._length = 0
        parts, words = self._paragraphs[-1]
        spelt[0] = (separator or "", *spelt[0][1:])
        for gap, text, box in spelt:
            start = self._length + len(gap)
            self._length = start + len(text)
            parts.append(gap + text)
            words.append(Word(start, self._length, box))
        self._last = (page.number, run, run.right > right_edge - 2 * run.size)

    def end_paragraph(self) -> None:
        """Start a new paragraph with the next line."""
        self._last = None

    def take(self) -> list[tuple[str, list[Word]]]:
        """Return the text and the words of each paragraph since the last call."""
        paragraphs = [("".join(parts), words) for parts, words in self._paragraphs]
        self._paragraphs = []
        self.end_paragraph()
        return paragraphs

    def _separator(self, page: PdfPage, run: TextRun, first_word: str) -> str | None:
        """Return what stands between the last line and this one, or None if this one starts a paragraph."""
        if self._last is None:
            return None
        last_page, last, was_full = self._last
        ending = self._paragraphs[-1][0][-1][-1]
        height = max(word.bottom - word.top for word in (last.words[-1], run.words[0]))
        starts_column = last_page != page.number or run.baseline < last.baseline
        if starts_column and ending in ".。":
            return None
        if not starts_column and run.words[0].top - last.words[-1].bottom > 0.9 * height:
            return None
        if not 0.8 < run.size / last.size < 1.25:
            return None
        if last.words[-1].is_hyphenated or (was_full and CHINESE.match(ending) and first_word != "第"):
            return ""
        # A sentence that goes on with a number or a name must not look like a heading above a paragraph.
        goes_on = ending.islower() and last.is_bold == run.is_bold and not LIST_MARKER.fullmatch(first_word)
        if (
            goes_on
            and not first_word[0].islower()
            and (was_full or (last.word_count > 2 and not first_word[0].isalpha()))
        ):
            return " "
        return "\n"
