"""The tokeniser, which splits English or Chinese text into classified terms."""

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
    |(?P<alphanumeric>{_ALNUM}+(?:(?:[./:@\\']|-(?=\d)|(?<=\d)-(?![a-z]{{3}})){_ALNUM}+)*)
    |(?P<hyphen>(?<={_ALNUM})-(?={_LETTER}{{2}})|(?<={_LETTER}{{3}})\ --?\ (?={_LETTER}{{3}}))
    |(?P<pause>(?<=[^\s.])[.,;:?]{{1,16}}(?![A-Za-z\d)\]])|(?<=[^\x00-\x7f])[.,;:?]|(?<=[^\W\d])!+(?![=A-Za-z])|\?{{1,16}}\s*+$|(?<=\w),(?![)\]]))
    |(?P<other>\S)""",
    re.VERBOSE,
)
_NUMBER = re.compile(r"(\d+(?:\.\d+)?)([A-Za-z]*)")
_WORD = re.compile(rf"{_LETTER}+(?:'{_LETTER}+)?")
# Literal text is the input of a task: quotations, code, and all that follows a colon or a line break.
_LITERAL = re.compile(r"""(?<!`)`++[^`]+`+|"[^"]+"|(?<!\w)'[^']+'(?!\w)|(?::\s|(?<=[^\x00-\x7f]):|\n).+""", re.DOTALL)
_MIN_ID_DIGITS = 5  # A whole number of this many digits is read as an identifier.


@dataclass(frozen=True, slots=True)
class TokenizedText:
    """A text after tokenising. Results are cached and shared, so do not change their lists.

    Attributes:
        terms: Its terms in order, except that a passive clause is put into active order.
        literals: Its quotations and code, which have to match character by character.
        tense: "past", "present", "perfect" or "future", or None if the text does not show its tense.
        chinese: Whether it has any Chinese character.
    """

    terms: list[Term]
    literals: list[Term]
    tense: str | None
    chinese: bool


def _split_alphanumeric(text: str, start: int) -> list[Term]:
    """Read letters and digits as a word, a number with or without a unit, an identifier, or code."""
    end = start + len(text)
    if _WORD.fullmatch(text):
        return english.split(text, start)
    if number := _NUMBER.fullmatch(text):
        digits, suffix = number.groups()
        if english.is_unit(suffix) or suffix.lower() in number_words():
            cut = start + len(digits)
            return [Term(digits, digits, "number", start, cut), Term(suffix, suffix.lower(), "word", cut, end)]
        if suffix in ("", "st", "nd", "rd", "th"):
            is_identifier = digits.isdecimal() and len(digits) >= _MIN_ID_DIGITS
            return [Term(text, text, "id" if is_identifier else "number", start, end)]
    has_digit = any(character.isdigit() for character in text)
    return [Term(text, text.lower(), "id" if has_digit else "code", start, end)]


def _join_numbers(text: str, terms: list[Term]) -> list[Term]:
    """Replace the terms of each number, such as "2", ",", "000" and "thousand", with one term for its value."""
    # In a question "1,2" is usually a list, and a minus sign stays a symbol because it may be an operator.
    numbers = list(numbers_in(text, decimal_comma=False))
    if not numbers:
        return terms
    index_by_start = {term.start: index for index, term in reversed(list(enumerate(terms)))}
    index_by_end = {term.end: index for index, term in enumerate(terms)}
    joined: list[Term] = []
    next_index = 0
    for value, start, end in numbers:
        if text[start] in "-−":
            start += 1
        if start not in index_by_start or end not in index_by_end:
            continue  # It is part of a longer word or identifier.
        first = index_by_start[start]
        last = index_by_end[end]
        if first < next_index or (first == last and (terms[first].kind != "word" or has_chinese(terms[first].text))):
            continue  # Plain digits keep their spelling, since version 3.10 is not version 3.1.
        key = f"{value.copy_abs():f}"
        if "." in key and not text[end - 1].isdigit():
            key = key.rstrip("0").removesuffix(".")
        joined += [*terms[next_index:first], Term(text[start:end], key, "number", start, end)]
        next_index = last + 1
    return joined + terms[next_index:]


@lru_cache(maxsize=32_768)
def tokenize(question: str) -> TokenizedText:
    """Split a question, or any other short text, into classified terms."""
    text = narrow(question)
    is_chinese = has_chinese(text)
    if is_chinese:
        from workbench.text import chinese
    terms: list[Term] = []
    for token in _TOKEN.finditer(text):
        piece = token[0]
        start, end = token.span()
        match token.lastgroup:
            case "han":
                terms += chinese.split(piece, start)
            case "alphanumeric":
                terms += _split_alphanumeric(piece, start)
            case "pause":
                # The Chinese list comma stays visible, although `narrow` has turned it into a plain comma.
                mark = "、" if question[start] == "、" else piece.strip()
                terms.append(Term(mark, ",", "pause", start, end))
            case "flag" | "other":
                terms += english.symbol(piece, start)
    literals = []
    for literal in _LITERAL.finditer(text.rstrip(), len(text) - len(text.lstrip())):
        key = literal[0].removeprefix(":").strip(" ").rstrip()
        literals.append(Term(literal[0], key, "code", *literal.span()))
    terms = english.classify(_join_numbers(text, terms))
    if is_chinese:
        terms = chinese.mark_predicates(terms)
        return TokenizedText(chinese.mark_units(terms), literals, chinese.tense(terms), chinese=True)
    return TokenizedText(terms, literals, english.tense(terms), chinese=False)
