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
_ASKS_WHO = re.compile(r"\bwhom?\b|谁|哪位", re.IGNORECASE)
_ASKS_WHOSE = re.compile(r"\bwhose\b|谁的", re.IGNORECASE)
_POSSESSIVE = re.compile(r"(?:['’]s|(?<=s)['’]) (?!(?:the|a|an|our|your|in|at)\b)\w", re.IGNORECASE)
_OF_BEFORE = re.compile(r"(\w+) of (?:the )?$")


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


def names_something_else(mention: Mention, question: str) -> bool:
    """Whether the mention only helps to name another thing, as in "New York" and "Marta Silva's assistant"."""
    before = mention.sentence.text[: mention.span[0]]
    if any(match.end() >= len(before) - 1 for match in cue("deputies").finditer(before)):
        return True
    if cue("attached").match(mention.sentence.text, mention.span[1]) or _is_possessor(mention, question):
        return True
    return _is_in_chinese_name(mention) if has_chinese(mention.text) else _is_in_english_name(mention, question)


def _is_possessor(mention: Mention, question: str) -> bool:
    if _ASKS_WHOSE.search(question):
        return False
    before = mention.sentence.text[: mention.span[0]]
    after = mention.sentence.text[mention.span[1] :]
    asks_who = _ASKS_WHO.search(question) is not None
    if after.startswith("的") and after[1:2].isalnum():
        from workbench.text import chinese

        # 的 also follows a quality (红色的水壶) or a place (在北京的总部), and precedes an action (王伟的批准).
        is_person = asks_who or chinese.is_actor(mention.text) or _tagged(mention.text) == [(mention.text, "nr")]
        owned_word, tag = _tagged(after[1:])[0]
        return is_person and not (tag == "v" and owned_word in question)
    if owned := _OF_BEFORE.search(before):
        is_longer_name = owned[1].istitle() and mention.text.istitle() and not cue("titles").fullmatch(owned[1])
        if asks_who or is_longer_name:
            return True
    return _POSSESSIVE.match(after) is not None


def _is_in_english_name(mention: Mention, question: str) -> bool:
    """Whether a capitalised word that is neither a title nor in the question adjoins a capitalised mention."""
    if not mention.text[0].isupper():
        return False
    text = mention.sentence.text
    start, end = mention.span
    is_full_name = " " in mention.text and _ASKS_WHO.search(question)  # Any words before it describe the person.
    for word in content_words(text):
        precedes = word.end == start - 1 and text[word.end] in " -" and not is_full_name
        follows = word.start == end + 1 and text[end] in " -"
        if not (precedes or follows) or not word.text[0].isupper():
            continue
        opens_sentence = word.start == 0 and (cue("referral").fullmatch(word.text) or word.text.endswith("ly"))
        if not (opens_sentence or cue("titles").fullmatch(word.text) or find_word(word, question)):
            return True
    return False


def _is_in_chinese_name(mention: Mention) -> bool:
    """Whether the segmenter finds a longer name around the mention."""
    start, end = mention.span
    word_end = 0
    for word, tag in _tagged(mention.sentence.text):
        word_start = word_end
        word_end += len(word)
        is_name = tag.startswith(("nr", "ns", "nt", "nz"))
        is_cut = start < word_start < end < word_end  # The segmenter reads 刘洋洋 as 刘 and 洋洋.
        if is_cut or (is_name and word_start <= start and end <= word_end):
            rest = word[: max(0, start - word_start)] + word[end - word_start :]
            return bool(content_words(rest)) and not cue("titles").match(rest)
    return False


def _tagged(text: str) -> list[tuple[str, str]]:
    """Return Chinese words with their parts of speech. Unlike `tokenize`, this guesses names that no dictionary has."""
    import rjieba

    return list(rjieba.tag(text, True))
