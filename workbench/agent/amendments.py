"""Finding the statement that changes a quoted value, such as "Update: this is now 12 euros"."""

import re
from dataclasses import dataclass
from functools import cached_property, lru_cache

from workbench.agent.evidence import Evidence
from workbench.agent.statements import FORMS, WORDS, DocumentStatement, StatedQuantity, statements_of, subject_terms
from workbench.agent.validity import is_about_the_text
from workbench.retrieval.documents import Document
from workbench.text.normalize import has_chinese
from workbench.text.numbers import numbers_in
from workbench.text.sentences import search_terms

# A change counts if it is reported as done: "has been raised" does, and "may be raised" or "increases the fee" do not.
_DONE = re.compile(r"\b(is|are|was|were|has|have|we|since|no longer)\b|'ve\b|[\u4e00-\u9fff]|\b(to|by) [$€£]?\d")
_LEAD_IN = re.compile(r"^[^:]{0,40}: ?|^[^,]{0,40}?\ue0da[^,]{0,4}, ?")
_INTRODUCTION = re.compile(r"[^\n.。:：]\n\n|[:：]\n")  # a line that opens another list
_LONGEST_STATEMENT = 300
_SHORTEST_ROOT = 4


@lru_cache(maxsize=1024)
def _announces(headings: str) -> bool:
    """Return whether the innermost heading is one such as "Update" or "Corrections"."""
    return DocumentStatement(headings.rpartition(" > ")[2]).has("announcement")


def discontinued_things(statement: DocumentStatement) -> list[set[str]]:
    """Return the search terms of each thing that a statement reports as ended, as in "We no longer rent bikes"."""
    if not statement.has("ended") or statement.has("free"):
        return []
    things = []
    for clause in FORMS["clause_break"].split(statement.plain):
        rest, count = WORDS["ended"].subn(" ", clause)
        if count and not WORDS["hypothetical"].search(rest) and not any(numbers_in(rest)):
            things.append(subject_terms(WORDS["offering"].sub(" ", rest)))
    return [terms for terms in things if terms]


def _has_related(term: str, others: set[str]) -> bool:
    """Return whether one of the other terms has the same root, as "rent" and "rental" or 租赁 and 租金 do."""
    if has_chinese(term):
        # A shared last character names only a class of things, as in 汽车 and 自行车.
        return any(term[0] in other or other[0] in term for other in others)
    roots = (min(term, other) for other in others if term.startswith(other) or other.startswith(term))
    return term in others or any(len(root) >= _SHORTEST_ROOT for root in roots)


@dataclass(frozen=True)
class AmendmentSearch:
    """Looks for statements that change one answer.

    Args:
        question: The question.
        value: The answer as text.
        evidence: The quote that states the answer.
    """

    question: str
    value: str
    evidence: Evidence

    def in_own_document(self, document: Document) -> DocumentStatement | None:
        """Return the first statement of the quote's own document that changes the answer, or None."""
        start = self.evidence.start or 0
        end = self.evidence.end or 0
        for statement in statements_of(document.text):
            if statement.end > start and statement.start < end:
                continue
            if not self._may_concern(statement) or document.grids_in(statement.start, statement.end):
                continue
            if self._ends_subject(statement):
                return statement
            section = document.section_at(statement.start)
            announced = statement.has("announcement") or (section is not None and _announces(section.heading))
            if self._is_background(statement, announced):
                continue
            if self._changes(statement, announced):
                if self._names_subject(statement) or self._refers_back(statement, document, announced):
                    return statement
            elif self._contradicts(statement, document):
                return statement
        return None

    def in_other_text(self, document: Document, start: int, end: int) -> DocumentStatement | None:
        """Return the first statement in a span of another document that names the subject and changes the answer."""
        for statement in statements_of(document.text):
            if not (start <= statement.start < end and self._may_concern(statement)):
                continue
            if self._ends_subject(statement):
                return statement
            if self._changes(statement, statement.has("announcement")) and self._names_subject(statement):
                return statement
        return None

    @cached_property
    def _answer(self) -> DocumentStatement:
        return DocumentStatement(self.value)

    @cached_property
    def _quote(self) -> DocumentStatement:
        return DocumentStatement(self.evidence.quote)

    @cached_property
    def _asks_about_the_past(self) -> bool:
        return DocumentStatement(self.question).has("asks_about_the_past")

    @cached_property
    def _known_terms(self) -> set[str]:
        evidence = self.evidence
        return set(search_terms(f"{self.question} {evidence.title} {evidence.heading} {evidence.quote}"))

    @cached_property
    def _key_terms(self) -> set[str]:
        """The terms that the question shares with the quote, or else with the headings above it."""
        evidence = self.evidence
        asked = subject_terms(DocumentStatement(self.question).plain)
        in_quote = asked & set(search_terms(evidence.quote))
        return in_quote or asked & set(search_terms(f"{evidence.title} {evidence.heading}"))

    def _may_concern(self, statement: DocumentStatement) -> bool:
        """What was true in the past is changed only by a correction."""
        if len(statement.text) > _LONGEST_STATEMENT or statement.is_heading or statement.plain.endswith("?"):
            return False
        if len(statement.plain.split()) == 1 and statement.plain.isascii():
            return False  # the number or the title of a clause
        return statement.has("correction") or not self._asks_about_the_past

    def _is_background(self, statement: DocumentStatement, announced: bool) -> bool:
        """Return whether the statement only tells what came before, as prose does ahead of the result."""
        is_figure = bool(self._answer.quantities or self._answer.periods)
        claims_to_be_newer = announced or any(map(statement.has, ("current", "correction", "below")))
        return statement.start < (self.evidence.start or 0) and not (is_figure or claims_to_be_newer)

    def _other_quantities(self, statement: DocumentStatement, *, bare: bool = True) -> set[StatedQuantity]:
        """Return the statement's quantities that could replace the answer: they have its unit, and another number."""
        answer_quantities = self._answer.quantities
        if not answer_quantities:
            return set()
        quoted = {
            quantity
            for quantity in self._quote.quantities
            if quantity.number in {stated.number for stated in answer_quantities}
        }
        units = {quantity.unit for quantity in answer_quantities | quoted} - {""}
        if bare or not units:
            units.add("")
        numbers = {quantity.number for quantity in answer_quantities}
        return {
            quantity for quantity in statement.quantities if quantity.unit in units and quantity.number not in numbers
        }

    def _states_other_value(self, statement: DocumentStatement) -> bool:
        if self._answer.periods:
            return bool(set(statement.periods) - set(self._answer.periods))
        is_price = any(quantity.unit == "money" for quantity in self._answer.quantities)
        return bool(self._other_quantities(statement)) or (is_price and statement.has("free"))

    def _changes(self, statement: DocumentStatement, announced: bool) -> bool:
        """Return whether the statement would change the answer, if both are about the same thing."""
        plain = statement.plain
        reports_change = statement.has("changed") or statement.has("predicate")
        reports_change = reports_change and (announced or _DONE.search(plain) is not None)
        reports_change = reports_change or (statement.has("correction") and not statement.has("announcement"))
        # The date in "as of 1 May" says when a statement starts to hold. It does not replace another date.
        is_current = announced or statement.has("present" if self._answer.periods else "current")
        if not (reports_change or is_current) or self._confirms(statement) or is_about_the_text(statement):
            return False
        if not (announced or statement.has("current")) and statement.has("hypothetical"):
            return False
        if self._states_other_value(statement):
            return True
        if not announced and statement.has("hypothetical"):
            return False
        if any(quantity.unit for quantity in statement.quantities - self._answer.quantities if quantity.unit != "%"):
            return False  # it changes a quantity of another kind
        is_figure = bool(self._answer.quantities or self._answer.periods)
        # "Ann Lee is now on leave" says more about the answer. It does not give another one.
        is_about_the_answer = not announced and plain.startswith(self._answer.plain)
        return reports_change or not (is_figure or is_about_the_answer)

    def _confirms(self, statement: DocumentStatement) -> bool:
        """Return whether the statement gives the answer as the value that holds now."""
        marks = list(FORMS["new_value"].finditer(statement.plain))
        if not marks and (statement.has("changed") or statement.has("status")):
            return False
        new_part = statement.plain[marks[-1].end() if marks else 0 :]
        new_part = re.split(r"\b(?:not|instead of|rather than|up from|down from|from)\b|而?不是|而非", new_part)[0]
        if self._answer.periods:
            return self._answer.periods[0] in statement.periods[-1:]
        if self._answer.quantities:
            return {quantity.number for quantity in self._answer.quantities} <= {
                number.value for number in numbers_in(new_part)
            }
        return set(search_terms(self.value)) <= set(search_terms(new_part))

    def _subject_of(self, statement: DocumentStatement) -> set[str]:
        """Return the subject terms that stand before the new value, or before the verb that reports the change."""
        plain = statement.plain
        if statement.has("announcement") or statement.has("start"):
            plain = _LEAD_IN.sub("", plain)
        ends = [found.end() for found in FORMS["new_value"].finditer(plain) if found.start()]
        ends += [found.end() for found in FORMS["predicate"].finditer(plain)]
        ends += [found.start for found in numbers_in(plain)]
        return subject_terms(plain[: min(ends, default=len(plain))])

    def _names_subject(self, statement: DocumentStatement) -> bool:
        key_terms = self._key_terms
        if not key_terms:
            return False
        subject = self._subject_of(statement)
        if subject & key_terms and subject <= self._known_terms:
            return True
        is_explicit = statement.has("announcement") or self._states_other_value(statement) or len(key_terms) > 1
        return is_explicit and key_terms <= set(search_terms(statement.text))

    def _ends_subject(self, statement: DocumentStatement) -> bool:
        """Return whether the statement discontinues the subject of the quote, and not something narrower or related."""
        for thing in discontinued_things(statement):
            subject = self._key_terms & self._subject_of(self._quote) or self._key_terms
            named = [term for term in subject if _has_related(term, thing)]
            names_subject = bool(named) and len(named) >= min(2, len(subject))
            if names_subject and all(_has_related(term, self._known_terms) for term in thing):
                return True
        return False

    def _refers_back(self, statement: DocumentStatement, document: Document, announced: bool) -> bool:
        """Return whether a statement that does not name the subject is about the quote, judging by its position."""
        subject = self._subject_of(statement)
        is_figure = self._states_other_value(statement)
        if not subject and statement.has("everything"):
            return bool(self._answer.quantities)
        if not subject and statement.has("below"):
            return statement.start < (self.evidence.start or 0) and not statement.has("hypothetical")
        points_back = FORMS["refers_back"].search(_LEAD_IN.sub("", statement.plain)) is not None
        if subject - self._known_terms and not points_back:
            # Words that the document has nowhere else may reword the subject, or be the new value itself.
            elsewhere = set(search_terms(document.text[: statement.start] + document.text[statement.end :]))
            replaces_name = not self._answer.quantities and statement.has("changed")
            if subject & elsewhere or not (
                announced and (replaces_name or self._other_quantities(statement, bare=False))
            ):
                return False
        return self._follows(statement, document, far=announced or is_figure)

    def _follows(self, statement: DocumentStatement, document: Document, *, far: bool) -> bool:
        """Return whether the statement is the next one. With `far`, only a later value of the same kind intervenes."""
        end = self.evidence.end or 0
        if statement.start < end:
            return False
        between = [other for other in statements_of(document.text) if end <= other.start < statement.start]
        between = [other for other in between if not other.has("announcement")]
        if not between or not far:
            return not between
        paragraph_end = f"{document.text}\n\n".find("\n\n", end)
        later = [other for other in between if other.start > paragraph_end]
        if not self._states_other_value(statement):
            return not later
        return not any(other.is_heading or self._other_quantities(other, bare=False) for other in later)

    def _contradicts(self, statement: DocumentStatement, document: Document) -> bool:
        """Return whether the statement gives another quantity for the same thing, with no word that announces it."""
        others = self._other_quantities(statement, bare=False)
        if not others or len(statement.quantities) > 1 or statement.has("past") or statement.periods:
            return False
        terms = subject_terms(statement.plain) - {quantity.unit for quantity in others}
        if not terms:
            is_sentence = statement.plain.endswith((".", "!"))
            return is_sentence and self._follows(statement, document, far=False)
        section = document.section_at(statement.start)
        same_section = (section.heading if section else "") == self.evidence.heading
        quote = self._quote
        same_words = terms == subject_terms(quote.plain) - {quantity.unit for quantity in others}
        first, second = sorted((statement.start, self.evidence.start or 0))
        same_list = not _INTRODUCTION.search(document.text, first, second)
        return same_section and same_list and same_words and len(quote.quantities) == 1 and not quote.has("current")
