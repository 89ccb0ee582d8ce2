"""A web page as Markdown-like text: what a visitor would read, under its headings."""

import re
from typing import Any

from selectolax.lexbor import LexborHTMLParser

_UNSEEN = "script, style, template, noscript, nav, svg, del, s, strike, [hidden], [aria-hidden=true]"
_HIDING = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden|(font-size|opacity)\s*:\s*0(?![.\d])", re.IGNORECASE)
_BLOCKS = "p, div, section, article, header, footer, blockquote, pre, table, ul, ol, dl, h1, h2, h3, h4, h5, h6"
# Stand-ins for the breaks that we add, while the page's own white space is collapsed.
_LINE, _PARAGRAPH = "\x1e", "\x1d"


def read_html(page: str) -> tuple[str, dict[str, Any]]:
    """The text, and the title and `<meta name=… content=…>` tags."""
    tree = LexborHTMLParser(page)
    declared: dict[str, Any] = {
        tag.attributes["name"] or "": tag.attributes["content"] for tag in tree.css("meta[name][content]")
    }
    if title := tree.css_first("title"):
        declared.setdefault("title", " ".join(title.text().split()))
    hidden = [node for node in tree.css("[style]") if _HIDING.search(node.attributes["style"] or "")]
    for node in (*tree.css(_UNSEEN), *hidden):
        node.decompose(recursive=False)
    for table in tree.css("table"):
        if (top := table.css_first("tr")) and len(names := top.css("th")) > 1:
            top.insert_after(f"{_LINE}|{'---|' * len(names)}")
    for selector, before, after in (
        (_BLOCKS, _PARAGRAPH, _PARAGRAPH),
        ("br, dt, dd", _LINE, ""),
        ("li", f"{_LINE}- ", ""),
        ("tr", f"{_LINE}| ", ""),
        ("sup", "^", ""),
        ("td, th", "", " | "),
        *((f"h{level}", "#" * level + " ", "") for level in range(1, 7)),
    ):
        for node in tree.css(selector):
            node.insert_before(before)
            node.insert_after(after)
    text = re.sub(r"[ \t\r\n\xa0]+", " ", tree.body.text() if tree.body else "")
    text = re.sub(f"[ {_LINE}]*{_PARAGRAPH}[ {_LINE}{_PARAGRAPH}]*", "\n\n", text)
    return re.sub(f" ?{_LINE} ?", "\n", text).strip(), declared
