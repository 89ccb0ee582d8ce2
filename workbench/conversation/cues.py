"""The patterns of cues.toml."""

import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from workbench.text.normalize import narrow, simplified


@cache
def cues(section: str) -> dict[str, Any]:
    data = tomllib.loads(Path(__file__).with_name("cues.toml").read_text(encoding="utf-8"))[section]
    return {name: re.compile(one, re.IGNORECASE) if isinstance(one, str) else one for name, one in data.items()}


def plain(text: str) -> str:
    return " ".join(simplified(narrow(text)).split())
