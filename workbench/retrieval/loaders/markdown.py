"""Markdown as GitHub shows it, with tables, struck-out text, footnotes and embedded HTML."""

import re
from collections.abc import Iterator
from functools import cache
from html import escape
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block.table import escapedSplit
from markdown_it.token import Token

from workbench.retrieval.builder import Body, BodyBuilder
from workbench.retrieval.loaders.css import SheetReader
from workbench.retrieval.loaders.html import load_html
from workbench.retrieval.loaders.text import text_blocks
from workbench.retrieval.structure import Block, BlockKind

# The first alternative skips code spans, in which tildes are text.
_STRUCK = re.compile(r"`[^`]*+`|(?P<struck>(?<!\\)~~(?:[^~]|~(?!~))++~~|(?<!\S)~[^\s~][^~\n]*+(?<=\S)~(?![\w~]))")
_FOOTNOTE = re.compile(r"^(?P<defined>\[\^[^\s\[\]]{1,40}\]):|\[\^[^\s\[\]]{1,40}\]", re.MULTILINE)
_FOOTNOTE_START = re.compile(r"\[([^\s\[\]]{1,40})\]   ")
_CLOSING_TAG = re.compile(r"</([A-Za-z][\w-]*)")
_BARE_TAG = re.compile(r"<([A-Za-z][\w-]*)>")
_NEEDS_NO_CLOSING = {"br", "hr", "wbr", "p", "li", "td", "th", "tr", "s", "del", "strike"}
_EXTRA_CELLS = "a row of the table has more cells than its header"


@cache
def _parser(*, inline: bool) -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    return parser if inline else parser.disable("inline")


def load_markdown(text: str, read_sheet: SheetReader = lambda _: None) -> Body:
    """Read Markdown that has no front matter.

    The text is kept as it is, except for tables, struck-out text and comments. An HTML element can hide or strike
    any part of the file, so a file that holds HTML is rendered and read as a page.
    """
    text = _with_plain_footnotes(text)
    environment: dict[str, Any] = {}
    tokens = _parser(inline=False).parse(text, environment)
    closed = {name.lower() for name in _CLOSING_TAG.findall(text)} | _NEEDS_NO_CLOSING
    lines = text.split("\n")
    if _has_html(tokens, closed):
        return load_html(_render(tokens, lines, environment, closed), read_sheet)

    for reference in (*environment.get("references", {}).values(), *environment.get("duplicate_refs", ())):
        if reference["href"] in ("", "#"):  # This is how a comment is written: [//]: # (text)
            first, last = reference["map"]
            lines[first:last] = [" " * len(line) for line in lines[first:last]]
    builder = BodyBuilder()
    next_line = 0
    for is_table, group in _split_at_tables(tokens):
        if is_table:
            first, last = group[0].map or (0, 0)
            builder.add_body(load_html(_render(group, lines, environment, closed)), separator="\n")
        else:
            last = group[-1].map[0] if group[-1].type == "table_open" and group[-1].map else len(lines)
            builder.add_body(_verbatim(group, lines[next_line:last], next_line), separator="\n")
        next_line = last
    return builder.build()


def _with_plain_footnotes(text: str) -> str:
    """Write "[^1]" as " [1]", which is how all loaders mark a footnote. The length of the text stays the same."""
    defined = {found["defined"] for found in _FOOTNOTE.finditer(text)}

    def rewrite(found: re.Match[str]) -> str:
        if found["defined"]:
            return f"[{found['defined'][2:]}  "
        return f" [{found[0][2:]}" if found[0] in defined else found[0]

    return _FOOTNOTE.sub(rewrite, text)


def _is_placeholder(html: str, closed: set[str]) -> bool:
    """Return whether a tag is meant as text, as in "List<String>" and "<name>"."""
    tag = _BARE_TAG.fullmatch(html)
    return tag is not None and tag[1].lower() not in closed


def _has_html(tokens: list[Token], closed: set[str]) -> bool:
    for token in tokens:
        if token.type == "html_block":
            return True
        if token.type == "inline" and "<" in token.content and ">" in token.content:
            children = _parser(inline=True).parseInline(token.content)[0].children or []
            if any(child.type == "html_inline" and not _is_placeholder(child.content, closed) for child in children):
                return True
    return False


def _render(tokens: list[Token], lines: list[str], environment: dict[str, Any], closed: set[str]) -> str:
    parser = _parser(inline=True)
    table = None
    width = 0
    for token in tokens:
        if token.type == "table_open":
            table = token
            width = 0
        elif token.type == "th_open":
            width += 1
        elif token.type == "tr_open" and width and table and token.map:
            row = lines[token.map[0]]
            cells = escapedSplit(row.lstrip("> \t").removeprefix("|"))
            if any(cell.strip() for cell in cells[width:]):
                table.attrSet("data-uncertain", _EXTRA_CELLS)
        elif token.type == "inline":
            content = _without_struck(token.content) if "<" not in token.content else token.content
            token.children = parser.parseInline(content, environment)[0].children
            for child in token.children or ():
                if child.type == "html_inline" and _is_placeholder(child.content, closed):
                    child.content = escape(child.content)
    return str(parser.renderer.render(tokens, parser.options, environment))


def _split_at_tables(tokens: list[Token]) -> Iterator[tuple[bool, list[Token]]]:
    """Yield the tokens of each table, and those between tables. The latter end with the next table's first token."""
    start = 0
    for index, token in enumerate(tokens):
        if token.type == "table_open":
            yield False, tokens[start : index + 1]
            start = index
        elif token.type == "table_close":
            yield True, tokens[start : index + 1]
            start = index + 1
    if tokens[start:]:
        yield False, tokens[start:]


def _without_struck(text: str) -> str:
    return _STRUCK.sub(lambda found: " " * len(found[0]) if found["struck"] else found[0], text)


def _verbatim(tokens: list[Token], lines: list[str], first_line: int) -> Body:
    """Return lines of the file with their blocks. Struck-out text is replaced by spaces, which keeps the offsets."""
    text = "\n".join(lines)
    starts = [0]
    for line in lines:
        starts.append(starts[-1] + len(line) + 1)
    blocks: list[Block] = []
    parts = []
    position = 0
    list_depth = 0
    for index, token in enumerate(tokens):
        list_depth += {"list_item_open": 1, "list_item_close": -1}.get(token.type, 0)
        if token.map is None or token.type not in ("heading_open", "paragraph_open", "fence", "code_block"):
            continue
        start = starts[token.map[0] - first_line]
        end = starts[min(token.map[1] - first_line, len(lines))] - 1
        if token.type in ("heading_open", "paragraph_open") and "~" in text[start:end]:
            parts += [text[position:start], _without_struck(text[start:end])]
            position = end
        if token.type == "heading_open":
            label = _without_struck(tokens[index + 1].content).strip()
            blocks.append(Block("heading", start, end, int(token.tag[1]), label))
        elif footnote := _FOOTNOTE_START.match(text, start):
            blocks.append(Block("footnote", start, end, label=footnote[1]))
        else:
            kind: BlockKind = "code" if token.tag == "code" else "list item" if list_depth > 0 else "paragraph"
            blocks += text_blocks(text, start, end, kind)
    return Body("".join([*parts, text[position:]]), blocks)
