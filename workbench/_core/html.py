"""Pieces of static HTML. Styles are inline, because an untrusted or converted notebook drops style sheets."""

from collections.abc import Iterable, Sequence

# These colours are of medium brightness, so that they show in both the light and the dark theme.
RIGHT = "#2f7de1"
WRONG = "#e8710a"
SAFE = "#1e9e6a"
QUIET = "#8a8f98"
FAINT = "opacity:.72;font-size:.88em"
_CELL_STYLE = "text-align:left;vertical-align:top;padding:3px 14px 3px 0;border:0"


def quiet(html: str) -> str:
    """Return HTML as a small, faint note. The caller escapes any user text."""
    return f'<div style="{FAINT};margin-top:4px">{html}</div>'


def table(rows: Iterable[Sequence[str]]) -> str:
    """Return a borderless table. The cells are HTML, so the caller escapes any user text."""
    body = ""
    for row in rows:
        cells = "".join(f'<td style="{_CELL_STYLE}">{cell}</td>' for cell in row)
        body += f'<tr style="background-color:transparent">{cells}</tr>'
    return f'<table style="margin:4px 0;font-size:inherit;table-layout:auto">{body}</table>'


def shortened(text: str, max_length: int = 120) -> str:
    """Return plain text on one line, cut off with an ellipsis if it is longer than `max_length`."""
    text = " ".join(text.split())
    return text if len(text) <= max_length else text[: max_length - 1] + "…"
