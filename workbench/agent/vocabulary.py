"""Word lists in English and Chinese, read from TOML files and compiled to regular expressions."""

import re
import tomllib
from collections.abc import Iterable
from pathlib import Path

from workbench.text.normalize import has_chinese, narrow, simplified

Patterns = dict[str, re.Pattern[str]]

# Stands for a date in text that is matched against forms. It is a character of the private use area.
DATE_MARK = "\ue0da"

_PLACEHOLDERS = {
    "date": DATE_MARK,
    "start": r"^\W*|[.!?:;,(\[-] ?|\b(?:and|then|but|so) ",
    "gap": r"[^.;]{0,40}?",
    "gap_short": r"[^.;,]{0,4}?",
}
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff" + DATE_MARK + "]")


def any_of(entries: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern that matches any entry. An English entry has to match whole words."""
    listed = list(entries)
    english = "|".join(entry for entry in listed if not has_chinese(entry))
    alternatives = [entry for entry in listed if has_chinese(entry)]
    if english:
        alternatives.append(rf"(?<![a-z])(?:{english})(?![a-z])")
    return re.compile("|".join(alternatives))


def read_vocabulary(file_name: str) -> tuple[Patterns, Patterns]:
    """Compile the tables `words` and `forms` of a TOML file that lies beside this module.

    A form is a list of regular expressions in which `{name}` stands for a list of words, or for one of `_PLACEHOLDERS`.
    """
    content = tomllib.loads(Path(__file__).with_name(file_name).read_text(encoding="utf-8"))
    words = {name: any_of(entries) for name, entries in content["words"].items()}
    parts = _PLACEHOLDERS | {name: pattern.pattern for name, pattern in words.items()}
    forms = {}
    for name, entries in content["forms"].items():
        forms[name] = re.compile(re.sub(r"\{([a-z_]+)\}", lambda found: f"(?:{parts[found[1]]})", "|".join(entries)))
    return words, forms


def plain_form(text: str) -> str:
    """Return the form that word lists are matched against: one line, in lower case and simplified characters."""
    return " ".join(simplified(narrow(_INVISIBLE.sub("", text))).lower().split())
