"""Tables of a PDF page that are shown by the alignment of their text, with few lines or none."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, product
from statistics import median

from workbench.retrieval.grids import is_value
from workbench.retrieval.loaders.pdf_layout import Line, Run, joined, lines_of
from workbench.retrieval.loaders.pdf_text import LIST_MARKER, PdfPage
from workbench.retrieval.loaders.pdf_words import CHINESE, PageWord
from workbench.retrieval.structure import Cell, positions_of

_DIGIT = re.compile(r"\d")
_SYMBOL = re.compile("[$€£¥￥]")
_MAX_HEADER_ROWS = 2
_MAX_CELL_WORDS = 25
_MAX_LABEL_WORDS = 8
_MAX_LINES_BETWEEN_ROWS = 4

# The following distances are multiples of the font size.
_MAX_ROW_GAP = 3.0
_MAX_WRAP_GAP = 0.75
_MIN_CELL_GAP = 0.18


@dataclass(eq=False)
class _Band:
    """A row or a column: its extent, and how many cells stand in it alone."""

    start: float
    end: float
    count: int = 0

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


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
            yield from lines[done:start]
            yield [table]
            done = end
    yield from lines[done:]


def _may_separate_cells(last: PageWord, word: PageWord) -> bool:
    gap = (word.left - last.right) / max(last.size, word.size)
    return not word.is_raised and (gap > 0.7 or (gap > _MIN_CELL_GAP and word.starts_object and not word.follows_space))


def _split(run: Run, is_cut: Callable[[PageWord, PageWord], bool]) -> list[Run]:
    cuts = [at for at, pair in enumerate(pairwise(run.words), 1) if _may_separate_cells(*pair) and is_cut(*pair)]
    if run.cells or not cuts:
        return [run]
    return [Run(run.words[start:end]) for start, end in pairwise([0, *cuts, len(run.words)])]


def _split_at_cell_gaps(line: Line) -> Line:
    def is_cut(last: PageWord, word: PageWord) -> bool:
        return not (word.follows_space or last.is_raised or CHINESE.match(last.text) or CHINESE.match(word.text))

    pieces = [piece for run in line for piece in _split(run, is_cut)]
    return pieces if all(piece.word_count <= _MAX_LABEL_WORDS for piece in pieces) else line


def _split_like(run: Run, lines: Sequence[Line]) -> list[Run]:
    """Cut a run at a narrow gap if it is between two numbers, or if another line has cells on both sides of it."""
    finest = _split(run, lambda *_: True)
    numbers = {word for piece in finest if any(_DIGIT.search(one.text) for one in piece.words) for word in piece.words}

    def is_cut(last: PageWord, word: PageWord) -> bool:
        if last in numbers and word in numbers and not word.follows_space:
            return True
        pairs = (pair for line in lines for pair in pairwise(line) if run.overlaps(pair[0]) and run.overlaps(pair[1]))
        if not any(one.right < word.left and last.right < other.left for one, other in pairs):
            return False
        pieces = (piece for line in lines for other in line for piece in _split(other, lambda *_: True))
        return 3 * sum(piece.left < last.right and word.left < piece.right for piece in pieces) <= len(lines)

    return _split(run, is_cut)


def _candidates(lines: Sequence[Line]) -> Iterator[tuple[int, int]]:
    """Yield each range of lines that has several lines of several runs, and nothing that interrupts a table."""
    groups: list[list[int]] = []
    for at in (at for at, line in enumerate(lines) if len(line) > 1):
        if groups and _is_next_row(lines, groups[-1], at):
            groups[-1].append(at)
        else:
            groups.append([at])
    for group in groups:
        start = group[0]
        end = group[-1] + 1
        if len(group) > 1 or _has_narrow_gaps(lines, start - 1) or _has_narrow_gaps(lines, end):
            rows = [lines[at] for at in group]
            reach = max((_gap(*pair) for pair in pairwise(lines[start:end])), default=lines[start][0].size) + 1
            while start > 0 and _belongs(lines[start - 1], rows, _gap(lines[start - 1], lines[start]), reach):
                start -= 1
            while end < len(lines) and _belongs(lines[end], rows, _gap(lines[end - 1], lines[end]), reach):
                end += 1
            yield start, end


def _has_narrow_gaps(lines: Sequence[Line], at: int) -> bool:
    return 0 <= at < len(lines) and any(_may_separate_cells(*pair) for pair in pairwise(lines[at][0].words))


def _gap(above: Line, below: Line) -> float:
    return min(run.top for run in below) - max(run.bottom for run in above)


def _is_next_row(lines: Sequence[Line], group: list[int], at: int) -> bool:
    last = group[-1]
    size = lines[last][0].size
    gaps = [_gap(*pair) for pair in pairwise(lines[last : at + 1])]
    if at - last > _MAX_LINES_BETWEEN_ROWS + 1 or max(gaps) > _MAX_ROW_GAP * size:
        return False
    usual = max((_gap(lines[one], lines[other]) for one, other in pairwise(group)), default=_MAX_ROW_GAP * size)
    if max(gaps) > max(usual, 0) * 1.3 + 0.7 * size:
        return False
    rows = [lines[other] for other in (*group[-3:], at)]
    return all(_fits_between(line, rows) for line in lines[last + 1 : at])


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


def _table(page: PdfPage, lines: Sequence[Line]) -> Run | None:
    split = [_with_symbols([piece for run in line for piece in _split_like(run, lines)]) for line in lines]
    blocks = _with_wrapped_lines([run for line in split for run in line])
    # Full lines show best where the rows and the columns are.
    fullest_first = [run for line in sorted(lines_of(blocks), key=len, reverse=True) for run in line]
    columns, column_spans = _bands(fullest_first, lambda run: (run.left, run.right))
    if len(columns) < 2 or _is_text(page, split, blocks, len(columns)):
        return None
    rows, row_spans = _bands(fullest_first, lambda run: (run.top, run.bottom))
    if _collide(row_spans, column_spans):
        # A line of cells that each span two rows can be as full as a row. Then the fullest column shows the rows.
        fullest_first.sort(key=lambda run: -columns[column_spans[run][0]].count)
        rows, row_spans = _bands(fullest_first, lambda run: (run.top, run.bottom))
    filled = Counter(row for run in blocks for row in range(*row_spans[run]))
    if len(rows) < 2 or 2 * sum(count > 1 for count in filled.values()) <= len(rows):
        return None
    if _collide(row_spans, column_spans):
        is_short = median(run.word_count for run in blocks) < 4 and median(map(len, split)) > 1 and len(rows) > 2
        listed = [
            Cell(row, column, page.cell_text(run), box=page.box(run.words))
            for row, line in enumerate(split)
            for column, run in enumerate(line)
        ]
        return Run(joined(blocks).words, listed, "the columns of a table do not line up") if is_short else None
    cells = []
    for run in blocks:
        top, bottom = row_spans[run]
        left, right = column_spans[run]
        text = page.cell_text(run)
        cells.append(Cell(top, left, text, bottom - top, right - left, run.is_bold, page.box(run.words)))
    cells = _spread_between(*_join_misaligned(cells, columns), keep_headed=True)
    cells = _transposed(_spread_between(_transposed(cells), rows, keep_headed=False))
    return Run(joined(blocks).words, _with_group_rows(cells))


def _collide(row_spans: dict[Run, tuple[int, int]], column_spans: dict[Run, tuple[int, int]]) -> bool:
    """Return whether two runs would fill the same position of the grid."""
    positions = [at for run in row_spans for at in product(range(*row_spans[run]), range(*column_spans[run]))]
    return len(set(positions)) < len(positions)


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


def _is_text(page: PdfPage, lines: Sequence[Line], blocks: Sequence[Run], width: int) -> bool:
    """Return whether the lines are a list, a form such as a signature block, or paragraphs with side headings."""
    rows = [line for line in lines if len(line) > 1]
    if len(rows) < 2 or (len(rows) == 2 and any(run.word_count > _MAX_LABEL_WORDS for row in rows for run in row)):
        return True
    if all(len(row) == 2 and LIST_MARKER.fullmatch(page.cell_text(row[0])) for row in rows):
        return True
    if 4 * sum(any(word.text.endswith((":", "：")) for word in run.words[:3]) for run in blocks) > len(blocks):
        return True
    if width == 2 and any(run.word_count > _MAX_CELL_WORDS for run in blocks):
        return True
    return median(row[-1].word_count for row in rows) >= _MAX_LABEL_WORDS


def _with_wrapped_lines(runs: list[Run]) -> list[Run]:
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


def _bands(
    runs: Sequence[Run], extent: Callable[[Run], tuple[float, float]]
) -> tuple[list[_Band], dict[Run, tuple[int, int]]]:
    """Find the columns or the rows. Each run starts a band, widens one, or spans several.

    Returns:
        The bands in order, and for each run the range of bands that it covers.
    """
    bands: list[_Band] = []
    homes: dict[Run, list[_Band]] = {}
    for run in runs:
        start, end = extent(run)
        touched = [band for band in bands if band.start < end and start < band.end]
        if not touched:
            touched = [_Band(start, end)]
            bands += touched
        if len(touched) == 1:
            touched[0].start = min(start, touched[0].start)
            touched[0].end = max(end, touched[0].end)
            touched[0].count += 1
        homes[run] = touched
    bands.sort(key=lambda band: band.start)
    numbers = {band: at for at, band in enumerate(bands)}
    covered = {run: [numbers[band] for band in touched] for run, touched in homes.items()}
    return bands, {run: (min(inside), max(inside) + 1) for run, inside in covered.items()}


def _transposed(cells: Sequence[Cell]) -> list[Cell]:
    return [
        cell._replace(row=cell.column, column=cell.row, row_span=cell.column_span, column_span=cell.row_span)
        for cell in cells
    ]


def _without_column(cells: Sequence[Cell], column: int) -> list[Cell]:
    """Remove a column in which no cell stands alone."""
    return [
        cell._replace(column=cell.column - 1)
        if cell.column > column
        else cell._replace(column_span=cell.column_span - (cell.column + cell.column_span > column))
        for cell in cells
    ]


def _spread_between(cells: list[Cell], bands: Sequence[_Band], *, keep_headed: bool) -> list[Cell]:
    """Read text that is centred between two columns, where both are empty, as a cell that spans the two.

    With `keep_headed`, a column that has a header of its own above its values always stays a column.
    """
    for column in range(len(bands) - 2, 0, -1):
        before, band, after = bands[column - 1 : column + 2]
        own = [cell for cell in cells if cell.column == column and cell.column_span == 1]
        taken = {position for cell in cells for position in positions_of(cell)}
        beside = {(row, column + side) for cell in own for row, _ in positions_of(cell) for side in (-1, 1)}
        distance = after.middle - before.middle
        is_centred = abs(band.middle - before.middle - distance / 2) < 0.3 * distance
        is_rare = band.count <= min(before.count, after.count)
        has_header = keep_headed and len(own) > 1 and any(cell.row == 0 for cell in own)
        if own and is_centred and is_rare and not has_header and not beside & taken:
            cells = [cell._replace(column=column - 1, column_span=3) if cell in own else cell for cell in cells]
            cells = _without_column(cells, column)
    return cells


def _join_misaligned(cells: list[Cell], bands: list[_Band]) -> tuple[list[Cell], list[_Band]]:
    """Join a header on the left of a wide column with the numbers on its right."""
    bands = list(bands)
    for column in range(len(bands) - 1, 1, -1):
        values = sorted((cell for cell in cells if cell.column == column), key=lambda cell: cell.row)
        headers = [cell for cell in cells if cell.column == column - 1]
        if not values or not headers or any(cell.column_span > 1 for cell in (*values, *headers)):
            continue
        is_above = max(cell.row for cell in headers) < min(values[0].row, _MAX_HEADER_ROWS)
        if is_above and is_value(values[0].text):
            moved = [cell._replace(column=column - 1) if cell in values else cell for cell in cells]
            cells = _without_column(moved, column)
            left, right = bands[column - 1 : column + 1]
            bands[column - 1 : column + 1] = [_Band(left.start, right.end, left.count + right.count)]
    return cells, bands


def _with_group_rows(cells: list[Cell]) -> list[Cell]:
    """Let a bold label that is alone in its row fill the row, so that it names the rows below it."""
    width = max(cell.column + cell.column_span for cell in cells)
    shared = {row for cell in cells if cell.column > 0 for row, _ in positions_of(cell)}
    labels_are_bold = any(cell.is_header for cell in cells if cell.column == 0 and cell.row > 1 and cell.row in shared)
    return [
        cell._replace(column_span=width) if cell.is_header and cell.row not in shared and not labels_are_bold else cell
        for cell in cells
    ]
