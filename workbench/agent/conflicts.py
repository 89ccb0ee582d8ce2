"""What other passages hold against the readers' answers, even where no reader picked an answer from them."""

from workbench.agent.amendments import AmendmentSearch
from workbench.agent.arbiter import MIN_CONFIDENCE
from workbench.agent.evidence import Evidence, Finding, format_value
from workbench.agent.statements import DocumentStatement, subject_terms
from workbench.agent.tools.confidence import DISSENT, missing_terms
from workbench.agent.tools.context import Case
from workbench.agent.tools.passages import best_sentence, prose_of
from workbench.retrieval.search import Passage
from workbench.text.sentences import search_terms

# Logits of the cross-encoder. A denial such as "The gym has closed" scores low for a question about its fee.
_RELEVANT = -2.5
_BARELY_RELEVANT = -7.5


def weighed_by_authority(case: Case, question: str, findings: list[Finding], passages: list[Passage]) -> list[Finding]:
    """Let a source with more authority take part only where it speaks to the same question as the other sources.

    A weak finding from such a source is dropped if it is about something else. If the source is about the same thing
    and gives no answer, its sentence is added as a doubt, because it may say that the answer no longer holds.
    """
    answers = [one for one in findings if one.confidence >= MIN_CONFIDENCE]
    if not answers:
        return findings
    best = max(answers, key=lambda one: one.confidence)

    def is_distraction(finding: Finding) -> bool:
        outranks = bool(finding.evidence) and _authority(finding) > _authority(best)
        return outranks and finding.confidence < DISSENT and not set(finding.missing) <= set(best.missing)

    kept = [one for one in findings if not is_distraction(one)]
    highest = max(_authority(one) for one in kept if one.confidence >= MIN_CONFIDENCE)
    for passage in passages:
        if passage.document.authority > highest:
            sentence = best_sentence(question, passage.document.text, *prose_of(passage))
            cited = case.quote(passage.document, *sentence)
            if _is_about_the_same(case, question, cited, best):
                doubt = f"{cited.place} has more authority and speaks to the question, but gives no clear answer"
                kept.append(Finding(cited.quote, cited, {"span": DISSENT}, doubt=doubt))
    return kept


def _authority(finding: Finding) -> float:
    return min(one.authority for one in finding.evidence)


def _is_about_the_same(case: Case, question: str, cited: Evidence, answer: Finding) -> bool:
    """The sentence has to mention all that the answer's does, and the cross-encoder has to find it relevant."""
    text = f"{cited.title}\n{cited.heading}\n{cited.quote}"
    shares_a_term = subject_terms(DocumentStatement(question).plain) & set(search_terms(text))
    if not shares_a_term or not set(missing_terms(case, question, [cited])) <= set(answer.missing):
        return False
    sentence = DocumentStatement(cited.quote)
    if any(sentence.has(name) for name in ("negation", "changed", "status", "free")):
        return case.relevance(question, text) > _BARELY_RELEVANT
    # "Express shipping takes two days" says nothing against a price.
    units = {one.unit for one in DocumentStatement(answer.evidence[-1].quote).quantities}
    if DocumentStatement(format_value(answer.value)).quantities and not any(
        one.unit in units for one in sentence.quantities
    ):
        return False
    return case.relevance(question, text) > _RELEVANT


def amendments_elsewhere(case: Case, question: str, findings: list[Finding], passages: list[Passage]) -> list[Finding]:
    """Return a rival finding for each passage of another document that says that an answer has changed."""
    rivals: dict[tuple[str, int], Finding] = {}
    answers = [one for one in findings if one.confidence >= MIN_CONFIDENCE and not one.doubt]
    for finding in answers:
        evidence = finding.evidence[-1]
        search = AmendmentSearch(question, format_value(finding.value), evidence)
        for passage in passages:
            document = passage.document
            if (document.source, document.row) == (evidence.source, evidence.row):
                continue
            statement = search.in_other_text(document, passage.section.start, passage.section.end)
            # If the readers took a clear answer from that statement, it is a rival already.
            if statement and not any(_quotes(one, statement.text) for one in answers if one.confidence > DISSENT):
                cited = case.quote(document, statement.start, statement.end)
                doubt = f"{cited.place} says that this has changed"
                rival = Finding(cited.quote, cited, {"amendment": finding.confidence}, doubt=doubt)
                rivals.setdefault((cited.place, statement.start), rival)
    return list(rivals.values())


def _quotes(finding: Finding, text: str) -> bool:
    return text in finding.evidence[-1].quote
