"""Finding the cell of a table that a question names. No model takes part.

A cell answers a question only if every term of the question is accounted for: by the labels of the cell's row and
column, by the title of the table, or as a word that cannot narrow a question.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from workbench.agent.tools.table_terms import (
    QUESTION_WORD,
    SAME_LEMMA,
    SAME_STEM,
    Coverage,
    TableQuestion,
    TableTerm,
    label_terms,
    table_words,
    terms_in,
)
from workbench.retrieval.grids import is_quantity, is_value
from workbench.retrieval.structure import Grid
from workbench.text.normalize import has_chinese

_WHICH = ("which", "what", "什 么", "哪 个")
_SERIAL_NUMBER = re.compile(r"[A-Za-z#-]{0,5}\d+\.?")
_PLACEHOLDER = re.compile(r"[-–—−/\s]*")
_CALENDAR_WORD = re.compile(r"\d|day\b|\b(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)|[周月期]", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class CellMatch:
    """A cell whose row and column the question names.

    Attributes:
        value: The cell's text. It is empty for an empty cell, and for one that holds only a dash.
        score: How closely the question matches the labels. Only scores within one table can be compared.
        unexplained: The terms of the question that this cell does not account for.
    """

    row: int
    column: int
    value: str
    score: int
    unexplained: tuple[str, ...]


class CellMatcher:
    """Matches one question with one table.

    Args:
        question: The question.
        grid: The table.
        context: The text that says what the table is about, such as its caption and the headings above it.
        separator: What joins the levels of a column's name, if they were joined into one cell.
    """

    def __init__(self, question: TableQuestion, grid: Grid, context: str, separator: str | None = None) -> None:
        self._question = question
        self._grid = grid
        self._context = terms_in(context)
        self._column_labels = [grid.column_labels(column) for column in range(grid.width)]
        if separator:
            self._column_labels = [separator.join(labels).split(separator) for labels in self._column_labels]

    def best(self) -> list[CellMatch]:
        """Return the cells that fit the question best. More than one means that the question does not tell which."""
        matches = list(self._matches())
        ranks = [(-len(match.unexplained), match.score) for match in matches]
        top = max(ranks, default=None)
        return [match for match, rank in zip(matches, ranks, strict=True) if rank == top]

    @cached_property
    def named_rows(self) -> list[int]:
        """The rows that the question names by one of their labels."""
        return [row for row in self._grid.data_rows if any(map(self._question.find, self._row_labels(row)))]

    @cached_property
    def named_columns(self) -> list[int]:
        """The columns that the question names by one of their labels."""
        return [column for column, labels in enumerate(self._column_labels) if any(map(self._question.find, labels))]

    @cached_property
    def _key_columns(self) -> list[int]:
        """The columns whose cells name their rows. A name in a column such as "Manager" does not name its row."""
        grid = self._grid
        keys = set(range(grid.header_columns))
        for column, labels in enumerate(self._column_labels):
            terms = [term for label in labels for term in label_terms(label)]
            if terms and all(term.classes & {"identifier", "category"} for term in terms):
                keys.add(column)
        # After a column of serial numbers, the next column holds the names.
        is_numbered = all(_SERIAL_NUMBER.fullmatch(grid.text_at(row, 0)) for row in grid.data_rows)
        if is_numbered and grid.width > 2 and not any(is_quantity(grid.text_at(row, 1)) for row in grid.data_rows):
            keys.add(1)
        return sorted(keys)

    def _row_labels(self, row: int, without_column: int = -1) -> list[str]:
        grid = self._grid
        labels = [*grid.row_labels(row), *(grid.text_at(row, column) for column in self._key_columns)]
        row_label = grid.text_at(row, without_column) if without_column in self._key_columns else ""
        return [label for label in dict.fromkeys(labels) if label not in ("", row_label)]

    @cached_property
    def _value_labels(self) -> list[str]:
        """The labels of the named rows, and of all columns that hold values."""
        labels = [label for row in self.named_rows for label in self._row_labels(row)]
        for column, names in enumerate(self._column_labels):
            labels += [] if column in self._key_columns else names
        return list(dict.fromkeys(labels))

    @cached_property
    def _reserved(self) -> set[int]:
        """The positions that name some row or column. No other cell may pass over them."""
        found = (self._question.find(label, least=SAME_STEM) for label in self._value_labels)
        return {position for coverage in found for position, strength in coverage.items() if strength >= SAME_STEM}

    @cached_property
    def _label_lemmas(self) -> set[str]:
        row_labels = (label for row in self._grid.data_rows for label in self._grid.row_labels(row))
        return {term.lemma for label in (*self._value_labels, *row_labels) for term in label_terms(label)}

    def _matches(self) -> Iterator[CellMatch]:
        grid = self._grid
        rows = self.named_rows
        if len(grid.data_rows) == 1 and all(map(is_quantity, grid.row_labels(grid.data_rows[0]))):
            rows = grid.data_rows
        value_columns = [column for column in range(grid.width) if column not in self._key_columns]
        columns = {*self.named_columns, *(value_columns if len(value_columns) == 1 else ())}
        for row in rows:
            for column in sorted(columns):
                if match := self._match(row, column):
                    yield match

    def _match(self, row: int, column: int) -> CellMatch | None:
        row_labels = self._row_labels(row, without_column=column)
        column_labels = self._column_labels[column]
        labels = [*row_labels, *column_labels]
        found = self._find_all(labels)
        value = self._grid.text_at(row, column)
        if row in self.named_rows and not any(found[: len(row_labels)]):
            return None
        if column_labels and not any(found[len(row_labels) :]) and not self._asks_for_money(value):
            return None
        coverage = {position: strength for part in found for position, strength in part.items()}
        if max(coverage.values(), default=0) <= QUESTION_WORD:
            return None
        score = sum(coverage.values())
        rest = self._rest_of_row(row, column, coverage)
        coverage |= {
            position: strength for position, strength in rest.items() if not self._is_asked_for(position, coverage)
        }
        value = "" if _PLACEHOLDER.fullmatch(value) else value
        unexplained = list(self._unexplained(coverage, labels, value))
        if row >= self._second_header_row:
            unexplained += column_labels
        return CellMatch(row, column, value, score, tuple(unexplained))

    @cached_property
    def _second_header_row(self) -> int:
        """The first row among the data that seems to give the columns other names, or else the table's height."""
        grid = self._grid
        columns = range(grid.header_columns, grid.width)
        corner = {"", *self._column_labels[0]}
        for row in grid.data_rows if grid.header_rows else ():
            cells = [(column, cell) for column in columns if (cell := grid.cell_at(row, column)) and cell.text]
            if len(cells) < 2 or any(is_value(cell.text) for _, cell in cells):
                continue
            has_no_name = all(grid.text_at(row, column) in corner for column in range(grid.header_columns))
            is_new = any(cell.text not in self._column_labels[column] for column, cell in cells)
            if is_new and (has_no_name or all(cell.is_header for _, cell in cells)):
                return row
        return grid.height

    def _find_all(self, labels: Sequence[str]) -> list[Coverage]:
        """Find each label at positions of its own. The label that matches best chooses first."""
        found: list[Coverage] = [{} for _ in labels]
        taken: set[int] = set()
        strengths = [sum(self._question.find(label).values()) for label in labels]
        for index in sorted(range(len(labels)), key=lambda index: -strengths[index]):
            coverage = self._question.find(labels[index], taken)
            # "Fee" is no other word for "Price" in a table that also has a "Late fee".
            synonyms = [
                self._question.terms[position].lemma for position, strength in coverage.items() if strength < SAME_STEM
            ]
            if not (self._label_lemmas - {term.lemma for term in label_terms(labels[index])}) & set(synonyms):
                found[index] = coverage
                taken.update(coverage)
        return found

    def _rest_of_row(self, row: int, target: int, coverage: Coverage) -> Coverage:
        """Find the headers of the key columns, and other cells of the row that the question gives as conditions."""
        more: Coverage = {}
        for column, labels in enumerate(self._column_labels):
            text = self._grid.text_at(row, column)
            is_key = column in self._key_columns
            taken = {*coverage, *more}
            cell = self._question.find(text, () if is_key else taken, least=SAME_LEMMA)
            if column == target or not cell:
                continue
            header: Coverage = {}
            for label in labels:
                header |= self._question.find(label, {*taken, *cell}, least=SAME_STEM)
            if is_key:
                more |= header
            elif header or not is_quantity(text):
                more |= header | cell
        return more

    def _asks_for_money(self, value: str) -> bool:
        return _has_currency(terms_in(value)) and any("price" in term.measures for term in self._question.terms)

    def _unexplained(self, coverage: Coverage, labels: Sequence[str], value: str) -> Iterator[str]:
        """Yield what the question asks for beyond a cell with these labels and this value."""
        question = self._question
        accounted = self._harmless(coverage) | self._describing(labels, value)
        for position, term in enumerate(question.terms):
            if position not in coverage and (
                position not in accounted or position in self._reserved or self._is_asked_for(position, coverage)
            ):
                yield term.text
        if question.is_polar and value and not all("yes_or_no" in term.classes for term in terms_in(value)):
            yield "yes or no"
        if question.is_inverted:
            yield "who"

    def _is_asked_for(self, position: int, coverage: Coverage) -> bool:
        """Return whether a noun is what the question asks for, as "ticket" is in "Which ticket does a child need?"."""
        terms = self._question.terms
        if position == 0 or terms[position - 1].text not in _WHICH:
            return False
        qualifies_next = position + 1 in coverage or any(term.measures for term in terms[position + 1 : position + 2])
        return not (qualifies_next or terms[position].measures or "neutral" in terms[position].classes)

    def _harmless(self, coverage: Coverage) -> set[int]:
        """Return the positions of the words that cannot narrow the question."""
        question = self._question
        classes = {"neutral", "category"}
        if question.is_polar:
            classes.add("polar_neutral")
        asks_for_label = any(
            term.text in _WHICH and position + 1 in coverage for position, term in enumerate(question.terms)
        )
        if asks_for_label or any(term.measures for term in question.terms):
            classes.add("light_verbs")
        named = {position for position, strength in coverage.items() if strength >= SAME_LEMMA}
        positions = set()
        for position, term in enumerate(question.terms):
            is_name = term.is_capitalised and question.has_case
            is_beside_name = "name_nouns" in term.classes and {position - 1, position + 1} & named
            if is_beside_name or (term.classes & classes and not is_name):
                positions.add(position)
        return positions

    def _describing(self, labels: Sequence[str], value: str) -> set[int]:
        """Return the positions of the words that are true of a cell: the table's subject, and its kind of value."""
        terms = self._question.terms
        units = [term for term in label_terms(value) if is_quantity(value) and not re.search(r"\d", term.text)]
        around = [*self._context, *units, *(term for label in labels for term in label_terms(label))]
        measures = {name for term in around for name in term.measures}
        kinds = _kinds_of(value, is_price="price" in measures or _has_currency(around))
        measures.update(name for name, measure in table_words()["measures"].items() if measure.get("fits") in kinds)
        stems = {term.stem for term in self._context if not has_chinese(term.text)} | {term.stem for term in units}
        positions = {position for position, term in enumerate(terms) if term.stem in stems or term.measures & measures}
        return positions | _chinese_words_in(terms, self._context)


def _has_currency(terms: Sequence[TableTerm]) -> bool:
    return any(table_words()["measures"][name].get("is_currency") for term in terms for name in term.measures)


def _kinds_of(value: str, *, is_price: bool) -> set[str]:
    """Return the kinds in `fits` of table_words.toml that a value may be of. An empty cell may be of any kind."""
    if not value:
        return {"money", "quantity", "count", "time", "text"}
    if _has_currency(terms_in(value)):
        return {"money", "quantity"}
    kinds = {"quantity", "count"} if re.search(r"\d", value) else set()
    if not is_quantity(value):
        kinds.add("text")
    if _CALENDAR_WORD.search(value) and "%" not in value:
        kinds.add("time")
    if is_price:
        kinds.update(["money", "quantity"])
    return kinds


def _chinese_words_in(question: Sequence[TableTerm], context: Sequence[TableTerm]) -> set[int]:
    """Return the positions of Chinese terms that the context has next to the same neighbour."""
    text = "".join(term.text for term in context).replace(" ", "")
    positions: set[int] = set()
    for position, term in enumerate(question):
        if has_chinese(term.text):
            for length in (1, 2):
                word = "".join(other.text for other in question[position : position + length]).replace(" ", "")
                if len(word) > 1 and word in text:
                    positions.update(range(position, position + length))
    return positions
