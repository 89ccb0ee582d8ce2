"""The places where an answer names a value or a phrase, and whether it gives that as its answer."""

import re
from typing import NamedTuple

from rapidfuzz.fuzz import ratio

from workbench.text.clauses import Sentence, Stance, cue
from workbench.text.lexicon import lexicon
from workbench.text.normalize import has_chinese
from workbench.text.sentences import Range, occurrences, search_terms
from workbench.text.terms import CONTENT, Term
from workbench.text.tokenize import tokenize

_SAME_SPELLING = 85  # This is the lowest rapidfuzz ratio of two spellings of a word (programme, program).
_SHORT_CLAUSE = 4  # A clause with this few content words takes its subject from the clause before it.
_OR_BEFORE = re.compile(r"(?:\bor (?:\w+ )?|或者?是?|还是)$", re.IGNORECASE)
_OR_AFTER = re.compile(r",? ?(?:or\b(?! (?:more|less|so|later|earlier)\b)|或|还是)", re.IGNORECASE)


class Mention(NamedTuple):
    """A span of a sentence, and what the answer says about it."""

    sentence: Sentence
    span: Range
    stance: Stance

    @property
    def text(self) -> str:
        """The words of the span."""
        return self.sentence.text[slice(*self.span)]

    @property
    def clause(self) -> str:
        """The clause around the span."""
        return self.sentence.text[slice(*self.sentence.clause_around(self.span))]


def content_words(text: str) -> list[Term]:
    """Return the words that carry a text's meaning."""
    generic = lexicon("chinese" if has_chinese(text) else "english").light
    terms = (term for term in tokenize(text).terms if term.kind in CONTENT and term.key not in generic)
    return [term for term in terms if any(map(str.isalnum, term.text))]


def shared_terms(first: str, second: str) -> int:
    """Count the search terms that two texts have in common."""
    return len(set(search_terms(first)) & set(search_terms(second)))


def find_word(word: Term, text: str) -> Range | None:
    """Find a word, another form or spelling of it, or a listed synonym. A name has to be spelt the same."""
    is_ordinary = word.kind == "word" and word.text.islower()
    for term in tokenize(text).terms:
        if term.key == word.key or (is_ordinary and _is_variant(word.key, term.key)):
            return term.start, term.end
    return next(occurrences(word.text, text), None)


def _is_variant(word: str, other: str) -> bool:
    if word[:3] != other[:3]:
        return False
    stem = search_terms(word)
    if stem and stem == search_terms(other):
        return True
    return len(word) > 5 and ratio(word, other) >= _SAME_SPELLING


def ambiguity(mentions: list[Mention], rivals: list[Mention], question: str) -> str | None:
    """Say why an answer that asserts the expected value may still mean another one.

    Args:
        mentions: The places that name the expected value. At least one of them asserts it.
        rivals: The places that name another value of the same kind.
        question: What was asked. The clause that shares most words with it is taken to be the one that answers.

    Returns:
        The reason in words, or None if the expected value is clearly the answer.
    """
    asserted = [mention for mention in mentions if mention.stance == "asserted"]
    rivals = [rival for rival in rivals if rival.stance == "asserted"]
    expected_clauses = {mention.clause for mention in asserted}
    overlap = max(shared_terms(clause, question) for clause in expected_clauses)
    if any(mention.stance == "denied" and shared_terms(mention.clause, question) > overlap for mention in mentions):
        return "it both gives and denies the expected answer"
    if all(_is_alternative(mention, rivals) for mention in asserted):
        return "it gives the expected answer as one of several alternatives"
    is_present = any(cue("present").search(clause) for clause in expected_clauses)
    stands_alone = any(len(content_words(mention.clause)) <= len(content_words(mention.text)) for mention in asserted)
    for clause in {rival.clause for rival in rivals} - expected_clauses:
        rival_overlap = shared_terms(clause, question)
        is_on_topic = rival_overlap > 0 or len(content_words(clause)) <= _SHORT_CLAUSE
        if is_on_topic and cue("present").search(clause) and not is_present:
            return "it gives the expected answer, but says that another one is true now"
        if rival_overlap > overlap and 2 * rival_overlap >= len(set(search_terms(question))) and not stands_alone:
            return "it gives the expected answer for something other than what was asked"
    return None


def _is_alternative(mention: Mention, rivals: list[Mention]) -> bool:
    """Whether "or" joins the mention to a rival."""
    text = mention.sentence.text
    is_joined = _OR_BEFORE.search(text[: mention.span[0]]) or _OR_AFTER.match(text, mention.span[1])
    return bool(is_joined) and any(rival.sentence is mention.sentence for rival in rivals)
