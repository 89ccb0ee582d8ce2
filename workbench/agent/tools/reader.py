"""The tool `read`: extractive question answering. Models only choose a span, which is then verified in its source."""

import math
import re
from dataclasses import replace
from typing import NamedTuple

from workbench._core.concurrency import parallel_map
from workbench.agent.arbiter import MIN_CONFIDENCE
from workbench.agent.conflicts import amendments_elsewhere, weighed_by_authority
from workbench.agent.evidence import Finding, declared_metadata
from workbench.agent.tools.confidence import (
    DOUBT_FACTOR,
    chain_relevance,
    fit_factors,
    relevance_factor,
    with_context_checks,
)
from workbench.agent.tools.context import Case
from workbench.agent.tools.decorator import tool
from workbench.agent.tools.passages import (
    PASSAGE_SEPARATOR,
    Chain,
    build_chains,
    chain_evidence,
    chain_terms,
    chain_text,
    prose_span,
)
from workbench.agent.tools.quantity_reader import read_quantity
from workbench.agent.tools.table_reader import TableReader
from workbench.errors import InputError
from workbench.graph import name_key
from workbench.models.generative_reader import load_generative_reader
from workbench.models.span_reader import span_reader
from workbench.retrieval.loading import triple_of
from workbench.retrieval.search import Passage
from workbench.text.sentences import Range, cuts_a_word, main_language, search_terms, trimmed
from workbench.text.values import dates_in

# These two logits apply to a passage's relevance, and to a reader's lead over "no answer".
_MIN_LOGIT = -2.5  # Below this, no agreement of the models can make up for it.
_SURE_LOGIT = 3.0
_MAJORITY_FACTOR = 0.8
_MODEL_FACTORS = ("relevance", "answerable", "span", "readers agree", "checker agrees", "sentence")
_MAX_QUESTION_LENGTH = 1000
_CHANGES_MEANING = re.compile(r"[^a-z ]|\b(no|not|non|never|and|or|plus|than|least|most|up to|over|under|per|former)\b")
_YES_OR_NO = re.compile(
    r"^\W*(is|are|was|were|do|does|did|can|could|may|must|will|would|should|has|have)\b"
    r"(?!.*\b(or|what|which|who|when|where|how)\b)|吗",
    re.IGNORECASE,
)
_ASKS_FOR_DATE = re.compile(r"\b(when|date)\b", re.IGNORECASE)
_CHECKER_PROMPT = 'Read this and answer the question. If the question is unanswerable, say "unanswerable".\n\n{}\n\n{}'


class _AnswerSpan(NamedTuple):
    """The offsets of an answer in the text of a chain, and the readers' factors of its confidence."""

    start: int
    end: int
    factors: dict[str, float]


@tool(idempotent=True, timeout=60)
def read(case: Case, query: str | None = None) -> list[Finding]:
    """Search, and let independent models choose the words that answer. They have to agree.

    Args:
        query: The question to answer, by default the user's.

    Raises:
        InputError: The question is too long for the models.
    """
    question = query or case.question
    if len(question) > _MAX_QUESTION_LENGTH:
        raise InputError(f"the readers take a question of at most {_MAX_QUESTION_LENGTH:,} characters")
    tables = TableReader(case, question)
    passages = [passage for passage in _retrieve(case, question) if not tables.has_read(passage)]
    chains = [] if _YES_OR_NO.search(question) else build_chains(question, passages)
    logits = parallel_map(lambda chain: chain_relevance(case, question, chain), chains)
    relevant = [(chain, logit) for chain, logit in zip(chains, logits, strict=True) if logit > _MIN_LOGIT]

    findings = []
    for chain, logit in relevant:
        if finding := _read_chain(case, question, chain, logit):
            findings.append(finding)
    findings = _share_model_factors(_drop_vaguer_answers(findings))
    findings = tables.restrict(findings) + tables.findings()
    findings = weighed_by_authority(case, question, findings, passages)
    findings += amendments_elsewhere(case, question, findings, passages)
    if findings or not passages:
        return findings
    # With no answer to propose, a reviewer is still shown the best passage.
    evidence = case.quote(passages[0].document, *prose_span(passages[0]))
    cause = _why_no_answer(case, question, passages[0], is_relevant=bool(relevant))
    return [Finding(evidence.quote, evidence, {"span": 0.0}, doubt=cause)]


def _retrieve(case: Case, question: str) -> list[Passage]:
    """Return the best passages and those that could conflict with them, so that copies cannot crowd out a rival."""
    count = case.settings.retrieval.passages
    ranked = case.search(question, 3 * count)
    best_logit = max((passage.relevance or 0 for passage in ranked), default=0)
    cutoff = max(_SURE_LOGIT, best_logit - _SURE_LOGIT)
    passages = ranked[:count] + [passage for passage in ranked[count:] if (passage.relevance or 0) > cutoff]
    if passages and case.contents.highest_authority > passages[0].document.authority:
        higher_authority = case.filter._replace(above=passages[0].document.authority)
        sections = {id(passage.section) for passage in passages}
        higher = replace(case, filter=higher_authority).search(question, 2)
        passages += [passage for passage in higher if id(passage.section) not in sections]
    return [passage for passage in passages if not triple_of(passage.document)]


def _why_no_answer(case: Case, question: str, passage: Passage, *, is_relevant: bool) -> str:
    name = passage.document.name
    if _YES_OR_NO.search(question):
        return f"the reading models do not answer yes-or-no questions; the closest passage is in {name}"
    if not is_relevant:
        return f"no passage seems to be about this question; the closest is in {name}"
    english = main_language(question) == main_language(passage.body) == "english"
    if english or case.settings.models.multilingual_readers:
        return f"a passage in {name} fits the question, but the reading models found no answer in it"
    return (
        f"a passage in {name} fits the question, but outside English only one clear date or quantity can be read "
        "without a chat model or multilingual_readers"
    )


# Reading one chain.


def _read_chain(case: Case, question: str, chain: Chain, logit: float) -> Finding | None:
    """Return the answer that one chain of passages gives, if it gives one. `logit` is the chain's relevance."""
    factors = fit_factors(case, question, chain, logit)
    prose_spans = [prose_span(passage) for passage in chain]
    text = PASSAGE_SEPARATOR.join(
        passage.document.text[start:end] for passage, (start, end) in zip(chain, prose_spans, strict=True)
    )
    english = main_language(question) == main_language(text) == "english"
    answer = _choose_span(case, question, chain, text, english)
    if answer is None:
        return None
    factors.update(answer.factors)
    start = answer.start
    end = answer.end
    if _ASKS_FOR_DATE.search(question):
        start, end = _whole_date(text, start, end)
    value = " ".join(text[start:end].split())
    only_repeats_question = set(search_terms(value)) <= set(search_terms(question))
    if only_repeats_question and " or " not in question:
        return None

    checker = case.settings.models.checker
    if english and checker and math.prod(factors.values()) > MIN_CONFIDENCE:
        with case.span.child("checker") as span:
            prompt = _CHECKER_PROMPT.format(chain_text(chain), question)
            checker_answer, input_tokens, output_tokens = load_generative_reader(checker).answer(prompt)
            span.attributes.update(output=checker_answer, input_tokens=input_tokens, output_tokens=output_tokens)
        factors["checker agrees"] = 1.0 if _answers_agree(value, checker_answer) else DOUBT_FACTOR

    location = _locate(chain, prose_spans, start, end)
    if location is None:
        return None
    passage, (start, end) = location
    evidence = case.quote(passage.document, start, end, sentence=True)
    finding = Finding(value, chain_evidence(case, question, chain, passage, evidence), factors)
    return with_context_checks(case, question, finding)


def _choose_span(case: Case, question: str, chain: Chain, text: str, english: bool) -> _AnswerSpan | None:
    """Let the span models read the text. If there are none for its language, look for a date or a quantity."""
    models = case.settings.models
    reader_models = models.readers if english else models.multilingual_readers
    if not reader_models:
        quantity = read_quantity(case, question, text, chain_terms(chain))
        return _AnswerSpan(quantity.start, quantity.end, {"sentence": quantity.confidence}) if quantity else None

    with case.span.child("readers", input=[passage.document.name for passage in chain]) as span:
        readers = [span_reader(model) for model in reader_models]
        answers = parallel_map(lambda reader: reader.read(question, text), readers)
        span.attributes["output"] = [text[answer.start : answer.end] if answer else None for answer in answers]
    first, *others = answers
    if first is None or first.lead < _MIN_LOGIT:
        return None
    start, end = trimmed(text, first.start, first.end)
    if all(other and _answers_agree(text[start:end], text[other.start : other.end]) for other in others):
        agreement = 1.0
    elif english and models.checker and first.lead > 2 * _SURE_LOGIT:
        agreement = _MAJORITY_FACTOR  # The checker is a third vote, and two will do if the first reader is sure.
    else:
        agreement = DOUBT_FACTOR
    factors = {
        "answerable": relevance_factor(first.lead),
        "span": min(1.0, 0.3 + first.share),
        "readers agree": agreement,
    }
    return _AnswerSpan(start, end, factors)


def _whole_date(text: str, start: int, end: int) -> Range:
    """Widen a span to the date around it. "May 2014" in "the 8th day of May 2014" is only part of the answer."""
    for day in dates_in(text):
        if day.start <= start and end <= day.end:
            return day.start, day.end
    return start, end


def _locate(chain: Chain, prose_spans: list[Range], start: int, end: int) -> tuple[Passage, Range] | None:
    """Convert a span of the chain's joined text to a span of one document. Return None if it crosses two passages."""
    offset = 0
    for passage, (prose_start, prose_end) in zip(chain, prose_spans, strict=True):
        length = prose_end - prose_start
        if end <= offset + length:
            if start < offset:
                return None
            return passage, (prose_start + start - offset, prose_start + end - offset)
        offset += length + len(PASSAGE_SEPARATOR)
    return None


def _answers_agree(first: str, second: str) -> bool:
    """Return whether one answer contains the other, apart from articles, case and spacing."""

    def compact(answer: str) -> str:
        return "".join(word for word in name_key(answer) if word not in ("the", "a", "an"))

    shorter, longer = sorted((compact(first), compact(second)), key=len)
    return bool(shorter) and shorter in longer


# Comparing the answers of several chains.


def _drop_vaguer_answers(findings: list[Finding]) -> list[Finding]:
    """Drop an answer such as "difficulty" beside "inherent difficulty", unless it has clearly more confidence."""

    def is_replaced_by(finding: Finding, other: Finding) -> bool:
        short = str(finding.value)
        long = str(other.value)
        return (
            short != long
            and short in long
            and declared_metadata(finding.evidence[-1]) == declared_metadata(other.evidence[-1])
            and not _CHANGES_MEANING.search(long.replace(short, ""))
            and not cuts_a_word(long, long.index(short))
            and other.confidence >= finding.confidence - 0.1
        )

    return [finding for finding in findings if not any(is_replaced_by(finding, other) for other in findings)]


def _share_model_factors(findings: list[Finding]) -> list[Finding]:
    """Give the same model factors to sentences that differ only in their answer, since they are equally good answers.

    The other factors, such as whether a passage fits the question and still holds, stay with each finding.
    """
    contexts = [search_terms(finding.evidence[-1].quote.replace(str(finding.value), "")) for finding in findings]
    result = []
    for finding, context in zip(findings, contexts, strict=True):
        best = finding
        if context:
            alike = [other for other, other_context in zip(findings, contexts, strict=True) if other_context == context]
            best = max(alike, key=lambda other: other.confidence)
        shared = {name: best.factors[name] for name in _MODEL_FACTORS if name in best.factors}
        result.append(replace(finding, factors=finding.factors | shared))
    return result
