"""Group labels of a PDF table that has no lines to show how far each label reaches."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from workbench.retrieval.structure import Cell, Grid

_Position = tuple[int, int]


def with_spanning_labels(grid: Grid) -> Grid:
    """Let each group label span its group, where the labels inside the groups show where each group starts.

    With "Day, Week, Day, Week" under "Summer" and "Winter", a new group starts at each "Day". The same holds for the
    labels of rows. Where the groups cannot be told in this way, a label names only the cells that it stands beside.
    """
    # `make_grid` repeats a label in the empty cells after it. On a page, a label may be in the middle of its group.
    grid = replace(grid, cells=[cell for cell in grid.cells if cell.box or not cell.text])
    columns = range(grid.header_columns, grid.width)
    for level in reversed(range(grid.header_rows - 1)):
        grid = _spread(grid, [(level, index) for index in columns], [(level + 1, index) for index in columns])
    rows = range(grid.header_rows, grid.height)
    for level in reversed(range(grid.header_columns - 1)):
        grid = _spread(grid, [(index, level) for index in rows], [(index, level + 1) for index in rows])
    return grid


def _spread(grid: Grid, outer: Sequence[_Position], inner: Sequence[_Position]) -> Grid:
    names = [grid.text_at(*position) for position in inner]
    if not names or not names[0] or all(grid.text_at(*position) for position in outer):
        return grid
    starts = [
        index for index, name in enumerate(names) if name == names[0] and (index == 0 or names[index - 1] != name)
    ]
    # The last group is as long as the one before it, so that a total after it stays outside.
    end = min(len(names), 2 * starts[-1] - starts[-2]) if len(starts) > 1 else 0
    if len(starts) < 2 or names[starts[-1] : end] != names[starts[-2] : starts[-1]][: end - starts[-1]]:
        return grid
    removed: set[Cell] = set()
    added = []
    for first, last in pairwise([*starts, end]):
        group = outer[first:last]
        cells = {cell for position in group if (cell := grid.cell_at(*position))}
        labels = [cell for cell in cells if cell.text]
        if len(labels) != 1 or cells & removed or len(set(names[first:last])) < 2:
            return grid
        top, left = group[0]
        bottom, right = group[-1]
        if any(cell.row + cell.row_span > bottom + 1 or cell.column + cell.column_span > right + 1 for cell in cells):
            return grid
        removed |= cells
        added.append(labels[0]._replace(row=top, column=left, row_span=bottom - top + 1, column_span=right - left + 1))
    cells_left = [cell for cell in grid.cells if cell not in removed]
    return replace(grid, cells=sorted([*cells_left, *added], key=lambda cell: cell[:2]))
