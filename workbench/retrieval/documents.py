"""A source as the agent sees it: text, its structure, and what is declared about it."""

import datetime
import hashlib
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from workbench.retrieval.grids import cells_of, make_grid
from workbench.retrieval.structure import Block, Box, Grid, Word
from workbench.text.sentences import Range

__all__ = ["Box", "Document", "Section", "Word", "content_hash", "grid_of_rows", "short_name"]


class Section(NamedTuple):
    """The span of a document that a search returns.

    Attributes:
        heading: The headings above it, outermost first, joined by " > ".
        chunks: The spans inside it that are embedded.
        terms: Its search terms for BM25, separated by spaces.
    """

    start: int
    end: int
    heading: str
    chunks: list[Range]
    terms: str


@dataclass(slots=True, repr=False, eq=False)
class Document:
    """A file, or one row of a table of records. All spans count characters of `text`.

    Attributes:
        source: The path of the file, or the name of the function that gave the row.
        hash: The SHA-256 of the file, or of the row's cells.
        text: What a person sees, as the text that is searched and quoted.
        clauses: Where each numbered clause starts, with its number. None ends the clause before it.
        words: The printed position of each word, if the file is a PDF.
        table: The name of a row's table.
        row: A row's key: its first cell if those are unique, or else its number.
        fields: A row's cells by column name.
        permission: Sets of users and groups. A reader has to be in each of them.
        blocks: The headings, paragraphs, list items, tables and footnotes, in order.
        grids: The tables inside running text, in order.
        front_matter: The plain values of the file's front matter or `<meta>` tags.
        dated_by_owner: Whether `date` was declared with the source, and not by the file itself.
    """

    source: str
    hash: str
    text: str
    title: str = ""
    sections: list[Section] = field(default_factory=list)
    clauses: list[tuple[int, str | None]] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    table: str | None = None
    row: str | None = None
    fields: Mapping[str, str] = field(default_factory=dict)
    date: datetime.date | None = None
    timeless: bool = False
    authority: float = 0.0
    permission: tuple[frozenset[str], ...] = ()
    role: str | None = None
    blocks: list[Block] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)
    front_matter: Mapping[str, str] = field(default_factory=dict)
    dated_by_owner: bool = False

    @property
    def name(self) -> str:
        """The name that messages use, such as "orders.csv, row 7"."""
        return short_name(self.source, self.table, self.row)

    def clause_at(self, offset: int) -> str | None:
        """Return the number of the clause that an offset lies in, if it lies in one."""
        count = bisect_right(self.clauses, offset, key=lambda clause: clause[0])
        return self.clauses[count - 1][1] if count else None

    def section_at(self, offset: int) -> Section | None:
        """Return the last section that starts at or before an offset."""
        count = bisect_right(self.sections, offset, key=lambda section: section.start)
        return self.sections[count - 1] if count else None

    def grids_in(self, start: int, end: int) -> list[Grid]:
        """Return the tables that a span of the text touches."""
        first = bisect_right(self.grids, start, key=lambda grid: grid.end)
        return self.grids[first : bisect_left(self.grids, end, key=lambda grid: grid.start)]

    def blocks_in(self, start: int, end: int) -> list[Block]:
        """Return the blocks that a span of the text touches."""
        first = bisect_right(self.blocks, start, key=lambda block: block.end)
        return self.blocks[first : bisect_left(self.blocks, end, key=lambda block: block.start)]

    def uncertainty_in(self, start: int, end: int) -> str | None:
        """Return why a span may differ from what a person sees in the file, or None if there is no such doubt."""
        return next((block.uncertain for block in self.blocks_in(start, end) if block.uncertain), None)

    def field_span(self, column: str) -> Range:
        """Return the span that states one cell of a row: its "column: value" line, or else the whole text."""
        line = f"{column}: {self.fields[column]}"
        start = f"\n{self.text}\n".find(f"\n{line}\n")
        return (start, start + len(line)) if start >= 0 else (0, len(self.text))

    def boxes(self, start: int, end: int) -> tuple[Box, ...]:
        """Return one box for each line of a PDF that the span touches."""
        first = bisect_right(self.words, start, key=lambda word: word.end)
        words = self.words[first : bisect_left(self.words, end, key=lambda word: word.start)]
        lines: list[Box] = []
        for word in words:
            if lines and _is_on_line(word.box, lines[-1]):
                lines[-1] = _enclosing_box(lines[-1], word.box)
            else:
                lines.append(word.box)
        return tuple(lines)

    def __repr__(self) -> str:
        return f"<Document {self.name}>"


def _is_on_line(box: Box, line: Box) -> bool:
    """Return whether a box is on the line's page and overlaps it vertically by more than two points."""
    return box.page == line.page and box.top < line.bottom - 2 and box.bottom > line.top + 2


def _enclosing_box(first: Box, second: Box) -> Box:
    return Box(
        first.page,
        min(first.left, second.left),
        min(first.top, second.top),
        max(first.right, second.right),
        max(first.bottom, second.bottom),
    )


def grid_of_rows(rows: Sequence[Document]) -> Grid:
    """Return rows of one table as a grid with one header row.

    Row `n` of the grid is `rows[n - 1]`. The grid has no spans: use `Document.field_span` to quote a cell.
    """
    columns = list(rows[0].fields)
    values = [[row.fields.get(column, "") for column in columns] for row in rows]
    return make_grid(cells_of([columns, *values]), header_rows=1, exact=True)


def short_name(source: str, table: str | None = None, row: str | None = None) -> str:
    """Return a file's name without its folder, followed by the table and the row if there is one."""
    name = Path(source).name
    if row is None:
        return name
    if table == Path(source).stem:
        return f"{name}, row {row}"
    return f"{name}, {table} row {row}"


def content_hash(content: bytes | str) -> str:
    """Return the SHA-256 of bytes or text, in hexadecimal."""
    return hashlib.sha256(content.encode(errors="replace") if isinstance(content, str) else content).hexdigest()
