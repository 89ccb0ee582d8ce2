"""Whether free text gives an expected answer, and whether it stays within what a source says."""

import re
from itertools import pairwise

from rapidfuzz.fuzz import ratio
from rapidfuzz.process import extractOne

from workbench.text.normalize import has_chinese, narrow
from workbench.text.sentences import occurrences, search_terms, sentences
from workbench.text.tokenize import tokenize
from workbench.text.values import dates_in, numbers_in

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


def numbers(text: str) -> set[object]:
    return {found.value for found in numbers_in(text)}


def _kinds(text: str, kind: str) -> set[str]:
    parts = (text[start:end][:600] for start, end in sentences(text))
    return {term.key for part in parts for term in tokenize(part).terms if term.kind == kind}


def states(text: str, expected: str) -> bool:
    """As it stands, as the same date, or with all of its numbers and units and most of its words. A sentence that
    denies it does not count."""
    denies = bool(_kinds(expected, "negation"))
    parts = [text[start:end] for start, end in sentences(text)]
    text = " ".join(part for part in parts if denies or not _denies(part, expected))
    if next(occurrences(expected, text), None):
        return True
    if denies and not _kinds(text, "negation"):
        return False
    if days := {found.value for found in dates_in(expected)}:
        return days <= {found.value for found in dates_in(text)}
    if not (numbers(expected) <= numbers(text) and _quantities(expected) <= _quantities(text)):
        return False
    words = {term.key for term in tokenize(expected[:600]).terms if term.kind in ("word", "name", "rare", "id")}
    wanted, said = set(search_terms(" ".join(words))), set(search_terms(text))
    found = sum(
        word in said or (len(word) > 5 and bool(extractOne(word, said, scorer=ratio, score_cutoff=85)))
        for word in wanted
    )
    return found >= 0.8 * len(wanted) if wanted else bool(numbers(expected))


def _quantities(text: str) -> set[tuple[str, str]]:
    """Each number with the unit beside it: 12 hours are not 12 euros."""
    terms = [
        term
        for start, end in sentences(text)
        for term in sorted(tokenize(text[start:end][:600]).terms, key=lambda t: t.start)
    ]
    pairs = [*pairwise(terms), *((b, a) for a, b in pairwise(terms) if not a.text.isalpha())]
    return {(a.key, b.key) for a, b in pairs if a.kind == "number" and (b.kind == "unit" or has_chinese(b.text))}


def admits_ignorance(text: str) -> bool:
    """Whether it is no answer, or says that there is none to give."""
    return not text.strip() or bool(_IGNORANCE.search(narrow(text)))


def _denies(sentence: str, expected: str) -> bool:
    """A negation just before the expected words."""
    found = next(occurrences(expected, sentence), None)
    before = sentence[max(0, found[0] - 16) : found[0]].replace("，", ",").rpartition(",")[2] if found else ""
    return bool(before.strip() and _kinds(before, "negation"))


def claims(text: str) -> list[str]:
    """Its sentences, without greetings and offers of help."""
    return [text[start:end] for start, end in sentences(text) if not _COURTESY.fullmatch(text[start:end])]


def is_supported(claim: str, source: str) -> bool:
    """Its numbers and three quarters of its words are the source's, and it denies only what the source does."""
    words = set(search_terms(claim)) - {"not", "no", "never"}
    nearest = max(claims(source) or [""], key=lambda part: len(words & set(search_terms(part))))
    if _kinds(claim, "negation") and not _kinds(nearest, "negation"):
        return False
    return numbers(claim) <= numbers(source) and len(words & set(search_terms(source))) >= 0.75 * len(words)


def gives(answer: str, expected: str) -> bool:
    """`expected` may list several answers between bars."""
    return any(states(answer, one.strip()) for one in expected.split("|") if one.strip())
