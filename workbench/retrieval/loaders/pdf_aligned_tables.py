"""Tables of a PDF page that are shown by the alignment of their text, with few lines or none."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby, pairwise
from statistics import median

from workbench.retrieval.loaders.pdf_aligned_cells import place_cells
from workbench.retrieval.loaders.pdf_layout import (
    LIST_MARKER,
    Line,
    TextRun,
    ends_sentence,
    in_reading_order,
    joined,
)
from workbench.retrieval.loaders.pdf_text import PdfPage
from workbench.retrieval.loaders.pdf_words import CHINESE, PageWord
from workbench.retrieval.structure import Cell

_DIGIT = re.compile(r"\d")
_SYMBOL = re.compile("[$€£¥￥]")
_MAX_CELL_WORDS = 25
_MAX_LABEL_WORDS = 8
_MAX_LINES_BETWEEN_ROWS = 4

# The following distances are multiples of the font size.
_MAX_ROW_GAP = 3.0
_MAX_WRAP_GAP = 0.75
_MIN_CELL_GAP = 0.18


def with_aligned_tables(page: PdfPage, lines: Sequence[Line]) -> Iterator[Line]:
    """Yield the lines of a column of text, with the lines of each table replaced by one run that has its cells."""
    runs = [run for line in lines for run in line if not run.cells]
    bare_gaps = sum(not word.follows_space for run in runs for word in run.words[1:] if word.text.isascii())
    # Where a file has space characters between words, a gap with no such character is between cells.
    has_spaces = bare_gaps < 0.6 * sum(len(run.words) for run in runs)
    pieces = [_split_at_cell_gaps(line) if has_spaces else line for line in lines]
    done = 0
    for start, end in _candidates(pieces):
        if start >= done and (table := _table(page, pieces[start:end])):
            yield from _text_between(lines[done:start])
            yield [table]
            done = end
    yield from _text_between(lines[done:])


def _text_between(lines: Sequence[Line]) -> Iterator[Line]:
    for is_table, group in groupby(lines, lambda line: bool(line[0].cells)):
        members = list(group)
        yield from members if is_table else in_reading_order(members)


def _may_separate_cells(last: PageWord, word: PageWord) -> bool:
    gap = (word.left - last.right) / max(last.size, word.size)
    return not word.is_raised and (gap > 0.7 or (gap > _MIN_CELL_GAP and word.starts_object and not word.follows_space))


def _split(run: TextRun, is_cut: Callable[[PageWord, PageWord], bool]) -> list[TextRun]:
    cuts = [index for index, pair in enumerate(pairwise(run.words), 1) if _may_separate_cells(*pair) and is_cut(*pair)]
    if run.cells or not cuts:
        return [run]
    return [TextRun(run.words[start:end]) for start, end in pairwise([0, *cuts, len(run.words)])]


def _split_at_cell_gaps(line: Line) -> Line:
    def is_cut(last: PageWord, word: PageWord) -> bool:
        return not (word.follows_space or last.is_raised or CHINESE.match(last.text) or CHINESE.match(word.text))

    pieces = [piece for run in line for piece in _split(run, is_cut)]
    return pieces if all(piece.word_count <= _MAX_LABEL_WORDS for piece in pieces) else line


def _split_like(run: TextRun, lines: Sequence[Line]) -> list[TextRun]:
    """Cut a run at a narrow gap if it is between two numbers, or if another line has cells on both sides of it."""
    finest = _split(run, lambda *_: True)
    numbers = {
        word for piece in finest if any(_DIGIT.search(member.text) for member in piece.words) for word in piece.words
    }

    def is_cut(last: PageWord, word: PageWord) -> bool:
        if last in numbers and word in numbers and not word.follows_space:
            return True
        pairs = (pair for line in lines for pair in pairwise(line) if run.overlaps(pair[0]) and run.overlaps(pair[1]))
        if not any(previous.right < word.left and last.right < other.left for previous, other in pairs):
            return False
        pieces = (piece for line in lines for other in line for piece in _split(other, lambda *_: True))
        return 3 * sum(piece.left < last.right and word.left < piece.right for piece in pieces) <= len(lines)

    return _split(run, is_cut)


def _candidates(lines: Sequence[Line]) -> Iterator[tuple[int, int]]:
    """Yield each range of lines that has several lines of several runs, and nothing that interrupts a table."""
    groups: list[list[int]] = []
    for index in (index for index, line in enumerate(lines) if len(line) > 1):
        if groups and _is_next_row(lines, groups[-1], index):
            groups[-1].append(index)
        else:
            groups.append([index])
    for group in groups:
        start = group[0]
        end = group[-1] + 1
        if len(group) > 1 or _has_narrow_gaps(lines, start - 1) or _has_narrow_gaps(lines, end):
            rows = [lines[index] for index in group]
            reach = max((_gap(*pair) for pair in pairwise(lines[start:end])), default=lines[start][0].size) + 1
            while start > 0 and _belongs(lines[start - 1], rows, _gap(lines[start - 1], lines[start]), reach):
                start -= 1
            while end < len(lines) and _belongs(lines[end], rows, _gap(lines[end - 1], lines[end]), reach):
                end += 1
            yield start, end


def _has_narrow_gaps(lines: Sequence[Line], index: int) -> bool:
    return 0 <= index < len(lines) and any(_may_separate_cells(*pair) for pair in pairwise(lines[index][0].words))


def _gap(above: Line, below: Line) -> float:
    return min(run.top for run in below) - max(run.bottom for run in above)


def _is_next_row(lines: Sequence[Line], group: list[int], index: int) -> bool:
    last = group[-1]
    size = lines[last][0].size
    gaps = [_gap(*pair) for pair in pairwise(lines[last : index + 1])]
    if index - last > _MAX_LINES_BETWEEN_ROWS + 1 or max(gaps) > _MAX_ROW_GAP * size:
        return False
    usual = max((_gap(lines[above], lines[below]) for above, below in pairwise(group)), default=_MAX_ROW_GAP * size)
    if max(gaps) > max(usual, 0) * 1.3 + 0.7 * size:
        return False
    rows = [lines[other] for other in (*group[-3:], index)]
    return all(_fits_between(line, rows) for line in lines[last + 1 : index])


def _fits_between(line: Line, rows: Sequence[Line]) -> bool:
    """Return whether a line of one run can be a part of the table, and is neither a heading nor a paragraph."""
    run = line[0]
    if run.cells or len(line) > 1 or run.size > 1.1 * max(other.size for row in rows for other in row):
        return False
    first = min((row[0] for row in rows), key=lambda other: other.right)
    second_column = max(row[1].left for row in rows if row[0].overlaps(first))
    return run.left > first.right or run.right < second_column or len(_split_like(run, rows)) > 1


def _belongs(line: Line, rows: Sequence[Line], gap: float, reach: float) -> bool:
    """Return whether a line above or below the rows is a header over some columns, or the rest of a cell."""
    run = line[0]
    is_sentence = run.word_count > 3 and run.words[-1].text.endswith((".", "。", ":", "："))
    if gap > reach or not _fits_between(line, rows) or (is_sentence and run.left < rows[0][1].left - run.size):
        return False
    in_first_column = run.left < min(row[0].right for row in rows) and len(_split_like(run, rows)) == 1
    return not in_first_column or gap < min(_MAX_WRAP_GAP * run.size, reach - 2)


def _table(page: PdfPage, lines: Sequence[Line]) -> TextRun | None:
    split = [_with_symbols([piece for run in line for piece in _split_like(run, lines)]) for line in lines]
    blocks = _with_wrapped_lines([run for line in split for run in line])
    if _is_text(page, split, blocks):
        return None
    words = joined(blocks).words
    if cells := place_cells(page, blocks):
        filled = Counter(row for cell in cells for row in range(cell.row, cell.row + cell.row_span))
        return TextRun(words, cells) if 2 * sum(count > 1 for count in filled.values()) > len(filled) > 1 else None
    if median(run.word_count for run in blocks) >= 4 or median(map(len, split)) <= 1 or len(split) <= 2:
        return None
    cells = [
        Cell(row, column, page.cell_text(run), box=page.box(run.words))
        for row, line in enumerate(split)
        for column, run in enumerate(line)
    ]
    return TextRun(words, cells, "the columns of a table do not line up")


def _with_symbols(line: Line) -> Line:
    """Join a currency symbol that stands apart, as in accounts, with the amount after it."""
    merged: Line = []
    for run in line:
        last = merged[-1].words if merged else []
        if len(last) == 1 and _SYMBOL.fullmatch(last[0].text) and re.match(r"[-(\d]", run.words[0].text):
            merged[-1] = joined([merged[-1], run])
        else:
            merged.append(run)
    return merged


def _is_text(page: PdfPage, lines: Sequence[Line], blocks: Sequence[TextRun]) -> bool:
    """Return whether the lines are a list, a form such as a signature block, or paragraphs with side headings."""
    rows = [line for line in lines if len(line) > 1]
    if len(rows) < 2 or (len(rows) == 2 and any(run.word_count > _MAX_LABEL_WORDS for row in rows for run in row)):
        return True
    if all(len(row) == 2 and LIST_MARKER.fullmatch(page.cell_text(row[0])) for row in rows):
        return True
    if 4 * sum(any(word.text.endswith((":", "：")) for word in run.words[:3]) for run in blocks) > len(blocks):
        return True
    if 2 * sum(ends_sentence(run) and run.word_count > 2 for run in blocks) > len(blocks):
        return True
    if max(map(len, rows)) == 2 and any(run.word_count > _MAX_CELL_WORDS for run in blocks):
        return True
    return median(row[-1].word_count for row in rows) >= _MAX_LABEL_WORDS


def _with_wrapped_lines(runs: list[TextRun]) -> list[TextRun]:
    """Join the lines of each cell. A file holds them one after the other, and nearer together than rows are."""
    runs = sorted(runs, key=lambda run: run.order)
    row_gaps = []
    bottom = runs[0].bottom
    for last, run in pairwise(runs):
        if run.right <= last.left and run.top > last.top:
            row_gaps.append(run.top - bottom)
        bottom = max(bottom, run.bottom)
    row_gaps = [gap for gap in row_gaps if gap > 0]
    blocks = [[runs[0]]]
    for last, run in pairwise(runs):
        gap = run.top - last.bottom
        is_below = bool(row_gaps) and run.overlaps(last) and -1 < gap < _MAX_WRAP_GAP * run.size
        if is_below and (gap < median(row_gaps) - 1 or re.match(r"[a-z(（]", run.words[0].text)):
            blocks[-1].append(run)
        else:
            blocks.append([run])
    return [joined(block) for block in blocks]
