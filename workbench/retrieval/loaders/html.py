"""Web pages: the text and tables that a visitor reads, without what is hidden or struck out."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate, count
from typing import Any

from selectolax.lexbor import LexborHTMLParser, LexborNode

from workbench.retrieval.builder import Body, BodyBuilder, InlineText
from workbench.retrieval.grids import make_grid
from workbench.retrieval.loaders.css import (
    Appearance,
    PageStyles,
    SheetReader,
    generated_text,
    inherit,
    is_raised,
    is_removed,
)
from workbench.retrieval.loaders.text import TYPED_TABLE, text_blocks
from workbench.retrieval.permissions import key_kind
from workbench.retrieval.restricted_rows import restricts_rows
from workbench.retrieval.structure import BlockKind, Cell

_NEVER_READ = {
    *("head", "title", "script", "style", "template", "noscript", "nav", "svg", "iframe", "object", "select"),
    *("datalist", "rt", "rp", "annotation", "video", "audio", "canvas", "noembed", "noframes"),
}
_STRUCK = {"del", "s", "strike"}
_HEADINGS = {f"h{level}": level for level in range(1, 7)}
_BLOCKS = {
    *("p", "div", "section", "article", "header", "footer", "main", "aside", "blockquote", "address", "center"),
    *("pre", "ul", "ol", "li", "dl", "figure", "figcaption", "details", "summary", "form", "fieldset", "legend", "hr"),
    *("table", "caption", "tr", "td", "th"),
    *_HEADINGS,
}
# Other elements can act as the parts of a table, through their ARIA role or their CSS display.
_ROLES = {"table": "table", "grid": "table", "row": "tr", "cell": "td", "gridcell": "td"}
_ROLES |= {"columnheader": "th", "rowheader": "th"}
_DISPLAYS = {"table": "table", "table-row": "tr", "table-cell": "td", "block": "div", "flex": "div", "grid": "div"}
_MAX_COLUMN_SPAN = 1000  # as in the HTML standard
_MAX_OPEN_ELEMENTS = 10_000
_CONTAINER_TAG = re.compile(r"<(/?)(?:div|span|section|article|blockquote|center|[uod]l|table)[\s>]", re.IGNORECASE)
_SPACE = re.compile(r"[ \t\r\n\f\xa0]+")
_SPACE_AT_BREAK = re.compile(r" ?\n[ \n]*")
_TYPED_TABLE_RULE = re.compile(r"\| ?:?-++:? ?\|")
_NUMBER = re.compile(r"\s*\+?(\d{1,6})")


def load_html(page: str, read_sheet: SheetReader = lambda _: None) -> Body:
    """Read a page. Its title and `<meta>` tags become the metadata.

    Args:
        page: The page's HTML.
        read_sheet: Gives the text of a linked style sheet. By default none is read.

    Raises:
        RecursionError: If so many elements are left open that the parser's work would grow quadratically.
    """
    if len(page) > _MAX_OPEN_ELEMENTS and _deepest_nesting(page) > _MAX_OPEN_ELEMENTS:
        raise RecursionError("the page is nested too deeply")
    tree = LexborHTMLParser(page)
    metadata: list[tuple[str, Any]] = []
    if title := tree.css_first("head > title"):
        metadata.append(("title", " ".join(title.text().split())))
    for tag in tree.css("meta"):
        attributes = tag.attributes
        if name := next(filter(None, map(attributes.get, ("name", "property", "itemprop", "http-equiv"))), None):
            metadata.append((name, attributes.get("content") or ""))
    return _PageReader(tree, PageStyles(tree, read_sheet)).read().build(metadata=metadata)


def _deepest_nesting(page: str) -> int:
    steps = (-1 if closing else 1 for closing in _CONTAINER_TAG.findall(page))
    return max(accumulate(steps, lambda depth, step: max(0, depth + step)), default=0)


@dataclass
class _OpenTable:
    """Places cells as a browser does: each takes the first column that no cell from a row above still covers."""

    cells: list[Cell] = field(default_factory=list)
    footer_rows: set[int] = field(default_factory=set)
    caption: str = ""
    header_rows: int = 0
    uncertain: str | None = None
    row: int = -1
    column: int = 0
    group_start: int = 0
    covered_until: dict[int, int] = field(default_factory=dict)

    def start_row(self) -> None:
        self.row += 1
        self.column = 0

    def add_cell(self, text: str, row_span: int, column_span: int, is_header: bool) -> None:
        row = max(self.row, 0)
        while self.covered_until.get(self.column, 0) > row and self.column < _MAX_COLUMN_SPAN:
            self.column += 1
        self.cells.append(Cell(row, self.column, text, row_span, column_span, is_header))
        if row_span > 1:
            self.covered_until.update(dict.fromkeys(range(self.column, self.column + column_span), row + row_span))
        self.column += column_span

    def end_row_group(self, tag: str) -> None:
        """End a `<thead>`, `<tbody>` or `<tfoot>`. No cell reaches beyond its group."""
        for index in range(self.group_start, len(self.cells)):
            cell = self.cells[index]
            if cell.row + cell.row_span > self.row + 1:
                self.cells[index] = cell._replace(row_span=max(1, self.row + 1 - cell.row))
        if tag == "thead" and all(cell.row in self.footer_rows for cell in self.cells[: self.group_start]):
            self.header_rows = self.row + 1 - len(self.footer_rows)
        if tag == "tfoot":
            self.footer_rows.update(cell.row for cell in self.cells[self.group_start :])
        self.group_start = len(self.cells)
        self.covered_until.clear()

    def shown_cells(self) -> list[Cell]:
        """Return the cells with the footer last, and without the columns in which no cell starts."""
        order = sorted(range(self.row + 2), key=lambda row: (row > self.row, row in self.footer_rows))
        rows = {row: index for index, row in enumerate(order)}
        width = max((cell.column + 1 for cell in self.cells), default=0)
        return [
            cell._replace(row=rows[cell.row], column_span=min(cell.column_span, width - cell.column))
            for cell in self.cells
        ]


class _PageReader:
    """Walks a page with a stack of its own, because real pages nest deeper than Python may recurse."""

    def __init__(self, tree: LexborHTMLParser, styles: PageStyles) -> None:
        self._tree = tree
        self._styles = styles
        self._builder = BodyBuilder()
        self._line = InlineText()
        self._doubt: str | None = None
        self._kinds: list[tuple[BlockKind, int]] = [("paragraph", 0)]
        self._table: _OpenTable | None = None
        self._list_numbers: list[Iterator[int] | None] = [None]
        self._item_label = ""
        self._pending: list[Callable[[], object]] = []
        self._layout_tables = _tables_around_blocks(tree)

    def read(self) -> BodyBuilder:
        if self._tree.root:
            self._visit(self._tree.root, Appearance(uncertain=self._styles.uncertain))
        while self._pending:
            self._pending.pop()()
        self._end_block()
        return self._builder

    def _visit(self, node: LexborNode, parent: Appearance) -> None:
        if node.is_text_node:
            self._write(node.text_content or "", parent)
            return
        tag = node.tag or ""
        if not node.is_element_node or tag in _NEVER_READ:
            return
        attributes = node.attributes
        properties = self._styles.of(node, attributes)
        display = properties.get("display", "")
        is_closed_dialog = tag == "dialog" and "open" not in attributes
        if display == "none" or "hidden" in attributes or is_closed_dialog:
            if tag == "tr" and self._table and self._table.covered_until:
                self._table.uncertain = "a hidden row lies among merged cells"
            return
        appearance = inherit(parent, properties)
        if tag in _STRUCK or attributes.get("aria-hidden") == "true" or is_removed(properties):
            appearance = appearance._replace(struck=True)
        if tag in ("div", "span"):
            tag = _ROLES.get(attributes.get("role") or "") or _DISPLAYS.get(display, tag)
        if tag == "table" and self._has_unread_permissions(node):
            self._builder.withhold_rows(len(_rows_of(node)))
            return
        if tag == "table" and self._layout_tables.get(node.mem_id):
            appearance = appearance._replace(uncertain="a cell of the table holds another table")

        if (tag in ("span", "a", "small", "font", "i", "b") and is_raised(properties)) or _is_note_link(node, tag):
            tag = "sup"
        if tag == "img" and self._table:
            self._write(f" {attributes.get('alt') or ''} ", appearance)
        self._open(tag, node, attributes)
        self._write_generated(*generated_text(properties, "before", attributes), appearance)
        if "after:content" in properties:
            after = generated_text(properties, "after", attributes)
            self._pending.append(partial(self._write_generated, *after, appearance))
        children = list(node.iter(include_text=True))
        for index in reversed(range(len(children))):
            self._pending.append(partial(self._visit, children[index], appearance))
            if index and (separator := _child_separator(tag, display)):
                self._pending.append(partial(self._write, separator, appearance))

    def _has_unread_permissions(self, table: LexborNode) -> bool:
        """Return whether a table has a permission column that is hidden, or that is not read as part of a grid."""
        rows = _rows_of(table)
        is_layout = table.mem_id in self._layout_tables or table.attributes.get("role") == "presentation"
        # Only a cell's first levels are read, because nested tables would make the work quadratic.
        headers = [cell for row in rows for cell in row if key_kind(_shallow_text(cell))]
        if not headers or not (is_layout or any(map(self._is_hidden, headers))):
            return False
        return restricts_rows([[_shallow_text(cell) for cell in row] for row in rows])

    def _is_hidden(self, cell: LexborNode) -> bool:
        row = cell.parent
        for node in (cell, *cell.iter(), *((row, row.parent) if row else ())):
            if node is None or not node.is_element_node:
                continue
            properties = self._styles.of(node, node.attributes)
            if properties.get("display") == "none" or "hidden" in node.attributes or is_removed(properties):
                return True
            if not inherit(Appearance(), properties).is_readable:
                return True
        return False

    def _open(self, tag: str, node: LexborNode, attributes: dict[str, str | None]) -> None:
        """Do what an element's start calls for, and schedule what its end calls for."""
        if tag in ("br", "dt", "dd"):
            self._line.add("\n")
        elif tag in ("sup", "sub"):
            self._line.start_script()
            first = node.first_child
            is_link = any(other is not None and other.tag == "a" for other in (node, first, node.parent))
            self._pending.append(partial(self._line.end_script, raised=tag == "sup", is_footnote=is_link))
        elif self._table:
            self._open_in_table(self._table, tag, attributes)
        elif tag == "table" and node.mem_id not in self._layout_tables and attributes.get("role") != "presentation":
            self._end_block()
            self._table = _OpenTable(uncertain=attributes.get("data-uncertain"))  # The Markdown loader sets this.
            self._pending.append(partial(self._end_table, self._table))
        elif tag in _BLOCKS:
            self._end_block()
            kinds: dict[str, BlockKind] = {"li": "list item", "pre": "code"}
            if tag in _HEADINGS:
                self._kinds.append(("heading", _HEADINGS[tag]))
            else:
                self._kinds.append((kinds[tag], 0) if tag in kinds else self._kinds[-1])
            self._pending.append(self._close_block)
            if tag in ("ol", "ul"):
                start = _NUMBER.match(attributes.get("start") or "")
                is_numbered = tag == "ol" and attributes.get("type", "1") == "1" and "reversed" not in attributes
                self._list_numbers.append(count(int(start[1]) if start else 1) if is_numbered else None)
                self._pending.append(self._list_numbers.pop)
            elif tag == "li":
                numbers = self._list_numbers[-1]
                self._item_label = f"{next(numbers)}." if numbers else ""

    def _open_in_table(self, table: _OpenTable, tag: str, attributes: dict[str, str | None]) -> None:
        if tag == "tr":
            table.start_row()
        elif tag in ("thead", "tbody", "tfoot"):
            self._pending.append(partial(table.end_row_group, tag))
        elif tag in ("td", "th", "caption"):
            self._pending.append(partial(self._end_cell, table, tag, attributes))
        elif tag in _BLOCKS:
            self._line.add(" ")
            self._pending.append(partial(self._line.add, " "))

    def _end_cell(self, table: _OpenTable, tag: str, attributes: dict[str, str | None]) -> None:
        text = self._line.take()
        if tag == "caption":
            table.caption = text
            return
        row_span = _span(attributes, "rowspan") or 65534  # Zero means "to the end of the row group".
        column_span = min(max(_span(attributes, "colspan"), 1), _MAX_COLUMN_SPAN)
        table.add_cell(text, row_span, column_span, tag == "th")

    def _end_table(self, table: _OpenTable) -> None:
        table.end_row_group("table")
        self._table = None
        cells = table.shown_cells()
        doubt = table.uncertain or self._doubt
        if any(cell.column for cell in cells):
            grid = make_grid(cells, header_rows=table.header_rows or None, caption=table.caption, uncertain=doubt)
            self._builder.add_table(grid)
        else:
            for text in (table.caption, *(cell.text for cell in cells)):
                self._builder.add("paragraph", _tidy(text), uncertain=doubt)
        self._end_block()

    def _write(self, text: str, appearance: Appearance) -> None:
        if not appearance.is_readable:
            self._line.add_gap()
            return
        if text.strip():
            self._doubt = self._doubt or appearance.doubt
        self._line.add(text if self._kinds[-1][0] == "code" else _SPACE.sub(" ", text))

    def _write_generated(self, text: str, properties: dict[str, str], parent: Appearance) -> None:
        if not text:
            return
        appearance = inherit(parent, properties)
        if is_raised(properties) and appearance.is_readable:
            self._line.add_script(text, raised=True)
        else:
            self._write(f" {text} " if properties.get("display") == "block" else text, appearance)

    def _close_block(self) -> None:
        self._end_block()
        self._kinds.pop()

    def _end_block(self) -> None:
        kind, level = self._kinds[-1]
        text = self._line.take()
        doubt = self._doubt
        self._doubt = None
        if not text.strip():
            return
        text = text.strip("\n") if kind == "code" else _tidy(text)
        if kind == "code" and not doubt:
            self._builder.add_body(Body(text, list(text_blocks(text, 0, len(text), kind))))
        elif kind == "heading":
            self._builder.add(
                kind, text.removesuffix(" #").rstrip("¶ ").replace("\n", " "), level=level, uncertain=doubt
            )
        else:
            doubt = doubt or (TYPED_TABLE if _TYPED_TABLE_RULE.search(text) else None)
            self._builder.add(kind, text, label=self._item_label if kind == "list item" else "", uncertain=doubt)
        self._item_label = ""


def _rows_of(table: LexborNode) -> list[list[LexborNode]]:
    rows = (row for group in table.iter() for row in group.iter() if row.tag == "tr")
    return [[cell for cell in row.iter() if cell.tag in ("td", "th")] for row in rows]


def _shallow_text(cell: LexborNode, depth: int = 2) -> str:
    inner = (_shallow_text(child, depth - 1) for child in cell.iter()) if depth else ()
    return (cell.text(deep=False) + "".join(inner)).strip()


def _tidy(text: str) -> str:
    """Collapse spaces. Two or more line breaks in a row separate paragraphs, as they do for the eye."""
    text = re.sub(" +", " ", text)
    return _SPACE_AT_BREAK.sub(lambda gap: "\n" * min(2, gap[0].count("\n")), text).strip()


def _is_note_link(node: LexborNode, tag: str) -> bool:
    """Return whether an element is a link to a footnote that directly follows a number, which a style would raise."""
    if tag != "a" or not (node.attributes.get("href") or "").startswith("#") or node.prev is None:
        return False
    return (node.prev.text_content or "")[-1:].isdigit() and node.text(deep=False).isdigit()


def _span(attributes: dict[str, str | None], name: str) -> int:
    number = _NUMBER.match(attributes.get(name) or attributes.get(f"aria-{name}") or "")
    return int(number[1]) if number else 1


def _child_separator(tag: str, display: str) -> str:
    """Return what the layout shows between an element's children, which would otherwise run together."""
    if display.endswith(("flex", "grid")):
        return " "
    return {"msup": "^", "mfrac": "/", "msub": "_"}.get(tag, "")


def _tables_around_blocks(tree: LexborHTMLParser) -> dict[int, bool]:
    """Find the tables that hold other tables or headings. Each maps to whether it has header cells of its own.

    Without header cells, such a table only lays the page out.
    """
    nearest_table: dict[int, int | None] = {}

    def table_around(node: LexborNode) -> int | None:
        path = []
        ancestor = node.parent
        while ancestor is not None and ancestor.tag != "table" and ancestor.mem_id not in nearest_table:
            path.append(ancestor.mem_id)
            ancestor = ancestor.parent
        table = None if ancestor is None else nearest_table.get(ancestor.mem_id, ancestor.mem_id)
        nearest_table.update(dict.fromkeys(path, table))
        return table

    if tree.css_first("table") is None:
        return {}
    with_headers = {table_around(node) for node in tree.css("th")}
    around_tables = {table_around(node) for node in tree.css("table")}
    around_headings = {table_around(node) for node in tree.css("h1, h2")} - with_headers
    return {table: table in with_headers for table in around_tables | around_headings if table is not None}
