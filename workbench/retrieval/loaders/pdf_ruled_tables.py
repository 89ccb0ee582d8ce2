"""Tables of a PDF page whose cells are bounded by lines."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise, product

import numpy as np

from workbench.retrieval.grids import is_quantity
from workbench.retrieval.loaders.pdf_graphics import PageGraphics, RulingLine
from workbench.retrieval.loaders.pdf_layout import Line, TextRun, lines_of, runs_of
from workbench.retrieval.loaders.pdf_text import PdfPage
from workbench.retrieval.loaders.pdf_words import PageWord
from workbench.retrieval.structure import Cell

# Lines that are nearer than this, in points, are one line or touch each other.
_TOLERANCE = 3.5
# A page with more lines in one direction is a drawing.
_MAX_RULES = 600
# A frame with more words in it is a part of the page's layout.
_MAX_CELL_WORDS = 150

_Position = tuple[int, int]


def ruled_tables(page: PdfPage, words: Sequence[PageWord], graphics: PageGraphics) -> Iterator[TextRun]:
    """Yield each table whose lines separate all of its rows and columns. Its outer lines may be missing."""
    vertical = _joined_rules(graphics.vertical)
    horizontal = _joined_rules(graphics.horizontal) if vertical else []
    if not horizontal or max(len(horizontal), len(vertical)) > _MAX_RULES:
        return
    for across, down in _connected_rules(horizontal, vertical):
        if table := _table(page, words, across, down):
            inside = set(table.words)
            words = [word for word in words if word not in inside]
            yield table


def _joined_rules(rules: Sequence[RulingLine]) -> list[RulingLine]:
    """Join the lines that continue each other, and the two lines of a double border."""
    position = -np.inf
    snapped = []
    for rule in sorted(rules):
        position = position if rule.position - position < _TOLERANCE else rule.position
        snapped.append(rule._replace(position=position))
    joined: list[RulingLine] = []
    for rule in sorted(snapped):
        if joined and joined[-1].position == rule.position and rule.start < joined[-1].end + _TOLERANCE:
            joined[-1] = joined[-1]._replace(end=max(joined[-1].end, rule.end))
        else:
            joined.append(rule)
    return joined


def _connected_rules(
    horizontal: list[RulingLine], vertical: list[RulingLine]
) -> Iterator[tuple[list[RulingLine], list[RulingLine]]]:
    """Yield the horizontal and the vertical lines of each group of lines that touch."""
    y, left, right = np.array(horizontal).T[:, :, None]
    x, top, bottom = np.array(vertical).T[:, None, :]
    touches = (left - _TOLERANCE < x) & (x < right + _TOLERANCE) & (top - _TOLERANCE < y) & (y < bottom + _TOLERANCE)
    while touches.any():
        rows = np.arange(len(horizontal)) == touches.any(axis=1).argmax()
        columns = touches[rows].any(axis=0)
        while (reached := touches[:, columns].any(axis=1)).sum() > rows.sum():
            rows = reached
            columns = touches[rows].any(axis=0)
        touches[rows] = False
        yield (
            [horizontal[index] for index in np.flatnonzero(rows)],
            [vertical[index] for index in np.flatnonzero(columns)],
        )


def _boundaries(rules: list[RulingLine], crossing: list[RulingLine]) -> list[float]:
    """Return the positions of the lines, and the outer edges where the crossing lines reach beyond them."""
    positions = sorted({rule.position for rule in rules})
    first = min(rule.start for rule in crossing)
    last = max(rule.end for rule in crossing)
    before = [first] if first < positions[0] - 2 * _TOLERANCE else []
    after = [last] if last > positions[-1] + 2 * _TOLERANCE else []
    return [*before, *positions, *after]


def _walls(rules: list[RulingLine], positions: list[float], crossing: list[float]) -> set[_Position]:
    """Return `(boundary, interval)` for each interval between crossing boundaries that a line runs along."""
    middles = [(low + high) / 2 for low, high in pairwise(crossing)]
    return {
        (positions.index(rule.position), index)
        for rule in rules
        for index, middle in enumerate(middles)
        if rule.start < middle < rule.end
    }


def _table(
    page: PdfPage, words: Sequence[PageWord], horizontal: list[RulingLine], vertical: list[RulingLine]
) -> TextRun | None:
    ys = _boundaries(horizontal, vertical)
    xs = _boundaries(vertical, horizontal)
    if len(ys) < 3 or len(xs) < 3:
        return None
    owners = _merged_cells(len(ys) - 1, len(xs) - 1, _walls(horizontal, ys, xs), _walls(vertical, xs, ys))
    contents: dict[Cell, list[PageWord]] = {}
    for word in words:
        y = word.baseline - 0.3 * word.size if word.is_upright else (word.top + word.bottom) / 2
        position = (bisect_right(ys, y) - 1, bisect_right(xs, (word.left + word.right) / 2) - 1)
        if position in owners:
            contents.setdefault(owners[position], []).append(word)
    runs = {cell: TextRun(inside) for cell, inside in contents.items()}
    if len({cell.row for cell in runs}) < 2 or len({cell.column for cell in runs}) < 2:
        return None
    if any(run.word_count > _MAX_CELL_WORDS for run in runs.values()) or _lacks_lines(page, runs):
        return None
    cells = [
        cell._replace(text=page.cell_text(run), is_header=run.is_bold, box=page.box(run.words))
        for cell, run in runs.items()
    ]
    cells += {cell for cell in owners.values() if cell not in runs}
    return TextRun([word for run in runs.values() for word in run.words], cells)


def _merged_cells(height: int, width: int, above: set[_Position], beside: set[_Position]) -> dict[_Position, Cell]:
    """Return the empty cell that covers each position. A cell reaches as far as the next line."""
    owners: dict[_Position, Cell] = {}
    for row, column in product(range(height), range(width)):
        if (row, column) in owners:
            continue
        right = column + 1
        while right < width and (right, row) not in beside and (row, right) not in owners:
            right += 1
        bottom = row + 1
        while bottom < height and not any((bottom, index) in above for index in range(column, right)):
            if any((index, bottom) in beside for index in range(column + 1, right)):
                break
            bottom += 1
        cell = Cell(row, column, "", bottom - row, right - column)
        owners.update(dict.fromkeys(product(range(row, bottom), range(column, right)), cell))
    return owners


def _lacks_lines(page: PdfPage, runs: dict[Cell, TextRun]) -> bool:
    """Return whether some frames hold several rows or columns, so that the lines do not show all cells."""
    lines: dict[Cell, list[Line]] = {cell: lines_of(runs_of(run.words)) for cell, run in runs.items()}
    if sum(len(line) > 1 for inside in lines.values() for line in inside) > len({cell.row for cell in runs}) / 2:
        return True
    label_lines = {cell.row: len(inside) for cell, inside in lines.items() if cell.column == 0}
    for cell, inside in lines.items():
        is_stacked = cell.column > 0 and 1 < len(inside) <= label_lines.get(cell.row, 0)
        if is_stacked and all(is_quantity(page.cell_text(line[0])) for line in inside):
            return True
    last_row = max(cell.row for cell in runs)
    counts = {len(inside) for cell, inside in lines.items() if cell.row == last_row}
    return last_row <= 2 and len(counts) == 1 and min(counts) > 2
