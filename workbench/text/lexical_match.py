"""Matching by words and numbers alone: does a text state an expected answer, and does a source support a claim?

These tests are quick and need no model. `workbench.models.answer_match` compares answers by meaning.
"""

import re
from decimal import Decimal
from itertools import pairwise

from rapidfuzz.fuzz import ratio
from rapidfuzz.process import extractOne

from workbench.text.normalize import has_chinese, narrow
from workbench.text.numbers import numbers_in
from workbench.text.sentences import occurrences, search_terms, sentences
from workbench.text.tokenize import tokenize
from workbench.text.values import dates_in

_IGNORANCE = re.compile(
    r"(?:n't|\bnot|\bnever|\bcannot|\bunable)\b.{0,40}\b(?:mention|said|say|told|tell|give|gave|provid|shar|know|"
    r"recall|remember|record|access|see|have|find|recommend|sure|aware|discuss|come up|answer|cover|contain|specif)"
    r"|\bno (?:\w+ )?(?:record|information|mention|memory|access|idea|answer)"
    r"|\b(?:(?:could|can|would) you (?:\w+ )?|please )(?:tell|give|share|provide|remind)"
    r"|没有?.{0,4}(?:告诉|提|说|记录|给|找到|相关)|不知道|不清楚|无法|请.{0,3}(?:提供|告诉)|未提",
    re.IGNORECASE,
)
_COURTESY = re.compile(
    r"\W*(?:sure|certainly|of course|great question|happy to help|hope (?:this|that) helps|thanks?( you)?|hello|hi|"
    r"(?:please )?let me know|feel free|is there anything|好的|您好|你好|当然|希望|如有|如果还有|还有什么|"
    r"谢谢)\b[^\d,，]*",
    re.IGNORECASE,
)
_MAX_SENTENCE_CHARACTERS = 600
_NEGATION_REACH = 16  # A negation counts if it is within this many characters before the expected words.
_MIN_SHARE_STATED = 0.8
_MIN_SHARE_SUPPORTED = 0.75
_SAME_SPELLING = 85  # This is the lowest rapidfuzz ratio of two spellings of one word.


def numbers(text: str) -> set[Decimal]:
    """Return the values of the numbers in a text."""
    return {number.value for number in numbers_in(text)}


def _split_sentences(text: str) -> list[str]:
    return [text[start:end] for start, end in sentences(text)]


def _has_negation(text: str) -> bool:
    for sentence in _split_sentences(text):
        if any(term.kind == "negation" for term in tokenize(sentence[:_MAX_SENTENCE_CHARACTERS]).terms):
            return True
    return False


def states(text: str, expected: str) -> bool:
    """Whether a text states the expected answer.

    It does if it has the answer word for word, or the same date, or all of its numbers and units and most of its
    words. A sentence that denies the answer does not count.
    """
    expects_negation = _has_negation(expected)
    kept = [sentence for sentence in _split_sentences(text) if expects_negation or not _denies(sentence, expected)]
    text = " ".join(kept)
    if next(occurrences(expected, text), None):
        return True
    if expects_negation and not _has_negation(text):
        return False
    if expected_days := {day.value for day in dates_in(expected)}:
        return expected_days <= {day.value for day in dates_in(text)}
    if not (numbers(expected) <= numbers(text) and _numbers_with_units(expected) <= _numbers_with_units(text)):
        return False

    terms = tokenize(expected[:_MAX_SENTENCE_CHARACTERS]).terms
    keys = {term.key for term in terms if term.kind in ("word", "name", "rare", "id")}
    expected_words = set(search_terms(" ".join(keys)))
    if not expected_words:
        return bool(numbers(expected))
    text_words = set(search_terms(text))
    present = sum(_has_similar_spelling(word, text_words) for word in expected_words)
    return present >= _MIN_SHARE_STATED * len(expected_words)


def gives(answer: str, expected: str) -> bool:
    """Whether an answer states any of the expected answers, which are separated by "|"."""
    alternatives = (alternative.strip() for alternative in expected.split("|"))
    return any(states(answer, alternative) for alternative in alternatives if alternative)


def _has_similar_spelling(word: str, words: set[str]) -> bool:
    if word in words:
        return True
    return len(word) > 5 and extractOne(word, words, scorer=ratio, score_cutoff=_SAME_SPELLING) is not None


def _numbers_with_units(text: str) -> set[tuple[str, str]]:
    """Return each number with the unit next to it, so that 12 hours are not taken for 12 euros."""
    terms = []
    for sentence in _split_sentences(text):
        terms += sorted(tokenize(sentence[:_MAX_SENTENCE_CHARACTERS]).terms, key=lambda term: term.start)
    neighbours = list(pairwise(terms))
    # A symbol such as $ stands before its number.
    neighbours += [(second, first) for first, second in pairwise(terms) if not first.text.isalpha()]
    return {
        (number.key, unit.key)
        for number, unit in neighbours
        if number.kind == "number" and (unit.kind == "unit" or has_chinese(unit.text))
    }


def _denies(sentence: str, expected: str) -> bool:
    """Whether a negation stands just before the expected words, in the same clause."""
    span = next(occurrences(expected, sentence), None)
    if span is None:
        return False
    before = sentence[max(0, span[0] - _NEGATION_REACH) : span[0]]
    return _has_negation(before.replace("，", ",").rpartition(",")[2])


def admits_ignorance(text: str) -> bool:
    """Whether a text is empty, or says that the speaker does not have the answer."""
    return not text.strip() or bool(_IGNORANCE.search(narrow(text)))


def claims(text: str) -> list[str]:
    """Return the sentences of a text, without greetings and offers of help."""
    return [sentence for sentence in _split_sentences(text) if not _COURTESY.fullmatch(sentence)]


def is_supported(claim: str, source: str) -> bool:
    """Whether a source supports a claim.

    It does if it has all numbers of the claim and three quarters of its words. A negated claim also needs a negation
    in the most similar sentence of the source.
    """
    words = set(search_terms(claim)) - {"not", "no", "never"}
    most_similar = max(claims(source), key=lambda sentence: len(words & set(search_terms(sentence))), default="")
    if _has_negation(claim) and not _has_negation(most_similar):
        return False
    if not numbers(claim) <= numbers(source):
        return False
    return len(words & set(search_terms(source))) >= _MIN_SHARE_SUPPORTED * len(words)
