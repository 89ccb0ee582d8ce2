"""Tables as people save them: CSV, TSV, JSON Lines, JSON, spreadsheets, DataFrames and rows."""

import csv
import io
import json
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from workbench._core import limits
from workbench._core.inputs import bytes_of, decoded
from workbench.errors import InputError, first_line

_SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")
_TITLE_ROWS = 30
_LONGEST_NAME = 200  # Normalising a long run of combining marks takes quadratic time.
_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t\r\n]*+)(?:[\t\r\n]|\Z))*+')
_TRUTHS = dict.fromkeys(
    ["1", "true", "t", "yes", "y", "same", "duplicate", "match", "是", "对", "對", "真", "相同", "同义"], True
) | dict.fromkeys(
    [
        "0",
        "false",
        "f",
        "no",
        "n",
        "different",
        "notsame",
        "notduplicate",
        "nonduplicate",
        "nomatch",
        "否",
        "错",
        "錯",
        "假",
        "不同",
        "不是",
    ],
    False,
)

Row = tuple[int, list[Any]]
# Given a row's cells, how well it would do as the header: 0 for not at all.
HeaderFit = Callable[[list[str]], int]


@dataclass(frozen=True)
class Table:
    """Rows carry their number in the source, and have one cell for each column."""

    source: str
    columns: list[str]
    rows: list[Row]
    unit: str = "row"

    def error(self, number: int, problem: str) -> InputError:
        return InputError(f"{self.source}, {self.unit} {number}: {problem}")


def plain_name(name: object) -> str:
    """A column name or label without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)[:_LONGEST_NAME]).casefold())


def find_columns(columns: Iterable[str], roles: Mapping[str, Iterable[str]]) -> dict[str, int]:
    """For each role that has a column, its place. A role's names are plain, and the likeliest comes first."""
    plain = [plain_name(column) for column in columns]
    found = {role: [plain.index(name) for name in names if name in plain] for role, names in roles.items()}
    return {role: places[0] for role, places in found.items() if places}


def read_records(
    source: Any, roles: Mapping[str, Iterable[str]], needed: Sequence[str]
) -> tuple[Table, list[tuple[int, dict[str, Any]]]]:
    """The table, and each row's number with its cells by role."""
    table = read_table(source, lambda names: find_columns(names, roles).keys() >= set(needed))
    if not (places := find_columns(table.columns, roles)).keys() >= set(needed):
        raise InputError(
            f"{table.source}: expected the columns {', '.join(needed)}; found {', '.join(table.columns):.100}"
        )
    return table, [(number, {role: cells[at] for role, at in places.items()}) for number, cells in table.rows]


def text_of(cell: Any) -> str:
    """A cell as text; a missing value is empty, and a spreadsheet's 7.0 is 7."""
    if cell is None or (isinstance(cell, float) and cell != cell):
        return ""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell).strip().replace("\r\n", "\n")


def parse_boolean(cell: Any) -> bool | None:
    """True or false as people write them, or None."""
    text = text_of(cell)
    if number := re.fullmatch(r"[-+]?\d+([.,]\d+)?", text):
        return {1.0: True, 0.0: False}.get(float(number[0].replace(",", ".")))
    return _TRUTHS.get(plain_name(text))


def read_table(source: Any, fit: HeaderFit) -> Table:
    """Read a path, a DataFrame, or rows that are dicts. `fit` finds the header below any title, and the separator."""
    if hasattr(source, "columns") and hasattr(source, "to_dict"):
        cells = source.astype(object).where(source.notna(), None).to_numpy().tolist()
        return _table("the DataFrame", [str(name) for name in source.columns], enumerate(cells, 1), "row")
    if not isinstance(source, str | os.PathLike):
        return _from_records("the rows", enumerate(source, 1), "row")
    path = Path(source).expanduser()
    data = bytes_of(path)
    if path.suffix.lower() in _SPREADSHEETS:
        return _from_spreadsheet(path.name, data, fit)
    text = decoded(data, path.name)
    if not text.strip():
        raise InputError(f"{path.name} is empty")
    if path.suffix.lower() in (".jsonl", ".ndjson", ".json"):
        return _from_json(path.name, text)
    return _from_separated(path, text, fit)


def _table(source: str, columns: list[str], rows: Iterable[Row], unit: str) -> Table:
    table, width = Table(source, columns, [], unit), len(columns)
    for number, cells in rows:
        if any(map(text_of, cells[width:])):
            raise table.error(number, f"{len(cells)} cells under {width} columns; quote text that holds the separator")
        if any(text_of(cell) not in ("", "```") for cell in cells) and cells[:width] != columns:
            table.rows.append((number, [*cells[:width], *[None] * (width - len(cells))]))
    if not table.rows:
        raise InputError(f"{source}: no rows")
    return table


def _from_records(source: str, records: Iterable[tuple[int, Any]], unit: str) -> Table:
    numbered = list(records)
    for number, record in numbered:
        if not isinstance(record, Mapping):
            raise InputError(f"{source}, {unit} {number}: expected an object with named fields")
    names = list(dict.fromkeys(name for _, record in numbered for name in record))
    rows = ((number, [record.get(name) for name in names]) for number, record in numbered)
    return _table(source, [str(name) for name in names], rows, unit)


def _from_json(source: str, text: str) -> Table:
    whole = text.lstrip().startswith("[")
    parsed = []
    for number, part in enumerate([text] if whole else re.split(r"\r\n|\r|\n", text), 1):
        try:
            if part.strip():
                parsed.append((number, json.loads(part)))
        except (json.JSONDecodeError, RecursionError) as error:
            line = getattr(error, "lineno", 1) if whole else number
            raise InputError(
                f"{source}, line {line}: not valid JSON ({getattr(error, 'msg', 'nested too deeply')})"
            ) from None
    return _from_records(source, enumerate(parsed[0][1], 1), "item") if whole else _from_records(source, parsed, "line")


def _header(rows: Iterable[list[Any]], fit: HeaderFit) -> tuple[tuple[int, int], int, list[str]]:
    """The likeliest header among the first rows: how good it is, its position, and its names."""
    top = [[text_of(cell) for cell in cells] for cells in islice(rows, _TITLE_ROWS)] or [[]]
    grades = [(fit(names), 0 if fit(names) else sum(map(bool, names))) for names in top]
    at = grades.index(max(grades))
    return grades[at], at, top[at]


def _from_spreadsheet(source: str, data: bytes, fit: HeaderFit) -> Table:
    import pandas as pd

    with suppress(BadZipFile), ZipFile(io.BytesIO(data)) as archive:
        limits.check_size(source, sum(part.file_size for part in archive.infolist()), limits.UNPACKED, "bytes unpacked")
    try:
        with pd.ExcelFile(io.BytesIO(data), engine="openpyxl") as file:
            visible = [sheet.title for sheet in file.book.worksheets if sheet.sheet_state == "visible"]
            book = pd.read_excel(file, visible, header=None, dtype=object, na_filter=False)
    except Exception as error:  # a damaged workbook fails in zipfile, the XML parser or openpyxl, each in its own way
        raise InputError(f"{source} is not a readable spreadsheet ({first_line(error)}); save it as xlsx") from None
    sheets = {name: sheet.to_numpy().tolist() for name, sheet in book.items()}
    headers = {name: _header(rows, fit) for name, rows in sheets.items()}
    best = max(grade for grade, _, _ in headers.values())
    name, *rivals = (name for name, (grade, _, _) in headers.items() if grade == best)
    if rivals and best[0]:
        raise InputError(f"{source}: the sheets {name} and {rivals[0]} both fit; save the one that you mean on its own")
    _, at, columns = headers[name]
    return _table(source, columns, islice(enumerate(sheets[name], 1), at + 1, None), "row")


def _from_separated(path: Path, text: str, fit: HeaderFit) -> Table:
    lines = io.StringIO(text, newline="").readlines()
    top = [line[:10_000].rstrip("\r\n") for line in lines[:_TITLE_ROWS]]
    headers = {mark: _header((next(csv.reader([line], delimiter=mark), []) for line in top), fit) for mark in ",;\t|"}
    mark = max(headers, key=lambda mark: (headers[mark][0], -headers[mark][1]))
    grade, at, columns = headers[mark]
    if path.suffix.lower() == ".txt" and not grade[0]:
        return _table(path.name, ["text"], ((number, [line]) for number, line in enumerate(lines, 1)), "line")
    return _table(path.name, columns, separated_rows(path.name, lines, mark, at + 1), "line")


def separated_rows(name: str, lines: list[str], separator: str, skip: int = 0) -> Iterator[Row]:
    """Yield the number of each record's first line, and its cells.

    Args:
        name: The file's name, for messages.
        lines: The file's lines, with their line ends.
        separator: The character between cells.
        skip: How many lines to leave out at the top.

    Raises:
        InputError: If a quotation mark is not closed.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.FILE))
    # Tab-separated files are often written with no quoting at all. Their quotation marks are text.
    is_unquoted = separator == "\t" and not _QUOTED_TSV.fullmatch("".join(lines))
    quoting: Any = csv.QUOTE_NONE if is_unquoted else csv.QUOTE_MINIMAL
    reader = csv.reader(lines[skip:], delimiter=separator, quoting=quoting, skipinitialspace=True, strict=True)
    number = skip + 1
    try:
        for cells in reader:
            yield number, cells
            number = skip + 1 + reader.line_num
    except csv.Error as error:
        raise InputError(f"{name}, line {number}: a quotation mark is not closed or not doubled ({error})") from None


def find_separator(lines: list[str]) -> str:
    """Return the separator that splits most of the first records into the same number of cells."""

    def regularity(separator: str) -> tuple[int, int]:
        top = (line[:100_000] for line in lines[:200])
        try:
            widths = Counter(len(cells) for cells in csv.reader(top, delimiter=separator, skipinitialspace=True))
        except csv.Error:
            return 0, 0
        return max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))

    csv.field_size_limit(max(csv.field_size_limit(), limits.FILE))
    scores = {separator: regularity(separator) for separator in "\t;,|"}
    best = max(scores, key=scores.__getitem__)
    return best if scores[best][0] else ","
