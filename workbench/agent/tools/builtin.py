"""The built-in tools that need no reading model: search, find, lookup and calculate."""

import re
from collections.abc import Iterator

from workbench._core.expressions import evaluate, names_in
from workbench.agent.evidence import CALCULATION, Evidence, Finding
from workbench.agent.tools.confidence import relevance_factor
from workbench.agent.tools.context import Case
from workbench.agent.tools.decorator import tool
from workbench.errors import InputError
from workbench.retrieval.metadata import is_file
from workbench.retrieval.records import column_named

_MAX_MATCHES = 50


@tool(idempotent=True)
def search(case: Case, query: str | None = None) -> Iterator[Finding]:
    """Give the whole section that fits the question best.

    Args:
        query: What to search for, by default the question.
    """
    for passage in case.search(query, 1):
        evidence = case.quote(passage.document, passage.section.start, passage.section.end)
        logit = passage.relevance
        if logit is None:
            logit = case.relevance(query or case.question, passage.text)
        yield Finding(passage.body, evidence, {"relevance": relevance_factor(logit)})


@tool(idempotent=True)
def find(
    case: Case, pattern: str, source: str | None = None, role: str | None = None, page: int | None = None
) -> list[Finding]:
    """Give each match of a regular expression, with its page and its position on the page.

    Args:
        pattern: The regular expression. The value is its first group that matched, or else the whole match.
        source: The name of the only file to search.
        role: The role of the sources to search.
        page: The only page of a PDF to search.

    Raises:
        InputError: The pattern is invalid, or it matches too often.
    """
    try:
        compiled = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"{pattern!r} is not a regular expression: {error}") from None
    findings = []
    for document in case.documents(role):
        if source is not None and not is_file(document.source, source):
            continue
        for match in compiled.finditer(document.text):
            if page is not None and not any(box.page == page for box in document.boxes(*match.span())):
                continue
            value = next((group for group in match.groups() if group), match[0])
            findings.append(Finding(value, case.quote(document, *match.span(), sentence=True), {"pattern": 0.9}))
            if len(findings) > _MAX_MATCHES:
                raise InputError(f"the pattern matches more than {_MAX_MATCHES} times")
    return findings


@tool(idempotent=True)
def lookup(
    case: Case, table: str, key: str, column: str, by: str | None = None, owner: str | None = None
) -> Iterator[Finding]:
    """Give one cell of a table in CSV, xlsx or SQLite.

    Args:
        table: The name of the table.
        key: The value that identifies the row.
        column: The column of the cell.
        by: The column that holds the key, by default the table's key column.
        owner: A column that names the only user who may see the row.

    Raises:
        InputError: The table or a column does not exist, or `owner` is set and the question has no user.
    """
    if owner and case.user is None:
        raise InputError(f"a row of the table {table} is shown only to its {owner}: ask with user=")
    for row in case.rows(table, key, by):
        columns = list(row.fields)
        if owner and row.fields[column_named(owner, columns, table)] != case.user:
            continue
        name = column_named(column, columns, table)
        if value := row.fields[name]:
            yield Finding(value, case.quote(row, *row.field_span(name)), {"exact": 1.0})


@tool(idempotent=True)
def calculate(case: Case, expression: str) -> Finding:
    """Calculate exactly with numbers and dates from the slots and the facts of earlier tools."""
    inputs = {name: case.known[name] for name in sorted(names_in(expression))}
    return Finding(evaluate(expression, inputs), Evidence(CALCULATION, expression, inputs=inputs), {"exact": 1.0})
