"""The built-in cases, and the user's own."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.tuning.labels import read_log


@cache
def built_in() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))


def questions_of(source: Any, most: int) -> list[str]:
    """The first distinct ones of a file, a DataFrame or a list."""
    if not (found := list(dict.fromkeys(row.text for row in read_log(source)))[:most]):
        raise InputError("there are no questions")
    return found


def name_of(source: Any) -> str:
    return Path(source).name if isinstance(source, str | os.PathLike) else "built-in" if source is None else "rows"


def check_count(name: str, value: object, least: int = 1) -> None:
    if not (isinstance(value, int) and value >= least):
        raise InputError(f"{name} should be a whole number of at least {least}, not {value!r}")
