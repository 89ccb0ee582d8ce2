"""How large each input may be. All are far above real use, and a larger input is refused before it is worked on."""

from collections.abc import Mapping
from itertools import islice

from workbench.errors import InputError

QUESTION = 5_000_000  # characters
ANSWER = 20_000_000  # characters, as JSON
FILE = 200_000_000  # bytes
UNPACKED = 1_000_000_000  # bytes inside a spreadsheet
SETTINGS_FILE = 2_000_000  # bytes
SETTINGS_VALUES = 1_000_000  # with every alias spelt out
NESTING = 100
TRIPLES = 2_000_000
KEYS = 200  # in one question; with more it is not cached


def check_size(what: str, size: int, most: int, unit: str) -> None:
    if size > most:
        raise InputError(f"{what} has more than {most:,} {unit}, which is the limit")


def check_shape(what: str, value: object, most: int | None = None) -> None:
    """Its nesting, and how many values it holds. It walks by levels, so a cycle or a YAML alias bomb ends quickly."""
    level, left = [value], most or ANSWER
    for _ in range(NESTING + 1):
        inner = (
            one.values() if isinstance(one, Mapping) else one
            for one in level
            if isinstance(one, Mapping | list | tuple)
        )
        if not (level := list(islice((part for parts in inner for part in parts), left + 1))):
            return
        if (left := left - len(level)) < 0:
            raise InputError(f"{what} has more than {most or ANSWER:,} values, which is the limit")
    raise InputError(f"{what} is nested more than {NESTING} deep, which is the limit")
