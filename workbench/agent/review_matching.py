"""Whether a review of one verdict applies to another verdict.

A review is about one answer to one question from one piece of evidence. Questions are compared by the cache's
decision. That decision refuses whenever it is unsure, which is the safe side for a cache and the unsafe side for an
overturn. So a question that gets the overturned answer from the overturned evidence counts as similar, unless it
clearly asks about something else.
"""

from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

from workbench.agent.answer_keys import answer_keys, may_be_same_answer, one_contains_the_other
from workbench.agent.evidence import Evidence, format_value
from workbench.agent.verdict_record import VerdictRecord
from workbench.cache.decision import Candidate, Decider
from workbench.cache.request import LONGEST_COMPARED
from workbench.config.agent import ALWAYS_KNOWN, ReviewSubject
from workbench.config.cache import CacheSettings
from workbench.errors import ModelError
from workbench.retrieval.documents import content_hash
from workbench.text.normalize import language_of, narrow, normalise, simplified
from workbench.text.sentences import other_terms, search_terms

SubjectMatch = Literal["same", "similar"]

SEARCH_INTENT = "search"
_PROBABLY_IMPLIES = 0.5
_CERTAINLY_IMPLIES = 0.9


def _digest(*parts: object) -> str:
    return content_hash(repr(parts))[:16]


def plain_text(text: str) -> str:
    """Return the text without differences of case, spacing, script variant, a leading article or outer punctuation."""
    words = simplified(narrow(text)).casefold().strip().strip(".,;!。\"'“”").split()
    if len(words) > 1 and words[0] in ("the", "a", "an"):
        words = words[1:]
    return " ".join(words)


def _leading_evidence(verdict: VerdictRecord) -> list[list[Evidence]]:
    """For each fact, the quotes that state its best value."""
    leaders = (fact.candidates[0] for fact in verdict.facts.values() if fact.candidates)
    return [[claim.finding.evidence[-1] for claim in leader.claims] for leader in leaders]


def subject_of(verdict: VerdictRecord) -> ReviewSubject:
    """Describe what a review of this verdict is about. Only the question and the intent's name are readable text.

    A document is identified by its file name and row, so that a review survives moving the sources.
    """
    intent = verdict.intent.name if verdict.intent and verdict.intent.name != SEARCH_INTENT else None
    slots = sorted((name, format_value(value)) for name, value in verdict.known.items() if name not in ALWAYS_KNOWN)
    answer = verdict.answer or verdict.proposal
    if answer is None:
        return ReviewSubject(question=verdict.question, intent=intent, slots=_digest(slots))
    # The values identify an answer that a conclusion words differently in each language.
    values = [format_value(fact.value) for fact in verdict.facts.values()]
    evidence = _leading_evidence(verdict)
    return ReviewSubject(
        question=verdict.question,
        intent=intent,
        slots=_digest(slots),
        answers=sorted(
            {_digest(plain_text(answer)), _digest(*map(plain_text, values)), *answer_keys("; ".join(values))}
        ),
        words=sorted(set(map(_digest, search_terms(answer)))),
        documents=[sorted({_digest(Path(item.source).name, item.row) for item in group}) for group in evidence],
        quotes=[sorted({_digest(plain_text(item.quote), item.row) for item in group}) for group in evidence],
    )


def _shares_evidence(reviewed: list[list[str]], current: list[list[str]]) -> bool:
    """Whether each reviewed fact has a document or quote that the current verdict cites too."""
    cited = {digest for group in current for digest in group}
    return bool(reviewed) and all(not cited.isdisjoint(group) for group in reviewed)


def _exact_answers(subject: ReviewSubject) -> set[str]:
    """Return the digests of the answer as it is written. The other entries of `answers` are its `answer_keys`."""
    return {entry for entry in subject.answers if ":" not in entry}


def evidence_match(reviewed: ReviewSubject, current: ReviewSubject) -> SubjectMatch | None:
    """Compare the answers and their evidence, but not the questions. No model runs.

    "similar" is the same answer from an edited or copied passage, or a longer or shorter span of the same quote.
    It is also an answer from the same document that may be the same value in another spelling.
    """
    if not reviewed.answers or not current.answers:
        return None if reviewed.answers or current.answers else "same"
    same_answer = not _exact_answers(reviewed).isdisjoint(_exact_answers(current))
    # A total that is calculated from the reviewed value has more facts, and is another answer.
    same_fact_count = len(reviewed.documents) == len(current.documents)
    same_value = same_answer or (same_fact_count and may_be_same_answer(reviewed.answers, current.answers))
    if not same_value and not one_contains_the_other(reviewed.words, current.words):
        return None
    same_document = _shares_evidence(reviewed.documents, current.documents)
    same_quote = _shares_evidence(reviewed.quotes, current.quotes)
    # For a rewording, a reader often moves the edge of its span by a word such as "in" or "the".
    if (same_answer or reviewed.words == current.words) and same_document and same_quote:
        return "same"
    return "similar" if same_quote or (same_value and same_document) else None


def subject_match(reviewed: ReviewSubject, current: ReviewSubject, verdict: VerdictRecord) -> SubjectMatch | None:
    """Compare a reviewed subject with `current`, the subject of `verdict`. May load the cache's small models.

    If those models cannot be loaded, questions with the same answer and evidence count as similar.
    """
    evidence = evidence_match(reviewed, current)
    if evidence is None:
        return None
    if reviewed.question is None or current.question is None:
        return "similar"
    if reviewed.intent and reviewed.intent == current.intent:
        if reviewed.slots != current.slots:
            return None
        if current.answers:
            return evidence
    asked = current.question
    try:
        if _is_rewording(asked, reviewed.question):
            return evidence
        if not current.answers:
            return None
        if _imply_each_other(asked, reviewed.question):
            return evidence
        return None if _asks_something_else(asked, reviewed.question, verdict) else "similar"
    except ModelError:
        return "similar" if current.answers else None


@cache
def _decider() -> Decider:
    # The built-in policies say what may be cached, which has no bearing on what a question means.
    return Decider(CacheSettings(builtin_policies=False))


# A question with no answer is compared with every reviewed one, so what depends on one question alone is remembered.
_normalised = lru_cache(maxsize=8192)(normalise)
_language = lru_cache(maxsize=8192)(language_of)


def _comparable(asked: str, reviewed: str) -> bool:
    return _language(asked) == _language(reviewed) and max(len(asked), len(reviewed)) <= LONGEST_COMPARED


def _similarity(asked: str, reviewed: str) -> float:
    embed = _decider().embedders.one
    return float(embed(asked) @ embed(reviewed))


def _is_rewording(asked: str, reviewed: str) -> bool:
    if _normalised(asked) == _normalised(reviewed):
        return True
    if not _comparable(asked, reviewed) or _similarity(asked, reviewed) < _decider().settings.threshold:
        return False
    return _cache_would_hit(asked, reviewed)


@lru_cache(maxsize=4096)
def _cache_would_hit(asked: str, reviewed: str) -> bool:
    embed = _decider().embedders.one
    return _decider().decide(asked, embed(asked), [Candidate(reviewed, embed(reviewed))]).match is not None


@lru_cache(maxsize=4096)
def _entailment(premise: str, hypothesis: str) -> float:
    """The probability that one question implies another. The model reads English only, so other pairs get 0."""
    if not _comparable(premise, hypothesis) or language_of(premise) != "english":
        return 0.0
    return _decider().meaning.verifier.entails(narrow(premise), narrow(hypothesis))


def _imply_each_other(asked: str, reviewed: str) -> bool:
    return _entailment(asked, reviewed) >= _CERTAINLY_IMPLIES and _entailment(reviewed, asked) >= _CERTAINLY_IMPLIES


def _asks_something_else(asked: str, reviewed: str, verdict: VerdictRecord) -> bool:
    """Whether the evidence fits the new question better than the reviewed one, and the two differ in meaning.

    "Express shipping costs 12 euros" is wrong for "overnight shipping", and still right for "express shipping".
    """
    cited = (item for group in _leading_evidence(verdict) for item in group)
    evidence = " ".join(f"{item.title} {item.heading} {item.quote}" for item in cited)
    added = other_terms(asked, reviewed)
    added_without_support = other_terms(asked, f"{reviewed} {evidence}")
    dropped_without_support = other_terms(reviewed, f"{asked} {evidence}")
    fits_better = added > added_without_support or (dropped_without_support and not added_without_support)
    if not fits_better or not _comparable(asked, reviewed):
        return False
    similarity = _similarity(asked, reviewed)
    return similarity < _decider().settings.close and _entailment(asked, reviewed) < _PROBABLY_IMPLIES
