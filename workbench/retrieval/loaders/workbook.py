"""Excel workbooks (xlsx): the visible cells of the visible sheets, as their number formats show them."""

import io
import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple
from zipfile import ZipFile

from openpyxl import load_workbook as open_workbook
from openpyxl.cell.rich_text import CellRichText
from openpyxl.utils import range_boundaries

from workbench._core import limits
from workbench.errors import InputError
from workbench.retrieval.builder import InlineText
from workbench.retrieval.loaders.number_formats import shown_value
from workbench.retrieval.loaders.office import custom_properties, left_out_notes, opened_archive
from workbench.retrieval.loaders.sheets import RecordTable, SheetRow, tables_on_sheet
from workbench.retrieval.permissions import KeyKind, Withheld, key_kind

_MAX_CELLS = 20_000_000
_MAX_MERGED_CELLS = 2_000_000
_MERGED_RANGE = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA = re.compile(rb"<(?:\w+:)?f[ >/]")
_DEFAULT_SHEET_NAME = re.compile(r"(?:Sheet|工作表) ?\d*")
_WHITE = ("FFFFFFFF", "00FFFFFF")


class Workbook(NamedTuple):
    """The tables of a workbook, its custom properties, and notes on what was left out."""

    tables: list[RecordTable]
    metadata: list[tuple[str, Any]]
    notes: list[str]


def load_workbook(data: bytes, name: str, table_name: str) -> Workbook:
    """Read each visible sheet. Hidden sheets, rows and columns are left out, with a note that counts them.

    A permission applies even if its column is hidden. If only one sheet holds a table, the table is called
    `table_name`. Otherwise tables are named after their sheets.

    Raises:
        InputError: If the file is no readable workbook.
        Withheld: If a sheet mentions a permission in a place where it cannot be applied.
    """
    left_out: Counter[str] = Counter()
    sheets: dict[str, list[SheetRow]] = {}
    with opened_archive(data, name, "spreadsheet") as archive:
        has_formulas = _inspect(archive, name, left_out)
        book = open_workbook(io.BytesIO(data), data_only=True, rich_text=True, keep_links=False)
        formulas = open_workbook(io.BytesIO(data), keep_links=False) if has_formulas else book
        for sheet in book.worksheets:
            if sheet.sheet_state == "visible":
                sheets[sheet.title] = _SheetReader(sheet, formulas[sheet.title], name, left_out).rows()
            else:
                left_out["hidden sheet"] += 1
        metadata = custom_properties(archive)
    notes = left_out_notes(name, left_out)
    tabular = [title for title, rows in sheets.items() if any(len(set(row.cells) - {""}) > 1 for row in rows)]
    filled = [title for title, rows in sheets.items() if rows]
    main = tabular or filled
    tables = []
    for title in filled:
        try:
            place = f"{name}, sheet {title}" if len(filled) > 1 else name
            found = tables_on_sheet(sheets[title], place, table_name if main == [title] else title)
        except InputError as error:
            if isinstance(error, Withheld) or len(filled) == 1:
                raise
            notes.append(f"{error}, so the sheet was left out")
            continue
        if main == [title] and not _DEFAULT_SHEET_NAME.fullmatch(title):
            found = [replace(table, caption=". ".join(filter(None, (title, table.caption)))) for table in found]
        tables += found
    return Workbook(tables, metadata, notes)


def _inspect(archive: ZipFile, name: str, left_out: Counter[str]) -> bool:
    """Check the size of merged ranges before openpyxl fills them. Return whether any sheet has a formula."""
    has_formulas = False
    merged = 0
    for part in archive.namelist():
        if "drawings/" in part and part.endswith(".xml"):
            left_out["text frame"] += archive.read(part).count(b"txBody>") // 2
        elif "worksheets/" in part and part.endswith(".xml"):
            xml = archive.read(part)
            has_formulas = has_formulas or _FORMULA.search(xml) is not None
            for reference in _MERGED_RANGE.findall(xml):
                left, top, right, bottom = (side or 0 for side in range_boundaries(reference.decode()))
                merged += abs((right - left + 1) * (bottom - top + 1))
    limits.check_size(name, merged, _MAX_MERGED_CELLS, "merged cells")
    return has_formulas


class _SheetReader:
    def __init__(self, sheet: Any, formulas: Any, name: str, left_out: Counter[str]) -> None:
        self._sheet = sheet
        self._name = name
        self._left_out = left_out
        # `iter_rows` would create every cell of the bounding rectangle, which one stray cell can make enormous.
        self._cells = {position: cell for position, cell in sheet._cells.items() if cell.value is not None}
        self._unsaved = {
            position
            for position, cell in formulas._cells.items()
            if cell.data_type == "f" and position not in self._cells and sheet.cell(*position).data_type == "n"
        }
        self._origins = {
            position: (merged.min_row, merged.min_col)
            for merged in sheet.merged_cells.ranges
            if (merged.min_row, merged.min_col) in self._cells or (merged.min_row, merged.min_col) in self._unsaved
            for position in merged.cells
        }
        self._keys = {
            position: kind
            for position, cell in self._cells.items()
            if isinstance(cell.value, str | CellRichText) and (kind := key_kind(str(cell.value).strip()))
        }
        self._permission_columns = {column for _, column in self._keys}
        self._hidden_columns = {
            column
            for layout in sheet.column_dimensions.values()
            if (layout.hidden or layout.width == 0) and layout.min
            for column in range(layout.min, (layout.max or layout.min) + 1)
        }
        self._restyled = [
            area.bounds
            for conditions in sheet.conditional_formatting
            if any(
                rule.dxf and (rule.dxf.numFmt or (rule.dxf.font and rule.dxf.font.strike)) for rule in conditions.rules
            )
            for area in conditions.sqref.ranges
        ][:100]

    def rows(self) -> list[SheetRow]:
        positions = [*self._cells, *self._origins, *self._unsaved]
        self._left_out["formula result"] += len(self._unsaved)
        hidden_rows = {row for row, layout in self._sheet.row_dimensions.items() if layout.hidden or layout.ht == 0}
        if any(row in hidden_rows and kind is KeyKind.SUPPORTED for (row, _), kind in self._keys.items()):
            raise Withheld(f"{self._name}: a hidden row seems to declare a permission; show the row")
        rows = self._shown({row for row, _ in positions}, hidden_rows, "hidden row")
        # A hidden column that may hold permissions keeps its place and its name, and its other cells are concealed.
        dropped_columns = self._hidden_columns - self._permission_columns
        columns = self._shown({column for _, column in positions}, dropped_columns, "hidden column")
        limits.check_size(self._name, len(rows) * len(columns), _MAX_CELLS, "cells on a sheet")
        return [self._row(row, columns) for row in rows]

    def _shown(self, used: set[int], hidden: set[int], kind: str) -> list[int]:
        """Return the used rows or columns that are visible, with one empty one for each visible gap between them."""
        self._left_out[kind] += len(used & hidden)
        shown = []
        is_in_gap = True
        for number in range(min(used, default=1), max(used, default=0) + 1):
            if number not in hidden and (number in used or not is_in_gap):
                shown.append(number)
                is_in_gap = number not in used
        return shown

    def _row(self, row: int, columns: list[int]) -> SheetRow:
        origins = [self._origins.get((row, column), (row, column)) for column in columns]
        cells = [self._cells.get(origin) for origin in origins]
        texts = [self._text(cell) if cell else "" for cell in cells]
        shown = [cell for cell, text in zip(cells, texts, strict=True) if cell and text]
        return SheetRow(
            row,
            texts,
            {place: origins[place] for place, column in enumerate(columns) if (row, column) in self._origins},
            is_bold=bool(shown) and all(cell.font.b for cell in shown),
            uncertain=next(filter(None, map(self._doubt, shown)), None),
            unreadable=frozenset(place for place, origin in enumerate(origins) if origin in self._unsaved),
            concealed={
                place: str(cell.value).strip()
                for place, cell in enumerate(cells)
                if cell and not texts[place] and cell.column in self._permission_columns
            },
        )

    def _text(self, cell: Any) -> str:
        if (cell.row, cell.column) in self._keys and cell.column in self._hidden_columns:
            return str(cell.value).strip()
        if cell.column in self._hidden_columns:
            return ""
        if not isinstance(cell.value, CellRichText):
            return "" if cell.font.strike else shown_value(cell.value, cell.number_format).replace("\r\n", "\n")
        line = InlineText()
        for run in cell.value:
            font = cell.font if isinstance(run, str) else run.font
            if font.strike:
                line.add_gap()
            elif font.vertAlign in ("superscript", "subscript"):
                line.add_script(str(run), raised=font.vertAlign == "superscript")
            else:
                line.add(str(run))
        return shown_value(line.take(), cell.number_format)

    def _doubt(self, cell: Any) -> str | None:
        colour = cell.font.color
        is_white = colour and (colour.value in _WHITE or (colour.type, colour.value, colour.tint) == ("theme", 0, 0))
        if is_white and cell.fill.fill_type is None and not self._sheet.tables:
            return "the row holds white text on a white background"
        for left, top, right, bottom in self._restyled:
            if left <= cell.column <= right and top <= cell.row <= bottom:
                return "conditional formatting may strike out or reformat the row"
        return None
