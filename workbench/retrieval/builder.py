"""Writing a file's headings, paragraphs and tables as the one text that is searched and quoted."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from workbench.retrieval.restricted_rows import without_restricted_rows
from workbench.retrieval.structure import Block, BlockKind, Box, Grid, Word

# This stands in place of text that is blacked out or painted over.
COVERED = "█"
# A name is repeated for each cell of its row or column, so a very long one is shortened there.
_MAX_LABEL = 200
_ZERO_WIDTH = dict.fromkeys(map(ord, "\xad\u200b\u2060\ufeff"))
_ORDINAL_OR_SIGN = re.compile(r"st|nd|rd|th|[®™℠°ºª]|TM")
_EXPONENT = re.compile(r"[-−–+]?\(?(?:\d+(?:[./]\d+)?|[nkx])\)?|\d?[-−+]")
_BASE = re.compile(r"(?:\d|\)|(?<![^\W\d])(?:[A-Za-z]|[cdkmµμn]m|ft|in|yd|mi|kg)|米)$")
_AMOUNT = re.compile(r"[$€£¥￥] ?\d[\d.,]*$|\d[.,]\d+$|\d{3}$")


@dataclass
class Body:
    """What a loader returns for a file of running text. Spans count characters of `text`.

    Attributes:
        metadata: The names and values that the file declares about itself, such as its title or permission.
        notes: One sentence for each part of the file that could not be read.
        withheld_rows: How many rows of its tables were left out because they have a permission.
    """

    text: str
    blocks: list[Block] = field(default_factory=list)
    grids: list[Grid] = field(default_factory=list)
    words: list[Word] = field(default_factory=list)
    metadata: list[tuple[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    withheld_rows: int = 0


def superscript(before: str, mark: str, *, is_footnote: bool = False) -> str:
    """Return raised text in a form that cannot be read as more digits of the number before it.

    An exponent gives "10^6", a footnote mark gives "$250 [1]", and an ordinal gives "1st".

    Args:
        before: The text that precedes the raised text. Only its end matters.
        mark: The raised text.
        is_footnote: Whether the file shows that the mark refers to a footnote.
    """
    mark = mark.strip()
    before = before[-30:]
    if not mark or _ORDINAL_OR_SIGN.fullmatch(mark):
        return mark
    # Two raised digits after a price may be its cents, so they stay attached to it.
    marks_amount = len(mark) == 1 and _AMOUNT.search(before)
    if not (is_footnote or marks_amount) and _EXPONENT.fullmatch(mark) and _BASE.search(before):
        return f"^{mark}"
    return f" [{mark.strip('[]')}]"


class InlineText:
    """Collects the runs of one paragraph or cell, so that raised and removed text cannot join two numbers."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._script_starts: list[int] = []
        self._last_script: tuple[int, str, bool] | None = None
        self._has_gap = False

    def add(self, text: str) -> None:
        """Add ordinary text, without soft hyphens and other characters that have no width."""
        text = text if text.isascii() else text.translate(_ZERO_WIDTH)
        if not text:
            return
        if self._has_gap and self._parts and self._parts[-1][-1].isdigit() and text[0].isdigit():
            text = f" {text}"
        self._parts.append(text)
        self._has_gap = False

    def add_gap(self) -> None:
        """Record that struck-out or deleted text stood here."""
        self._has_gap = True

    def start_script(self) -> None:
        """Start raised or lowered text. Add its text with `add`, and then call `end_script`."""
        self._script_starts.append(len(self._parts))

    def end_script(self, *, raised: bool, is_footnote: bool = False) -> None:
        """End the raised or lowered text that was started last."""
        start = min(self._script_starts.pop(), len(self._parts))
        if self._script_starts:  # Only the outermost one is rewritten, which keeps the work linear.
            return
        mark = "".join(self._parts[start:])
        del self._parts[start:]
        self.add_script(mark, raised=raised, is_footnote=is_footnote)

    def add_script(self, mark: str, *, raised: bool, is_footnote: bool = False) -> None:
        """Add raised text as `superscript` writes it, or lowered text, as in "H2O" and "101_2"."""
        continued = self._last_script
        # Editors split one exponent, such as "-3", into several runs.
        if continued and continued[::2] == (len(self._parts), raised) and len(continued[1]) < 8 and not is_footnote:
            mark = continued[1] + mark
            self._parts.pop()
        before = "".join(part[-30:] for part in self._parts[-5:])
        if not mark.strip():
            self.add(mark)
            return
        if raised:
            written = superscript(before, mark, is_footnote=is_footnote)
            written = written.lstrip() if before[-1:] in ("", " ") else written
        else:
            written = f"_{mark.strip()}" if before[-1:].isdigit() else mark.strip()
        self._parts.append(written + mark[len(mark.rstrip()) :])
        self._last_script = None if is_footnote else (len(self._parts), mark, raised)
        self._has_gap = True

    def take(self) -> str:
        """Return the text so far, and start again."""
        text = "".join(self._parts)
        self._parts = []
        self._last_script = None
        return text


class BodyBuilder:
    """Collects the blocks of a file in reading order. Call `build` to get the `Body`."""

    def __init__(self) -> None:
        self._parts: list[str] = []
        self._length = 0
        self._blocks: list[Block] = []
        self._grids: list[Grid] = []
        self._words: list[Word] = []
        self._withheld_rows = 0

    def add(
        self,
        kind: BlockKind,
        text: str,
        *,
        level: int = 0,
        label: str = "",
        words: Iterable[Word] = (),
        uncertain: str | None = None,
    ) -> None:
        """Add a block other than a table. Blank text adds nothing.

        Args:
            kind: A heading is written as "## Text", a list item as "- Text", and a footnote as "[1] Text".
            text: The block's text, without such a prefix.
            level: The level of a heading, from 1.
            label: The mark of a footnote, or the number of a list item, such as "2.".
            words: The printed positions of spans of `text`, in order.
            uncertain: Why the text may differ from what a person sees.
        """
        if not text.strip():
            return
        prefixes = {"heading": "#" * level + " ", "list item": f"{label or '-'} ", "footnote": f"[{label}] "}
        continues_list = kind == "list item" and bool(self._blocks) and self._blocks[-1].kind == kind
        self._separate("\n" if continues_list and not label else "\n\n")
        start = self._length
        self._write(prefixes.get(kind, ""))
        self._words += [Word(word.start + self._length, word.end + self._length, word.box) for word in words]
        self._write(text)
        name = " ".join(text.split()) if kind == "heading" else label
        self._blocks.append(Block(kind, start, self._length, level, name, uncertain))

    def add_table(self, grid: Grid) -> None:
        """Add a table from `make_grid`.

        A reading model loses count of columns, so each value gets a line with its row's and its column's names:
        "- Child, Price: 6 euros". A table with no header row or an uncertain structure is written row by row.
        Rows that a permission column restricts are left out.
        """
        grid, withheld_rows = without_restricted_rows(grid)
        self._withheld_rows += withheld_rows
        if not any(cell.text for cell in grid.cells):
            return
        self._separate("\n\n")
        placed = replace(grid, start=self._length, spans={})
        if grid.caption:
            self._write(grid.caption)
        if grid.header_rows and not grid.uncertain:
            self._write_values(placed)
        else:
            self._write_rows(placed)
        placed.end = self._length
        self._grids.append(placed)
        self._blocks.append(Block("table", placed.start, placed.end, uncertain=grid.uncertain))

    def withhold_rows(self, count: int) -> None:
        """Record that the loader left out rows of a table because they may be restricted."""
        self._withheld_rows += count

    def add_body(self, body: Body, *, separator: str = "\n\n") -> None:
        """Add text that already has its blocks, exactly as it is."""
        self._withheld_rows += body.withheld_rows
        if not body.text:
            return
        self._separate(separator)
        shift = self._length
        self._write(body.text)
        self._blocks += [block._replace(start=block.start + shift, end=block.end + shift) for block in body.blocks]
        self._words += [word._replace(start=word.start + shift, end=word.end + shift) for word in body.words]
        for grid in body.grids:
            spans = {position: (start + shift, end + shift) for position, (start, end) in grid.spans.items()}
            self._grids.append(replace(grid, start=grid.start + shift, end=grid.end + shift, spans=spans))

    def build(self, *, metadata: Iterable[tuple[str, Any]] = (), notes: Iterable[str] = ()) -> Body:
        """Return all that was added, with the file's metadata and the notes on what could not be read."""
        text = "".join(self._parts)
        return Body(text, self._blocks, self._grids, self._words, list(metadata), list(notes), self._withheld_rows)

    def _write(self, text: str, box: Box | None = None) -> None:
        if box and text:
            self._words.append(Word(self._length, self._length + len(text), box))
        self._parts.append(text)
        self._length += len(text)

    def _separate(self, separator: str) -> None:
        if self._length:
            self._write(separator)

    def _start_line(self, grid: Grid) -> int:
        if self._length > grid.start:
            self._write("\n")
        return self._length

    def _write_values(self, grid: Grid) -> None:
        column_names = [_join_labels(grid.column_labels(column)) for column in range(grid.width)]
        for row in range(grid.header_rows, grid.height):
            if grid.is_group_row(row):
                self._start_line(grid)
                self._write(f"- {grid.text_at(row, 0)}")
                continue
            labels = grid.row_labels(row)
            row_name = _join_labels(labels)
            values = [column for column in range(grid.header_columns, grid.width) if grid.text_at(row, column)]
            if labels and (not values or any(len(label) > _MAX_LABEL for label in labels)):
                self._start_line(grid)
                self._write("- " + ", ".join(labels))
            for column in values:
                cell = grid.cell_at(row, column)
                assert cell is not None
                start = self._start_line(grid)
                name = ", ".join(part for part in (row_name, column_names[column]) if part)
                self._write(f"- {name}: " if name else "- ")
                self._write(cell.text, cell.box)
                grid.spans[row, column] = (start, self._length)

    def _write_rows(self, grid: Grid) -> None:
        for row in range(grid.height):
            cells = [grid.cell_at(row, column) for column in range(grid.width)]
            if not any(cell and cell.text for cell in cells):
                continue
            start = self._start_line(grid)
            self._write("|")
            for cell in cells[:1] if grid.is_group_row(row) else cells:
                self._write(" ")
                self._write(cell.text if cell else "", cell.box if cell else None)
                self._write(" |")
            for column, cell in enumerate(cells):
                if cell and cell.text:
                    grid.spans[row, column] = (start, self._length)


def _join_labels(labels: list[str]) -> str:
    return ", ".join(label if len(label) <= _MAX_LABEL else label[:_MAX_LABEL] + "…" for label in labels)
