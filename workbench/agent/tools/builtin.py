"""The built-in tools that need no reader: search, find, lookup and calculate."""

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

_MOST_MATCHES = 50


@tool(idempotent=True)
def search(case: Case, query: str | None = None) -> Iterator[Finding]:
    """The section of the documents that best fits the question, whole."""
    for passage in case.search(query, 1):
        evidence = case.quote(passage.document, passage.section.start, passage.section.end)
        logit = case.relevance(query or case.question, passage.text) if passage.relevance is None else passage.relevance
        yield Finding(passage.body, evidence, {"relevance": relevance_factor(logit)})


@tool(idempotent=True)
def find(
    case: Case, pattern: str, source: str | None = None, role: str | None = None, page: int | None = None
) -> list[Finding]:
    """Each match of a regular expression in text or PDF, with its page and box. The first group is the value."""
    try:
        sought = re.compile(pattern, re.IGNORECASE)
    except re.error as error:
        raise InputError(f"{pattern!r} is no regular expression: {error}") from None
    findings = []
    for document in case.documents(role):
        for found in sought.finditer(document.text) if source is None or is_file(document.source, source) else ():
            evidence = case.quote(document, *found.span(), sentence=True)
            if page is None or page in (box.page for box in document.boxes(*found.span())):
                findings.append(Finding(next(filter(None, found.groups()), found[0]), evidence, {"pattern": 0.9}))
            if len(findings) > _MOST_MATCHES:
                raise InputError(f"the pattern matches more than {_MOST_MATCHES} times")
    return findings


@tool(idempotent=True)
def lookup(
    case: Case, table: str, key: str, column: str, by: str | None = None, owner: str | None = None
) -> Iterator[Finding]:
    """One cell of a table in CSV, xlsx or SQLite.

    With `owner`, a row is shown only to the user who is named in that column. A question with no user then raises
    `InputError`, whether or not the row exists.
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
    """Exact arithmetic and dates, over the slots and the facts of earlier tools."""
    inputs = {name: case.known[name] for name in sorted(names_in(expression))}
    return Finding(evaluate(expression, inputs), Evidence(CALCULATION, expression, inputs=inputs), {"exact": 1.0})
