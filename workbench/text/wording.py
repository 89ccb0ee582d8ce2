"""A question read into terms."""

import re
from dataclasses import dataclass
from functools import lru_cache

from workbench.text import english
from workbench.text.normal import HAN, has_chinese, narrow
from workbench.text.terms import Term

_LETTER = rf"[^\W\d_{HAN}]"
_ALNUM = rf"[^\W{HAN}]"
_TOKEN = re.compile(
    rf"""(?P<han>[{HAN}]+)
    |(?P<amount>\d{{1,3}}(?:,\d{{3}})+(?:\.\d+)?(?!\d))
    |(?P<flag>(?<![\w-])--?[A-Za-z][\w-]*)
    |(?P<run>{_ALNUM}+(?:(?:[./:@\\']|-(?=\d)|(?<=\d)-(?![a-z]{{3}})){_ALNUM}+)*)
    |(?P<hyphen>(?<={_ALNUM})-(?={_LETTER}{{2}})|(?<={_LETTER}{{3}})\ --?\ (?={_LETTER}{{3}}))
    |(?P<pause>(?<=[^\s.])[.,;:?]+(?![A-Za-z\d)\]])|(?<=[^\x00-\x7f])[.,;:?]|(?<=[^\W\d])!+(?![=A-Za-z])|\?+\s*$|(?<=\w),(?![)\]]))
    |(?P<other>\S)""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)([A-Za-z]*)")
_WORD = re.compile(rf"{_LETTER}+(?:'{_LETTER}+)?")
# What a question works on rather than says: quotations, code, and all that follows a colon or a line break.
_MATERIAL = re.compile(r"""`+[^`]+`+|"[^"]+"|(?<!\w)'[^']+'(?!\w)|(?::\s|(?<=[^\x00-\x7f]):|\n).+""", re.DOTALL)
_ID_DIGITS = 5


@dataclass(frozen=True, slots=True)
class Wording:
    terms: list[Term]
    material: list[Term]  # to be matched character by character
    tense: str | None
    chinese: bool


def _run(text: str, start: int) -> list[Term]:
    end = start + len(text)
    if _WORD.fullmatch(text):
        return english.split(text, start)
    if number := _NUMBER.fullmatch(text):
        digits, suffix = number.groups()
        if english.is_unit(suffix):
            cut = start + len(digits)
            return [Term(digits, digits, "number", start, cut), Term(suffix, suffix.lower(), "word", cut, end)]
        if suffix in ("", "st", "nd", "rd", "th"):
            return [
                Term(text, text, "id" if digits.isdecimal() and len(digits) >= _ID_DIGITS else "number", start, end)
            ]
    return [Term(text, text.lower(), "id" if any(c.isdigit() for c in text) else "code", start, end)]


@lru_cache(maxsize=32_768)
def read(question: str) -> Wording:
    text = narrow(question)
    in_chinese = has_chinese(text)
    if in_chinese:
        from workbench.text import chinese
    terms: list[Term] = []
    for found in _TOKEN.finditer(text):
        piece, (start, end) = found[0], found.span()
        match found.lastgroup:
            case "han":
                terms += chinese.split(piece, start)
            case "run":
                terms += _run(piece, start)
            case "amount":
                terms.append(Term(piece, piece.replace(",", ""), "number", start, end))
            case "pause":
                terms.append(Term("、" if question[start] == "、" else piece.strip(), ",", "pause", start, end))
            case "flag" | "other":
                terms += english.symbol(piece, start)
    material = [
        Term(found[0], found[0].removeprefix(":").strip(" ").rstrip(), "code", *found.span())
        for found in _MATERIAL.finditer(text.rstrip(), len(text) - len(text.lstrip()))
    ]
    terms = english.classify(terms)
    if in_chinese:
        return Wording(chinese.mark_units(terms), material, chinese.tense(terms), True)
    return Wording(terms, material, english.tense(terms), False)
