"""Whether an answer says yes or no."""

import re

from workbench.text.clauses import Sentence, cue, is_negated
from workbench.text.mentions import content_words, shared_terms
from workbench.text.sentences import search_terms
from workbench.text.tokenize import tokenize

_OPENING_SENTENCES = 2
_ANNOUNCEMENT = re.compile(r"^(?:the (?:short )?answer is |答案是)", re.IGNORECASE)
_AUXILIARIES = frozenset({"is", "are", "do", "does"})


def stated_polarities(sentences: list[Sentence]) -> set[bool]:
    """Return True for each "yes" and False for each "no" that is a clause of its own at the start of a text."""
    polarities = set()
    for sentence in sentences[:_OPENING_SENTENCES]:
        for clause in sentence.clauses:
            reply = _ANNOUNCEMENT.sub("", clause)
            if cue("yes").fullmatch(reply):
                polarities.add(True)
            elif cue("no").fullmatch(reply):
                polarities.add(False)
    return polarities


def echoed_polarity(sentences: list[Sentence], question: str) -> bool | None:
    """Read yes or no from the clause that repeats the question, as "You cannot get a refund" and "It is" do.

    Returns:
        None if no clause repeats the question, if such clauses disagree, or if the clause adds a limit.
    """
    clauses = [clause for sentence in sentences for clause in sentence.clauses]
    max_overlap = max(shared_terms(clause, question) for clause in clauses)
    closest_clauses = [clause for clause in clauses if shared_terms(clause, question) == max_overlap]
    polarities = {not is_negated(clause) for clause in closest_clauses}
    clause = closest_clauses[0]
    if len(polarities) > 1 or (cue("limits").search(clause) and not cue("limits").search(question)):
        return None
    topic = _stems(question)
    has_verb = any(term.kind in ("modal", "negation") or term.key in _AUXILIARIES for term in tokenize(clause).terms)
    repeats_all = topic <= _stems(clause) if topic else has_verb
    repeats_part = _stems(clause) <= topic and has_verb
    return polarities.pop() if repeats_all or repeats_part else None


def _stems(text: str) -> set[str]:
    return {stem for word in content_words(text) for stem in search_terms(word.key)}
