"""The numbers, dates and clause numbers that a text states, in English and Chinese."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from decimal import Decimal
from functools import cache
from typing import Generic, NamedTuple, TypeVar

from workbench.text.lexicon import number_words
from workbench.text.normal import narrow

T = TypeVar("T")

NUMERAL = "[零〇一二两兩三四五六七八九十百千万萬亿億壹贰叁肆伍陆柒捌玖拾佰仟]"
_SCALES = {"hundred": 2, "thousand": 3, "million": 6, "billion": 9, "千": 3, "万": 4, "萬": 4, "亿": 8, "億": 8}
_DIGITS = (
    r"(?P<minus>(?<![\w)%])[-−])?(?:(?P<digits>[1-9]\d{0,2}(?:,\d{3})+(?![,]?\d)(?:\.\d+)?)"
    r"|(?<![\d,])(?P<european>(?:\d{1,3}(?:\.\d{3})+|\d+),\d{1,2}|0,\d+)(?![,.]?\d)|(?P<plain>\d+(?:\.\d+)?))"
    rf"(?:\s?(?P<scale>{'|'.join(_SCALES)})(?![a-z克米瓦]))?"
)
_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september", "october"]
_MONTHS += ["november", "december"]
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)}|sept|{'|'.join(name[:3] for name in _MONTHS)})(?![a-z])\.?"
_DAY = r"(?<!\d)(?P<day>\d{1,2})(?!\d)(?:\s?(?:s\s?t|n\s?d|r\s?d|t\s?h))?"  # a superscript often comes out split
_YEAR = r"(?P<year>[12]\d{3})(?!\d)"
_COUNT = rf"(?:\d{{1,2}}|{NUMERAL}{{1,3}})"
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_MONTH}\s*{_DAY}[\s,]*{_YEAR}",
        rf"{_DAY}[\s-]*(?:day\s+)?(?:of\s+)?{_MONTH}[\s,-]*{_YEAR}",
        rf"(?<!\d){_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
        rf"(?P<year>[12]\d{{3}}|{NUMERAL}{{4}})\s*年\s*(?P<month>{_COUNT})\s*月\s*(?P<day>{_COUNT})\s*[日号]",
    )
]
_EITHER_ORDER = re.compile(r"(?<![\d/.-])(\d\d?)([/.-])(\d\d?)\2([12]\d{3}|(?<=/)\d\d)(?![\d/])")
_CLAUSE = re.compile(
    rf"第\s*({NUMERAL}+|\d+(?:\.\d+)*)\s*[条條]"
    r"|(?:\b(?:section|article|clause|sec\.|art\.)|§)\s*(\d+(?:\.\d+)*|[ivxl]+\b)|^(\d+(?:\.\d+)*)[.、]?$",
    re.IGNORECASE,
)
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50}


class Stated(NamedTuple, Generic[T]):
    value: T
    start: int
    end: int


def _chinese(numeral: str) -> Decimal:
    import cn2an

    plain = numeral.translate(str.maketrans("〇兩萬億", "零两万亿"))
    return Decimal(str(cn2an.cn2an(plain, "smart")))


@cache
def _numbers() -> re.Pattern[str]:
    word = rf"(?:{'|'.join(number_words())})\b"
    words = rf"\b{word}(?:(?:[\s-]+|(?<=hundred)\s+and\s+){word})*"
    chinese = rf"(?![百千万]分之){NUMERAL}+(?:点{NUMERAL}+)?"
    return re.compile(f"{_DIGITS}|(?P<words>{words})|(?P<chinese>{chinese})", re.IGNORECASE)


def _spelt(words: str) -> Decimal:
    total = 0
    for value in (number_words()[word] for word in re.findall("[a-z]+", words.lower()) if word != "and"):
        total = total + value if value < 100 else total - total % value + (total % value or 1) * value
    return Decimal(total)


def numbers_in(text: str) -> Iterator[Stated[Decimal]]:
    """From digits or words. "20%" and "百分之二十" are 20, "32,5" is 32.5, and "1.5 million" is 1,500,000."""
    for found in _numbers().finditer(narrow(text)):
        with suppress(ValueError, KeyError):  # characters such as 万万 that are no number
            european = (found["european"] or "").replace(".", "").replace(",", ".")
            if digits := european or found["plain"] or (found["digits"] or "").replace(",", ""):
                value = Decimal("-" * bool(found["minus"]) + digits) * 10 ** _SCALES.get(
                    (found["scale"] or "").lower(), 0
                )
            else:
                value = _spelt(found["words"]) if found["words"] else _chinese(found["chinese"])
            yield Stated(value, *found.span())


def _whole(text: str) -> int:
    if text.isdecimal():
        return int(text)
    if text.isascii():
        return next(number for number, name in enumerate(_MONTHS, 1) if name.startswith(text.lower()))
    return int(_chinese(text))


def dates_in(text: str) -> list[Stated[date]]:
    """Whole dates, in order. One such as 5/8/14, which has two readings, comes twice with the same offsets."""
    text, found = narrow(text), set()
    for match in (match for pattern in _DATES for match in pattern.finditer(text)):
        with suppress(ValueError, KeyError):
            found.add(Stated(date(*map(_whole, match.group("year", "month", "day"))), *match.span()))
    for match in _EITHER_ORDER.finditer(text):
        first, second, year = map(int, match.group(1, 3, 4))
        year += 0 if year > 99 else 1900 if year >= 69 else 2000  # as strptime reads two digits
        for month, day in ((first, second), (second, first)):
            with suppress(ValueError):
                found.add(Stated(date(year, month, day), *match.span()))
    return sorted(found, key=lambda stated: (stated.start, stated.value))


def clause_number(text: str) -> str | None:
    """ "第十二条", "第12条", "Section 12", "Article XII" and "12" are all "12"."""
    found = _CLAUSE.search(narrow(text).strip())
    if not found:
        return None
    number = next(filter(None, found.groups())).lower()
    if number[0] in _ROMAN:
        values = [_ROMAN[letter] for letter in number]
        return str(sum(-value if value < max(values[at:]) else value for at, value in enumerate(values)))
    with suppress(ValueError, KeyError):
        return number.removesuffix(".0") if number[0].isdigit() else str(int(_chinese(number)))
    return None
