"""Marking text that cannot be verified as it stands: it is partly covered, or a number in it lacks a part."""

import re
from collections.abc import Iterable, Iterator

from workbench.retrieval.builder import COVERED
from workbench.retrieval.documents import Document
from workbench.retrieval.grids import is_quantity
from workbench.retrieval.structure import Block

_CURRENCY = r"(?:[$€£¥￥]|\b(?:euros?|dollars?|pounds?|yuan|yen|francs?|rupees?|EUR|USD|GBP|CNY|RMB|JPY|CHF|CAD|AUD)\b)"
_SCALES = r"(?:thousands?|millions?|billions?|lakhs?|crores?|[$€£¥]?['’]?000['’]?s?)\b"
_CHINESE_SCALES = r"(?:[十百千]?[万萬亿億]|千(?![克米瓦卡焦]))"
_SCALE_NOTE = re.compile(
    "|".join(
        (
            rf"\b(?:amounts?|figures?|values?|numbers?|data|stated|expressed|shown)\b[^.\n]{{0,40}}\bin {_SCALES}",
            rf"\bin (?:{_CURRENCY} ?)?{_SCALES}(?! of)",
            rf"(?:\bin |\(|\bunits?: ?){_SCALES} (?:of )?(?:[\w.]+ )?{_CURRENCY}",
            rf"(?:\(|\bunits?: ?|(?:\bx|×) ?)(?:{_SCALES}|1[,.]?000\b)(?=[).]|$)",
            rf"(?<![\d.,] ){_CURRENCY} ?(?:{_SCALES}|(?:k|m|mn|bn)\b)",
            r"(?:\bin |\()[kmt](?:[$€£]|(?:EUR|USD|GBP|CHF)\b)",
            rf"(?:[单單]位[:： 为為是均]{{1,3}}|[(（])(?:人民[币幣])? ?{_CHINESE_SCALES}",
            rf"[以按](?:人民[币幣])?{_CHINESE_SCALES}\w{{0,3}}(?:[为為][单單]位|[计計]|列示)",
        )
    ),
    re.IGNORECASE | re.MULTILINE,
)
# Such a value is a share or a date, or states its own scale.
_NOT_SCALED = re.compile(r"%|\d[-/:]\d+[-/:]?\d|thousand|illion|[万萬亿億]")
# Two raised digits after a number may be its cents, a footnote mark or an exponent. Powers of 10 and 2 are usual.
_RAISED_CENTS = re.compile(
    rf"{_CURRENCY} ?[\d.,]{{1,15}}\^\d\d\b|(?<![\d.,])(?!10\^|2\^)[\d.,]{{1,15}}\^\d\d(?!\d)"
    rf"|\d\^\d\d ?(?:{_CURRENCY}|元)"
    r"|\d \[[.,]\d\d\]|\d[.,] \[\d\d\](?= ?(?:[$€£元.]|euro))"
)
_LINE = re.compile(r"[^\n]+")


def scale_note(texts: Iterable[str]) -> str | None:
    """Return the first words that say that the numbers of a table are in thousands, millions or the like."""
    return next((found[0] for text in texts if (found := _SCALE_NOTE.search(text))), None)


def table_notes(document: Document) -> Iterator[str]:
    """Yield the texts that may apply to all values of a table, although they are not quoted with each value."""
    if document.fields:
        yield next(iter(document.fields))
        filled = [value for value in document.fields.values() if value]
        yield from filled if len(filled) == 1 else ()
    elif document.grids:
        yield from (document.text[block.start : block.end] for block in document.blocks if block.kind != "table")
        for grid in document.grids:
            yield grid.caption
            yield from (cell.text for cell in grid.cells if cell.column == 0)


def mark_doubts(document: Document, note: str | None) -> None:
    """Mark the paragraphs and the lines of tables from which no quote may be verified.

    Args:
        note: The result of `scale_note` for the document's file. It applies to the numbers of every table.
    """
    text = document.text
    if not (note or COVERED in text or _RAISED_CENTS.search(text)):
        return
    scaled = set(_starts_of_numbers(document)) if note else set()
    whole = Block("table" if document.fields else "paragraph", 0, len(text))
    blocks = []
    for block in document.blocks or [whole]:
        if block.uncertain or block.kind == "code":
            blocks.append(block)
        elif block.kind != "table":
            blocks.append(block._replace(uncertain=_doubt(text[block.start : block.end])))
        else:
            for line in _LINE.finditer(text, block.start, block.end):
                doubt = f"its numbers may be scaled by the note “{note}”" if line.start() in scaled else _doubt(line[0])
                blocks.append(Block("table", *line.span(), uncertain=doubt))
    if any(block.uncertain for block in blocks):
        document.blocks = blocks


def _doubt(text: str) -> str | None:
    if COVERED in text:
        return "a part of the text is covered"
    return "the raised digits after a number may be its cents" if _RAISED_CENTS.search(text) else None


def _starts_of_numbers(document: Document) -> Iterator[int]:
    """Yield the start of each line that states a number of a table."""
    for column, value in document.fields.items():
        if _may_be_scaled(value):
            yield document.field_span(column)[0]
    for grid in document.grids:
        yield from (span[0] for position, span in grid.spans.items() if _may_be_scaled(grid.text_at(*position)))


def _may_be_scaled(value: str) -> bool:
    return is_quantity(value) and not _NOT_SCALED.search(value)
