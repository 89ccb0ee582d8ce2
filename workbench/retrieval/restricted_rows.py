"""Tables inside running text that have a permission column.

A document has one permission for its whole text, so a row with a permission of its own is hidden from everyone.
"""

import re
from bisect import bisect_left
from dataclasses import replace

from workbench.retrieval.grids import cells_of
from workbench.retrieval.permissions import (
    KeyKind,
    RowPermissions,
    is_unrestricted,
    key_kind,
    lists_capabilities,
)
from workbench.retrieval.structure import Cell, Grid

_TYPED_CELL_GAP = re.compile(r" *[|│\t\u3000] *|  +")
# A list of users and groups has few words in each name. A definition of the word "permission" has more.
_MAX_WORDS_IN_NAME = 3


def without_restricted_rows(grid: Grid) -> tuple[Grid, int]:
    """Return a table without the rows that it restricts, and the number of those rows."""
    restricted = _restricted_rows(grid)
    if not restricted:
        return grid, 0
    kept = [row for row in range(grid.height) if row not in restricted]
    cells = []
    for cell in grid.cells:
        first = bisect_left(kept, cell.row)
        if span := bisect_left(kept, cell.row + cell.row_span) - first:
            cells.append(cell._replace(row=first, row_span=span))
    return replace(grid, cells=cells, header_rows=bisect_left(kept, grid.header_rows)), len(restricted)


def restricts_rows(rows: list[list[str]]) -> bool:
    """Return whether a table whose columns may be misaligned has a permission column."""
    return bool(_restricted_rows(Grid(cells_of(rows), uncertain="the columns may be misaligned")))


def typed_table_restricts_rows(text: str) -> bool:
    """Return whether a table that is laid out with spaces or bars has a permission column."""
    lines = (line.strip(" |│") for line in text.splitlines() if re.search(r"\w", line))
    return restricts_rows([_TYPED_CELL_GAP.split(line) for line in lines])


def _restricted_rows(grid: Grid) -> set[int]:
    restricted: set[int] = set()
    seen_columns: set[int] = set()
    for cell in grid.cells:
        if key_kind(cell.text) is None:
            continue
        is_on_top = cell.row < max(1, grid.header_rows)
        if cell.column == 0 and not (is_on_top and grid.header_rows) and _names_readers_beside(grid, cell):
            return set(range(grid.height))
        # A header further down belongs to a second table, or stands below a title.
        is_supported = key_kind(cell.text) is KeyKind.SUPPORTED
        is_header = is_on_top or (cell.column > 0 and (is_supported or cell.is_header))
        if is_header and cell.column not in seen_columns:
            rows = _restricted_below(grid, cell)
            restricted |= rows
            if rows or is_supported:
                seen_columns.add(cell.column)
    return restricted


def _restricted_below(grid: Grid, header: Cell) -> set[int]:
    rows = range(max(header.row + header.row_span, grid.header_rows), grid.height)
    columns = range(header.column, header.column + header.column_span)
    cells = [(row, grid.cell_at(row, column)) for row in rows if not grid.is_group_row(row) for column in columns]
    values = [cell.text for _, cell in cells if cell and cell.text != header.text]
    others = [grid.text_at(header.row, column) for column in range(1, grid.width)] if header.column == 0 else []
    if not RowPermissions({header.text: values}).restricts or lists_capabilities(values, others):
        return set()
    if grid.uncertain:
        return set(rows)
    return {row for row, cell in cells if cell is None or not is_unrestricted(cell.text)}


def _names_readers_beside(grid: Grid, label: Cell) -> bool:
    """Return whether a row such as "Permission | hr" restricts the table, or some of its columns."""
    if key_kind(label.text) is not KeyKind.SUPPORTED:
        return False
    values = [grid.text_at(label.row, column) for column in range(label.column_span, grid.width)]
    below = [grid.text_at(row, 0) for row in range(label.row + 1, grid.height)]
    if lists_capabilities(values, []) or (label.row == 0 and lists_capabilities(below, values)):
        return False
    names = [name for value in values if not is_unrestricted(value) for name in re.split("[,;]", value)]
    is_short = any(len(name.split()) <= _MAX_WORDS_IN_NAME for name in names)
    return is_short and RowPermissions({label.text: values}).restricts
