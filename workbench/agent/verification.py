"""Checking a finding against its source. No reader takes part."""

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
from workbench.retrieval.metadata import may_read
from workbench.text.sentences import cuts_a_word, occurrences
from workbench.text.values import dates_in, numbers_in

UNKNOWN_SOURCE = "it cites a source that is not there, or that this user may not read"
# A rule that looks up a row knows what its columns mean. These tools find rows by search, and do not.
_SEARCHING_TOOLS = ("read", "ask_model", "search")


def parse_value(value: Value, kind: ValueKind | None) -> Value:
    """Text as the one number or date that it states. Raises `InputError` if it states none or several."""
    if kind is None or kind == "text":
        return format_value(value) if kind else value
    if isinstance(value, str):
        stated = {found.value for found in (dates_in(value) if kind == "date" else numbers_in(value))}
        if len(stated) == 1 and not re.fullmatch(r"\W?\(.*\)", value):  # accountants write -4 as (4)
            return stated.pop()
    elif isinstance(value, datetime.date if kind == "date" else Decimal):
        return value
    raise InputError(f"“{format_value(value):.60}” is not one clear {kind}")


def spellings(value: Value, need: EvidenceRequirement) -> list[str]:
    """The name that the rules prefer for a value, then its other names."""
    groups = ([name, *others] for name, others in need.aliases.items())
    key = name_key(format_value(value))
    return next((group for group in groups if key in map(name_key, group)), [format_value(value)])


def same_clause(one: str, other: str) -> bool:
    """Clause 12.3 is part of clause 12."""
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def _states(quote: str, value: Value, need: EvidenceRequirement) -> bool:
    if isinstance(value, Decimal):
        return any(found.value == value for found in numbers_in(quote))
    if isinstance(value, datetime.date):
        return any(found.value == value for found in dates_in(quote))
    return any(next(occurrences(name, quote), None) for name in spellings(value, need))


@dataclass(frozen=True)
class EvidenceVerifier:
    """`names` are the user's and their groups'. With None, as for a saved trace, nothing is known of permissions or
    declarations, and the evidence keeps those that it was saved with."""

    contents: CorpusSnapshot
    names: frozenset[str] | None

    def checked(self, claim: Claim, need: EvidenceRequirement) -> Claim:
        """The claim with its problem if it has one, and with what its sources really declare."""
        finding = claim.finding
        if claim.problem == UNKNOWN_SOURCE:
            return claim
        documents = [None if one.source == CALCULATION else self._document(one) for one in finding.evidence]
        pairs = list(zip(finding.evidence, documents, strict=True))
        if any(document is None and one.source != CALCULATION for one, document in pairs):
            # The tool may have gone round the permissions, so nothing that it said is kept.
            hidden = self.names is not None
            return Claim(claim.fact, claim.tool, Finding(None, [], 0) if hidden else finding, UNKNOWN_SOURCE)
        if self.names is not None:
            cited = [replace(one, **declared_metadata(document)) if document else one for one, document in pairs]
            finding = replace(finding, evidence=tuple(cited))
        problems = (_fault(one, document) if document else _miscalculated(one) for one, document in pairs)
        problem = next(filter(None, problems), None) or _unsupported(finding, need)
        if self.names is None:
            # A saved trace is checked without any model. If its sources are unchanged, so is what was found in them.
            problem = problem or claim.problem
        else:
            problem = problem or next(filter(None, (_injected(one, source) for one, source in pairs if source)), None)
        places = (_misplaced(one, document) for one, document in pairs if document and not problem)
        return replace(claim, finding=finding, problem=problem, misplaced=next(filter(None, places), None))

    def with_notices(self, claim: Claim, question: str) -> Claim:
        """Return a checked claim with the notices by which its sources mark it as obsolete, expired or amended."""
        if claim.problem:
            return claim
        notices = []
        for evidence in claim.finding.evidence:
            document = None if evidence.source == CALCULATION else self._document(evidence)
            if document is None or (document.fields and claim.tool not in _SEARCHING_TOOLS):
                continue
            states_value = evidence is claim.finding.evidence[-1]
            value = format_value(claim.finding.value) if states_value else ""
            start = evidence.start or 0
            value_at, _ = next(occurrences(value, document.text, start, evidence.end), (start, start))
            notices += validity_notices(question, document, evidence, value_at)
            if states_value and (amendment := AmendmentSearch(question, value, evidence).in_own_document(document)):
                notices.append(Notice("amendment", " ".join(amendment.text.split())))
        return replace(claim, notices=tuple(notices))

    def _document(self, evidence: Evidence) -> Document | None:
        try:
            found = self.contents.current(evidence.source, evidence.table, evidence.row)
        except Exception:  # a table that is gone, or a user's function that fails, is a source that is not there
            return None
        readable = [one for one in found if self.names is None or may_read(one.permission, self.names)]
        return next((one for one in readable if one.hash == evidence.hash), readable[0] if readable else None)


def _fault(evidence: Evidence, document: Document) -> str | None:
    start, end, text = evidence.start, evidence.end, document.text
    if evidence.hash != document.hash:
        return f"{document.name} has changed since it was quoted"
    if start is None or end is None or not 0 <= start < end or text[start:end] != evidence.quote:
        return f"the quote is not in {document.name}"
    if cuts_a_word(text, start) or cuts_a_word(text, end):
        return "the quote starts or ends inside a word or number"
    if doubt := document.uncertainty_in(start, end):
        return f"the layout of {document.name} is uncertain: {doubt}"
    return None


def _injected(evidence: Evidence, document: Document) -> str | None:
    if words := instruction_near(document.text, evidence.start or 0, evidence.end or 0):
        return f"{document.name} holds an instruction to a model (“{words:.60}”)"
    return None


def _miscalculated(evidence: Evidence) -> str | None:
    return None if names_in(evidence.quote) <= evidence.inputs.keys() else "the calculation lacks an input"


def _unsupported(finding: Finding, need: EvidenceRequirement) -> str | None:
    if finding.broke:
        return "no source gives the {1} of {0}".format(*finding.broke)
    if not finding.evidence or not format_value(finding.value).strip():
        return "it gives no evidence" if not finding.evidence else "it gives no value"
    last = finding.evidence[-1]
    try:
        if last.source == CALCULATION:
            return None if evaluate(last.quote, last.inputs) == finding.value else "the calculation gives another value"
        parse_value(finding.value, need.kind)
    except InputError as error:
        return str(error)
    return (
        None
        if _states(last.quote, finding.value, need)
        else f"the quote does not state “{format_value(finding.value):.60}”"
    )


def _misplaced(evidence: Evidence, document: Document) -> str | None:
    start, end = evidence.start or 0, evidence.end or 0
    pages = [box.page for box in document.boxes(start, end)]
    if pages and evidence.page not in pages:
        return f"it names page {evidence.page}, and the quote is on page {pages[0]}"
    clauses = [clause for clause in map(document.clause_at, (start + (end - start) // 2, start, end - 1)) if clause]
    if evidence.clause and not any(same_clause(evidence.clause, clause) for clause in clauses):
        return f"it names clause {evidence.clause}, and the quote is in {f'clause {clauses[0]}' if clauses else 'none'}"
    return None


def stale_inputs(evidence: Evidence, known: Mapping[str, Value]) -> bool:
    """Whether a calculation started from anything but the question's slots and the facts as they were settled."""
    return any(name not in known or known[name] != value for name, value in evidence.inputs.items())
