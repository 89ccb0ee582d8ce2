"""Chunking by structure: headings make sections, and sentences make the small chunks inside them."""

import ast
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from workbench.retrieval.documents import Section
from workbench.retrieval.structure import Block
from workbench.text.normalize import has_chinese
from workbench.text.numbers import NUMERAL
from workbench.text.sentences import Range, search_terms, sentences, trimmed
from workbench.text.values import clause_number

# In characters of English. A Chinese character carries about three times as much.
_CHUNK = 420
_SECTION = 2000

_NUMBERED = re.compile(
    rf"""^[ \t\u3000#*]*(?P<named>第\s*(?:{NUMERAL}+|\d+)\s*[条條]
        |(?i:section|article|clause)[ \t]+(?:\d+(?:\.\d+)*|[IVXL]+)\b(?!\.\d)(?=[.:)\s*–—-]*(?:[A-Z"“(]|$)))
    |^[ \t\u3000#*]*(?P<plain>\d{{1,2}}(?:\.\d{{1,2}})+\.?|\d{{1,2}}[.、])(?=[ \t*]*[A-Z"“\u4e00-\u9fff])
    |(?:(?<=[.:;][ ])|(?<=[ ][ ]))(?P<inline>(?:Section[ ])?\d{{1,2}}\.(?:\d{{1,2}}\.?)?)(?=[ ]+[A-Z"“][A-Za-z])""",
    re.MULTILINE | re.VERBOSE,
)
_PLAIN_HEADING = re.compile(
    rf"(?:\A|(?<=\n\n))[ \t]*(?:([A-Z][A-Z\d &/'-]{{2,60}})|(第{NUMERAL}+章.{{0,30}}|{NUMERAL}+、.{{1,30}})"
    r"|(.{1,80})\n[=-]{3,})[ \t]*$",
    re.MULTILINE,
)
_DEFINITION = re.compile(r"(?<=\n\n)[^\s})\]].{0,100}")


class Heading(NamedTuple):
    """A heading with the offset at which it starts. A higher level is further in."""

    start: int
    level: int
    text: str


def clauses_in(text: str, headings: Iterable[Heading]) -> list[tuple[int, str | None]]:
    """Return where each numbered clause starts, with its number. A heading with no number ends the clause above it."""
    ends: dict[int, str | None] = {heading.start: None for heading in headings}
    starts = {found.start(): clause_number(found[found.lastgroup or 0]) for found in _NUMBERED.finditer(text)}
    return sorted((ends | starts).items())


def plain_headings(text: str) -> list[Heading]:
    """Find headings in unmarked text: lines in capitals, underlined lines, and clauses such as "Section 12"."""
    found = {
        line.start(): Heading(line.start(), 1, line[line.lastindex or 0]) for line in _PLAIN_HEADING.finditer(text)
    }
    for clause in _NUMBERED.finditer(text):
        line = text[clause.start() : clause.start() + 200].partition("\n")[0].strip()
        # A numbered list stays with the line that introduces it, so a bare number needs a short title behind it.
        titled = (
            clause["plain"]
            and text.endswith("\n\n", 0, clause.start())
            and re.match(r"[\d.、]+[^.。]{2,50}(\.|$)", line)
        )
        if clause["named"] or (titled and text[max(0, clause.start() - 3)] not in ":："):
            level = 2 + (clause["named"] or clause["plain"]).rstrip(".").count(".")
            found[clause.start()] = Heading(clause.start(), level, line if len(line) < 70 else clause[0].strip())
    return sorted(found.values())


def marked_headings(blocks: Iterable[Block]) -> list[Heading]:
    """Return the headings that a loader found."""
    return [Heading(block.start, block.level, block.label) for block in blocks if block.kind == "heading"]


def code_headings(text: str, *, is_python: bool) -> list[Heading]:
    """Find the classes and functions of Python code, or the unindented blocks of other code."""
    with suppress(SyntaxError, ValueError, RecursionError):
        if is_python:
            lines = [0, *(found.end() for found in re.finditer("\n", text))]
            return list(_definitions(ast.parse(text), lines, 1))
    return [Heading(found.start(), 1, found[0]) for found in _DEFINITION.finditer(text)]


def _definitions(parent: ast.Module | ast.ClassDef, lines: list[int], level: int) -> Iterator[Heading]:
    for node in parent.body:
        if isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            yield Heading(lines[min(part.lineno for part in (node, *node.decorator_list)) - 1], level, node.name)
        if isinstance(node, ast.ClassDef):
            yield from _definitions(node, lines, level + 1)


def sections_of(text: str, headings: list[Heading], title: str, context: str = "") -> list[Section]:
    """Split a text into sections at its headings.

    A section that is too long to read at once is cut between paragraphs, and each part keeps its headings.

    Args:
        title: The document's title. It is searched with each section, and is left out of its heading.
        context: The heading of the text before the first heading.
    """
    scale = 3 if has_chinese(text[:2000]) and len(text[:2000].encode()) > 2 * len(text[:2000]) else 1
    sections: list[Section] = []
    above: list[Heading] = []
    for heading, following in pairwise([Heading(0, 99, context), *headings, Heading(len(text), 0, "")]):
        above = [*(other for other in above if other.level < heading.level), heading]
        start, end = trimmed(text, heading.start, following.start)
        if start == end or (following.level > heading.level and _is_bare(text[start:end], heading)):
            continue
        trail = " > ".join(other.text for other in above if other.text and other.text != title)
        for first, last in _packed(_paragraphs(text, start, end, _SECTION // scale), _SECTION // scale):
            chunks = list(_packed(_pieces(text, first, last, _CHUNK // scale), _CHUNK // scale))
            terms = " ".join(search_terms(f"{title} {trail} {text[first:last]}"))
            sections.append(Section(first, last, trail, chunks, terms))
    return sections


def _is_bare(section: str, heading: Heading) -> bool:
    return section.strip("#=-\n ") == heading.text.strip()


def _paragraphs(text: str, start: int, end: int, max_length: int) -> Iterator[Range]:
    cuts = [start, *(found.end() for found in re.compile(r"\n[ \t]*\n").finditer(text, start, end)), end]
    for first, last in (trimmed(text, *pair) for pair in pairwise(cuts)):
        if last - first > max_length:
            parts = -((first - last) // max_length)
            yield from _packed(
                _pieces(text, first, last, max_length), min(max_length, (last - first) // parts + max_length // 8)
            )
        elif last > first:
            yield first, last


def _pieces(text: str, start: int, end: int, max_length: int) -> Iterator[Range]:
    """Yield the sentences of a span. One that is far too long is cut at a line break or a space."""
    for first, last in sentences(text, start, end):
        while last - first > 2 * max_length:
            breaks = (text.rfind(mark, first + max_length // 2, first + max_length) for mark in "\n ")
            cut = next((offset for offset in breaks if offset > 0), first + max_length)
            yield first, cut
            first = cut
        yield first, last


def _packed(pieces: Iterable[Range], max_length: int) -> Iterator[Range]:
    run: Range | None = None
    for first, last in pieces:
        if run and last - run[0] > max_length:
            yield run
            run = None
        run = (run[0] if run else first, last)
    if run:
        yield run
