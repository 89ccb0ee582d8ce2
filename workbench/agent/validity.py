"""Finding the notices that mark a quote as obsolete, or limit the days on which it holds."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from workbench.agent.evidence import Evidence, Notice
from workbench.agent.statements import FORMS, WORDS, DocumentStatement, statements_of, subject_terms
from workbench.agent.vocabulary import DATE_MARK
from workbench.retrieval.documents import Document
from workbench.text.sentences import search_terms

_CLAUSE_START = re.compile(r".*(?:[;:!(\[|]|[,.] | [-–—] |(?<![\x00-\x7f]),)")
_LIST_ITEM = re.compile(r"[-*+•] (?!\W*(status|valid|expir|状态|有效))", re.IGNORECASE)
_DETERMINER = re.compile(r"\b(the|our|its|their)\b")
_FILE_NAME_TAG = re.compile("obsolete|outdated|superseded|deprecated|作废|废止|失效")
_LONGEST_LABEL = 200


@dataclass(frozen=True)
class _Marker:
    """A statement that carries a notice.

    Attributes:
        clause: The words of the statement that lead up to the notice. They hold its subject.
        is_label: Whether the notice stands alone, as "OBSOLETE" or "Valid until 2019" does.
        is_local: Whether the notice can limit only its own sentence, or the text that it introduces.
    """

    statement: DocumentStatement
    notice: Notice
    clause: DocumentStatement
    is_label: bool = False
    is_local: bool = False

    @cached_property
    def subject(self) -> set[str]:
        return subject_terms(WORDS["agreement"].sub(" ", self.clause.plain))

    @property
    def introduces(self) -> bool:
        """Whether the statement is about the text that follows it, and no other."""
        statement = self.statement
        return statement.is_heading or statement.plain.endswith(":") or self.clause.has("below")

    @property
    def names_document(self) -> bool:
        clause = self.clause
        points_here = clause.has("pointer") or not (self.subject or _DETERMINER.search(clause.plain))
        return clause.has("document") and points_here and not clause.has("former")


@lru_cache(maxsize=64)
def _markers_in(text: str) -> list[_Marker]:
    return [marker for statement in statements_of(text) for marker in _markers_of(statement)]


def _draft_banner(statement: DocumentStatement) -> re.Match[str] | None:
    """Find a mark that the text is a draft. The word alone needs capitals, because it is also a beer and a topic."""
    found = FORMS["draft_banner"].search(statement.plain)
    if found and re.fullmatch(r"\W*draft\W*", found[0]) and "DRAFT" not in statement.text:
        return None
    return found


def _markers_of(statement: DocumentStatement) -> Iterator[_Marker]:
    plain = statement.plain
    quote = " ".join(statement.text.split()).strip("#> ")

    def clause_before(found: re.Match[str]) -> DocumentStatement:
        before = plain[: found.start()]
        lead = _CLAUSE_START.match(before)
        return DocumentStatement(before[lead.end() if lead else 0 :])

    if len(plain) <= _LONGEST_LABEL and (found := FORMS["label"].search(plain) or _draft_banner(statement)):
        # In "Express shipping (discontinued)" the words before the tag say what it is about.
        is_tag = bool(subject_terms(plain[: found.start()])) and found[0][0] in "([【| ,:"
        yield _Marker(statement, Notice("obsolete", quote), DocumentStatement(""), is_label=True, is_local=is_tag)
    elif found := FORMS["predicate"].search(plain):
        clause = clause_before(found)
        if named := clause.plain == "it" and FORMS["this_document"].search(plain):
            clause = DocumentStatement(named[0])
        marker = _Marker(statement, Notice("obsolete", quote), clause)
        is_about_text = any(clause.has(name) for name in ("document", "generic", "above", "below")) or not clause.plain
        # A statement about a named thing, such as "The laundry fee was abolished", is an amendment.
        if is_about_text and (clause.has("pointer") or not marker.subject) and not clause.has("hypothetical"):
            yield marker
    if not statement.periods:
        return
    if found := FORMS["expiry"].search(plain) or FORMS["until"].search(plain):
        notice = Notice("expiry", quote, statement.period_before(found.end()).last)
        clause = clause_before(found)
        is_label = not search_terms(WORDS["filler"].sub(" ", clause.plain))
        yield _Marker(statement, notice, clause, is_label, is_local=found.re is FORMS["until"])
    if found := FORMS["start"].search(plain):
        notice = Notice("start", quote, statement.period_before(found.end()).first)
        yield _Marker(statement, notice, clause_before(found), is_local=bool(subject_terms(plain.replace("valid", ""))))


def is_about_the_text(statement: DocumentStatement) -> bool:
    """Return whether a statement marks text as obsolete, as opposed to changing a thing that the text describes."""
    return any(marker.notice.kind == "obsolete" and not marker.is_local for marker in _markers_of(statement))


def validity_notices(question: str, document: Document, evidence: Evidence, value_at: int) -> list[Notice]:
    """Return the notices in a document that say when a quoted value holds.

    Args:
        question: A question about the past, or about the notice itself, can be answered from outdated text.
        value_at: The offset in the document at which the value stands.
    """
    asked = DocumentStatement(question)
    scope = _Scope(document, evidence, value_at)
    markers = [marker for line in _descriptions(document, evidence) for marker in _markers_of(DocumentStatement(line))]
    markers = [marker for marker in markers if marker.is_label or marker.notice.kind != "start"]
    markers += [marker for marker in _markers_in(document.text) if scope.is_covered_by(marker)]
    return list(dict.fromkeys(marker.notice for marker in markers if scope.matters(marker, asked)))


def _descriptions(document: Document, evidence: Evidence) -> list[str]:
    """Return what describes a quote from outside the text: the title, the headings, the file name and front matter."""
    lines = [line for line in (document.title, *evidence.heading.split(" > ")) if not _LIST_ITEM.match(line)]
    lines += _FILE_NAME_TAG.findall(Path(document.source).stem.lower())
    for name, value in document.front_matter.items():
        if value.lower() not in ("", "false", "no", "none", "null"):
            lines.append(f"{name}: {value}")
    return lines


@dataclass(frozen=True)
class _Scope:
    """Decides which of a document's notices reach one quoted value."""

    document: Document
    evidence: Evidence
    value_at: int

    def matters(self, marker: _Marker, question: DocumentStatement) -> bool:
        """Return False if the question is one that outdated text can still answer."""
        statement = marker.statement
        if marker.notice.kind == "obsolete" and (marker.is_label or marker.names_document):
            return not question.has("asks_about_old_text")
        # What an agreement says stays true of it after its term. One that renews has not ended.
        if marker.notice.day and question.has("agreement"):
            return False
        if marker.clause.has("agreement"):
            following = DocumentStatement(self.document.text[statement.start : statement.end + 400])
            if question.has("renewal") or following.has("renewal"):
                return False
        if marker.notice.day and statement.start <= self.value_at < statement.end and self._value_is_a_date(statement):
            return False
        return not question.has("asks_about_the_past")

    def _value_is_a_date(self, statement: DocumentStatement) -> bool:
        rest = DocumentStatement(self.document.text[self.value_at : statement.end])
        return rest.plain.startswith(DATE_MARK)

    def is_covered_by(self, marker: _Marker) -> bool:
        statement = marker.statement
        precedes = statement.start <= self.value_at
        if precedes and self.value_at < statement.end:
            return not self._is_new_value(marker)
        if self.document.grids_in(statement.start, statement.end):
            # A column such as "Price until 2019" limits its own cells, and one such as "Status" the whole row.
            is_price = any(quantity.unit == "money" for quantity in statement.quantities)
            return not is_price and self._shares_row(statement)
        if marker.names_document and not marker.is_local:
            return True
        if not marker.introduces and (marker.is_local or self._is_about_itself(marker)):
            return False
        if (marker.introduces and not precedes) or (marker.clause.has("above") and precedes):
            return False
        if marker.subject and not marker.clause.has("pointer") and not marker.introduces:
            context = f"{self.document.title} {self.evidence.heading} {self.evidence.quote}"
            return marker.subject <= set(search_terms(context)) and not (precedes and self._is_replaced(marker))
        return self._is_in_section_of(marker) and not (precedes and self._is_replaced(marker))

    def _is_about_itself(self, marker: _Marker) -> bool:
        """A list item, a sentence with a value of its own and one about "the old rates" say nothing of other text."""
        statement = marker.statement
        has_own_value = marker.notice.kind != "obsolete" and any(
            quantity.unit == "money" for quantity in statement.quantities
        )
        return has_own_value or marker.clause.has("former") or _LIST_ITEM.match(statement.text) is not None

    def _is_new_value(self, marker: _Marker) -> bool:
        """In "Until 2019 it cost 9 euros, and now it costs 12", the notice does not reach 12."""
        before = DocumentStatement(self.document.text[marker.statement.start : self.value_at])
        markers = [earlier for earlier in _markers_of(before) if earlier.notice.kind == marker.notice.kind != "start"]
        return bool(markers) and (before.has("present") or before.has("new_value"))

    def _is_replaced(self, marker: _Marker) -> bool:
        """Return whether a statement between the notice and the value introduces the text that holds now."""
        statement = marker.statement
        opens_document = not DocumentStatement(
            self.document.text[: statement.start].replace(self.document.title, "")
        ).quantities
        if marker.is_label and opens_document and not marker.introduces:
            return False
        between = [
            other for other in statements_of(self.document.text) if statement.end <= other.start <= self.value_at
        ]
        last_day = marker.notice.day
        for other in between:
            if last_day and other.periods:
                if (other.has("current") or other.has("expiry")) and other.periods[-1].last > last_day:
                    return True
            elif other.has("current") and (other is between[-1] or other.is_heading or other.plain.endswith(":")):
                return True
        return False

    def _is_in_section_of(self, marker: _Marker) -> bool:
        """A notice reaches its section and the sections below it. In a section of its own, it reaches the document."""
        statement = marker.statement
        section = self.document.section_at(statement.start)
        if statement.is_heading or section is None:
            return section is None and not statement.is_heading  # `_descriptions` has the headings above the quote
        if not section.heading or f"{self.evidence.heading} > ".startswith(f"{section.heading} > "):
            return True
        others = [other for other in statements_of(self.document.text) if section.start <= other.start < section.end]
        others = [other for other in others if other is not statement and not other.is_heading]
        return not marker.introduces and len(others) <= 1 and not any(other.quantities for other in others)

    def _shares_row(self, statement: DocumentStatement) -> bool:
        for grid in self.document.grids_in(statement.start, statement.end):
            for row in range(grid.height):
                span = grid.row_span(row)
                if span and span[0] <= statement.start < span[1]:
                    return span[0] <= self.value_at < span[1]
        return False
