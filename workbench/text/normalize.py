"""Text normalisation: Unicode forms, character width, Chinese script, and the form used for exact matching.

The cache stores a digest of `normalise(question)`, so a change to that function changes the stored format.
"""

import re
import unicodedata
from functools import cache
from typing import Any, Literal

Language = Literal["english", "multilingual"]

# The ranges of Chinese characters, for use in a character class.
HAN = "\u3007\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0002ffff"

# NFKC is not used, because it would turn 2³ into 23. Each character maps to one character, so offsets stay valid.
_HALF_WIDTH = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}
_HALF_WIDTH |= str.maketrans("\u3000\u00a0‘’“”「」。、", '  \'\'"""".,')
_HAN = re.compile(f"[{HAN}]")
_NOT_LATIN = re.compile(r"[^\W\d_\u0000-\u024f]")
_PLAIN_PROSE = re.compile(r"(?:[\w ]|[,.?] |(?<=\w)['-](?=\w)|(?<=[^\x00-\x7f])[,.?])*+[.?!]?")
_GRAMMATICAL_CAPITAL = re.compile(r"^[A-Z][a-z]*\b|\bI\b")
_FINAL_PUNCTUATION = re.compile(r"(?<=[^\W\d])[.!]$|(?<=\w)\?$")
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
    """Convert full-width letters, digits and punctuation to ASCII. The length of the text stays the same."""
    return text if text.isascii() else text.translate(_HALF_WIDTH)


def has_chinese(text: str) -> bool:
    """Whether the text has at least one Chinese character."""
    return not text.isascii() and _HAN.search(text) is not None


def language_of(text: str) -> Language:
    """Return which embedder can read the text. Any letter outside the Latin script needs the multilingual one."""
    return "english" if text.isascii() or not _NOT_LATIN.search(narrow(text)) else "multilingual"


@cache
def _script_converter() -> Any:
    import opencc

    return opencc.OpenCC("t2s")


def simplified(text: str) -> str:
    """Convert traditional Chinese characters to simplified ones."""
    return str(_script_converter().convert(text)) if has_chinese(text) else text


def normalise(text: str) -> str:
    """Return the form of a question that is compared for an exact match.

    One line of plain prose loses its extra spaces, its first capital and its final punctuation. Anything else may be
    code or quoted text, where all of these can matter, so it is only trimmed.
    """
    text = narrow(unicode_form("NFC", text)).strip()
    if not _PLAIN_PROSE.fullmatch(text):
        return text.replace("\r\n", "\n")
    text = " ".join(text.split())
    text = _GRAMMATICAL_CAPITAL.sub(lambda word: word[0].lower(), text)
    return _FINAL_PUNCTUATION.sub("", text)
