"""Building blocks for static cell output. Each output has an HTML and a plain-text form, and user text is escaped."""

from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import Any

import IPython.display
from IPython.core.getipython import get_ipython

from workbench._core.html import FAINT, quiet, table
from workbench.text.checks import Highlighted

# A MIME bundle: the same output by MIME type.
Bundle = dict[str, str]

_HIGHLIGHT = "background-color:rgba(232,113,10,.25);color:inherit;font-weight:600;border-radius:2px"
_TIME_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def can_redraw() -> bool:
    """Return whether output can be updated in place. That is so in a notebook, but not in a terminal."""
    return hasattr(get_ipython(), "kernel")


def show(output: Bundle, handle: Any = None) -> Any:
    """Display the output, in the place of the earlier one that `handle` refers to, if any. Return its handle."""
    if handle is None:
        return IPython.display.display(output, raw=True, display_id=True)
    handle.update(output, raw=True)
    return handle


def show_widget(widget: object) -> None:
    """Display a widget."""
    IPython.display.display(widget)


def bundle(html: str, text: str, classes: str = "") -> Bundle:
    """Return an output from HTML that is already escaped, its plain text, and extra CSS classes."""
    return {
        "text/html": f'<div class="wb-output mathjax_ignore tex2jax_ignore {classes}">{html}</div>',
        "text/plain": text,
    }


def note(text: str) -> Bundle:
    """Return a message in small print."""
    return bundle(small_print([text]), text)


def rows(lines: Iterable[Sequence[str]], notes: Iterable[str] = (), classes: str = "", gap: str = "  ") -> Bundle:
    """Return a table whose first column is bold, with notes below. `gap` separates the columns in plain text."""
    lines = list(lines)
    notes = list(notes)
    html = table([f"<b>{escape(first)}</b>", *map(escape, rest)] for first, *rest in lines)
    text = [gap.join(filter(None, line)) for line in lines]
    return bundle(html + small_print(notes), "\n".join(text + notes), classes)


def settings(yaml: str, folder: Path | str) -> Bundle:
    """Return settings as YAML with dimmed comments, below the folder that they apply to."""
    lines = []
    for line in yaml.splitlines():
        is_comment = line.lstrip().startswith("#")
        lines.append(f'<span style="opacity:.6">{escape(line)}</span>' if is_comment else escape(line))
    html = small_print([f"Folder: {folder}"]) + "<pre>" + "\n".join(lines) + "</pre>"
    return bundle(html, f"Folder: {folder}\n{yaml}")


def small_print(lines: Iterable[str]) -> str:
    """Return the HTML of lines of text in small print."""
    return "".join(quiet(escape(line)) for line in lines)


def details(lines: Iterable[str]) -> str:
    """Return the HTML of lines that stay folded until the user opens "Details". Scores belong here."""
    summary = f'<summary style="{FAINT};cursor:pointer;display:list-item">Details</summary>'
    return f'<details style="margin-top:2px">{summary}{small_print(lines)}</details>'


def highlighted(pieces: Highlighted) -> str:
    """Return the HTML of a text whose marked pieces are highlighted."""
    html = []
    for text, is_marked in pieces:
        html.append(f'<span style="{_HIGHLIGHT}">{escape(text)}</span>' if is_marked else escape(text))
    return "".join(html)


def dotted(*parts: str | None) -> str:
    """Join the parts that are not empty with a middle dot."""
    return " · ".join(part for part in parts if part)


def counted(count: int, singular: str, plural: str | None = None) -> str:
    """Return a count with its noun, such as "1 entry" or "1,200 entries"."""
    noun = singular if count == 1 else plural or f"{singular}s"
    return f"{count:,} {noun}"


def duration(seconds: float) -> str:
    """Return a measured time, such as "0.25 ms" or "1.2 s"."""
    milliseconds = seconds * 1000
    if seconds >= 1:
        return f"{seconds:,.1f} s"
    if milliseconds >= 10:
        return f"{milliseconds:.0f} ms"
    if milliseconds >= 1:
        return f"{milliseconds:.1f} ms"
    return f"{milliseconds:.2f} ms"


def rounded_duration(seconds: float) -> str:
    """Return a time in its largest whole unit, such as "30 days"."""
    for unit, unit_seconds in _TIME_UNITS:
        if seconds + 1 >= unit_seconds:  # An hour that began a moment ago is still "1 hour".
            return counted(round(seconds / unit_seconds), unit)
    return counted(round(seconds), "second")


def relative_path(location: str) -> str:
    """Return a folder relative to the working directory, if it is inside. Other locations are returned unchanged."""
    if Path(location).is_relative_to(Path.cwd()):
        return str(Path(location).relative_to(Path.cwd()))
    return location
