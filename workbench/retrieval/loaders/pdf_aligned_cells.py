"""Placing the cells of a PDF table in rows and columns, from the alignment of their text alone."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from itertools import product

from workbench.retrieval.grids import is_value
from workbench.retrieval.loaders.pdf_layout import TextRun, lines_of
from workbench.retrieval.loaders.pdf_text import PdfPage
from workbench.retrieval.structure import Cell, positions_of

# A label that spans two header rows may take a third row between them.
_MAX_HEADER_ROWS = 3


@dataclass(eq=False)
class _Band:
    """A row or a column: its extent, and how many cells stand in it alone."""

    start: float
    end: float
    count: int = 0

    @property
    def middle(self) -> float:
        return (self.start + self.end) / 2


def place_cells(page: PdfPage, runs: Sequence[TextRun]) -> list[Cell] | None:
    """Return a cell for each run, or None if the runs do not line up in rows and columns."""
    # Full lines show best where the rows and the columns are.
    fullest_first = [run for line in sorted(lines_of(runs), key=len, reverse=True) for run in line]
    columns, column_spans = _bands(fullest_first, lambda run: (run.left, run.right))
    rows, row_spans = _bands(fullest_first, lambda run: (run.top, run.bottom))
    if _collide(row_spans, column_spans):
        # A line of cells that each span two rows can be as full as a row. Then the fullest column shows the rows.
        fullest_first.sort(key=lambda run: -columns[column_spans[run][0]].count)
        rows, row_spans = _bands(fullest_first, lambda run: (run.top, run.bottom))
    if _collide(row_spans, column_spans):
        return None
    cells = []
    for run in runs:
        top, bottom = row_spans[run]
        left, right = column_spans[run]
        cells.append(Cell(top, left, page.cell_text(run), bottom - top, right - left, run.is_bold, page.box(run.words)))
    header_row = _last_header_row(cells)
    pairs = _misaligned_columns(cells, header_row, len(columns))
    if pairs is None:
        return None
    for first, last in reversed(pairs):
        cells = _with_columns_joined(cells, first, last)
        count = sum(band.count for band in columns[first : last + 1])
        columns[first : last + 1] = [_Band(columns[first].start, columns[last].end, count)]
    cells = _spread_between(cells, columns, header_row)
    return _with_group_rows(_transposed(_spread_between(_transposed(cells), rows, None)))


def _bands(
    runs: Sequence[TextRun], extent: Callable[[TextRun], tuple[float, float]]
) -> tuple[list[_Band], dict[TextRun, tuple[int, int]]]:
    """Find the columns or the rows. Each run starts a band, widens one, or spans several.

    Returns:
        The bands in order, and for each run the range of bands that it covers.
    """
    bands: list[_Band] = []
    homes: dict[TextRun, list[_Band]] = {}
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
    numbers = {band: index for index, band in enumerate(bands)}
    covered = {run: [numbers[band] for band in touched] for run, touched in homes.items()}
    return bands, {run: (min(inside), max(inside) + 1) for run, inside in covered.items()}


def _collide(row_spans: dict[TextRun, tuple[int, int]], column_spans: dict[TextRun, tuple[int, int]]) -> bool:
    """Return whether two runs would fill the same position of the grid."""
    positions = [
        position for run in row_spans for position in product(range(*row_spans[run]), range(*column_spans[run]))
    ]
    return len(set(positions)) < len(positions)


def _last_header_row(cells: Collection[Cell]) -> int | None:
    """Return the fullest row above the first number. It is the one that names each column."""
    first_value = min((cell.row for cell in cells if cell.column > 0 and is_value(cell.text)), default=_MAX_HEADER_ROWS)
    counts = Counter(cell.row for cell in cells if cell.column > 0)
    return max(range(min(first_value, _MAX_HEADER_ROWS)), key=counts.__getitem__, default=None)


def _misaligned_columns(cells: Sequence[Cell], header_row: int | None, width: int) -> list[tuple[int, int]] | None:
    """Pair each header that has no values under it with the values beside it that have no header.

    In a wide column, a centred header does not overlap values on the left or on the right.

    Returns:
        The first and the last band of each such column, or None if it is unclear which values a header belongs to.
    """
    if header_row is None:
        return []
    headed = {column for cell in cells for row, column in positions_of(cell) if row == header_row}
    filled = {cell.column for cell in cells if cell.row > header_row and cell.column_span == 1}
    # A label that spans two header rows stands above the last of them.
    if 0 not in filled or any(cell.column == 0 and cell.row < header_row for cell in cells):
        headed.add(0)
    used = [column for column in range(width) if column in headed | filled or _has_corner(cells, column, header_row)]
    # One letter for each band: "v" has only values, "h" has only a header, and "=" has both.
    kinds = "".join("v" if index in filled - headed else "=" if index in filled else "h" for index in used)
    pairs = []
    for found in re.finditer("[hv]+", kinds):
        start, end = found.span()
        if len(set(found[0])) == 1:
            continue
        if start == 0:  # The labels of the rows need no header.
            label_columns = len(found[0]) - len(found[0].lstrip("v"))
            start = min(label_columns, max(0, found[0].count("v") - found[0].count("h")))
        if not re.fullmatch("(hv|vh)+", kinds[start:end]):
            return None
        pairs += [(used[index], used[index + 1]) for index in range(start, end, 2)]
    return pairs


def _has_corner(cells: Sequence[Cell], column: int, header_row: int) -> bool:
    """Return whether a band holds the header of the row labels, which is left of all other headers."""
    headers = [cell for cell in cells if cell.row <= header_row]
    first = min(headers, key=lambda cell: cell.column, default=None)
    return first is not None and first.column == column


def _with_columns_joined(cells: Sequence[Cell], first: int, last: int) -> list[Cell]:
    def moved(column: int) -> int:
        return column if column <= first else max(first, column - last + first)

    return [
        cell._replace(
            column=moved(cell.column), column_span=moved(cell.column + cell.column_span - 1) - moved(cell.column) + 1
        )
        for cell in cells
    ]


def _transposed(cells: Sequence[Cell]) -> list[Cell]:
    return [
        cell._replace(row=cell.column, column=cell.row, row_span=cell.column_span, column_span=cell.row_span)
        for cell in cells
    ]


def _spread_between(cells: list[Cell], bands: Sequence[_Band], header_row: int | None) -> list[Cell]:
    """Read text that is centred between two columns, where both are empty, as a cell that spans the two.

    A band that has a cell in `header_row` is a column of its own.
    """
    for column in range(len(bands) - 2, 0, -1):
        before, band, after = bands[column - 1 : column + 2]
        column_cells = [cell for cell in cells if cell.column == column and cell.column_span == 1]
        distance = after.middle - before.middle
        is_centred = abs(band.middle - before.middle - distance / 2) < 0.3 * distance
        is_rare = band.count <= min(before.count, after.count)
        if not (column_cells and is_centred and is_rare) or any(cell.row == header_row for cell in column_cells):
            continue
        beside = {(row, column + side) for cell in column_cells for row, _ in positions_of(cell) for side in (-1, 1)}
        if beside.isdisjoint(position for cell in cells for position in positions_of(cell)):
            cells = [
                cell._replace(column=column - 1, column_span=3) if cell in column_cells else cell for cell in cells
            ]
            cells = _with_columns_joined(cells, column - 1, column)
    return cells


def _with_group_rows(cells: list[Cell]) -> list[Cell]:
    """Let a bold label that is alone in its row fill the row, so that it names the rows below it."""
    width = max(cell.column + cell.column_span for cell in cells)
    shared = {row for cell in cells if cell.column > 0 for row, _ in positions_of(cell)}
    labels_are_bold = any(cell.is_header for cell in cells if cell.column == 0 and cell.row > 1 and cell.row in shared)
    return [
        cell._replace(column_span=width) if cell.is_header and cell.row not in shared and not labels_are_bold else cell
        for cell in cells
    ]
