"""The words that a person sees on a PDF page, each with its position. A scanned page goes through Tesseract."""

import ctypes
import math
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from pypdfium2 import raw

from workbench.errors import InputError, first_line
from workbench.retrieval.builder import COVERED
from workbench.retrieval.loaders.pdf_graphics import PageGraphics, address_of
from workbench.text.normalize import HAN

CHINESE = re.compile(f"[{HAN}，。、；：（）]")

# PDFium marks a hyphen that ends a line with \x02.
_WORD = re.compile(rf"[{HAN}]|[^\s\x00\x02{HAN}]+\x02?")
_BOLD = re.compile(rb"bold|black|heavy|demi|cmbx", re.IGNORECASE)
_SCAN_SCALE = 300 / 72
_LONGEST_PICTURE_SIDE = 2000
_MIN_FONT_SIZE = 2.0
# Shades of grey, from 0 to 255, that differ by less than this look the same.
_MIN_CONTRAST = 16
_MIN_BACKGROUND_SHARE = 0.3
_DARK = 64
# A patch that is this wide, as a share of the font size, hides a character. The strokes of letters are thinner.
_MIN_PATCH_WIDTH = 0.33

# Fonts share one glyph between a Chinese character and its radical, and PDF writers then name the radical.
# Unicode maps the Kangxi radicals and the compatibility ideographs back, but not these.
_RADICALS = (
    "⺟母⺠民⺒巳⺓幺⺎兀⺏尣⺐尢⺛旡⺝月⺞歺⺩王⺮竹⺽臼⻁虎⻄西⻅见⻆角⻇角⻈讠⻉贝⻋车⻐钅⻑長⻒镸⻓长⻔门⻗雨⻘青⻙韦⻚页"
    "⻛风⻜飞⻝食⻠饣⻡首⻢马⻣骨⻤鬼⻥鱼⻦鸟⻧卤⻨麦⻩黄⻪黾⻫斉⻬齐⻭歯⻮齿⻯竜⻰龙⻱龜⻲亀⻳龟⼾户"
)
_COMPATIBILITY = [*range(0x2F00, 0x2FD6), *range(0xF900, 0xFADA), *range(0x2F800, 0x2FA1E)]
_ORDINARY_CHARACTERS = {code: unicodedata.normalize("NFKC", chr(code)) for code in _COMPATIBILITY}
_ORDINARY_CHARACTERS.update(zip(map(ord, _RADICALS[::2]), _RADICALS[1::2], strict=True))
_SPELLINGS = {code: unicodedata.normalize("NFKC", chr(code)) for code in range(0xFB00, 0xFB07)} | {2: "-"}


@dataclass(slots=True, eq=False)
class PageWord:
    """A word, or a Chinese character, in points from the top left corner of the page as it is shown.

    Attributes:
        text: It is empty for a word that is struck out, which still takes its place in the layout.
        size: The font size.
        order: The word's place among those of its page, in the order in which the file holds them.
        follows_space: Whether the file has a space character before the word. A gap alone is no space character.
        follows_rule: Whether a vertical line separates the word from the one before it.
        starts_object: Whether the file starts a new piece of text with this word.
        is_hyphenated: Whether the word continues on the next line.
        is_raised: Whether the word stands above its line, as an exponent or a footnote mark does.
    """

    text: str
    left: float
    top: float
    right: float
    bottom: float
    baseline: float
    size: float
    order: int = 0
    is_bold: bool = False
    is_upright: bool = True
    follows_space: bool = False
    follows_rule: bool = False
    starts_object: bool = False
    is_hyphenated: bool = False
    is_raised: bool = False


class _Style(NamedTuple):
    """What all characters of one text object share."""

    size: float
    baseline: float
    is_upright: bool
    is_bold: bool
    grey: int
    has_ink: bool


class TypedWordReader:
    """Reads the text that a page holds as characters.

    Args:
        page: A PDFium page.
        graphics: The graphics of that page.
        is_scan: Whether the page is a picture. Its text without ink is then the result of character recognition.
    """

    def __init__(self, page: Any, graphics: PageGraphics, *, is_scan: bool) -> None:
        self._graphics = graphics
        self._is_scan = is_scan
        self._text_page = page.get_textpage()
        self._handle = self._text_page.raw
        self._styles: dict[int, _Style] = {}
        self._rectangle = raw.FS_RECTF()
        self._scale = min(1.0, _LONGEST_PICTURE_SIDE / max(page.get_size()))
        bitmap = page.render(scale=self._scale, grayscale=True, draw_annots=True)
        self._picture = bitmap.to_numpy().copy()

    def words(self) -> list[PageWord]:
        """Return the visible words in the order of the file. One that is wholly or partly covered reads `COVERED`."""
        codes = (raw.FPDFText_GetUnicode(self._handle, index) for index in range(self._text_page.count_chars()))
        text = "".join(map(chr, codes)).translate(_ORDINARY_CHARACTERS)
        drawn: list[tuple[PageWord, int]] = []
        unseen: set[PageWord] = set()
        previous_end = 0
        previous_object = 0
        for found in _WORD.finditer(text):
            for start, end, first_object, last_object in self._pieces(*found.span()):
                word = self._word(text, start, end, self._styles[first_object])
                gap = range(previous_end, start)
                word.follows_space = any(raw.FPDFText_IsGenerated(self._handle, index) == 0 for index in gap)
                word.starts_object = first_object != previous_object
                word.follows_rule = bool(drawn) and self._has_rule_between(drawn[-1][0], word)
                word.order = len(drawn)
                previous_end = end
                previous_object = last_object
                style = self._styles[first_object]
                order = self._graphics.text_order.get(first_object, 0)
                if self._is_blacked_out(word, style):
                    word.text = COVERED
                elif self._is_painted_over(word, style, order):
                    if not self._is_visible(word, style):
                        unseen.add(word)
                    word.text = COVERED
                elif not self._is_visible(word, style):
                    continue
                drawn.append((word, order))
        words = self._not_overwritten(drawn)
        # A line that is painted over completely leaves no gap in a sentence.
        baselines = {word.baseline for word in words if word not in unseen}
        return [word for word in words if word.baseline in baselines]

    def _pixels(self, word: PageWord, left: float, right: float) -> Any:
        """Return the drawn page between two sides, from the top of a word's letters to just below its baseline."""
        sides = (word.baseline - 0.65 * word.size, word.baseline + 0.05 * word.size, left, right)
        top, bottom, first, last = (max(0, round(side * self._scale)) for side in sides)
        return self._picture[top : bottom + 1, first:last]

    def _is_blacked_out(self, word: PageWord, style: _Style) -> bool:
        """Return whether a dark patch takes the place of a character, whichever of the two was drawn first."""
        if style.size < _MIN_FONT_SIZE or not word.is_upright or not any(map(str.isalnum, word.text)):
            return False
        if not (style.has_ink or self._is_scan):
            return False
        pixels = self._pixels(word, word.left, word.right)
        if not pixels.size:
            return False
        is_dark = pixels.max(axis=0) < _DARK
        if style.grey >= _DARK or not style.has_ink:  # Light letters on a dark ground have dark gaps between them.
            return bool(is_dark.all()) and int(np.ptp(pixels)) < _MIN_CONTRAST
        return b"\1" * max(3, round(_MIN_PATCH_WIDTH * word.size * self._scale)) in is_dark.tobytes()

    def _is_painted_over(self, word: PageWord, style: _Style, order: int) -> bool:
        """Return whether a later rectangle of any colour hides a character. The drawn page shows if it is clipped."""
        covers = self._graphics.covers
        if not (style.has_ink and word.is_upright and word.text):
            return False
        for cover in covers[bisect_left(covers, order, key=lambda cover: cover.order) :]:
            if not cover.top < word.baseline - 0.3 * word.size < cover.bottom:
                continue
            left = max(word.left, cover.left)
            right = min(word.right, cover.right)
            if right - left > _MIN_PATCH_WIDTH * word.size:
                pixels = self._pixels(word, left + 1, right - 1)[1:-1]
                if pixels.size and np.ptp(pixels) < _MIN_CONTRAST:
                    return True
        return False

    def _pieces(self, start: int, end: int) -> Iterator[tuple[int, int, int, int]]:
        """Cut a word where its style changes. Yield the span of each piece, and its first and last text object."""
        first = self._object_at(start)
        if end - start == 1 or self._object_at(end - 1) == first:
            yield start, end, first, first
            return
        objects = {index: self._object_at(index) for index in range(start, end)}
        for _, group in groupby(objects, lambda index: self._styles[objects[index]]):
            offsets = list(group)
            cuts = [index for index in offsets[1:] if objects[index] != objects[index - 1] and self._is_apart(index)]
            for low, high in zip([offsets[0], *cuts], [*cuts, offsets[-1] + 1], strict=True):
                yield low, high, objects[low], objects[high - 1]

    def _is_apart(self, index: int) -> bool:
        """Return whether a character stands apart from the one before it, although PDFium sees no space."""
        before = self._box(index - 1)
        here = self._box(index)
        style = self._styles[self._object_at(index)]
        return style.is_upright and abs(here[0] - before[2]) > 0.2 * style.size

    def _object_at(self, index: int) -> int:
        handle = raw.FPDFText_GetTextObject(self._handle, index)
        address = address_of(handle)
        if address not in self._styles:
            self._styles[address] = self._style(index, handle)
        return address

    def _style(self, index: int, handle: Any) -> _Style:
        to_shown = self._graphics.to_shown
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._handle, index, matrix)
        across = matrix.a * to_shown.a + matrix.b * to_shown.c
        down = matrix.a * to_shown.b + matrix.b * to_shown.d
        font_size = raw.FPDFText_GetFontSize(self._handle, index)
        size = abs(font_size) * math.hypot(matrix.c, matrix.d)
        _, top, _, bottom = self._box(index)
        is_upright = across * font_size > 10 * abs(down * font_size)
        if is_upright and not 0.3 * size < bottom - top < 3 * size:  # a Type 3 font has a scale of its own
            size = max(size, bottom - top)
        x = ctypes.c_double()
        y = ctypes.c_double()
        raw.FPDFText_GetCharOrigin(self._handle, index, x, y)
        font = ctypes.create_string_buffer(128)
        raw.FPDFText_GetFontInfo(self._handle, index, font, len(font), None)
        mode = raw.FPDFTextObj_GetTextRenderMode(handle)
        read_colour = raw.FPDFText_GetFillColor
        if mode == raw.FPDF_TEXTRENDERMODE_STROKE:
            read_colour = raw.FPDFText_GetStrokeColor
        red, green, blue, alpha = (ctypes.c_uint(value) for value in (0, 0, 0, 255))
        read_colour(self._handle, index, red, green, blue, alpha)
        return _Style(
            size=round(size, 1),
            baseline=round(to_shown.on_point(x.value, y.value)[1], 1),
            is_upright=is_upright,
            is_bold=_BOLD.search(font.value) is not None,
            grey=round(0.3 * red.value + 0.59 * green.value + 0.11 * blue.value),
            has_ink=mode != raw.FPDF_TEXTRENDERMODE_INVISIBLE and alpha.value >= _MIN_CONTRAST,
        )

    def _box(self, first: int, last: int | None = None) -> tuple[float, float, float, float]:
        """Return the box of a character, or of the characters from `first` to `last`."""
        box = self._rectangle
        raw.FPDFText_GetLooseCharBox(self._handle, first, box)
        low = (box.left, box.bottom)
        high = (box.right, box.top)
        if last is not None and last != first:
            raw.FPDFText_GetLooseCharBox(self._handle, last, box)
            low = (min(low[0], box.left), min(low[1], box.bottom))
            high = (max(high[0], box.right), max(high[1], box.top))
        x0, y0 = self._graphics.to_shown.on_point(*low)
        x1, y1 = self._graphics.to_shown.on_point(*high)
        return min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1)

    def _word(self, text: str, start: int, end: int, style: _Style) -> PageWord:
        box = self._box(start, end - 1)
        word = PageWord(text[start:end], *box, style.baseline, style.size)
        word.is_bold = style.is_bold
        word.is_upright = style.is_upright
        word.is_hyphenated = word.text.endswith("\x02")
        if strikes := self._strikes(word):
            centres = {index: sum(self._box(index)[::2]) / 2 for index in range(start, end)}
            kept = (index for index, centre in centres.items() if not any(low < centre < high for low, high in strikes))
            word.text = "".join(text[index] for index in kept)
        if not word.text.isascii() or word.is_hyphenated:
            # PDFium hands over a rare character as two halves.
            halves = word.text.translate(_SPELLINGS).encode("utf-16", "surrogatepass")
            word.text = halves.decode("utf-16", "replace").translate(_ORDINARY_CHARACTERS)
        return word

    def _strikes(self, word: PageWord) -> list[tuple[float, float]]:
        """Return the extents of the lines that run through the middle of a word."""
        rules = self._graphics.horizontal
        first = bisect_left(rules, (word.baseline - 0.55 * word.size,))
        last = bisect_left(rules, (word.baseline - 0.12 * word.size,))
        crossing = rules[first:last] if word.is_upright else []
        return [(rule.start, rule.end) for rule in crossing if rule.start < word.right and rule.end > word.left]

    def _has_rule_between(self, last: PageWord, word: PageWord) -> bool:
        rules = self._graphics.vertical
        between = rules[bisect_left(rules, (last.right - 1,)) : bisect_left(rules, (word.left + 1,))]
        return any(rule.start < word.baseline - 0.7 * word.size and word.baseline < rule.end for rule in between)

    def _is_visible(self, word: PageWord, style: _Style) -> bool:
        """Look at the drawn page. That finds text that is white, clipped, painted over or off the page."""
        if style.size < _MIN_FONT_SIZE or not (style.has_ink or self._is_scan):
            return False
        scale = self._scale
        if word.right < 0 or word.bottom < 0:
            return False
        rows = slice(max(0, int(word.top * scale)), int(word.bottom * scale) + 1)
        pixels = self._picture[rows, max(0, int(word.left * scale)) : int(word.right * scale) + 1]
        if not pixels.size:
            return False
        if not style.has_ink:
            return True
        shades = pixels.tobytes()
        if shades.count(shades[0]) == len(shades):
            return False
        # Deleting the shades that are like the text's own leaves its background.
        like_ink = bytes(range(max(0, style.grey - _MIN_CONTRAST), min(256, style.grey + _MIN_CONTRAST)))
        return len(shades.translate(None, like_ink)) > _MIN_BACKGROUND_SHARE * len(shades)

    def _not_overwritten(self, drawn: list[tuple[PageWord, int]]) -> list[PageWord]:
        """Leave out words under a rectangle with other words on it, which is how PDF editors correct a value."""
        if not (drawn and self._graphics.covers):
            return [word for word, _ in drawn]
        xs, ys, orders = np.array(
            [((word.left + word.right) / 2, word.baseline - 0.3 * word.size, order) for word, order in drawn]
        ).T
        is_hidden = np.zeros(len(drawn), bool)
        for cover in self._graphics.covers:
            inside = (cover.left < xs) & (xs < cover.right) & (cover.top < ys) & (ys < cover.bottom)
            above = [drawn[index][0] for index in np.flatnonzero(inside & (orders > cover.order))]
            for index in np.flatnonzero(inside & (orders < cover.order)):
                is_hidden[index] |= any(_overlap(drawn[index][0], other) for other in above)
        return [word for (word, _), hidden in zip(drawn, is_hidden, strict=True) if not hidden]


def _overlap(word: PageWord, other: PageWord) -> bool:
    return word.left < other.right and other.left < word.right and abs(word.baseline - other.baseline) < 0.7 * word.size


def scanned_words(page: Any) -> list[PageWord]:
    """Recognise the words in the picture of a PDFium page.

    Raises:
        InputError: If Tesseract is not installed, or fails.
    """
    try:
        import pytesseract

        languages = "+".join(name for name in ("chi_sim", "eng") if name in pytesseract.get_languages())
        picture = page.render(scale=_SCAN_SCALE, grayscale=True).to_pil()
        found = pytesseract.image_to_data(picture, languages, output_type="dict")
    except (ImportError, OSError):
        raise InputError('scanned, which needs Tesseract and `pip install "semcache-workbench[ocr]"`') from None
    except RuntimeError as error:
        raise InputError(f"Tesseract failed: {first_line(error)}") from None
    rows = (dict(zip(found, values, strict=True)) for values in zip(*found.values(), strict=True))
    words: list[PageWord] = []
    for _, group in groupby(rows, lambda row: (row["block_num"], row["par_num"], row["line_num"])):
        line = [_scanned_word(row) for row in group if str(row["text"]).strip()]
        if not line:
            continue
        # The words of a line share its baseline and its size, whatever letters each has.
        baseline = float(np.median([word.bottom for word in line]))
        size = 1.3 * (baseline - min(word.top for word in line))
        for word in line:
            is_chinese = bool(words and CHINESE.match(words[-1].text[-1]) and CHINESE.match(word.text))
            words.append(replace(word, baseline=baseline, size=size, order=len(words), follows_space=not is_chinese))
    return words


def _scanned_word(row: dict[str, Any]) -> PageWord:
    sides = (row["left"], row["top"], row["left"] + row["width"], row["top"] + row["height"])
    left, top, right, bottom = (side / _SCAN_SCALE for side in sides)
    return PageWord(str(row["text"]).strip(), left, top, right, bottom, bottom, bottom - top)
