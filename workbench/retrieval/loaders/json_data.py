"""JSON and JSON Lines. Lists of objects become tables, and other values become lines of text."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from workbench._core import limits
from workbench.errors import InputError
from workbench.retrieval.builder import Body, BodyBuilder
from workbench.retrieval.grids import cells_of, make_grid
from workbench.retrieval.loaders.sheets import Record, RecordTable
from workbench.retrieval.permissions import names_permission

_MAX_SHARED_COLUMNS = 200
_LONGEST_PATH = 200
_SURROGATE = re.compile("[\ud800-\udfff]")


def load_json(text: str, name: str, table_name: str) -> tuple[Body, list[RecordTable]]:
    """Read a JSON file. Numbers keep the digits that the file has.

    Returns:
        The values that are in no table, with the top-level keys as metadata, and the tables. A list of objects
        is a table if it is the whole file or the value of a top-level key.

    Raises:
        InputError: If the text is not valid JSON, or an object has one key twice.
    """
    try:
        value = _parse(text, name, None)
    except InputError:
        if not re.match(r"\s*\{.*\}\s*\n\s*\{", text[:100_000]):
            raise
        return Body(""), load_json_lines(text, name, table_name)
    if _is_table(value):
        return Body(""), [_table(value, table_name)]
    builder = BodyBuilder()
    if not isinstance(value, Mapping):
        _write(builder, value, "")
        return builder.build(metadata=[("", value)]), []
    tables = {key: inner for key, inner in value.items() if _is_table(inner) and not names_permission(key)}
    rest = {key: inner for key, inner in value.items() if key not in tables}
    _write(builder, {key: inner for key, inner in rest.items() if not names_permission(key)}, "")
    return builder.build(metadata=rest.items()), [_table(records, key) for key, records in tables.items()]


def load_json_lines(text: str, name: str, table_name: str) -> list[RecordTable]:
    """Read one object from each line.

    Raises:
        InputError: If a line is not a JSON object.
    """
    records: list[Any] = []
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip() and not line.startswith("```"):
            value = _parse(line, name, number)
            objects = value if _is_table(value) else [value]
            if not _is_table(objects):
                raise InputError(f"{name}, line {number}: expected an object with named fields")
            records += objects
    return [_table(records, table_name)]


def _parse(text: str, name: str, line: int | None) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        parsed = {_text(key): value for key, value in pairs}
        if len(parsed) < len(pairs):
            raise InputError(f"{name}{f', line {line}' if line else ''}: an object has the same key twice")
        return parsed

    try:
        value = json.loads(text, object_pairs_hook=without_repeats, parse_float=str, parse_int=str)
    except json.JSONDecodeError as error:
        raise InputError(f"{name}, line {line or error.lineno}: not valid JSON ({error.msg})") from None
    except RecursionError:
        raise InputError(f"{name} is nested too deeply") from None
    limits.check_shape(name, value)
    return value


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, Mapping) for item in value)


def _text(value: Any) -> str:
    if value is None or value != value:
        return ""
    return _SURROGATE.sub("\ufffd", value if isinstance(value, str) else json.dumps(value)).strip()


def _is_flat_list(value: Any) -> bool:
    return isinstance(value, list) and not any(isinstance(item, Mapping | list) for item in value)


def _flattened(value: Any, path: str) -> Iterator[tuple[str, str]]:
    """Yield each value under its path of keys, such as "address.city". A list of plain values is one value."""
    if _is_flat_list(value):
        # An empty list of readers names nobody, whereas an empty cell would mean everyone.
        yield path, ", ".join(map(_text, value)) or "[]" * names_permission(path)
    elif isinstance(value, Mapping | list):
        for key, inner in value.items() if isinstance(value, Mapping) else enumerate(value, 1):
            yield from _flattened(inner, f"{path[-_LONGEST_PATH:]}.{key}" if path else str(key))
    else:
        yield path, _text(value)


def _table(objects: list[Any], name: str) -> RecordTable:
    rows = [dict(_flattened(item, "")) for item in objects]
    columns = list(dict.fromkeys(column for row in rows for column in row))
    if len(columns) <= _MAX_SHARED_COLUMNS:
        rows = [{column: row.get(column, "") for column in columns} for row in rows]
    return RecordTable(name, columns, [Record(row) for row in rows if any(row.values())])


def _write(builder: BodyBuilder, value: Any, path: str) -> None:
    if _is_table(value):
        table = _table(value, path)
        if len(table.columns) <= _MAX_SHARED_COLUMNS and len(table.columns) > 1:
            rows = [table.columns, *(list(record.fields.values()) for record in table.records)]
            builder.add_table(make_grid(cells_of(rows), header_rows=1, exact=True, caption=path))
            return
    if isinstance(value, Mapping):
        for key, inner in value.items():
            _write(builder, inner, f"{path[-_LONGEST_PATH:]}, {key}" if path else key)
    elif isinstance(value, list) and not _is_flat_list(value):
        for item in value:
            _write(builder, item, path)
    elif text := ", ".join(map(_text, value)) if isinstance(value, list) else _text(value):
        builder.add("list item", f"{path}: {text}" if path else text)
