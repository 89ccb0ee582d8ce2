"""Rows that are fetched when they are asked for: from a SQLite file, or from the user's function."""

import sqlite3
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any

from workbench._core.tables import plain_name
from workbench.errors import InputError
from workbench.retrieval.documents import Document
from workbench.retrieval.rows import row_document

SQLITE_SUFFIXES = (".sqlite", ".sqlite3", ".db")
_MAX_ROWS = 50

Fetch = Callable[[str], Mapping[str, Any] | str | None]


def column_named(name: str, columns: list[str], table: str) -> str:
    """Return the column with this name, apart from case and punctuation. Raises `InputError` if there is none."""
    for column in columns:
        if plain_name(column) == plain_name(name):
            return column
    raise InputError(f"the table {table} has no column {name}; it has {', '.join(columns)}")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _as_integer(key: str) -> int | str:
    """Return a key as an integer if it is written as one and fits 64 bits. Otherwise return it unchanged."""
    is_integer = key.isascii() and key.isdecimal() and len(key) < 19 and not key.startswith("0")
    return int(key) if is_integer else key


def sqlite_rows(file: str, table: str, key: str, by: str | None) -> list[Document] | None:
    """Return the rows whose column `by`, by default the primary key, holds `key`, or None if there is no such table.

    Raises:
        InputError: If the file or the column cannot be read, or a row's permission is unclear.
    """
    try:
        with closing(sqlite3.connect(f"{Path(file).as_uri()}?mode=ro", uri=True)) as connection:
            layout = connection.execute("SELECT name, pk FROM pragma_table_info(?)", (table,)).fetchall()
            if not layout:
                return None
            columns = [name for name, _ in layout]
            key_column = next((name for name, primary in layout if primary == 1), columns[0])
            searched_column = column_named(by, columns, table) if by else key_column
            selected = ", ".join(map(_quoted, columns))
            query = f"SELECT {selected} FROM {_quoted(table)} WHERE {_quoted(searched_column)} IN (?, ?) LIMIT ?"
            # A column with no declared type compares text and numbers as different, so both forms are tried.
            cursor = connection.execute(query, (key, _as_integer(key), _MAX_ROWS))
            rows = [dict(zip(columns, row, strict=True)) for row in cursor]
    except sqlite3.Error as error:
        raise InputError(f"cannot read {Path(file).name}: {error}") from None
    return [row_document(file, table, str(row[key_column]), row) for row in rows]


def fetched_rows(name: str, fetch: Fetch, key: str) -> list[Document]:
    """Call the user's function for a key, and return its result as one row, or no row for None."""
    result = fetch(key)
    if result is None:
        return []
    cells = result if isinstance(result, Mapping) else {"text": result}
    return [row_document(name, name, key, cells)]
