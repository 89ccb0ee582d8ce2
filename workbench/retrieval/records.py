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

SUFFIXES = (".sqlite", ".sqlite3", ".db")
_MAX_ROWS = 50

Fetch = Callable[[str], Mapping[str, Any] | str | None]


def column_named(name: str, columns: list[str], table: str) -> str:
    """Return the column with this name, apart from case and punctuation. Raises `InputError` if there is none."""
    found = next((column for column in columns if plain_name(column) == plain_name(name)), None)
    if found is None:
        raise InputError(f"the table {table} has no column {name}; it has {', '.join(columns)}")
    return found


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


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
            first = next((name for name, primary in layout if primary == 1), columns[0])
            sought = _quoted(column_named(by, columns, table) if by else first)
            # A column with no declared type compares text and numbers as different.
            forms = key, int(key) if key.isascii() and key.isdecimal() and len(key) < 19 and key[0] != "0" else key
            query = f"SELECT {', '.join(map(_quoted, columns))} FROM {_quoted(table)} WHERE {sought} IN (?, ?) LIMIT ?"
            rows = [dict(zip(columns, row, strict=True)) for row in connection.execute(query, (*forms, _MAX_ROWS))]
    except sqlite3.Error as error:
        raise InputError(f"cannot read {Path(file).name}: {error}") from None
    return [row_document(file, table, str(row[first]), row) for row in rows]


def fetched_rows(name: str, fetch: Fetch, key: str) -> list[Document]:
    """Call the user's function for a key, and return its result as one row, or no row for None."""
    found = fetch(key)
    if found is None:
        return []
    return [row_document(name, name, key, found if isinstance(found, Mapping) else {"text": found})]
