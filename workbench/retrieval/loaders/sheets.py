"""Finding the tables on a sheet of cells: their titles, their headers and their rows. CSV and xlsx both use it."""

import io
import re
import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from workbench._core.tables import find_separator, plain_name, separated_rows
from workbench.errors import InputError
from workbench.graph import Triple, lacks_triple_header, triple_columns
from workbench.retrieval.grids import is_quantity, is_value, make_grid
from workbench.retrieval.permissions import KeyKind, Withheld, key_kind, names_permission, states_permission
from workbench.retrieval.structure import Cell

_TOP_ROWS = 30  # A header is looked for this far down.
_LONGEST_HEADER = 60
_DATE = re.compile(r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|\b[A-Z][a-z]{2,8}\.? (?:\d\d?, )?\d{4}")
_SEPARATOR_HINT = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_WORD = re.compile(r"\w\w")
_MAYBE_NEW_TABLE = "the row may belong to a second table with other columns"
_SHORT_ROW = "has fewer cells than the header, so its permission is not known"


class SheetRow(NamedTuple):
    """One row of a sheet as it is shown.

    Attributes:
        number: Its number in the file, from 1.
        cells: The text of each cell. A merged cell's text is repeated in each position that it covers.
        merged: For each column that a merged cell covers, a key that all positions of that cell share.
        is_bold: Whether all of its text is bold.
        uncertain: Why it may differ from what a person sees.
        unreadable: The columns whose value is missing from the file.
        concealed: Hidden or struck-out text by column. It is used only if the column holds permissions.
    """

    number: int
    cells: list[str]
    merged: dict[int, tuple[int, int]] | None = None
    is_bold: bool = False
    uncertain: str | None = None
    unreadable: frozenset[int] = frozenset()
    concealed: dict[int, str] | None = None


class Record(NamedTuple):
    """One row of a table by column name. `withheld` says why its permission is not known, if it is not."""

    fields: dict[str, str]
    uncertain: str | None = None
    withheld: str | None = None


@dataclass
class RecordTable:
    """A table whose rows become documents. `caption` holds the text above its header."""

    name: str
    columns: list[str]
    records: list[Record] = field(default_factory=list)
    caption: str = ""


def load_separated(text: str, name: str, table_name: str) -> list[RecordTable]:
    """Read CSV or TSV, with any of the usual separators.

    Raises:
        InputError: If the quoting is broken, or a row has more cells than the header.
        Withheld: If the file mentions a permission in a place where it cannot be applied.
    """
    lines = io.StringIO(text, newline="").readlines()
    hint = _SEPARATOR_HINT.fullmatch(lines[0]) if lines else None
    separator = hint[1] if hint else find_separator(lines)
    records = separated_rows(name, lines, separator, skip=1 if hint else 0)
    rows = [SheetRow(number, [cell.strip().replace("\r\n", "\n") for cell in cells]) for number, cells in records]
    return tables_on_sheet([row for row in rows if not _is_code_fence(row)], name, table_name)


def tables_on_sheet(rows: list[SheetRow], name: str, table_name: str) -> list[RecordTable]:
    """Return the tables on a sheet, which may stand below or beside each other.

    Args:
        rows: The sheet's rows, with blank rows among them.
        name: What messages call the sheet.
        table_name: The name of the first table. Later ones get a number after it.

    Raises:
        InputError: If a table has two columns of one name, or a row that is longer than its header.
        Withheld: If the sheet mentions a permission in a place where it cannot be applied.
    """
    tables = [_table(part, name) for block in _stacked(rows) for part in _side_by_side(block)]
    restricted = [any(map(names_permission, table.columns)) for table in tables]
    if any(restricted) and not all(restricted):
        raise Withheld(f"{name} holds several tables, and only some have a permission column; give each its own sheet")
    return [
        replace(table, name=f"{table_name} {number}" if number > 1 else table_name)
        for number, table in enumerate(tables, 1)
    ]


def _is_code_fence(row: SheetRow) -> bool:
    return bool(row.cells) and row.cells[0].startswith("```") and not any(row.cells[1:]) and len(row.cells[0]) < 8


def _texts(row: SheetRow) -> list[str]:
    """Return the text of each filled cell, and of a merged cell only once."""
    merged = row.merged or {}
    return list({merged.get(column, column): text for column, text in enumerate(row.cells) if text}.values())


def _end(row: SheetRow) -> int:
    return max((column + 1 for column, text in enumerate(row.cells) if text), default=0)


def _could_be_header(row: SheetRow) -> bool:
    texts = _texts(row)
    return len(texts) > 1 and not any(is_value(text) or len(text) > _LONGEST_HEADER for text in texts)


def _stacked(rows: list[SheetRow]) -> Iterator[list[SheetRow]]:
    """Split a sheet into the tables that stand below each other. Blank rows are dropped.

    A new header follows a gap or is bold, and has words where the row below it has numbers. Where the signs are
    too weak to tell a header from a row such as "Baby, free", the rows from there on are marked uncertain.
    """
    filled = [row for row in rows if any(row.cells)]
    positions = [position for position, row in enumerate(rows) if any(row.cells)]
    wide = [index for index, row in enumerate(filled) if len(_texts(row)) > 1]
    start = 0
    header = _header_start(filled[: 2 * _TOP_ROWS])
    doubtful_from = len(filled)
    for previous, index, following in zip(wide, wide[1:], wide[2:], strict=False):
        is_apart = positions[index] - positions[previous] > 1
        has_title = index - previous > 1
        row = filled[index]
        is_repeated_header = row.cells == filled[header].cells and not has_title
        if previous <= header or not (is_apart or row.is_bold) or is_repeated_header or not _could_be_header(row):
            continue
        pairs = zip(row.cells[1:], filled[following].cells[1:], strict=False)
        names = [text for text, below in pairs if is_value(below) and (has_title or not is_quantity(text))]
        name_count = len(set(filter(_WORD.search, names)))
        stands_out = row.is_bold and not filled[previous].is_bold and not filled[following].is_bold
        is_like_header = row.cells[0] == filled[header].cells[0] or _end(row) > _end(filled[header])
        is_certain = stands_out or has_title or name_count > 1
        if (name_count and is_certain) or (is_apart and (stands_out or is_like_header)):
            yield _doubted(filled, start, doubtful_from, previous + 1)
            start = previous + 1
            header = index
            doubtful_from = len(filled)
        elif name_count and is_apart:
            doubtful_from = min(doubtful_from, index)
    if filled:
        yield _doubted(filled, start, doubtful_from, len(filled))


def _doubted(rows: list[SheetRow], start: int, doubtful_from: int, end: int) -> list[SheetRow]:
    doubtful = [row._replace(uncertain=_MAYBE_NEW_TABLE) for row in rows[doubtful_from:end]]
    return rows[start : min(doubtful_from, end)] + doubtful


def _side_by_side(rows: list[SheetRow]) -> list[list[SheetRow]]:
    """Split at empty columns where the part on the right has its own row names. Other empty columns are dropped."""
    used = sorted({column for row in rows for column, text in enumerate(row.cells) if text or column in row.unreadable})
    if not used or used[-1] + 1 == len(used):
        return [rows]
    groups = [[used[0]]]
    for place, column in enumerate(used[1:], 1):
        starts_pair = used[place + 1 : place + 2] == [column + 1] and len(groups[-1]) > 1
        if column - used[place - 1] > 1 and starts_pair and _is_own_table(rows[:_TOP_ROWS], column):
            groups.append([])
        groups[-1].append(column)
    parts = [[_with_columns(row, group) for row in rows] for group in groups]
    return [[row for row in part if any(row.cells)] for part in parts]


def _is_own_table(rows: list[SheetRow], column: int) -> bool:
    names = [text for row in rows for text in row.cells[column : column + 1]]
    return not any(map(is_value, names)) and any(is_value(text) for row in rows for text in row.cells[column + 1 :][:1])


def _with_columns(row: SheetRow, columns: list[int]) -> SheetRow:
    places = {column: place for place, column in enumerate(columns)}
    return row._replace(
        cells=[row.cells[column] for column in columns if column < len(row.cells)],
        merged={places[column]: key for column, key in (row.merged or {}).items() if column in places},
        concealed={places[column]: text for column, text in (row.concealed or {}).items() if column in places},
        unreadable=frozenset(places[column] for column in row.unreadable if column in places),
    )


def _header_start(rows: list[SheetRow]) -> int:
    """Return the index of the first header row, below any title rows."""
    top = rows[: 2 * _TOP_ROWS]
    wide = [index for index, row in enumerate(top[:_TOP_ROWS]) if len(_texts(row)) > 1]
    if not wide:
        return 0
    usual_end = statistics.median_high(_end(row) for row in top[wide[0] :] if len(_texts(row)) > 1)
    for place, index in enumerate(wide):
        if not _is_title(top[index], [top[later] for later in wide[place + 1 :]], usual_end):
            return index
    return wide[0]


def _is_title(row: SheetRow, below: list[SheetRow], usual_end: int) -> bool:
    """Return whether a row of several cells stands above the header, as "Exported on, 2027-01-04" does."""
    header = next(filter(_could_be_header, below), None)
    if header is None or _is_known_header(row) or (row.merged and _end(row) >= usual_end - 1):
        return False
    is_next = header is below[0]
    if is_next and _is_known_header(header):
        return True
    is_restricted = any(map(names_permission, header.cells[1:])) or _is_known_header(header)
    if is_next and not row.cells[0] and not is_restricted:  # It is the upper one of two header rows.
        return False
    is_shorter = _end(row) < _end(header)
    has_value = row.cells[0].endswith((":", "：")) or _DATE.search(row.cells[_end(row) - 1]) is not None
    is_label = len(_texts(row)) == 2 and has_value
    return (is_shorter and (_end(row) < usual_end or is_restricted)) or (is_label and (is_next or is_shorter))


def _is_known_header(row: SheetRow) -> bool:
    return bool(triple_columns(row.cells)) or {"text", "permission"} <= set(map(plain_name, row.cells))


def _header(rows: list[SheetRow]) -> tuple[int, list[str], str | None]:
    """Return how many rows are header rows, the name of each column, and any doubt about them."""
    first = rows[0]
    if lacks_triple_header([row.cells[: max(3, _end(row))] for row in rows]):
        return 0, list(Triple._fields), None
    if all(len(_texts(row)) < 2 for row in rows) and max(map(_end, rows)) == 1:
        is_prose = len(rows) == 1 or len(first.cells[0]) > _LONGEST_HEADER or first.cells[0].endswith((".", "。"))
        return (0, ["text"], None) if is_prose else (1, first.cells[:1], None)
    if _is_known_header(first) or len(rows) == 1:
        return 1, first.cells, None
    cells: dict[tuple[int, int], Cell] = {}
    for index, row in enumerate(rows[:_TOP_ROWS]):
        for column, text in enumerate(row.cells):
            key = (row.merged or {}).get(column, (-row.number, column))
            cell = cells.setdefault(key, Cell(index, column, text, is_header=row.is_bold))
            cells[key] = cell._replace(row_span=index - cell.row + 1, column_span=column - cell.column + 1)
    names = [text for text in first.cells if text]
    has_second_header = bool(first.merged) and len(set(names)) < len(names) and _could_be_header(rows[1])
    grid = make_grid(cells.values(), header_rows=2 if has_second_header else 1 if _could_be_header(first) else None)
    if grid.header_rows == 0 and grid.width == 2 and is_value(grid.text_at(0, 1)):
        return 0, ["name", "value"], None
    if grid.header_rows == 0 and all(map(is_value, first.cells[1:])) and grid.width > 2:
        return 0, [""] * max(map(_end, rows)), grid.uncertain
    if grid.header_rows < 2 or grid.caption:
        return 1, first.cells, None
    labels = [grid.column_labels(column) for column in range(grid.width)]
    # A permission column keeps its own name, whatever stands above it.
    return grid.header_rows, [next(filter(key_kind, names), ", ".join(names)) for names in labels], grid.uncertain


def _table(rows: list[SheetRow], name: str) -> RecordTable:
    start = _header_start(rows)
    titles = [_texts(row) for row in rows[:start]]
    count, names, doubt = _header(rows[start:])
    data = [row for row in rows[start + count :] if row.cells != rows[start].cells or not count]
    width = max([len(names) if not data else 0, *(_end(row) for row in rows[start:])])
    if width > len(names):
        row = next(row for row in data if _end(row) > len(names))
        raise InputError(
            f"{name}, line {row.number}: {_end(row)} cells under {len(names)} columns; "
            "quote text that holds the separator"
        )
    columns = [text or f"column {number}" for number, text in enumerate(names[:width], 1)]
    if repeated := [column for column, times in Counter(columns).items() if times > 1]:
        raise InputError(f"{name} has two columns named {repeated[0]}")
    _check_stray_permissions(titles, data, columns, name)

    guarded = {index for index, column in enumerate(columns) if key_kind(column) is KeyKind.SUPPORTED}
    guarded -= {index for index in guarded if plain_name(columns[index]) == "readers" and _holds_numbers(data, index)}
    table = RecordTable("", columns, caption=". ".join(" ".join(texts) for texts in titles))
    groups = []
    group = ""
    for row in data:
        if row.merged and width > 1 and len(_texts(row)) == 1 and all(row.cells[:width]):
            group = row.cells[0]
            if row is not data[-1] and len(group) <= _LONGEST_HEADER:
                continue
            row = row._replace(cells=[group] + [""] * (width - 1))  # It is a note, and names no group.
            group = ""
        withheld = None
        if any(index >= len(row.cells) for index in guarded):
            withheld = f"{name}, line {row.number} {_SHORT_ROW}"
        elif guarded & row.unreadable:
            withheld = f"{name}, row {row.number}: its permission is a formula whose result was not saved"
        padded = row.cells + [""] * (width - len(row.cells))
        for index, text in (row.concealed or {}).items():
            if index < width and key_kind(columns[index]):
                padded[index] = text
        table.records.append(Record(dict(zip(columns, padded, strict=False)), row.uncertain or doubt, withheld))
        groups.append(group)
    return _with_groups(table, groups) if any(groups) else table


def _holds_numbers(rows: list[SheetRow], column: int) -> bool:
    texts = [text for row in rows for text in row.cells[column : column + 1] if text]
    return bool(texts) and all(map(is_quantity, texts))


def _with_groups(table: RecordTable, groups: list[str]) -> RecordTable:
    """Add the subheading above each row as a column. It comes first if rows cannot be told apart without it."""
    column = "group" if "group" not in table.columns else "group heading"
    keys = {record.fields[table.columns[0]] for record in table.records}
    columns = [column, *table.columns] if len(keys) < len(table.records) else [*table.columns, column]
    records = [
        record._replace(fields={name: record.fields.get(name, group) for name in columns})
        for record, group in zip(table.records, groups, strict=True)
    ]
    return replace(table, columns=columns, records=records)


def _check_stray_permissions(titles: list[list[str]], data: list[SheetRow], columns: list[str], name: str) -> None:
    """Refuse a table with a permission above its header, in a note, or in a second header further down."""
    is_stray = any(names_permission(text) for texts in titles for text in texts)
    is_stray = is_stray or any(states_permission(text) for texts in (*titles, columns) for text in texts)
    relations = (triple_columns(columns) or [])[1:2]
    known = {*map(plain_name, columns), "title", "text"}
    for row in data:
        texts = _texts(row)
        if len(texts) == 1 and states_permission(texts[0]) and len(texts[0]) <= _LONGEST_HEADER:
            is_stray = True
        places = [index for index, text in enumerate(row.cells) if index not in relations and _is_key(text)]
        if places and _could_be_header(row):
            is_pair = columns == ["name", "value"]
            is_stray = is_stray or is_pair or places[-1] > 0 or not known.isdisjoint(map(plain_name, texts))
    if is_stray:
        raise Withheld(f"{name} seems to declare a permission, which counts only as a column of the table's header")


def _is_key(text: str) -> bool:
    return len(text) <= _LONGEST_HEADER and key_kind(text) is KeyKind.SUPPORTED
