"""From the words of a PDF page to runs of words, lines and columns of text, in reading order."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby, pairwise

from workbench.retrieval.loaders.pdf_words import CHINESE, PageWord
from workbench.retrieval.structure import Cell

LIST_MARKER = re.compile(r"[(（]?\w{1,4}[.:)）、]|\d+(?:\.\d+)+\.?|\W|[o\ue000-\uf8ff]")
_SENTENCE_END = re.compile(r"[.!?。！？][\"”’)]?$")
_RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufeff]")
_MAX_MARK_LENGTH = 4
_MAX_GUTTERS_TRIED = 40
_MIN_WRAPS = 4

# The following distances are multiples of the font size.
# A wider gap separates cells or columns. Justified text stretches its space characters, so those may be wider.
_WIDE_GAP = 0.9
_WIDE_SPACE = 1.6
_MIN_GUTTER = 0.6
_MIN_COLUMN_WIDTH = 6
_MAX_LINE_PITCH = 2.0


@dataclass(eq=False)
class TextRun:
    """Words that stand together, or a whole table. Its box is that of the letters, without the font's line spacing.

    Attributes:
        cells: The cells, if the run is a table.
        uncertain: Why the cells of the table may be wrong.
    """

    words: list[PageWord]
    cells: list[Cell] = field(default_factory=list)
    uncertain: str | None = None

    def __post_init__(self) -> None:
        on_line = [word for word in self.words if not word.is_raised] or self.words
        self.left = min(word.left for word in self.words)
        self.right = max(word.right for word in self.words)
        self.size = max(word.size for word in on_line)
        self.top = min(word.baseline for word in on_line) - 0.75 * self.size
        self.baseline = max(word.baseline for word in on_line)
        self.bottom = self.baseline + 0.15 * self.size
        self.order = self.words[0].order

    @property
    def word_count(self) -> float:
        """The number of words. Two Chinese characters count as one."""
        return sum(0.5 if CHINESE.match(word.text) else 1 for word in self.words)

    @property
    def is_bold(self) -> bool:
        """Whether all words are bold."""
        return all(word.is_bold for word in self.words)

    def overlaps(self, other: "TextRun") -> bool:
        """Return whether one of the two runs stands at least partly above the other."""
        return self.left < other.right and other.left < self.right


Line = list[TextRun]


def joined(runs: Iterable[TextRun]) -> TextRun:
    """Return one run with the words of several."""
    return TextRun([word for run in runs for word in run.words])


def runs_of(words: Sequence[PageWord]) -> list[TextRun]:
    """Group words that follow each other on a line with no wide gap. Sets `is_raised` on raised words."""
    groups: list[list[PageWord]] = []
    for word in words:
        if groups and _continues(groups[-1], word):
            groups[-1].append(word)
        else:
            groups.append([word])
    # A file may draw its footnote marks after all other text.
    groups_at: dict[int, list[list[PageWord]]] = {}
    for group in groups:
        groups_at.setdefault(int(group[0].baseline), []).append(group)
    for mark in [group for group in groups if len(group) == 1 and len(group[0].text) <= _MAX_MARK_LENGTH]:
        level = int(mark[0].baseline)
        near = (
            group for below in range(level + 1, level + 2 + int(mark[0].size)) for group in groups_at.get(below, [])
        )
        hosts = (
            (group, index) for group in near for index, word in enumerate(group) if _is_raised_after(word, mark[0])
        )
        if len(mark) == 1 and (host := next(hosts, None)):
            mark[0].is_raised = True
            host[0].insert(host[1] + 1, mark.pop())
    return [TextRun(group) for group in groups if group]


def _continues(group: list[PageWord], word: PageWord) -> bool:
    last = group[-1]
    size = max(last.size, word.size)
    gap = word.left - last.right
    if _RIGHT_TO_LEFT.match(word.text) or _RIGHT_TO_LEFT.match(last.text):
        gap = max(gap, last.left - word.right)
    if word.follows_rule or not -0.5 * size < gap < (_WIDE_SPACE if word.follows_space else _WIDE_GAP) * size:
        return False
    if abs(word.baseline - last.baseline) < 0.1 * size:
        word.is_raised = last.is_raised and word.size == last.size
        return True
    if _is_raised_after(last, word):
        word.is_raised = True
        return True
    if len(group) == 1 and len(last.text) <= _MAX_MARK_LENGTH and _is_raised(last, word) and last.size < word.size:
        last.is_raised = True
        return True
    # What is left is a subscript, or the return to the line after raised or lowered text.
    reach = 0.7 if last.is_raised or word.size != last.size else 0.3
    return abs(word.baseline - last.baseline) < reach * size


def _is_raised(mark: PageWord, base: PageWord) -> bool:
    return 0.15 * base.size < base.baseline - mark.baseline < 0.7 * base.size and mark.size <= base.size


def _is_raised_after(base: PageWord, mark: PageWord) -> bool:
    is_smaller = mark.size < 0.9 * base.size
    if not (is_smaller or (mark.text.isdecimal() and base.text[-1:].isalnum())):
        return False
    reach = 0.5 if is_smaller else 0.12
    return _is_raised(mark, base) and -0.3 * base.size < mark.left - base.right < reach * base.size


def lines_of(runs: Iterable[TextRun]) -> list[Line]:
    """Group runs by their baselines, from the top down. A table is a line of its own."""
    lines: list[Line] = []
    for run in sorted(runs, key=lambda run: run.top if run.cells else run.baseline):
        first = lines[-1][0] if lines else None
        if first and not (run.cells or first.cells) and run.baseline - first.baseline < 0.3 * min(run.size, first.size):
            lines[-1].append(run)
        else:
            lines.append([run])
    return [_merged(sorted(line, key=lambda run: run.left)) for line in lines]


def _merged(line: Line) -> Line:
    """Join neighbours that the file holds apart, although there is no gap between them."""
    merged = line[:1]
    for run in line[1:]:
        if abs(run.left - merged[-1].right) < 0.15 * run.size and not run.words[0].follows_rule:
            merged[-1] = joined([merged[-1], run])
        else:
            merged.append(run)
    return merged


def columns_of(runs: Sequence[TextRun]) -> Iterator[list[TextRun]]:
    """Cut a page into parts that each have one column of text, in reading order."""
    for gutter in _possible_gutters(runs):
        for band in _bands_beside(runs, gutter):
            if sides := _text_columns(band, gutter):
                left, right = sides
                inside = {*left, *right}
                top = min(left[0].top, right[0].top)
                above = [run for run in runs if run not in inside and run.top < top]
                below = [run for run in runs if run not in inside and run.top >= top]
                for part in (above, left, right, below):
                    yield from columns_of(part)
                return
    if runs:
        yield list(runs)


def _possible_gutters(runs: Sequence[TextRun]) -> list[float]:
    """Return the positions where several runs start, away from the left margin, from left to right."""
    margin = min((run.left for run in runs), default=0)
    starts = Counter(int(run.left) for run in runs if run.left - margin > _MIN_COLUMN_WIDTH * run.size)
    return sorted(start - 1 for start, count in starts.most_common(_MAX_GUTTERS_TRIED) if count > 1)


def _bands_beside(runs: Sequence[TextRun], gutter: float) -> list[list[TextRun]]:
    """Return the stretches of the page in which nothing crosses a gutter."""
    bands: list[list[TextRun]] = [[]]
    for run in sorted(runs, key=lambda run: run.top):
        if run.left < gutter and run.right > gutter + 1 - _MIN_GUTTER * run.size:
            bands.append([])
        else:
            bands[-1].append(run)
    return bands


def _text_columns(band: list[TextRun], gutter: float) -> tuple[list[TextRun], list[TextRun]] | None:
    """Return the runs left and right of a gutter, if they are columns of running text and not those of a table."""
    in_file = sorted(band, key=lambda run: run.order)
    stretches = [list(stretch) for _, stretch in groupby(in_file, lambda run: run.left < gutter)]
    climbs = [
        (previous, other)
        for previous, other in pairwise(stretches)
        if other[0].baseline < previous[-1].baseline - previous[-1].size
    ]
    if not climbs:  # The file draws both columns line by line.
        climbs = [([run for run in band if run.left < gutter], [run for run in band if run.left >= gutter])]
        is_running = partial(_is_running_text, min_wraps=1)
    elif len(climbs) == 1:
        is_running = partial(_is_running_text, min_wraps=0)
    else:  # A table with wrapped cells goes back up in each row, but only by a few lines.
        is_running = partial(_is_running_text, min_wraps=_MIN_WRAPS)
    for pair in climbs:
        if not all(pair):
            continue
        left, right = sorted((sorted(side, key=lambda run: run.top) for side in pair), key=lambda side: side[0].left)
        if max(run.bottom for run in left) < right[0].top or max(run.bottom for run in right) < left[0].top:
            continue
        verdicts = [is_running(side) for side in (left, right)]
        # Text beside a long list or a table that has lines of its own is a column too.
        is_long = min(len(lines_of(left)), len(lines_of(right))) > _MIN_WRAPS and len(stretches) <= 3
        baselines = {round(run.baseline) for run in left}
        if all(verdicts) or (any(verdicts) and is_long and any(round(run.baseline) not in baselines for run in right)):
            return left, right
    return None


def _is_running_text(runs: list[TextRun], min_wraps: int) -> bool:
    """Return whether the first column of these runs holds sentences, with so many lines that continue in the next."""
    margin = min(run.left for run in runs)
    firsts = [line[0] for line in lines_of(runs) if not line[0].cells and line[0].left < margin + 4 * line[0].size]
    sentences = 0
    wraps = 0
    for run, following in zip(firsts, [*firsts[1:], None], strict=False):
        if ends_sentence(run):
            sentences += run.word_count >= 3 or wraps > 0
        elif following and run.word_count >= 2 and following.baseline - run.baseline < _MAX_LINE_PITCH * run.size:
            wraps += run.word_count >= 5 or following.words[0].text[:1].islower() or ends_sentence(following)
    long_lines = sum(run.word_count >= 5 for run in firsts)
    has_sentences = sentences > 0 and 3 * (sentences + wraps) >= len(firsts)
    return wraps >= min_wraps and (has_sentences or min(wraps, long_lines) >= max(_MIN_WRAPS, len(firsts) / 2))


def ends_sentence(run: TextRun) -> bool:
    """Return whether a run ends with a full stop, a question mark or an exclamation mark."""
    return _SENTENCE_END.search(run.words[-1].text) is not None


def in_reading_order(lines: Sequence[Line]) -> list[Line]:
    """Order lines of text as the file does, if some of them hold parts of paragraphs that stand side by side."""
    parts: list[Line] = []
    for line in lines:
        parts.append(line[:1])
        for last, run in pairwise(line):
            is_marker = len(last.words) <= 2 and LIST_MARKER.fullmatch(last.words[-1].text)
            if not (run.order == last.words[-1].order + 1 or is_marker):
                parts.append([])
            parts[-1].append(run)
    return sorted(parts, key=lambda part: part[-1].order) if len(parts) > len(lines) else parts
