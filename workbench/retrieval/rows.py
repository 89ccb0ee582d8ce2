"""The rows of a table as documents. Each row has its own permission."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from workbench._core.tables import plain_name, text_of
from workbench.graph import triple_columns
from workbench.retrieval.chunking import sections_of
from workbench.retrieval.documents import Document, content_hash, short_name
from workbench.retrieval.loaders.sheets import RecordTable
from workbench.retrieval.metadata import describe
from workbench.retrieval.permissions import RowPermissions, Withheld, key_kind
from workbench.retrieval.structure import Block

_LONGEST_KEY = 80
_LONGEST_HEADING = 300


def row_document(
    source: str, table: str, key: str, fields: Mapping[str, Any], permissions: RowPermissions | None = None
) -> Document:
    """Return a row as a document. It reads as one "column: value" line for each cell, or as its `text` column.

    Args:
        permissions: What the columns of the whole table mean. By default this row alone decides.

    Raises:
        Withheld: If the row's permission or date is unclear.
    """
    cells = {name: text_of(value) for name, value in fields.items()}
    listed = "\n".join(f"{name}: {value}" for name, value in cells.items() if value)
    places = triple_columns(list(cells))
    stated = places and " ".join(list(cells.values())[place] for place in places)
    own_text = next((value for name, value in cells.items() if name.lower() == "text"), None)
    text = stated or own_text or listed
    document = Document(source, content_hash(listed), text, table=table, row=key, fields=cells)
    permissions = permissions or RowPermissions({name: [value] for name, value in cells.items()})
    document.permission = permissions.of(cells, short_name(source))
    # A row's other dates are its data, such as the day of an order. Only `as_of` says how old the row is.
    described = ("title", "标题", "asof", "date") if own_text is not None else ("title", "标题", "asof")
    describe(document, ((name, value) for name, value in cells.items() if value and plain_name(name) in described))
    return document


def table_documents(source: str, table: RecordTable, heading: str) -> tuple[list[Document], list[str], list[str]]:
    """Return a document for each row of a table, notes for all, and notes for the owner on rows that were withheld.

    Args:
        source: The path of the file.
        heading: What the rows are about, such as the name of their sheet. It is searched with each row.
    """
    name = short_name(source)
    guarded = (column for column in table.columns if key_kind(column))
    permissions = RowPermissions({column: [row.fields.get(column, "") for row in table.records] for column in guarded})
    keys = [next(iter(record.fields.values())) for record in table.records]
    if (
        len(set(keys)) < len(keys)
        or not all(0 < len(key) <= _LONGEST_KEY for key in keys)
        or triple_columns(table.columns)
    ):
        keys = [str(number) for number in range(1, len(keys) + 1)]
    documents = []
    problems: Counter[str] = Counter()
    for key, record in zip(keys, table.records, strict=True):
        try:
            if record.withheld:
                raise Withheld(record.withheld)
            document = row_document(source, table.name, key, record.fields, permissions)
        except Withheld as error:
            problems[str(error)] += 1
            continue
        document.sections = sections_of(document.text, [], document.title, heading[:_LONGEST_HEADING])
        if record.uncertain:
            document.blocks = [Block("table", 0, len(document.text), uncertain=record.uncertain)]
        documents.append(document)
    notes = [
        f"{name}: the column {column} holds numbers and is read as data; to restrict rows, name it `permission`"
        for column in permissions.counts
    ]
    first_problem = list(problems)[:1]
    return documents, notes, [f"{problem}; rows left out: {problems.total():,}" for problem in first_problem]
