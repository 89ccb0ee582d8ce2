"""A question read into terms."""

import re
from dataclasses import dataclass
from functools import lru_cache

from workbench.text import english
from workbench.text.lexicon import number_words
from workbench.text.normalize import HAN, has_chinese, narrow
from workbench.text.numbers import numbers_in
from workbench.text.terms import Term

_LETTER = rf"[^\W\d_{HAN}]"
_ALNUM = rf"[^\W{HAN}]"
_TOKEN = re.compile(
    rf"""(?P<han>(?:(?<=\d)|(?<=\d\s))[百千万萬亿億]{{1,3}}(?![克米瓦])|[{HAN}]+)
    |(?P<flag>(?<![\w-])--?[A-Za-z][\w-]*)
    |(?P<run>{_ALNUM}+(?:(?:[./:@\\']|-(?=\d)|(?<=\d)-(?![a-z]{{3}})){_ALNUM}+)*)
    |(?P<hyphen>(?<={_ALNUM})-(?={_LETTER}{{2}})|(?<={_LETTER}{{3}})\ --?\ (?={_LETTER}{{3}}))
    |(?P<pause>(?<=[^\s.])[.,;:?]{{1,16}}(?![A-Za-z\d)\]])|(?<=[^\x00-\x7f])[.,;:?]|(?<=[^\W\d])!+(?![=A-Za-z])|\?{{1,16}}\s*+$|(?<=\w),(?![)\]]))
    |(?P<other>\S)""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)([A-Za-z]*)")
_WORD = re.compile(rf"{_LETTER}+(?:'{_LETTER}+)?")
# What a question works on rather than says: quotations, code, and all that follows a colon or a line break.
_MATERIAL = re.compile(r"""(?<!`)`++[^`]+`+|"[^"]+"|(?<!\w)'[^']+'(?!\w)|(?::\s|(?<=[^\x00-\x7f]):|\n).+""", re.DOTALL)
_ID_DIGITS = 5


@dataclass(frozen=True, slots=True)
class TokenizedText:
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
        if english.is_unit(suffix) or suffix.lower() in number_words():
            cut = start + len(digits)
            return [Term(digits, digits, "number", start, cut), Term(suffix, suffix.lower(), "word", cut, end)]
        if suffix in ("", "st", "nd", "rd", "th"):
            return [
                Term(text, text, "id" if digits.isdecimal() and len(digits) >= _ID_DIGITS else "number", start, end)
            ]
    return [Term(text, text.lower(), "id" if any(c.isdigit() for c in text) else "code", start, end)]


def _join_numbers(text: str, terms: list[Term]) -> list[Term]:
    """Replace the terms of each number, such as "2", ",", "000" and "thousand", with one term for its value."""
    # In a question "1,2" is usually a list, and a minus sign stays a symbol because it may be an operator.
    numbers = list(numbers_in(text, decimal_comma=False))
    if not numbers:
        return terms
    starting = {term.start: at for at, term in reversed(list(enumerate(terms)))}
    ending = {term.end: at for at, term in enumerate(terms)}
    joined: list[Term] = []
    done = 0
    for value, start, end in numbers:
        start += text[start] in "-−"
        if start not in starting or end not in ending:
            continue  # It is part of a longer word or identifier.
        first = starting[start]
        last = ending[end]
        if first < done or (first == last and (terms[first].kind != "word" or has_chinese(terms[first].text))):
            continue  # Plain digits keep their spelling, since version 3.10 is not version 3.1.
        key = f"{value.copy_abs():f}"
        if "." in key and not text[end - 1].isdigit():
            key = key.rstrip("0").removesuffix(".")
        joined += [*terms[done:first], Term(text[start:end], key, "number", start, end)]
        done = last + 1
    return joined + terms[done:]


@lru_cache(maxsize=32_768)
def tokenize(question: str) -> TokenizedText:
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
            case "pause":
                terms.append(Term("、" if question[start] == "、" else piece.strip(), ",", "pause", start, end))
            case "flag" | "other":
                terms += english.symbol(piece, start)
    material = [
        Term(found[0], found[0].removeprefix(":").strip(" ").rstrip(), "code", *found.span())
        for found in _MATERIAL.finditer(text.rstrip(), len(text) - len(text.lstrip()))
    ]
    terms = english.classify(_join_numbers(text, terms))
    if in_chinese:
        terms = chinese.mark_predicates(terms)
        return TokenizedText(chinese.mark_units(terms), material, chinese.tense(terms), True)
    return TokenizedText(terms, material, english.tense(terms), False)
