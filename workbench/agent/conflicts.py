"""Finds passages that contradict the readers' answers, even where no reader chose an answer from them."""

from workbench.agent.amendments import AmendmentSearch
from workbench.agent.arbiter import MIN_CONFIDENCE
from workbench.agent.evidence import Evidence, Finding, format_value
from workbench.agent.statements import DocumentStatement, subject_terms
from workbench.agent.tools.confidence import DOUBT_FACTOR, missing_terms
from workbench.agent.tools.context import Case
from workbench.agent.tools.passages import best_sentence, prose_span
from workbench.retrieval.search import Passage
from workbench.text.sentences import search_terms

# These are logits of the reranker. A denial such as "The gym has closed" scores low for a question about its fee.
_RELEVANT = -2.5
_BARELY_RELEVANT = -7.5


def weighed_by_authority(case: Case, question: str, findings: list[Finding], passages: list[Passage]) -> list[Finding]:
    """Let a source with more authority take part only where it is about the same question as the other sources.

    A weak finding from such a source is dropped if it is about something else. If the source is about the same thing
    and gives no answer, its sentence is added as a doubt, because it may say that the answer no longer holds.
    """
    answers = [finding for finding in findings if finding.confidence >= MIN_CONFIDENCE]
    if not answers:
        return findings
    best = max(answers, key=lambda finding: finding.confidence)

    def is_distraction(finding: Finding) -> bool:
        outranks = bool(finding.evidence) and _authority(finding) > _authority(best)
        return outranks and finding.confidence < DOUBT_FACTOR and not set(finding.missing) <= set(best.missing)

    kept = [finding for finding in findings if not is_distraction(finding)]
    highest = max(_authority(finding) for finding in kept if finding.confidence >= MIN_CONFIDENCE)
    for passage in passages:
        if passage.document.authority > highest:
            sentence = best_sentence(question, passage.document.text, *prose_span(passage))
            cited = case.quote(passage.document, *sentence)
            if _is_about_the_same(case, question, cited, best):
                doubt = f"{cited.place} has more authority and is about this question, but gives no clear answer"
                kept.append(Finding(cited.quote, cited, {"span": DOUBT_FACTOR}, doubt=doubt))
    return kept


def _authority(finding: Finding) -> float:
    return min(evidence.authority for evidence in finding.evidence)


def _is_about_the_same(case: Case, question: str, cited: Evidence, answer: Finding) -> bool:
    """The sentence has to mention all that the answer's does, and the reranker has to find it relevant."""
    text = f"{cited.title}\n{cited.heading}\n{cited.quote}"
    shares_a_term = subject_terms(DocumentStatement(question).plain) & set(search_terms(text))
    if not shares_a_term or not set(missing_terms(case, question, [cited])) <= set(answer.missing):
        return False
    sentence = DocumentStatement(cited.quote)
    if any(sentence.has(name) for name in ("negation", "changed", "status", "free")):
        return case.relevance(question, text) > _BARELY_RELEVANT
    # "Express shipping takes two days" says nothing against a price.
    units = {quantity.unit for quantity in DocumentStatement(answer.evidence[-1].quote).quantities}
    answer_is_quantity = bool(DocumentStatement(format_value(answer.value)).quantities)
    if answer_is_quantity and not any(quantity.unit in units for quantity in sentence.quantities):
        return False
    return case.relevance(question, text) > _RELEVANT


def amendments_elsewhere(case: Case, question: str, findings: list[Finding], passages: list[Passage]) -> list[Finding]:
    """Return a rival finding for each passage of another document that says that an answer has changed."""
    rivals: dict[tuple[str, int], Finding] = {}
    answers = [finding for finding in findings if finding.confidence >= MIN_CONFIDENCE and not finding.doubt]
    for finding in answers:
        evidence = finding.evidence[-1]
        search = AmendmentSearch(question, format_value(finding.value), evidence)
        for passage in passages:
            document = passage.document
            if (document.source, document.row) == (evidence.source, evidence.row):
                continue
            statement = search.in_other_text(document, passage.section.start, passage.section.end)
            if statement is None:
                continue
            # If the readers took a clear answer from that statement, it is a rival already.
            if any(_quotes(answer, statement.text) for answer in answers if answer.confidence > DOUBT_FACTOR):
                continue
            cited = case.quote(document, statement.start, statement.end)
            doubt = f"{cited.place} says that this has changed"
            rival = Finding(cited.quote, cited, {"amendment": finding.confidence}, doubt=doubt)
            rivals.setdefault((cited.place, statement.start), rival)
    return list(rivals.values())


def _quotes(finding: Finding, text: str) -> bool:
    return text in finding.evidence[-1].quote
