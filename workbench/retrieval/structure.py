"""The parts that every format is read into: blocks of text, tables as grids, and positions on a page."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, NamedTuple

from workbench.text.sentences import Range

BlockKind = Literal["heading", "paragraph", "list item", "code", "table", "footnote"]


class Box(NamedTuple):
    """A rectangle in points from the top left corner of the page as it is shown. Pages count from 1."""

    page: int
    left: float
    top: float
    right: float
    bottom: float


class Word(NamedTuple):
    """A span of a text, and the place on a page where it is printed."""

    start: int
    end: int
    box: Box


class Block(NamedTuple):
    """One structural part of a document, as a span of its text.

    Attributes:
        level: The level of a heading, from 1. It is 0 for other blocks.
        label: The text of a heading, or the mark of a footnote.
        uncertain: Why the text may differ from what a person sees. No quote from such a block may be verified.
    """

    kind: BlockKind
    start: int
    end: int
    level: int = 0
    label: str = ""
    uncertain: str | None = None


class Cell(NamedTuple):
    """A table cell with the position of its top left corner. Rows and columns count from 0.

    Attributes:
        is_header: Whether the file marks the cell as a header, for example with `<th>` or bold type.
        box: Where the cell is printed, if the file has pages.
    """

    row: int
    column: int
    text: str
    row_span: int = 1
    column_span: int = 1
    is_header: bool = False
    box: Box | None = None


@dataclass(eq=False)
class Grid:
    """A table. Make one with `workbench.retrieval.grids.make_grid`, which finds the headers.

    Attributes:
        cells: The cells in reading order. A merged cell appears once, and an empty cell may be missing.
        header_rows: How many rows at the top name the columns.
        header_columns: How many columns at the left name the rows.
        uncertain: Why values cannot be matched to their headers with confidence, or None if they can.
        start: Where the table starts in the text of its document.
        end: Where it ends.
        spans: For each `(row, column)` that holds a value, the span of the document's text that states it.
    """

    cells: list[Cell]
    header_rows: int = 0
    header_columns: int = 0
    caption: str = ""
    uncertain: str | None = None
    start: int = 0
    end: int = 0
    spans: dict[tuple[int, int], Range] = field(default_factory=dict)

    @cached_property
    def height(self) -> int:
        """The number of rows, with the header rows."""
        return max((cell.row + cell.row_span for cell in self.cells), default=0)

    @cached_property
    def width(self) -> int:
        """The number of columns, with the header columns."""
        return max((cell.column + cell.column_span for cell in self.cells), default=0)

    @cached_property
    def _cells_by_position(self) -> dict[tuple[int, int], Cell]:
        return {position: cell for cell in self.cells for position in positions_of(cell)}

    def cell_at(self, row: int, column: int) -> Cell | None:
        """Return the cell that covers a position. A merged cell covers several positions."""
        return self._cells_by_position.get((row, column))

    def text_at(self, row: int, column: int) -> str:
        """Return the text that is shown at a position, which is empty if there is none."""
        cell = self.cell_at(row, column)
        return cell.text if cell else ""

    def is_group_row(self, row: int) -> bool:
        """Return whether one cell fills the row, as a subheading or a note does."""
        cell = self.cell_at(row, 0)
        return cell is not None and cell.text != "" and cell.column_span == self.width > 1

    @cached_property
    def _group_names(self) -> dict[int, str]:
        names = {}
        current = ""
        for row in range(self.header_rows, self.height):
            if self.is_group_row(row):
                current = self.text_at(row, 0)
            else:
                names[row] = current
        return names

    @property
    def data_rows(self) -> list[int]:
        """The rows that hold values: all but the header rows and the group rows."""
        return list(self._group_names)

    def row_labels(self, row: int) -> list[str]:
        """Return the names of a row, outermost first: its group row, then its cells in the header columns."""
        labels = [self.text_at(row, column) for column in range(self.header_columns)]
        return _distinct([self._group_names.get(row, ""), *labels])

    def column_labels(self, column: int) -> list[str]:
        """Return the names of a column, from the top header row down."""
        return _distinct([self.text_at(row, column) for row in range(self.header_rows)])

    def row_span(self, row: int) -> Range | None:
        """Return the span of the document's text that states all values of a row, or None if it has none."""
        spans = [self.spans[row, column] for column in range(self.width) if (row, column) in self.spans]
        return (spans[0][0], spans[-1][1]) if spans else None


def positions_of(cell: Cell) -> Iterator[tuple[int, int]]:
    """Yield each `(row, column)` that a cell covers."""
    for row in range(cell.row, cell.row + cell.row_span):
        for column in range(cell.column, cell.column + cell.column_span):
            yield row, column


def _distinct(labels: list[str]) -> list[str]:
    return list(dict.fromkeys(label for label in labels if label))
