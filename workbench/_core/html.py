"""Pieces of static HTML. Styles are inline, because an untrusted or converted notebook drops style sheets."""

from collections.abc import Iterable, Sequence

# Text colours are inherited, and these are halfway, so both themes can show them.
RIGHT, WRONG, SAFE, QUIET = "#2f7de1", "#e8710a", "#1e9e6a", "#8a8f98"
FAINT = "opacity:.72;font-size:.88em"
_CELL = "text-align:left;vertical-align:top;padding:3px 14px 3px 0;border:0"


def quiet(html: str) -> str:
    return f'<div style="{FAINT};margin-top:4px">{html}</div>'


def table(rows: Iterable[Sequence[str]]) -> str:
    """Cells are HTML."""
    cells = ("".join(f'<td style="{_CELL}">{cell}</td>' for cell in row) for row in rows)
    body = "".join(f'<tr style="background-color:transparent">{row}</tr>' for row in cells)
    return f'<table style="margin:4px 0;font-size:inherit;table-layout:auto">{body}</table>'


def shortened(text: str, most: int = 120) -> str:
    text = " ".join(text.split())
    return text if len(text) <= most else text[: most - 1] + "…"
