"""reStructuredText, parsed by docutils. No other file or address that the text names is opened."""

import re
from textwrap import dedent
from typing import Any

from docutils import nodes
from docutils.core import publish_doctree

from workbench.retrieval.builder import Body, BodyBuilder, InlineText
from workbench.retrieval.grids import make_grid
from workbench.retrieval.loaders.html import load_html
from workbench.retrieval.loaders.text import load_text
from workbench.retrieval.structure import BlockKind, Cell

_SETTINGS = {
    "_disable_config": True,
    "file_insertion_enabled": False,
    "report_level": 5,
    "halt_level": 5,
    "syntax_highlight": "none",
    "doctitle_xform": False,
    "docinfo_xform": False,
    "line_length_limit": 10**9,
    "traceback": True,
}
_STRUCK_CLASSES = {"strike", "strikethrough", "del", "s", "hidden", "line-through"}
# Sphinx adds roles such as :class:`Name` and :ref:`text <target>`, which docutils does not know.
_UNKNOWN_ROLE = re.compile(r":([\w:.+-]{1,40}):`[~!]?([^`<]*)(?:<([^`>]*)>)?`")
_INCLUDES_FILE = re.compile(r"\.\. (?:literal)?include::|^\s+:(?:file|url):", re.MULTILINE)


def load_rst(text: str, name: str) -> Body:
    """Read reStructuredText. The content of a directive that docutils does not know is kept as plain text."""
    document = publish_doctree(text, settings_overrides=_SETTINGS)
    reader = _TreeReader()
    reader.read(document, "paragraph", 0)
    notes = [f"{name}: the files that it includes are not read as part of it"] if reader.includes_files else []
    return reader.builder.build(metadata=reader.metadata, notes=notes)


class _TreeReader:
    def __init__(self) -> None:
        self.builder = BodyBuilder()
        self.metadata: list[tuple[str, Any]] = []
        self.includes_files = False

    def read(self, node: Any, kind: BlockKind, level: int) -> None:
        if isinstance(node, nodes.meta):
            self.metadata.append((node.get("name", ""), node.get("content", "")))
        elif isinstance(node, nodes.Invisible) or _STRUCK_CLASSES.intersection(node.get("classes", ())):
            return
        elif isinstance(node, nodes.system_message):
            self._read_unparsed(node)
        elif isinstance(node, nodes.raw):
            self.builder.add_body(load_html(node.astext() if "html" in node.get("format", "") else ""))
        elif isinstance(node, nodes.table):
            self._read_table(node)
        elif isinstance(node, nodes.title) and isinstance(node.parent, nodes.section):
            self.builder.add("heading", _inline_text(node), level=min(level, 6))
        elif isinstance(node, nodes.footnote | nodes.citation):
            label = node.next_node(nodes.label)
            text = " ".join(_inline_text(child) for child in node.children if child is not label)
            self.builder.add("footnote", text, label=label.astext() if label else "")
        elif isinstance(node, nodes.field) and len(node[1]) == 1 and isinstance(node[1][0], nodes.paragraph):
            self.builder.add("list item", f"{_inline_text(node[0])}: {_inline_text(node[1])}")
        elif isinstance(node, nodes.FixedTextElement):
            self.builder.add_body(load_text(node.astext()))
        elif isinstance(node, nodes.TextElement):
            self.builder.add(kind, _inline_text(node))
        else:
            for child in node.children:
                opens_item = isinstance(node, nodes.list_item) and child is node[0]
                self.read(child, "list item" if opens_item else "paragraph", level + isinstance(node, nodes.section))

    def _read_unparsed(self, message: Any) -> None:
        """Keep the source of a block that docutils could not parse, which it attaches to its message."""
        for source in message.findall(nodes.literal_block):
            text = source.astext()
            if _INCLUDES_FILE.search(text):
                self.includes_files = True
            elif message["level"] > 2:
                opening, _, rest = text.partition("\n")
                if opening.startswith(".. "):
                    text = opening.removeprefix(".. ").replace("::", ":", 1) + "\n" + dedent(rest)
                self.builder.add_body(load_text(_UNKNOWN_ROLE.sub(_role_text, text).strip()))

    def _read_table(self, table: Any) -> None:
        group = table.next_node(nodes.tgroup)
        head = [row for part in group.children if isinstance(part, nodes.thead) for row in part.children]
        body = [row for part in group.children if isinstance(part, nodes.tbody) for row in part.children]
        cells = []
        covered_until: dict[int, int] = {}
        for row, entries in enumerate([*head, *body]):
            column = 0
            for entry in entries.children:
                while covered_until.get(column, 0) > row:
                    column += 1
                row_span = entry.get("morerows", 0) + 1
                column_span = entry.get("morecols", 0) + 1
                cells.append(Cell(row, column, _inline_text(entry), row_span, column_span))
                covered_until.update(dict.fromkeys(range(column, column + column_span), row + row_span))
                column += column_span
        caption = _inline_text(table[0]) if isinstance(table[0], nodes.title) else ""
        self.builder.add_table(make_grid(cells, header_rows=len(head) or None, caption=caption))


def _role_text(role: re.Match[str]) -> str:
    return "" if role[1] in _STRUCK_CLASSES else role[2].strip() or role[3] or ""


def _inline_text(node: Any) -> str:
    line = InlineText()
    _write_inline(node, line)
    return " ".join(line.take().split())


def _write_inline(node: Any, line: InlineText) -> None:
    if isinstance(node, nodes.Text):
        line.add(node.astext())
    elif isinstance(node, nodes.problematic):
        line.add(_UNKNOWN_ROLE.sub(_role_text, node.astext()))
    elif isinstance(node, nodes.comment | nodes.system_message | nodes.raw):
        return
    elif _STRUCK_CLASSES.intersection(node.get("classes", ())):
        line.add_gap()
    elif isinstance(node, nodes.superscript | nodes.subscript | nodes.footnote_reference):
        is_footnote = isinstance(node, nodes.footnote_reference)
        line.add_script(node.astext(), raised=not isinstance(node, nodes.subscript), is_footnote=is_footnote)
    else:
        for child in node.children:
            _write_inline(child, line)
        if not isinstance(node, nodes.Inline):
            line.add(" ")
