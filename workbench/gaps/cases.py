"""Test questions for the probes: the built-in ones in cases.toml, and those that a user supplies."""

import os
import tomllib
from functools import cache
from pathlib import Path
from typing import Any

from workbench.errors import InputError
from workbench.tuning.labels import read_log


@cache
def built_in_cases() -> dict[str, Any]:
    """Return the contents of cases.toml."""
    return tomllib.loads(Path(__file__).with_name("cases.toml").read_text(encoding="utf-8"))


def distinct_questions(source: Any, limit: int) -> list[str]:
    """Return the first `limit` distinct questions of a file, a DataFrame or a list.

    Raises:
        InputError: If the source cannot be read or has no questions.
    """
    questions = list(dict.fromkeys(row.text for row in read_log(source)))
    if not questions:
        raise InputError("there are no questions: give a file, a DataFrame or a list with at least one")
    return questions[:limit]


def source_name(source: Any) -> str:
    """Return the name by which a report refers to a source of questions."""
    if isinstance(source, str | os.PathLike):
        return Path(source).name
    return "built-in" if source is None else "rows"


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Raise InputError unless the argument called `name` is a whole number of at least `minimum`."""
    if not (isinstance(value, int) and value >= minimum):
        raise InputError(f"{name} should be a whole number of at least {minimum}, not {value!r}")
