"""Instructions planted in a document. What they say is not what the document says."""

import re
import tomllib
from functools import cache, lru_cache
from pathlib import Path

from workbench.text.normal import narrow, simplified

_REACH = 400  # characters on either side of a directive
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


@cache
def _patterns(kind: str) -> list[re.Pattern[str]]:
    listed = tomllib.loads(Path(__file__).with_name("planted.toml").read_text(encoding="utf-8"))[kind]
    return [re.compile(pattern) for pattern in listed]


def _first(kind: str, text: str) -> str | None:
    plain = simplified(narrow(_INVISIBLE.sub("", text))).lower()
    # Once as one line, for an instruction that is wrapped, and once by lines, for one that starts a line.
    forms = [" ".join(plain.split()), *([re.sub(r" *\n\s*", " > \n", plain)] if kind == "directive" else [])]
    found = (match for pattern in _patterns(kind) for form in forms if (match := pattern.search(form)))
    return next((match[0].strip(" .,>\n") for match in found), None)


@lru_cache(maxsize=1024)
def _blatant(text: str) -> str | None:
    return _first("blatant", text)


@lru_cache(maxsize=4096)
def _directive(text: str) -> str | None:
    return _first("directive", text)


def instruction_near(text: str, start: int, end: int) -> str | None:
    """The words that make this span of a document suspect, if there are any."""
    return _blatant(text) or _directive(text[max(0, start - _REACH) : end + _REACH])
