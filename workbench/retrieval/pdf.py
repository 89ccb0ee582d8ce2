"""A PDF's text, with the box of each word. Pages that are only a picture go through Tesseract."""

import ctypes
import io
import re
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from workbench.errors import InputError, first_line
from workbench.progress import progress
from workbench.retrieval.documents import Box, Word
from workbench.text.normal import HAN

_PDFIUM = threading.RLock()  # the library is not thread-safe
_WORD = re.compile(rf"[{HAN}]|[^\s\x00\x02{HAN}]+\x02?")
_CHINESE = re.compile(f"[{HAN}，。、；：（）]")
_FINE = 100  # PDFium converts positions to whole pixels, so ask for a large picture
_SCAN_SCALE = 300 / 72
_STAMP = 100  # a scan may carry a line of real text, such as a page number
_LIGATURES = str.maketrans({"ﬀ": "ff", "ﬁ": "fi", "ﬂ": "fl", "ﬃ": "ffi", "ﬄ": "ffl"})

# What stands between a word and the one before it, the word, and its box.
_Placed = tuple[str, str, Box]


@contextmanager
def _opened(data: bytes, name: str) -> Iterator[Any]:
    try:
        with _PDFIUM, closing(pdfium.PdfDocument(data)) as document:
            yield document
    except pdfium.PdfiumError as error:
        raise InputError(f"{name} is not a readable PDF: {first_line(error)}") from None


def read_pdf(data: bytes, name: str) -> tuple[str, list[Word], list[str]]:
    """The text, its words, and a note for pages that could not be read."""
    placed: list[_Placed] = []
    unread: dict[str, list[str]] = {}
    with _opened(data, name) as document:
        for number in progress(range(1, len(document) + 1), f"Reading {name}"):
            page = document[number - 1]
            words = list(_typed(page, number))
            if sum(len(word) for _, word, _ in words) < _STAMP and _is_picture(page):
                try:
                    words = list(_scanned(page, number)) or words
                except InputError as error:
                    unread.setdefault(str(error), []).append(str(number))
            placed += words
    notes = [f"{name}, page {', '.join(pages)}: {cause}" for cause, pages in unread.items()]
    return *_joined(placed), notes


def _is_picture(page: Any) -> bool:
    width, height = page.get_size()
    bounds = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    return bool(sum((right - left) * (top - bottom) for left, bottom, right, top in bounds) > width * height / 5)


def _typed(page: Any, number: int) -> Iterator[_Placed]:
    letters = page.get_textpage()
    text = "".join(chr(raw.FPDFText_GetUnicode(letters.raw, at)) for at in range(letters.count_chars()))
    origin, across, up = (_shown(page, x, y) for x, y in ((0, 0), (1000, 0), (0, 1000)))
    previous = 0
    for word in _WORD.finditer(text):
        first, last = (letters.get_charbox(at, loose=True) for at in (word.start(), word.end() - 1))
        corners = [(min(first[0], last[0]), min(first[1], last[1])), (max(first[2], last[2]), max(first[3], last[3]))]
        xs, ys = (
            [round(zero + ((one - zero) * x + (other - zero) * y) / 1000, 1) for x, y in corners]
            for zero, one, other in zip(origin, across, up, strict=True)
        )
        gap, previous = text[previous : word.start()], word.end()
        # PDFium marks a hyphen that ends a line with \x02, and hands over rare characters as two halves.
        spelt = word[0].replace("\x02", "-").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        yield "\n" if "\n" in gap else " " * bool(gap), spelt, Box(number, min(xs), min(ys), max(xs), max(ys))


def _shown(page: Any, x: float, y: float) -> tuple[float, float]:
    """Where a point of the page's own space is shown, after cropping and rotation."""
    left, top = ctypes.c_int(), ctypes.c_int()
    raw.FPDF_PageToDevice(page, 0, 0, *(round(side * _FINE) for side in page.get_size()), 0, x, y, left, top)
    return left.value / _FINE, top.value / _FINE


def _scanned(page: Any, number: int) -> Iterator[_Placed]:
    try:
        import pytesseract

        languages = "+".join(name for name in ("chi_sim", "eng") if name in pytesseract.get_languages())
        picture = page.render(scale=_SCAN_SCALE, grayscale=True).to_pil()
        found = pytesseract.image_to_data(picture, languages, output_type="dict")
    except (ImportError, OSError):
        raise InputError('scanned, which needs Tesseract and `pip install "semcache-workbench[ocr]"`') from None
    except RuntimeError as error:
        raise InputError(f"Tesseract failed: {first_line(error)}") from None
    line, before = None, " "
    for row in (dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True)):
        if word := str(row["text"]).strip():
            sides = row["left"], row["top"], row["left"] + row["width"], row["top"] + row["height"]
            here = row["block_num"], row["par_num"], row["line_num"]
            gap = "\n" if here != line else "" if _CHINESE.match(before[-1]) and _CHINESE.match(word) else " "
            yield gap, word, Box(number, *(round(side / _SCAN_SCALE, 1) for side in sides))
            line, before = here, word


def _joined(placed: list[_Placed]) -> tuple[str, list[Word]]:
    """A wide gap between lines starts a paragraph, and one within a line is a tab. A full line of Chinese runs on."""
    parts, words, length = list[str](), list[Word](), 0
    edge = max((box.right for _, _, box in placed), default=0)
    for before, (gap, word, box) in pairwise([*placed[:1], *placed]):
        last = before[2]
        height = max(last.bottom - last.top, box.bottom - box.top)
        if not parts:
            gap = ""
        elif box.page != last.page:
            gap = "\n\n" if before[1][-1] in ".。" else "\n"
        elif gap == "\n" and box.top - last.bottom > 0.9 * height:
            gap = "\n\n"
        elif gap == "\n" and last.right > edge - 2 * height and _CHINESE.match(before[1][-1]) and word[0] != "第":
            gap = ""
        elif gap == " " and box.left - last.right > 2 * height:
            gap = "\t"
        word = word.translate(_LIGATURES)
        parts += [gap, word]
        words.append(Word(length + len(gap), length + len(gap) + len(word), box))
        length = words[-1].end
    return "".join(parts), words


def page_picture(data: bytes, name: str, number: int) -> tuple[bytes, float, float]:
    """A page as PNG, with its width and height in points."""
    with _opened(data, Path(name).name) as document:
        page, picture = document[number - 1], io.BytesIO()
        page.render(scale=1100 / max(page.get_size())).to_pil().save(picture, "png", compress_level=1)
        width, height = page.get_size()
        return picture.getvalue(), width, height
