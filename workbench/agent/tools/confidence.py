"""The factors of a reader's confidence: how well a passage fits the question, and whether its answer still holds.

The names of the factors are stored with each finding, and `arbiter.py` explains them to users.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from workbench._core.vectors import cosines
from workbench.agent.evidence import Evidence, Finding, format_value
from workbench.agent.statements import FORMS, WORDS, DocumentStatement, subject_terms
from workbench.agent.tools.context import Case, names_and_numbers
from workbench.agent.tools.counting import miscount
from workbench.agent.tools.passages import Chain, best_sentence, chain_terms, chain_text
from workbench.text.normalize import has_chinese, language_of
from workbench.text.sentences import main_language, occurrences, search_terms, sentences

# The factor for one doubt. It puts a finding under the default threshold, and two doubts make it a guess.
DOUBT_FACTOR = 0.6
_MIN_SIMILARITY = 0.6
_MIN_SIMILARITY_IN_CHINESE = 0.85  # The multilingual model puts all short words close together.
_MAX_CUE_DISTANCE = 20  # The characters between a word such as "now" and the value that it introduces.
_SENTENCE_PENALTY = 2.0  # It is subtracted from the logit of a single sentence.
_RETRACTION = re.compile(
    r"\b(abolished|no longer|discontinued|withdrawn|rejected|cancell?ed|postponed|repealed|superseded|obsolete|outdated"
    r"|used to (be|cost|take)|formerly|proposed|(has|have) (since )?(been )?(moved|changed|replaced|raised|lowered))\b"
    r"|原定|原为|推迟|取消|废止|作废|不再|改为|调整为|拟",
    re.IGNORECASE,
)
_EXCEPTION = re.compile(
    r"\b(except|unless|excluding|but not|other than)\b[^.;,]*|[^，。；]*(免[交收费]|除外|不适用)", re.IGNORECASE
)
_CONDITION = re.compile(
    r"\b(?:by|for|with|without|on|in|from|after|before|via|during|at|under) "
    r"(?:an? |the |my )?(?!terms of)([a-z]{3,})\b(?<!ing)"
)
# A comparison cannot be answered by one span of text.
_COMPARISON = re.compile(
    r"\b(of|between) the(se)? two\b|\bin common\b|\b(connected|related)\W*$"
    r"|^(?=.* or ).*\b(more|less|fewer|first|\w+er than|older|younger|earlier|later|larger|longer|higher)\b",
    re.IGNORECASE,
)


def relevance_factor(logit: float) -> float:
    """Convert a logit to a factor. A logit of zero gives 0.82, so that two such factors together fall under 0.7."""
    return 1 / (1 + math.exp(-logit - 1.5))


def chain_relevance(case: Case, question: str, chain: Chain) -> float:
    """Return the reranker's logit for a chain.

    The reranker overlooks one good sentence in a long passage, so the best sentence counts too, with a penalty.
    """
    logit = case.relevance(question, chain_text(chain))
    if logit > _SENTENCE_PENALTY or len(chain) > 1:
        return logit
    text = chain[0].body
    start, end = best_sentence(question, text)
    return max(logit, case.relevance(question, text[start:end]) - _SENTENCE_PENALTY)


def fit_factors(case: Case, question: str, chain: Chain, logit: float) -> dict[str, float]:
    """Return the factors for how well a chain fits the question, whatever answer a reader finds in it."""
    question_terms = set(search_terms(question))
    passage_terms = chain_terms(chain)
    same_language = main_language(question) == main_language(chain[0].body)
    coverage = min(1.0, 0.55 + 0.7 * len(question_terms & passage_terms) / max(1, len(question_terms)))
    has_all_names = all(_has_name(name, passage_terms) for name in names_and_numbers(question))
    return {
        "relevance": relevance_factor(logit),
        "coverage": coverage if same_language else 1.0,
        "one thing": DOUBT_FACTOR if _COMPARISON.search(question) else 1.0,
        "conditions": DOUBT_FACTOR if same_language and _lacks_a_condition(case, question, chain) else 1.0,
        "names": 1.0 if has_all_names else DOUBT_FACTOR,
    }


def _has_name(name: str, terms: set[str]) -> bool:
    """Look for a name among terms. It may be misspelt by a letter or be an adjective. A number has to be exact."""
    from rapidfuzz import fuzz, process

    if name in terms:
        return True
    return name.isalpha() and process.extractOne(name, terms, scorer=fuzz.ratio, score_cutoff=80) is not None


def _are_alike(case: Case, word: str, other: str) -> bool:
    """Return whether two words are close enough in meaning for one to be a rewording of the other."""
    if language_of(word) != language_of(other):
        return False
    embed = case.index().embedders.one
    similarity = cosines(embed(word)[None], embed(other))[0]
    return bool(similarity >= (_MIN_SIMILARITY_IN_CHINESE if has_chinese(word) else _MIN_SIMILARITY))


def _has_similar_word(case: Case, word: str, passage_words: set[str]) -> bool:
    return any(_are_alike(case, word, other) for other in passage_words)


def _lacks_a_condition(case: Case, question: str, chain: Chain) -> bool:
    """A passage on refunds does not say how long one takes "by cheque" unless it has that word, or one like it."""
    passage_terms = chain_terms(chain)
    lacking = [word for word in _CONDITION.findall(question) if not set(search_terms(word)) <= passage_terms]
    if not lacking:
        return False
    passage_words = set(re.findall("[a-z]{3,}", chain_text(chain).lower()))
    return not all(_has_similar_word(case, word, passage_words) for word in lacking)


def missing_terms(case: Case, question: str, evidence: Sequence[Evidence]) -> tuple[str, ...]:
    """Return the words of a question that the quotes, their headings and their titles do not have in any wording.

    Words that only say what kind of answer is wanted, such as "cost" and "long", are left out. The terms matter only
    between sources of different authority, so none are returned if no source has more authority than another.
    """
    if len({document.authority for document in case.contents.documents}) < 2:
        return ()
    text = " ".join(f"{item.title} {item.heading} {_with_antecedent(item)}" for item in evidence)
    lacking = subject_terms(DocumentStatement(question).plain) - set(search_terms(text))
    spellings = {term: word for word in re.findall("[a-z]+", question.lower()) for term in search_terms(word)}
    passage_words = set(search_terms(text) if has_chinese(text) else re.findall("[a-z]{3,}", text.lower()))
    lacking_words = sorted(spellings.get(term, term) for term in lacking)
    return tuple(word for word in lacking_words if not _has_similar_word(case, word, passage_words))


def _with_antecedent(evidence: Evidence) -> str:
    """Return the quote, after the sentence before it if the quote opens with a pronoun."""
    earlier = list(sentences(evidence.before))
    if earlier and WORDS["pronoun"].match(evidence.quote.lower()):
        return f"{evidence.before[slice(*earlier[-1])]} {evidence.quote}"
    return evidence.quote


def with_context_checks(case: Case, question: str, finding: Finding) -> Finding:
    """Return a model's finding with what the words around its value show: any doubt, and the terms that are missing."""
    evidence = finding.evidence[-1]
    value = format_value(finding.value)
    start, end = next(occurrences(value, evidence.quote), (0, 0))
    factors = dict(finding.factors)
    doubt = None
    if counted := miscount(question, evidence.quote, start, end):
        # A number that counts something else is no rival to the right one, so it is made a guess.
        factors["counts the thing"] = DOUBT_FACTOR * DOUBT_FACTOR
        doubt = f"“{value:.60}” counts {counted}, which is not what the question asks about"
    elif cue := _retraction_cue(question, evidence.quote, start):
        factors["still holds"] = DOUBT_FACTOR
        doubt = f"the sentence that states “{value:.60}” takes it back (“{cue}”)"
    elif _is_excepted(question, evidence.quote):
        factors["still holds"] = DOUBT_FACTOR
        doubt = f"the sentence that states “{value:.60}” makes an exception for this case"
    # Readers read across the columns of a page.
    if evidence.boxes and evidence.quote.count("\t") > 1:
        factors["layout"] = DOUBT_FACTOR
    return replace(finding, factors=factors, doubt=doubt, missing=missing_terms(case, question, finding.evidence))


def _retraction_cue(question: str, quote: str, value_start: int) -> str | None:
    """Return the words with which a sentence takes back a value. In "raised from 9 to 12", that is 9 and not 12."""
    if DocumentStatement(question).has("asks_about_the_past"):
        return None
    cues = [cue for cue in _RETRACTION.finditer(quote) if cue[0].lower() not in question.lower()]
    before = DocumentStatement(quote[:value_start]).plain
    is_new_value = any(len(before) - cue.end() < _MAX_CUE_DISTANCE for cue in FORMS["new_value"].finditer(before))
    if cues and not (is_new_value and cues[-1].end() <= value_start):
        return cues[-1][0]
    value = DocumentStatement(quote[value_start:])
    change = FORMS["new_value"].search(DocumentStatement(quote).plain)
    if change and not is_new_value and change.end() > len(before):
        # In "It was 9 euros and is now 12 euros", a later quantity with the same unit replaces the value.
        units = [quantity.unit for quantity in value.quantities]
        if re.match(r"\W?\d", value.plain) and len(units) > 1 and len({*units} - {""}) == 1:
            return change[0]
    return None


def _is_excepted(question: str, quote: str) -> bool:
    """Return whether the question names something that the quote mentions only as an exception."""
    rule_terms = set(search_terms(_EXCEPTION.sub("", quote)))
    for exception in _EXCEPTION.finditer(quote):
        excepted_terms = set(search_terms(exception[0])) - rule_terms
        if excepted_terms & set(search_terms(question)):
            return True
    return False
