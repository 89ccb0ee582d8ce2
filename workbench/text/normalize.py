"""Normal forms: spellings that cannot change what a question asks."""

import re
import unicodedata
from functools import cache
from typing import Any, Literal

Language = Literal["english", "multilingual"]

HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002ffff"

# Not NFKC, which would turn 2³ into 23. Each character maps to one, so offsets survive.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {
    ord(wide): ord(plain) for wide, plain in zip("\u3000\u00a0‘’“”「」。、", '  \'\'"""".,', strict=True)
}
_HAN = re.compile(f"[{HAN}]")
_NOT_LATIN = re.compile(r"[^\W\d_\u0000-\u024f]")
_PROSE = re.compile(r"(?:[\w ]|[,.?] |(?<=\w)['-](?=\w)|(?<=[^\x00-\x7f])[,.?])*+[.?!]?")
_CAPITALISED = re.compile(r"^[A-Z][a-z]*\b|\bI\b")
_CLOSING = re.compile(r"(?<=[^\W\d])[.!]$|(?<=\w)\?$")
# Combining marks are not word characters. No language needs more than 30 in a row (Unicode Standard Annex 15).
_LONG_MARK_RUN = re.compile(r"((?:[^\w\x00-\x7f]|[\uff9e\uff9f]){31})")


def unicode_form(form: Literal["NFC", "NFD", "NFKC", "NFKD"], text: str) -> str:
    """Return a Unicode normal form of the text, in linear time.

    The standard algorithm sorts each run of combining marks in quadratic time. Here a run of more than 30 marks is
    normalised in pieces. All other text gets the same result as from `unicodedata.normalize`.
    """
    if text.isascii():
        return text
    return "".join(unicodedata.normalize(form, piece) for piece in _LONG_MARK_RUN.split(text))


def narrow(text: str) -> str:
    """Full-width letters, digits and punctuation as ASCII. The length stays."""
    return text if text.isascii() else text.translate(_NARROW)


def has_chinese(text: str) -> bool:
    return not text.isascii() and _HAN.search(text) is not None


def language_of(text: str) -> Language:
    """Which embedder can read the text: any letter outside the Latin script needs the multilingual one."""
    return "english" if text.isascii() or not _NOT_LATIN.search(narrow(text)) else "multilingual"


@cache
def _converter() -> Any:
    import opencc

    return opencc.OpenCC("t2s")


def simplified(text: str) -> str:
    """Traditional Chinese characters as simplified ones."""
    return str(_converter().convert(text)) if has_chinese(text) else text


def normalise(text: str) -> str:
    """The form that the exact tier compares.

    One line of plain prose loses its extra spaces, its opening capital and its closing punctuation. Anything
    else may be code or quoted material, where all of these can matter, and is only trimmed.
    """
    text = narrow(unicode_form("NFC", text)).strip()
    if not _PROSE.fullmatch(text):
        return text.replace("\r\n", "\n")
    return _CLOSING.sub("", _CAPITALISED.sub(lambda word: word[0].lower(), " ".join(text.split())))
