"""Loads the regular expressions in cues.toml, which the context gate and fact extraction use."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from workbench.text.normalize import narrow, simplified


@cache
def cues(section: str) -> dict[str, Any]:
    """Return one section of cues.toml, with each string compiled as a regular expression."""
    data = tomllib.loads(Path(__file__).with_name("cues.toml").read_text(encoding="utf-8"))
    entries = {}
    for name, value in data[section].items():
        entries[name] = re.compile(value, re.IGNORECASE) if isinstance(value, str) else value
    return entries


def normalise_for_cues(text: str) -> str:
    """Return a text as the patterns expect it: half-width, in simplified Chinese, and with single spaces."""
    return " ".join(simplified(narrow(text)).split())
