"""Reading tables as people save them: CSV, TSV, JSON Lines, JSON, spreadsheets, DataFrames and lists of dicts."""

import csv
import io
import json
import math
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import BadZipFile, ZipFile

from workbench._core import limits
from workbench._core.inputs import bytes_of, decoded
from workbench.errors import InputError, first_line

_SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_JSON_SUFFIXES = (".jsonl", ".ndjson", ".json")
_HEADER_SEARCH_ROWS = 30
_MAX_NAME_LENGTH = 200  # Normalising a long run of combining marks takes quadratic time.
_QUOTED_TSV = re.compile(r'(?:(?:"(?:[^"]|"")*+"|[^"\t\r\n]*+)(?:[\t\r\n]|\Z))*+')
_TRUE_WORDS = frozenset("1 true t yes y same duplicate match 是 对 對 真 相同 同义".split())  # noqa: SIM905
_FALSE_WORDS = frozenset(
    "0 false f no n different notsame notduplicate nonduplicate nomatch 否 错 錯 假 不同 不是".split()  # noqa: SIM905
)

# A row is its number in the source, and its cells.
Row = tuple[int, list[Any]]
# Scores how well a row's cells would do as the header. Zero means not at all.
HeaderFit = Callable[[list[str]], int]


@dataclass(frozen=True)
class Table:
    """A table that has been read.

    Attributes:
        source: What messages call it, such as the file's name.
        columns: The names in the header.
        rows: The rows that are not empty. Each has one cell for each column.
        unit: What the rows' numbers count: "row", "line" or "item".
    """

    source: str
    columns: list[str]
    rows: list[Row]
    unit: str = "row"

    def error(self, number: int, problem: str) -> InputError:
        """Return an error that names the source and the row."""
        return InputError(f"{self.source}, {self.unit} {number}: {problem}")


class _Header(NamedTuple):
    """A candidate for the header row. Among rows that do not fit at all, the one with the most filled cells is best."""

    fit: int
    filled_cells: int
    position: int
    names: list[str]

    @property
    def rank(self) -> tuple[int, int]:
        return self.fit, 0 if self.fit else self.filled_cells


def plain_name(name: object) -> str:
    """Return a column name or label without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", str(name)[:_MAX_NAME_LENGTH]).casefold())


def find_columns(columns: Iterable[str], fields: Mapping[str, Iterable[str]]) -> dict[str, int]:
    """Return the index of each field's column, for the fields that have one.

    `fields` gives each field's accepted names, in the form of `plain_name`. The first name that is present wins.
    """
    plain_columns = [plain_name(column) for column in columns]
    indices = {}
    for field, names in fields.items():
        present = [name for name in names if name in plain_columns]
        if present:
            indices[field] = plain_columns.index(present[0])
    return indices


def read_records(
    source: Any, fields: Mapping[str, Iterable[str]], required: Sequence[str]
) -> tuple[Table, list[tuple[int, dict[str, Any]]]]:
    """Read a table whose columns may go by several names.

    Args:
        source: Anything that `read_table` takes.
        fields: The accepted column names of each field, as for `find_columns`.
        required: The fields that must have a column.

    Returns:
        The table, and for each row its number and its cells by field.

    Raises:
        InputError: The table cannot be read, or lacks a required column.
    """

    def has_required(columns: list[str]) -> bool:
        return find_columns(columns, fields).keys() >= set(required)

    table = read_table(source, has_required)
    if not has_required(table.columns):
        raise InputError(
            f"{table.source}: expected the columns {', '.join(required)}; found {', '.join(table.columns):.100}"
        )
    indices = find_columns(table.columns, fields)
    records = []
    for number, cells in table.rows:
        records.append((number, {field: cells[index] for field, index in indices.items()}))
    return table, records


def text_of(cell: Any) -> str:
    """Return a cell as text. A missing value is empty, and a spreadsheet's 7.0 is "7"."""
    if cell is None:
        return ""
    if isinstance(cell, float):
        if math.isnan(cell):
            return ""
        if cell.is_integer():
            return str(int(cell))
    return str(cell).strip().replace("\r\n", "\n")


def parse_boolean(cell: Any) -> bool | None:
    """Read true or false as people write them, such as 1, "yes" or "不同". Return None for anything else."""
    text = text_of(cell)
    if re.fullmatch(r"[-+]?\d+([.,]\d+)?", text):
        number = float(text.replace(",", "."))
        return bool(number) if number in (0, 1) else None
    word = plain_name(text)
    if word in _TRUE_WORDS:
        return True
    if word in _FALSE_WORDS:
        return False
    return None


def read_table(source: Any, fit: HeaderFit) -> Table:
    """Read a table.

    Args:
        source: A path, a DataFrame, or rows that are dicts.
        fit: Recognises the header. It is used to skip any title above it, and to choose the separator and the sheet.

    Raises:
        InputError: The source cannot be read, is malformed, or has no rows.
    """
    if hasattr(source, "columns") and hasattr(source, "to_dict"):
        cells = source.astype(object).where(source.notna(), None).to_numpy().tolist()
        return _build_table("the DataFrame", [str(name) for name in source.columns], enumerate(cells, 1), "row")
    if not isinstance(source, str | os.PathLike):
        return _from_records("the rows", enumerate(source, 1), "row")
    path = Path(source).expanduser()
    data = bytes_of(path)
    if path.suffix.lower() in _SPREADSHEET_SUFFIXES:
        return _from_spreadsheet(path.name, data, fit)
    text = decoded(data, path.name)
    if not text.strip():
        raise InputError(f"{path.name} is empty")
    if path.suffix.lower() in _JSON_SUFFIXES:
        return _from_json(path.name, text)
    return _from_separated(path, text, fit)


def _build_table(source: str, columns: list[str], rows: Iterable[Row], unit: str) -> Table:
    """Pad the rows to the header's width. Drop empty rows, repeated headers and the fence of a Markdown code block."""
    table = Table(source, columns, [], unit)
    width = len(columns)
    for number, cells in rows:
        if any(map(text_of, cells[width:])):
            raise table.error(number, f"{len(cells)} cells under {width} columns; quote text that holds the separator")
        has_content = any(text_of(cell) not in ("", "```") for cell in cells)
        if has_content and cells[:width] != columns:
            padding = [None] * (width - len(cells))
            table.rows.append((number, [*cells[:width], *padding]))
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
    return _build_table(source, [str(name) for name in names], rows, unit)


def _from_json(source: str, text: str) -> Table:
    """Read one JSON array, or JSON Lines."""
    if text.lstrip().startswith("["):
        return _from_records(source, enumerate(_parse_json(source, text, first_line_number=1), 1), "item")
    lines = enumerate(re.split(r"\r\n|\r|\n", text), 1)
    records = [(number, _parse_json(source, line, number)) for number, line in lines if line.strip()]
    return _from_records(source, records, "line")


def _parse_json(source: str, text: str, first_line_number: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        line_number = first_line_number + error.lineno - 1
        raise InputError(f"{source}, line {line_number}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise InputError(f"{source}, line {first_line_number}: not valid JSON (nested too deeply)") from None


def _find_header(rows: Iterable[list[Any]], fit: HeaderFit) -> _Header:
    """Return the likeliest header among the first rows. Of equally good rows, the first wins."""
    top_rows = list(islice(rows, _HEADER_SEARCH_ROWS)) or [[]]
    candidates = []
    for position, cells in enumerate(top_rows):
        names = [text_of(cell) for cell in cells]
        candidates.append(_Header(fit(names), sum(map(bool, names)), position, names))
    return max(candidates, key=lambda header: header.rank)


def _from_spreadsheet(source: str, data: bytes, fit: HeaderFit) -> Table:
    """Read the visible sheet whose header fits best."""
    import pandas as pd

    with suppress(BadZipFile), ZipFile(io.BytesIO(data)) as archive:
        unpacked_size = sum(member.file_size for member in archive.infolist())
        limits.check_size(source, unpacked_size, limits.UNPACKED, "bytes unpacked")
    try:
        with pd.ExcelFile(io.BytesIO(data), engine="openpyxl") as file:
            visible = [sheet.title for sheet in file.book.worksheets if sheet.sheet_state == "visible"]
            frames = pd.read_excel(file, visible, header=None, dtype=object, na_filter=False)
    except Exception as error:  # A damaged workbook fails in zipfile, the XML parser or openpyxl, each in its own way.
        raise InputError(f"{source} is not a readable spreadsheet ({first_line(error)}); save it as xlsx") from None
    sheets = {name: frame.to_numpy().tolist() for name, frame in frames.items()}
    headers = {name: _find_header(rows, fit) for name, rows in sheets.items()}
    best_rank = max(header.rank for header in headers.values())
    name, *tied = (name for name, header in headers.items() if header.rank == best_rank)
    header = headers[name]
    if tied and header.fit:
        raise InputError(f"{source}: the sheets {name} and {tied[0]} both fit; save the one that you mean on its own")
    rows = islice(enumerate(sheets[name], 1), header.position + 1, None)
    return _build_table(source, header.names, rows, "row")


def _from_separated(path: Path, text: str, fit: HeaderFit) -> Table:
    """Read delimited text with the separator that gives the best header. A .txt file without one is a single column."""
    lines = io.StringIO(text, newline="").readlines()
    top_lines = [line[:10_000].rstrip("\r\n") for line in lines[:_HEADER_SEARCH_ROWS]]
    headers = {}
    for separator in ",;\t|":
        top_rows = [next(csv.reader([line], delimiter=separator), []) for line in top_lines]
        headers[separator] = _find_header(top_rows, fit)
    separator, header = max(headers.items(), key=lambda item: (item[1].rank, -item[1].position))
    if path.suffix.lower() == ".txt" and not header.fit:
        return _build_table(path.name, ["text"], ((number, [line]) for number, line in enumerate(lines, 1)), "line")
    rows = separated_rows(path.name, lines, separator, skip=header.position + 1)
    return _build_table(path.name, header.names, rows, "line")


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
