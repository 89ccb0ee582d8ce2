"""Whether an answer says yes or no."""

import re

from workbench.text.clauses import Sentence, cue, is_negated, is_unfavourable
from workbench.text.mentions import content_words, shared_terms
from workbench.text.normalize import has_chinese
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
    says_no = is_negated if cue("refusal").search(question) else is_unfavourable
    polarities = {not says_no(clause) for clause in closest_clauses}
    clause = closest_clauses[0]
    if len(polarities) > 1 or (cue("limits").search(clause) and not cue("limits").search(question)):
        return None
    topic = _stems(question)
    has_verb = any(term.kind in ("modal", "negation") or term.key in _AUXILIARIES for term in tokenize(clause).terms)
    repeats_all = topic <= _stems(clause) if topic else has_verb
    repeats_part = _stems(clause) <= topic and has_verb
    return polarities.pop() if repeats_all or repeats_part else None


def explanation_of(sentences: list[Sentence]) -> list[str]:
    """Return the clauses other than a bare "yes" or "no"."""
    clauses = (clause for sentence in sentences for clause in sentence.clauses)
    return [clause for clause in clauses if not stated_polarities([Sentence.of(clause)])]


def denies_topic(clauses: list[str], question: str) -> bool:
    """Whether a word of the question appears only in clauses that deny something, and that set no mere limit."""
    denied: set[str] = set()
    affirmed: set[str] = set()
    for clause in clauses:
        is_denial = is_unfavourable(clause) and not (cue("limits").search(clause) or cue("reassurance").search(clause))
        (denied if is_denial else affirmed).update(_topic(clause))
    return bool((denied - affirmed) & _topic(question))


def _topic(text: str) -> set[str]:
    """Return the stems, or for Chinese the characters, because a verb and its object may be one word (带狗)."""
    if has_chinese(text):
        return {character for word in content_words(text) for character in word.key}
    return _stems(text)


def _stems(text: str) -> set[str]:
    return {stem for word in content_words(text) for stem in search_terms(word.key)}
