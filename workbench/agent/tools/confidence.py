"""How well passages fit a question, as factors of a confidence."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace

from workbench._core.vectors import cosines
from workbench.agent.evidence import Evidence, Finding, format_value
from workbench.agent.statements import FORMS, WORDS, DocumentStatement, subject_terms
from workbench.agent.tools.context import Case, names_and_numbers
from workbench.agent.tools.counting import miscount
from workbench.agent.tools.passages import Chain, best_sentence, terms_of, text_of
from workbench.text.normalize import has_chinese, language_of
from workbench.text.sentences import main_language, occurrences, search_terms, sentences

# One doubt puts a finding under the default threshold. Two make it a guess.
DISSENT = 0.6
_ALIKE = 0.6
_ALIKE_IN_CHINESE = 0.85  # the multilingual model puts all short words close together
_NEAR = 20  # characters between "now" and the value that it introduces
_DISCOUNT = 2.0
_TAKEN_BACK = re.compile(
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
# No span can weigh two things against each other.
_COMPARING = re.compile(
    r"\b(of|between) the(se)? two\b|\bin common\b|\b(connected|related)\W*$"
    r"|^(?=.* or ).*\b(more|less|fewer|first|\w+er than|older|younger|earlier|later|larger|longer|higher)\b",
    re.IGNORECASE,
)


def relevance_factor(logit: float) -> float:
    """0.82 at a logit of zero, so that two factors that are both on the edge fall under 0.7."""
    return 1 / (1 + math.exp(-logit - 1.5))


def relevance_of(case: Case, question: str, chain: Chain) -> float:
    """The cross-encoder overlooks one good sentence in a long passage, so its best sentence counts too, for less."""
    whole, text = case.relevance(question, text_of(chain)), chain[0].body
    if whole > _DISCOUNT or len(chain) > 1:
        return whole
    best = text[slice(*best_sentence(question, text))]
    return max(whole, case.relevance(question, best) - _DISCOUNT)


def fit_of(case: Case, question: str, chain: Chain, logit: float) -> dict[str, float]:
    """How well the passages fit the question, whatever a reader makes of them."""
    asked, has = set(search_terms(question)), terms_of(chain)
    same_language = main_language(question) == main_language(chain[0].body)
    return {
        "relevance": relevance_factor(logit),
        "coverage": min(1.0, 0.55 + 0.7 * len(asked & has) / max(1, len(asked))) if same_language else 1.0,
        "one thing": DISSENT if _COMPARING.search(question) else 1.0,
        "conditions": DISSENT if same_language and _lacks_a_condition(case, question, chain) else 1.0,
        "names": 1.0 if all(_found(name, has) for name in names_and_numbers(question)) else DISSENT,
    }


def _found(name: str, terms: set[str]) -> bool:
    """A name may be misspelt by a letter or stand as an adjective. A number has to be the same."""
    from rapidfuzz import fuzz, process

    return name in terms or (
        name.isalpha() and process.extractOne(name, terms, scorer=fuzz.ratio, score_cutoff=80) is not None
    )


def _are_alike(case: Case, word: str, other: str) -> bool:
    """Return whether two words are close enough in meaning for one to be a rewording of the other."""
    if language_of(word) != language_of(other):
        return False
    embed = case.index().embedders.one
    return bool(cosines(embed(word)[None], embed(other))[0] >= (_ALIKE_IN_CHINESE if has_chinese(word) else _ALIKE))


def _lacks_a_condition(case: Case, question: str, chain: Chain) -> bool:
    """A passage on refunds does not say how long one takes "by cheque" unless it has that word, or one like it."""
    has = terms_of(chain)
    lacking = [word for word in _CONDITION.findall(question) if not set(search_terms(word)) <= has]
    words = set(re.findall("[a-z]{3,}", text_of(chain).lower())) if lacking else ()
    return any(not any(_are_alike(case, one, word) for word in words) for one in lacking)


def missing_terms(case: Case, question: str, evidence: Sequence[Evidence]) -> tuple[str, ...]:
    """Return the words of a question that the quotes, their headings and their titles do not have in any wording.

    Words that only say what kind of answer is wanted, such as "cost" and "long", are left out. The terms matter only
    between sources of different authority, so none are returned if no source has more authority than another.
    """
    if len({document.authority for document in case.contents.documents}) < 2:
        return ()
    text = " ".join(f"{one.title} {one.heading} {_with_antecedent(one)}" for one in evidence)
    lacking = subject_terms(DocumentStatement(question).plain) - set(search_terms(text))
    spellings = {term: word for word in re.findall("[a-z]+", question.lower()) for term in search_terms(word)}
    words = set(search_terms(text) if has_chinese(text) else re.findall("[a-z]{3,}", text.lower()))
    asked = sorted(spellings.get(term, term) for term in lacking)
    return tuple(one for one in asked if not any(_are_alike(case, one, word) for word in words))


def _with_antecedent(evidence: Evidence) -> str:
    """A quote that opens with a pronoun takes its subject from the sentence before it."""
    earlier = list(sentences(evidence.before))
    if earlier and WORDS["pronoun"].match(evidence.quote.lower()):
        return f"{evidence.before[slice(*earlier[-1])]} {evidence.quote}"
    return evidence.quote


def judged(case: Case, question: str, finding: Finding) -> Finding:
    """Return a model's finding with what the words around its value show: any doubt, and the terms that are missing."""
    evidence = finding.evidence[-1]
    value = format_value(finding.value)
    start, end = next(occurrences(value, evidence.quote), (0, 0))
    factors = dict(finding.factors)
    doubt = None
    if counted := miscount(question, evidence.quote, start, end):
        # A number that counts something else is no rival to the right one, so it is made a guess.
        factors["counts the thing"] = DISSENT * DISSENT
        doubt = f"“{value:.60}” counts {counted}, which is not what the question asks about"
    elif cue := _withdrawal(question, evidence.quote, start):
        factors["still holds"] = DISSENT
        doubt = f"the sentence that states “{value:.60}” takes it back (“{cue}”)"
    elif _is_excepted(question, evidence.quote):
        factors["still holds"] = DISSENT
        doubt = f"the sentence that states “{value:.60}” makes an exception for this case"
    # Readers read across the columns of a page.
    if evidence.boxes and evidence.quote.count("\t") > 1:
        factors["layout"] = DISSENT
    return replace(finding, factors=factors, doubt=doubt, missing=missing_terms(case, question, finding.evidence))


def _withdrawal(question: str, quote: str, value_at: int) -> str | None:
    """Return the words with which a sentence takes back a value. In "raised from 9 to 12", that is 9 and not 12."""
    if DocumentStatement(question).has("asks_about_the_past"):
        return None
    cues = [found for found in _TAKEN_BACK.finditer(quote) if found[0].lower() not in question.lower()]
    before = DocumentStatement(quote[:value_at]).plain
    is_new_value = any(len(before) - found.end() < _NEAR for found in FORMS["new_value"].finditer(before))
    if cues and not (is_new_value and cues[-1].end() <= value_at):
        return cues[-1][0]
    value = DocumentStatement(quote[value_at:])
    change = FORMS["new_value"].search(DocumentStatement(quote).plain)
    if change and not is_new_value and change.end() > len(before):
        # "It was 9 euros and is now 12 euros."
        units = [one.unit for one in value.quantities]
        if re.match(r"\W?\d", value.plain) and len(units) > 1 and len({*units} - {""}) == 1:
            return change[0]
    return None


def _is_excepted(question: str, quote: str) -> bool:
    rest = set(search_terms(_EXCEPTION.sub("", quote)))
    exceptions = (set(search_terms(found[0])) - rest for found in _EXCEPTION.finditer(quote))
    return any(terms & set(search_terms(question)) for terms in exceptions)
