"""Answering from tables: the cell that a question names, and limits on what a model may take from a table."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from workbench.agent.evidence import Evidence, Finding, format_value
from workbench.agent.tools.context import Case
from workbench.agent.tools.table_matching import CellMatch, CellMatcher
from workbench.agent.tools.table_terms import TableQuestion, terms_in
from workbench.retrieval.documents import Document, grid_of_rows
from workbench.retrieval.index import top_sections
from workbench.retrieval.loading import triple_of
from workbench.retrieval.search import Passage
from workbench.retrieval.structure import Grid
from workbench.text.sentences import search_terms, sentences

# Each row of a CSV file or a sheet is a section. Rows with the same name score alike, so they are all among these.
_MAX_SECTIONS = 200
_MAX_PROPOSALS = 4
# A cell with this many search terms is running text, which the span readers may read.
_PROSE_TERMS = 8
_SENTENCE_TERMS = 3
_MAX_INTRODUCTION = 200

_NAMED_CELL = 0.95
# Under the default threshold, but high enough to contest an answer from elsewhere.
_AMBIGUOUS = 0.65
# Enough to be proposed to a reviewer, and too low to contest an answer from elsewhere.
_UNCONFIRMED = 0.45


@dataclass(eq=False)
class _Table:
    """A grid in a document, or the grid of `rows` for a file that has one document for each row."""

    document: Document
    grid: Grid
    question: TableQuestion
    rows: Sequence[Document] = ()

    @cached_property
    def matcher(self) -> CellMatcher:
        return CellMatcher(self.question, self.grid, self._context(), ", " if self.rows else None)

    @cached_property
    def matches(self) -> list[CellMatch]:
        return self.matcher.best()

    def _context(self) -> str:
        """Return the names of the file, the headings above the table, its caption and the line that introduces it."""
        document = self.document
        file_name = document.name.partition(", ")[0].rpartition(".")[0]
        section = document.section_at(self.grid.start)
        if self.rows:
            return f"{file_name}\n{document.table}\n{section.heading if section else ''}"
        parts = [file_name, section.heading if section else "", self.grid.caption, _introduction(document, self.grid)]
        # A first line that stands directly above the first table may name that table alone.
        first = document.grids[0]
        if first is self.grid or _introduction(document, first).lstrip("# ") != document.title:
            parts.append(document.title)
        return "\n".join(parts)

    def evidence(self, case: Case, row: int, column: int) -> Evidence | None:
        """Quote the line that states a cell with its labels."""
        if self.rows:
            record = self.rows[row - 1]
            return case.quote(record, *record.field_span(list(record.fields)[column]))
        span = self.grid.spans.get((row, column)) or self.grid.row_span(row)
        return case.quote(self.document, *span) if span else None

    def cells_quoted(self, evidence: Evidence, value: str) -> list[tuple[int, int]]:
        """Return the cells of this table that a quote touches and that hold the value."""
        if self.rows:
            numbers = [row_number for row_number, record in enumerate(self.rows, 1) if _is_quoted(record, evidence)]
            cells = [(row, column) for row in numbers for column in range(self.grid.width)]
        elif _is_quoted(self.document, evidence):
            start = evidence.start or 0
            end = evidence.end or 0
            cells = [cell for cell, (first, last) in self.grid.spans.items() if first < end and start < last]
        else:
            cells = []
        return [cell for cell in cells if value in self.grid.text_at(*cell)]


class TableReader:
    """Reads the tables that a user may see for one question.

    Args:
        case: The question's sources and filters.
        question: The question, or the query that a rule gave in its place.
    """

    def __init__(self, case: Case, question: str) -> None:
        self._case = case
        self._text = question
        self._question = TableQuestion(question)

    def findings(self) -> list[Finding]:
        """Return the cell that the question names, from each table that has one.

        A finding can reach the default threshold only if one cell accounts for the whole question. Otherwise the
        nearest cells are proposed for review. For an empty cell the finding has no value, and says what is missing.
        """
        tables = self._answering or [table for table in self._tables if table.matches][:1]
        return [finding for table in tables for finding in self._findings_in(table)]

    def has_read(self, passage: Passage) -> bool:
        """Return whether a cell answers the question and the passage is only a table, so that no model need read it."""
        document = passage.document
        blocks = document.blocks_in(passage.section.start, passage.section.end)
        # A PDF does not mark its headings, so its title is a paragraph.
        kinds = {block.kind for block in blocks if document.text[block.start : block.end] != document.title}
        return bool(self._answering) and (_is_record(document) or kinds - {"heading"} == {"table"})

    def restrict(self, findings: Sequence[Finding]) -> list[Finding]:
        """Keep a model's findings from being verified with the value of a cell that the question does not name.

        Findings from running text are returned as they are. One from a table is dropped if the question names a cell,
        since `findings` then gives that cell. Otherwise it is lowered to a proposal for review.
        """
        kept = []
        for finding in findings:
            if not finding.evidence or not self._is_in_table(finding.evidence[-1]) or self._is_in_prose_cell(finding):
                kept.append(finding)
            elif not self._answering:
                kept.append(replace(finding, factors=finding.factors | {"names the cell": _UNCONFIRMED}))
        return kept

    @cached_property
    def _answering(self) -> list[_Table]:
        return [table for table in self._tables if table.matches and not table.matches[0].unexplained]

    @cached_property
    def _tables(self) -> list[_Table]:
        """The tables in the sections that share the most words with the question, the best first."""
        if not any(document.grids or _is_record(document) for document in self._case.contents.documents):
            return []
        index = self._case.index()
        lemmas = " ".join(term.lemma for term in self._question.terms)
        scores = index.bm25_scores(list(dict.fromkeys(search_terms(f"{self._text} {lemmas}"))))
        grids: dict[Grid, Document] = {}
        records: dict[tuple[str, str | None], list[Document]] = {}
        for section_id in top_sections(scores * index.allowed_sections(self._case.filter), _MAX_SECTIONS):
            document, section = index.sections[section_id]
            grids.update(dict.fromkeys(document.grids_in(section.start, section.end), document))
            if _is_record(document):
                records.setdefault((document.source, document.table), []).append(document)
        tables = [_Table(document, grid, self._question) for grid, document in grids.items()]
        return tables + [_Table(rows[0], grid_of_rows(rows), self._question, rows) for rows in records.values()]

    def _findings_in(self, table: _Table) -> Iterator[Finding]:
        by_value = {match.value: match for match in reversed(table.matches)}
        for match in list(by_value.values())[:_MAX_PROPOSALS]:
            factors = {"names the cell": _UNCONFIRMED if match.unexplained else _NAMED_CELL}
            if len(by_value) > 1 and not match.unexplained:
                factors["one cell"] = _AMBIGUOUS
            evidence = table.evidence(self._case, match.row, match.column) if match.value else None
            if evidence:
                yield Finding(match.value, evidence, factors)
            elif not match.value and not match.unexplained:
                row = ", ".join(table.grid.row_labels(match.row))
                column = ", ".join(table.grid.column_labels(match.column))
                yield Finding(None, [], 0, broke=(row, column or "value"))

    def _is_in_table(self, evidence: Evidence) -> bool:
        documents = self._case.contents.current(evidence.source, evidence.table, evidence.row)
        return any(
            _is_record(document) or document.grids_in(evidence.start or 0, evidence.end or 0) for document in documents
        )

    def _is_in_prose_cell(self, finding: Finding) -> bool:
        """Return whether a finding is from a cell of running text, in a row and a column that fit the question."""
        if self._answering:
            return False
        for table in self._tables:
            for row, column in table.cells_quoted(finding.evidence[-1], format_value(finding.value)):
                grid = table.grid
                matcher = table.matcher
                if len(search_terms(grid.text_at(row, column))) < _PROSE_TERMS:
                    continue
                # A row that a number or a sentence names, as in a list of questions and answers, is like a paragraph.
                label = " ".join(grid.row_labels(row))
                has_no_name = label.isdecimal() or len(search_terms(label)) >= _SENTENCE_TERMS
                row_text = " ".join(grid.text_at(row, column_index) for column_index in range(grid.width))
                stems = {term.stem for term in terms_in(f"{row_text} {table.document.title}")}
                has_all_words = all(term.classes or term.stem in stems for term in self._question.terms)
                fits_row = row in matcher.named_rows if matcher.named_rows else has_no_name or has_all_words
                other_columns = [
                    column_index for column_index in matcher.named_columns if column_index >= grid.header_columns
                ]
                if fits_row and (column in other_columns or not other_columns):
                    return True
        return False


def _is_record(document: Document) -> bool:
    """Return whether a document is a row of values, as opposed to a file, a triple or a row with a `text` column."""
    return bool(document.fields) and not document.fields.get("text") and triple_of(document) is None


def _is_quoted(document: Document, evidence: Evidence) -> bool:
    return (document.source, document.table, document.row) == (evidence.source, evidence.table, evidence.row)


def _introduction(document: Document, grid: Grid) -> str:
    """Return the line above a table if it names the table. A full sentence there may state an exception instead."""
    start = max(0, grid.start - _MAX_INTRODUCTION)
    spans = list(sentences(document.text, start, grid.start))
    if not spans or document.grids_in(*spans[-1]):
        return ""
    line = document.text[slice(*spans[-1])]
    return "" if line.endswith((".", "。")) and not {"tabl", "表", "下表", "表格"} & {*search_terms(line)} else line
