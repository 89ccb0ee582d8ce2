"""Evidence verification: checks that each quote is in its source and states the value. No reading model takes part."""

import datetime
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from decimal import Decimal

from workbench._core.expressions import evaluate, names_in
from workbench.agent.amendments import AmendmentSearch
from workbench.agent.evidence import (
    CALCULATION,
    Claim,
    Evidence,
    Finding,
    Notice,
    Value,
    declared_metadata,
    format_value,
)
from workbench.agent.injection import instruction_near
from workbench.agent.validity import validity_notices
from workbench.config.agent import EvidenceRequirement, ValueKind
from workbench.errors import InputError
from workbench.graph import name_key
from workbench.retrieval.corpus import CorpusSnapshot
from workbench.retrieval.documents import Document
from workbench.retrieval.permissions import may_read
from workbench.text.numbers import numbers_in
from workbench.text.sentences import cuts_a_word, occurrences
from workbench.text.values import dates_in

# Stored claims are recognised by this exact text, so it is part of the stored format.
UNKNOWN_SOURCE = "it cites a source that is not there, or that this user may not read"
# A rule that looks up a row knows what its columns mean. These tools find rows by search, and do not.
_SEARCHING_TOOLS = ("read", "ask_model", "search")
# Accountants write -4 as (4), so a number in brackets is ambiguous.
_IN_BRACKETS = re.compile(r"\W?\(.*\)")

# Each piece of evidence with its document. A calculation has no document.
_Citations = list[tuple[Evidence, Document | None]]


@dataclass(frozen=True)
class EvidenceVerifier:
    """Checks claims against one snapshot of the sources.

    Attributes:
        principals: The user's name and the names of their groups. It is None for a saved trace that is checked
            without an agent. Permissions are then unknown, and the evidence keeps the metadata that it was saved with.
    """

    contents: CorpusSnapshot
    principals: frozenset[str] | None

    def verify(self, claim: Claim, requirement: EvidenceRequirement) -> Claim:
        """Return the claim with its problem, if it has one, and with the metadata that its sources really have."""
        if claim.problem == UNKNOWN_SOURCE:
            return claim
        finding = claim.finding
        citations = [(evidence, self._document(evidence)) for evidence in finding.evidence]
        if any(document is None and evidence.source != CALCULATION for evidence, document in citations):
            if self.principals is not None:
                # The tool may have bypassed the permissions, so nothing that it returned is kept.
                finding = Finding(None, [], 0)
            return Claim(claim.fact, claim.tool, finding, UNKNOWN_SOURCE)

        problem = _citation_problem(citations) or _value_problem(finding, requirement)
        if self.principals is None:
            # A saved trace is checked without any model. If its sources are unchanged, so is what was found in them.
            problem = problem or claim.problem
        else:
            problem = problem or _injection_problem(citations)
            finding = _with_declared_metadata(finding, citations)
        misplaced = None if problem else _wrong_location(citations)
        return replace(claim, finding=finding, problem=problem, misplaced=misplaced)

    def with_notices(self, claim: Claim, question: str) -> Claim:
        """Return a checked claim with the notices by which its sources mark it as obsolete, expired or amended."""
        if claim.problem:
            return claim
        notices = []
        for evidence in claim.finding.evidence:
            document = self._document(evidence)
            if document is None or (document.fields and claim.tool not in _SEARCHING_TOOLS):
                continue
            states_value = evidence is claim.finding.evidence[-1]
            value = format_value(claim.finding.value) if states_value else ""
            start = evidence.start or 0
            value_start, _ = next(occurrences(value, document.text, start, evidence.end), (start, start))
            notices += validity_notices(question, document, evidence, value_start)
            if states_value and (amendment := AmendmentSearch(question, value, evidence).in_own_document(document)):
                notices.append(Notice("amendment", " ".join(amendment.text.split())))
        return replace(claim, notices=tuple(notices))

    def _document(self, evidence: Evidence) -> Document | None:
        """Return the cited document, or None for a calculation and for a source that the user cannot read."""
        if evidence.source == CALCULATION:
            return None
        try:
            documents = self.contents.current(evidence.source, evidence.table, evidence.row)
        except Exception:  # A table that is gone, or a user's function that fails, is a missing source.
            return None
        if self.principals is not None:
            documents = [document for document in documents if may_read(document.permission, self.principals)]
        for document in documents:
            if document.hash == evidence.hash:
                return document
        return documents[0] if documents else None


def parse_value(value: Value, kind: ValueKind | None) -> Value:
    """Convert a value to a kind. Text becomes the one number or date that it states.

    Raises:
        InputError: The text states none or several, or the value is of another kind.
    """
    if kind is None:
        return value
    if kind == "text":
        return format_value(value)
    if isinstance(value, str):
        matches = dates_in(value) if kind == "date" else numbers_in(value)
        stated = {match.value for match in matches}
        if len(stated) == 1 and not _IN_BRACKETS.fullmatch(value):
            return stated.pop()
    elif isinstance(value, datetime.date if kind == "date" else Decimal):
        return value
    raise InputError(f"“{format_value(value):.60}” is not one clear {kind}")


def spellings(value: Value, requirement: EvidenceRequirement) -> list[str]:
    """Return the name that the rules prefer for a value, followed by its aliases."""
    text = format_value(value)
    key = name_key(text)
    for preferred, aliases in requirement.aliases.items():
        names = [preferred, *aliases]
        if key in map(name_key, names):
            return names
    return [text]


def same_clause(first: str, second: str) -> bool:
    """Return whether two clause numbers are equal, or one is part of the other, as 12.3 is part of 12."""
    return f"{first}.".startswith(f"{second}.") or f"{second}.".startswith(f"{first}.")


def has_stale_inputs(evidence: Evidence, known: Mapping[str, Value]) -> bool:
    """Return whether a calculation started from other values than the question's slots and the resolved facts."""
    return any(name not in known or known[name] != value for name, value in evidence.inputs.items())


def _with_declared_metadata(finding: Finding, citations: _Citations) -> Finding:
    """Overwrite the date, authority and role in the evidence, so that a tool cannot invent them."""
    cited = tuple(
        replace(evidence, **declared_metadata(document)) if document else evidence for evidence, document in citations
    )
    return replace(finding, evidence=cited)


def _citation_problem(citations: _Citations) -> str | None:
    for evidence, document in citations:
        if document is None:
            if not names_in(evidence.quote) <= evidence.inputs.keys():
                return "the calculation lacks an input"
        elif problem := _quote_problem(evidence, document):
            return problem
    return None


def _quote_problem(evidence: Evidence, document: Document) -> str | None:
    if evidence.hash != document.hash:
        return f"{document.name} has changed since it was quoted"
    start = evidence.start
    end = evidence.end
    if start is None or end is None or not 0 <= start < end or document.text[start:end] != evidence.quote:
        return f"the quote is not in {document.name}"
    if cuts_a_word(document.text, start) or cuts_a_word(document.text, end):
        return "the quote starts or ends inside a word or number"
    if uncertainty := document.uncertainty_in(start, end):
        return f"the layout of {document.name} is uncertain: {uncertainty}"
    return None


def _injection_problem(citations: _Citations) -> str | None:
    for evidence, document in citations:
        if document and (words := instruction_near(document.text, evidence.start or 0, evidence.end or 0)):
            return f"{document.name} holds an instruction to a model (“{words:.60}”)"
    return None


def _value_problem(finding: Finding, requirement: EvidenceRequirement) -> str | None:
    """Return why the last piece of evidence does not give the finding's value, or None if it does."""
    if finding.broke:
        entity, relation = finding.broke
        return f"no source gives the {relation} of {entity}"
    if not finding.evidence:
        return "it gives no evidence"
    if not format_value(finding.value).strip():
        return "it gives no value"
    evidence = finding.evidence[-1]
    try:
        if evidence.source == CALCULATION:
            result = evaluate(evidence.quote, evidence.inputs)
            return None if result == finding.value else "the calculation gives another value"
        parse_value(finding.value, requirement.kind)
    except InputError as error:
        return str(error)
    if not _quote_states(evidence.quote, finding.value, requirement):
        return f"the quote does not state “{format_value(finding.value):.60}”"
    return None


def _quote_states(quote: str, value: Value, requirement: EvidenceRequirement) -> bool:
    if isinstance(value, Decimal):
        return any(number.value == value for number in numbers_in(quote))
    if isinstance(value, datetime.date):
        return any(day.value == value for day in dates_in(quote))
    return any(next(occurrences(name, quote), None) for name in spellings(value, requirement))


def _wrong_location(citations: _Citations) -> str | None:
    """Return how a source contradicts the page or the clause that the evidence names, or None."""
    for evidence, document in citations:
        if document is None:
            continue
        start = evidence.start or 0
        end = evidence.end or 0
        pages = [box.page for box in document.boxes(start, end)]
        if pages and evidence.page not in pages:
            return f"it names page {evidence.page}, and the quote is on page {pages[0]}"
        offsets = ((start + end) // 2, start, end - 1)
        clauses = [clause for clause in map(document.clause_at, offsets) if clause]
        if evidence.clause and not any(same_clause(evidence.clause, clause) for clause in clauses):
            actual = f"clause {clauses[0]}" if clauses else "none"
            return f"it names clause {evidence.clause}, and the quote is in {actual}"
    return None
