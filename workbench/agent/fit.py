"""How well passages fit a question, as factors of a confidence."""

import math
import re

from workbench.agent.case import Case, names_and_numbers
from workbench.agent.chains import Chain, terms_of, text_of
from workbench.text.prose import main_language, search_terms
from workbench.vectors import cosines

# One doubt puts a finding under the default threshold. Two make it a guess.
DISSENT = 0.6
_ALIKE = 0.6
_CONDITION = re.compile(
    r"\b(?:by|for|with|without|on|in|from|after|before|via|during|at|under) (?:an? |the |my )?([a-z]{3,})\b"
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
