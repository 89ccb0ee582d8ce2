"""Size limits for inputs. They are far above real use, and a larger input is refused before any work is done."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from workbench.errors import InputError

QUESTION = 5_000_000  # Characters.
ANSWER = 20_000_000  # Characters, as JSON.
FILE = 200_000_000  # Bytes.
UNPACKED = 1_000_000_000  # Bytes inside a zipped file, such as a spreadsheet.
SETTINGS_FILE = 2_000_000  # Bytes.
SETTINGS_VALUES = 1_000_000  # Values, with every YAML alias expanded.
NESTING = 100  # Levels of lists and dicts.
TRIPLES = 2_000_000
KEYS = 200  # Business keys in one question. A question with more is not cached.


def check_size(name: str, size: int, limit: int, unit: str) -> None:
    """Raise `InputError` if `size` is over the limit. `name` and `unit` are for the message."""
    if size > limit:
        raise InputError(f"{name} has more than {limit:,} {unit}, which is the limit")


def check_shape(name: str, value: object, max_values: int | None = None) -> None:
    """Raise `InputError` if a value is nested too deeply, or holds more than `max_values` (by default `ANSWER`).

    The walk is breadth-first, so it ends quickly on a cycle or a YAML alias bomb.
    """
    limit = max_values or ANSWER
    level = [value]
    count = 0
    for _ in range(NESTING + 1):
        level = list(islice(_children(level), limit - count + 1))
        if not level:
            return
        count += len(level)
        check_size(name, count, limit, "values")
    raise InputError(f"{name} is nested more than {NESTING} deep, which is the limit")


def _children(values: Iterable[object]) -> Iterator[object]:
    for value in values:
        if isinstance(value, Mapping):
            yield from value.values()
        elif isinstance(value, list | tuple):
            yield from value
