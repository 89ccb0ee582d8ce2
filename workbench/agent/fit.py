"""How well passages fit a question, as factors of a confidence."""

import math
import re

from workbench.agent.case import Case, names_and_numbers
from workbench.agent.chains import Chain, best_sentence, terms_of, text_of
from workbench.agent.evidence import Evidence
from workbench.text.prose import main_language, search_terms, sentences
from workbench.vectors import cosines

# One doubt puts a finding under the default threshold. Two make it a guess.
DISSENT = 0.6
_ALIKE = 0.6
_DISCOUNT = 2.0
_PAST = re.compile(r"\b(was|were|did|had)\b|^(?!.*\b(is|are|do|does)\b).*[a-z]ed\b|原来|曾经|当时", re.IGNORECASE)
_TAKEN_BACK = re.compile(
    r"\b(abolished|no longer|discontinued|withdrawn|rejected|cancell?ed|postponed|repealed|superseded|obsolete|outdated"
    r"|used to be|formerly|proposed|(has|have) (since )?(been )?(moved|changed|replaced|raised|lowered)|until \d{4})\b"
    r"|\b(update|correction):|原定|原为|推迟|取消|废止|作废|不再|改为|调整为|拟",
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


def _lacks_a_condition(case: Case, question: str, chain: Chain) -> bool:
    """A passage on refunds does not say how long one takes "by cheque" unless it has that word, or one like it."""
    has, embed = terms_of(chain), case.index().embedders.one
    lacking = [word for word in _CONDITION.findall(question) if not set(search_terms(word)) <= has]
    words = set(re.findall("[a-z]{3,}", text_of(chain).lower())) if lacking else ()
    return any(
        max((cosines(embed(word)[None], embed(one))[0] for word in words), default=0) < _ALIKE for one in lacking
    )


def standing_of(question: str, evidence: Evidence) -> dict[str, float]:
    """Readers pick a value out of a sentence that takes it back, and read across the columns of a page."""
    following = next((evidence.after[a:b] for a, b in sentences(evidence.after)), "") * (
        not evidence.after.startswith("\n\n")
    )
    cues = {found[0].lower() for found in _TAKEN_BACK.finditer(f"{evidence.quote} {following}")}
    withdrawn = not _PAST.search(question) and any(cue not in question.lower() for cue in cues)
    excepted = (set(search_terms(found[0])) for found in _EXCEPTION.finditer(evidence.quote))
    rest = set(search_terms(_EXCEPTION.sub("", evidence.quote)))
    doubts = {
        "still holds": withdrawn or any((terms - rest) & set(search_terms(question)) for terms in excepted),
        "layout": bool(evidence.boxes) and evidence.quote.count("\t") > 1,
    }
    return {name: DISSENT for name, doubted in doubts.items() if doubted}
