"""The numbers, dates and clause numbers that a text states, in English and Chinese."""

import re
from contextlib import suppress
from datetime import date

from workbench.text.normalize import has_chinese, narrow
from workbench.text.numbers import NUMERAL, ValueSpan, chinese_number

_MONTHS = ["january", "february", "march", "april", "may", "june"]
_MONTHS += ["july", "august", "september", "october", "november", "december"]
_MONTH = rf"(?<![a-z])(?P<month>{'|'.join(_MONTHS)}|sept|{'|'.join(name[:3] for name in _MONTHS)})(?![a-z])\.?"
_DAY = r"(?<!\d)(?P<day>\d{1,2})(?!\d)(?:\s?(?:s\s?t|n\s?d|r\s?d|t\s?h))?"  # PDF text often splits a superscript.
_YEAR = r"(?P<year>[12]\d{3})(?!\d)"
_COUNT = rf"(?:\d{{1,2}}|{NUMERAL}{{1,3}})"
_DATES = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_MONTH}\s*{_DAY}[\s,]*{_YEAR}",
        rf"{_DAY}[\s-]*+(?:day\s+)?(?:of\s+)?{_MONTH}[\s,-]*+{_YEAR}",
        rf"(?<!\d){_YEAR}[-/.](?P<month>\d\d?)[-/.](?P<day>\d\d?)(?!\d)",
        rf"(?P<year>[12]\d{{3}}|{NUMERAL}{{4}})\s*年\s*(?P<month>{_COUNT})\s*月\s*(?P<day>{_COUNT})\s*[日号]",
    )
]
_MONTH_DAYS = [
    re.compile(pattern, re.IGNORECASE)
    for pattern in (
        rf"{_MONTH}\s{_DAY}",
        rf"{_DAY}\s(?:of\s)?{_MONTH}",
        rf"(?P<month>{_COUNT})\s?月\s?(?P<day>{_COUNT})\s?[日号]",
    )
]
LEAP_YEAR = 2000
_EITHER_ORDER = re.compile(r"(?<![\d/.-])(\d\d?)([/.-])(\d\d?)\2([12]\d{3}|(?<=/)\d\d)(?![\d/])")
# A year of two digits may lie this many years ahead, as the end of a lease does.
_FURTHEST_YEAR_AHEAD = 40
_CLAUSE = re.compile(
    rf"第\s*({NUMERAL}+|\d+(?:\.\d+)*)\s*[条條]"
    r"|(?:\b(?:section|article|clause|sec\.|art\.)|§)\s*(\d+(?:\.\d+)*|[ivxl]{1,12}\b)|^(\d+(?:\.\d+)*)[.、]?$",
    re.IGNORECASE,
)
_ROMAN = {"i": 1, "v": 5, "x": 10, "l": 50}


def _to_integer(text: str) -> int:
    """Read digits, the name of a month or a Chinese numeral. Raise ValueError if a numeral is not one number."""
    if text.isdecimal():
        return int(text)
    if text.isascii():
        return next(number for number, name in enumerate(_MONTHS, 1) if name.startswith(text.lower()))
    value = chinese_number(text)
    if value is None:
        raise ValueError(f"{text} is not a number")
    return int(value)


def _years(digits: str) -> list[int]:
    """Return the years that the digits can mean.

    Two digits mean the latest such year that is not in the future, or the next such year if that is near enough.
    """
    if len(digits) > 2:
        return [int(digits)]
    this_year = date.today().year
    past = this_year - (this_year - int(digits)) % 100
    return [year for year in (past, past + 100) if year <= this_year + _FURTHEST_YEAR_AHEAD]


def dates_in(text: str) -> list[ValueSpan[date]]:
    """Return the complete dates of a text, in order.

    An ambiguous date comes once for each reading, with the same offsets. The day and month of 5/8/14 can swap,
    25/04/58 can be in 1958 or 2058, and in Chinese text the year can also come first.
    """
    text = narrow(text)
    year_may_lead = has_chinese(text)
    dates = set()
    for pattern in _DATES:
        for match in pattern.finditer(text):
            with suppress(ValueError):  # No such day exists.
                value = date(_to_integer(match["year"]), _to_integer(match["month"]), _to_integer(match["day"]))
                dates.add(ValueSpan(value, *match.span()))
    for match in _EITHER_ORDER.finditer(text):
        first, second, third = match.group(1, 3, 4)
        orders = [(third, first, second), (third, second, first)]
        if year_may_lead and len(first) == len(third) == 2:
            orders.append((first, second, third))
        for year_digits, month, day in orders:
            for year in _years(year_digits):
                with suppress(ValueError):
                    dates.add(ValueSpan(date(year, int(month), int(day)), *match.span()))
    return sorted(dates, key=lambda span: (span.start, span.value))


def month_days_in(text: str) -> list[ValueSpan[date]]:
    """Return each month with a day, such as "16 October" or "10月16日", as a date in `LEAP_YEAR`."""
    text = narrow(text)
    dates = []
    for pattern in _MONTH_DAYS:
        for match in pattern.finditer(text):
            if match["month"] == "may":  # In lower case it is the verb.
                continue
            with suppress(ValueError):  # No such day exists.
                dates.append(
                    ValueSpan(date(LEAP_YEAR, _to_integer(match["month"]), _to_integer(match["day"])), *match.span())
                )
    return dates


def clause_number(text: str) -> str | None:
    """Return the number of the clause that a text names, or None if it names none.

    "第十二条", "第12条", "Section 12", "Article XII" and "12" all give "12".
    """
    match = _CLAUSE.search(narrow(text).strip())
    if not match:
        return None
    number = next(group for group in match.groups() if group).lower()
    if number[0] in _ROMAN:
        return str(_roman_number(number))
    if number[0].isdigit():
        return number.removesuffix(".0")
    try:
        return str(_to_integer(number))
    except ValueError:
        return None


def _roman_number(numeral: str) -> int:
    digits = [_ROMAN[letter] for letter in numeral]
    total = 0
    for index, digit in enumerate(digits):
        is_subtracted = digit < max(digits[index:])  # The "i" of "iv" is subtracted.
        total += -digit if is_subtracted else digit
    return total
