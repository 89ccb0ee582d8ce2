"""Finding the headers of a table, and deciding whether its structure is certain."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from workbench.retrieval.structure import Cell, Grid

_MAX_HEADER_ROWS = 4
_MAX_HEADER_COLUMNS = 3
# A table may cover this many positions for each cell that the file holds. That keeps the work linear.
_MAX_POSITIONS_PER_CELL = 50
_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_QUANTITY = re.compile(r"\W{0,3}(?:[A-Z]{3} ?)?\d[\d.,:/ -]{0,30}[^\d]{0,16}")
_YEAR = re.compile(r"(?:19|20)\d\d年?")


def cells_of(rows: Iterable[Sequence[str]]) -> list[Cell]:
    """Return the cells of a table that has no merged cells."""
    return [Cell(row, column, text) for row, texts in enumerate(rows) for column, text in enumerate(texts)]


def make_grid(
    cells: Iterable[Cell],
    *,
    header_rows: int | None = None,
    exact: bool = False,
    caption: str = "",
    uncertain: str | None = None,
) -> Grid:
    """Make a grid from cells, and find its header rows and header columns.

    Args:
        cells: The cells in any order. Their white space is collapsed.
        header_rows: How many header rows the file declares. With None, they are inferred from `Cell.is_header`
            and from the contents. A further header row is recognised in both cases.
        exact: Whether `header_rows` is final, so that no further header row is looked for.
        caption: The table's title. Without one, a merged cell that fills the first row is the title.
        uncertain: A doubt about the structure that the loader already has.
    """
    tidy = (cell._replace(text=" ".join(cell.text.split())) for cell in cells)
    grid = Grid(sorted(tidy, key=lambda cell: cell[:2]), caption=" ".join(caption.split()), uncertain=uncertain)
    covered = sum(cell.row_span * cell.column_span for cell in grid.cells)
    if max(covered, grid.height * grid.width) > _MAX_POSITIONS_PER_CELL * len(grid.cells):
        unmerged = [Cell(cell.row, 0, cell.text, box=cell.box) for cell in grid.cells]
        listed = [cell._replace(row=row) for row, cell in enumerate(unmerged)]
        return Grid(listed, caption=grid.caption, uncertain="most of the table is merged or missing")
    if any(grid.cell_at(*cell[:2]) is not cell for cell in grid.cells) or covered > grid.height * grid.width:
        return replace(grid, uncertain="cells of the table overlap")

    titles = 0
    while titles < min(grid.height - 2, _MAX_HEADER_ROWS) and grid.is_group_row(titles):
        titles += 1
    if titles:
        title = " ".join([grid.caption, *dict.fromkeys(grid.text_at(row, 0) for row in range(titles))]).strip()
        below = [cell._replace(row=cell.row - titles) for cell in grid.cells if cell.row >= titles]
        grid = Grid(below, caption=title, uncertain=uncertain)
        header_rows = header_rows - titles if header_rows and header_rows > titles else None

    grid = replace(grid, header_rows=(header_rows or 0) if exact else _count_header_rows(grid, header_rows))
    grid = replace(grid, header_columns=_count_header_columns(grid))
    grid = grid if exact else _with_implied_spans(grid)
    return replace(grid, uncertain=uncertain or _find_doubt(grid))


def is_quantity(text: str) -> bool:
    """Return whether a cell is a number or a date, with at most a sign, a currency and a unit."""
    return _QUANTITY.fullmatch(text) is not None


def is_value(text: str) -> bool:
    """Return whether a cell is a quantity other than a year. A year often names a row or a column."""
    return is_quantity(text) and _YEAR.fullmatch(text) is None


def _row_cells(grid: Grid, row: int) -> list[Cell]:
    cells = (grid.cell_at(row, column) for column in range(grid.width))
    return list(dict.fromkeys(cell for cell in cells if cell))


def _is_marked(grid: Grid, row: int) -> bool:
    cells = [cell for cell in _row_cells(grid, row) if cell.text]
    return bool(cells) and all(cell.is_header for cell in cells) and any(cell.column > 0 for cell in cells)


def _shape(text: str) -> str:
    """Return a text without its digits, so that "12 euros" and "3.50 euros" are alike, and a year differs."""
    return "year" if _YEAR.fullmatch(text) else _NUMBER.sub("0", text)


def _looks_like_data(grid: Grid, row: int) -> bool | None:
    """Compare a row with the quantities below it. Return None if there are none to compare it with."""
    votes = []
    for column in range(1, grid.width):
        text = grid.text_at(row, column)
        below = [grid.text_at(other, column) for other in range(row + 1, min(grid.height, row + 30))]
        shapes = {_shape(value) for value in below if is_quantity(value)}
        if text and shapes:
            other_quantity = is_value(text) and len(shapes) > 1
            votes.append(_shape(text) in shapes or other_quantity)
    return 2 * sum(votes) > len(votes) if votes else None


def _count_header_rows(grid: Grid, declared: int | None) -> int:
    if grid.height < 2 or grid.width < 2 or declared == 0:
        return 0
    count = declared or 1
    if declared is None and not _is_marked(grid, 0) and grid.text_at(0, 0):
        is_data = _looks_like_data(grid, 0)
        # Two columns with no sign of a header are pairs of a name and a value.
        if is_data or (grid.width == 2 and (is_data is None or is_quantity(grid.text_at(0, 1)))):
            return 0
    while count < min(grid.height - 1, _MAX_HEADER_ROWS) and _continues_header(grid, count):
        count += 1
    return min(count, grid.height - 1)


def _continues_header(grid: Grid, row: int) -> bool:
    if grid.is_group_row(row):
        return False
    if any(cell.row < row for cell in _row_cells(grid, row)):
        return True
    is_data = _looks_like_data(grid, row)
    if _is_marked(grid, row) and not _is_marked(grid, grid.height - 1):
        return not is_data
    corner = grid.text_at(row, 0)
    names = [tuple(grid.text_at(above, column) for above in range(row)) for column in range(1, grid.width)]
    needs_more_names = len(set(names)) < len(names) or not all(map(any, names))
    if corner in ("", grid.text_at(row - 1, 0)):
        return is_data is False or (is_data is None and needs_more_names)
    has_own_corner = grid.text_at(row - 1, 0) not in ("", grid.text_at(row - 1, 1))
    return needs_more_names and is_data is False and not has_own_corner


def _count_header_columns(grid: Grid) -> int:
    """Take the first column, and more columns while rows share a name and the next column holds names."""
    if grid.width < 2:
        return 0
    rows = grid.data_rows
    count = 1
    while count < min(grid.width - 1, _MAX_HEADER_COLUMNS):
        names = [tuple(grid.text_at(row, column) for column in range(count)) for row in rows]
        cells = [cell for row in rows if (cell := grid.cell_at(row, count)) and cell.text]
        marked = bool(cells) and all(cell.is_header for cell in cells)
        is_ambiguous = len(set(names)) < len(names) or not all(map(any, names))
        holds_values = any(is_value(cell.text) for cell in cells)
        # Numbers name rows too, if the same few recur under each outer name, as sizes and versions do.
        longer_names = {(*name, grid.text_at(row, count)) for name, row in zip(names, rows, strict=True)}
        recurs = 2 * len({cell.text for cell in cells}) <= len(cells) and len(longer_names) > len(set(names))
        if (holds_values and not recurs) or not (marked or is_ambiguous):
            break
        count += 1
    return count


def _with_implied_spans(grid: Grid) -> Grid:
    """Merge an outer header with the empty cells after it, as in a format that cannot merge cells.

    "Summer" followed by an empty cell stands over both "Day" and "Week", if those names are used more than once.
    """
    runs = []
    columns = range(grid.header_columns, grid.width)
    inner_names = [grid.text_at(grid.header_rows - 1, column) for column in columns]
    if len(set(inner_names)) < len(inner_names):
        runs += [[(row, column) for column in columns] for row in range(grid.header_rows - 1)]
    inner_names = [grid.text_at(row, grid.header_columns - 1) for row in grid.data_rows]
    if len(set(inner_names)) < len(inner_names):
        runs += [[(row, column) for row in grid.data_rows] for column in range(grid.header_columns - 1)]
    filled = {}
    for positions in runs:
        name = ""
        for position in positions:
            cell = grid.cell_at(*position)
            if cell and (cell.text or cell.row_span * cell.column_span > 1):
                name = cell.text
            elif name:
                filled[position] = Cell(*position, name, is_header=True)
    if not filled:
        return grid
    cells = {cell[:2]: cell for cell in grid.cells} | filled
    return replace(grid, cells=[cells[position] for position in sorted(cells)])


def _find_doubt(grid: Grid) -> str | None:
    value_columns = range(grid.header_columns, grid.width)
    if len(value_columns) > 1 and grid.height > 1 and not any(map(grid.column_labels, value_columns)):
        return "the table has no row that names its columns"
    return None
