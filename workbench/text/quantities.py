"""The dates and the numbers with units in a sentence, in a form in which equal amounts compare as equal."""

import re
from datetime import date
from decimal import Decimal
from functools import cache
from typing import NamedTuple

from workbench.text.clauses import answer_words, any_of, cue, is_negated
from workbench.text.numbers import NUMERAL, numbers_in
from workbench.text.tokenize import tokenize
from workbench.text.values import dates_in, month_days_in

_DURATIONS = frozenset({"months", "seconds", "working_days"})
_CURRENCIES = frozenset({"dollars", "euros", "pounds", "yuan", "yen"})
_DAYS = frozenset({"date", "month_day"})
_CALENDAR_YEARS = range(1000, 2200)
_LOOK_BEHIND = 24
_NEXT_WORD = re.compile(r"\s?([a-z]+|[^\W\d])", re.IGNORECASE)
_ARTICLE = re.compile(r"\b(?:half an?|an?)(?= )|半", re.IGNORECASE)
_AND_A_HALF = re.compile(r" and a half\b|半", re.IGNORECASE)
_DIGITS = re.compile(r"[\d,]+|\d{1,4}-\d{1,4}")  # The tokeniser reads a long number or a range as an identifier.
_CLOCK = re.compile(
    rf"""(?<![\d:.])(?P<hour>\d\d?)(?=:\d\d|\s?[ap]\.?m\b)(?::(?P<minute>\d\d))?(?:\s?(?P<half_day>[ap])\.?m\b)?
    |(?:(?P<chinese_half_day>上午|早上|凌晨|下午|晚上)\s?|(?<![\d.])(?=\d\d?点))(?P<chinese_hour>\d\d?|{NUMERAL}{{1,3}})
    (?:[点时](?:(?P<half_hour>半)|(?P<chinese_minute>\d\d?)分?)?|:(?P<colon_minute>\d\d))""",
    re.IGNORECASE | re.VERBOSE,
)
_JOINED = re.compile(r"\s?(?:and |零|又)?")


class Quantity(NamedTuple):
    """A date, or a number with its unit.

    Attributes:
        amount: The number in the smallest unit of its dimension, or the ordinal of a date.
        number: The number as written, or the year of a date.
        dimension: "date", "month_day" for a date without its year, "time" for a time of day, a dimension of
            answers.toml, or "" for a number without a known unit.
        noun: For a number without a known unit, the word after it, which usually says what is counted.
        bound: "above" or "below" if the text says that the value lies beyond the number, and otherwise "".
        start: Its first offset in the text.
        end: The offset after it.
    """

    amount: Decimal
    number: Decimal
    dimension: str
    noun: str
    bound: str
    start: int
    end: int

    def equals(self, other: "Quantity") -> bool:
        """Whether both are the same amount. A number without a unit equals that number with any unit."""
        if {self.dimension, other.dimension} == {"date", "month_day"}:
            day = date.fromordinal(int(self.amount))
            other_day = date.fromordinal(int(other.amount))
            return (day.month, day.day) == (other_day.month, other_day.day)
        if self.dimension and other.dimension:
            return self.dimension == other.dimension and self.amount == other.amount
        return self.number == other.number

    def states(self, expected: "Quantity") -> bool:
        """Whether this gives the expected quantity. A date gives its year, but a year does not give a date."""
        return self.equals(expected) and (expected.dimension != "date" or self.dimension == "date")

    def competes_with(self, other: "Quantity") -> bool:
        """Whether both are of one kind, so that they could answer the same question."""
        dimensions = {self.dimension, other.dimension}
        if dimensions == {""}:
            return self.noun == other.noun
        return len(dimensions) == 1 or any(dimensions <= kind for kind in (_DURATIONS, _CURRENCIES, _DAYS))

    def is_close_to(self, other: "Quantity") -> bool:
        """Whether two durations may be the same although their units do not convert: 30 days and a month."""
        if self.dimension == other.dimension or not {self.dimension, other.dimension} <= _DURATIONS:
            return False
        days_in_unit = {"months": 30.4, "seconds": 1 / 86400, "working_days": 1.2}
        days = float(self.amount) * days_in_unit[self.dimension]
        other_days = float(other.amount) * days_in_unit[other.dimension]
        tolerance = 0.05 if "months" in (self.dimension, other.dimension) else 0.2
        return abs(days - other_days) <= tolerance * max(days, other_days)


@cache
def _units() -> dict[str, tuple[str, int]]:
    """Map each spelling of a unit to its dimension and size."""
    spellings = {}
    for dimension, units in answer_words()["units"].items():
        for names, size in units.items():
            for name in names.split():
                spellings[name] = dimension, size
                if name.isascii() and len(name) > 1:
                    spellings[f"{name}s"] = dimension, size
    return spellings


@cache
def _unit_after() -> re.Pattern[str]:
    return re.compile(rf"[\s-]?个?(?P<half>半)?\s?(?P<unit>{any_of(_units())})", re.IGNORECASE)


@cache
def _unit_before() -> re.Pattern[str]:
    return re.compile(rf"(?P<unit>{cue('unit_prefixes').pattern})\s?$", re.IGNORECASE)


def quantities_in(text: str) -> list[Quantity]:
    """Return the quantities of a sentence in plain form, in order. "1 year and 6 months" is one quantity."""
    quantities = [
        Quantity(Decimal(day.toordinal()), Decimal(day.year), "date", "", "", start, end)
        for day, start, end in dates_in(text)
    ]
    quantities += map(_time_of_day, _CLOCK.finditer(text))
    used_offsets = {offset for quantity in quantities for offset in range(quantity.start, quantity.end)}
    for day, start, end in month_days_in(text):
        if start not in used_offsets:
            quantities.append(Quantity(Decimal(day.toordinal()), Decimal(day.day), "month_day", "", "", start, end))
            used_offsets.update(range(start, end))
    for number, start, end in _numbers(text):
        if start not in used_offsets:
            quantity = _with_unit(text, number, start, end)
            used_offsets.update(range(quantity.start, quantity.end))
            quantities.append(quantity)
    joined: list[Quantity] = []
    for quantity in sorted(quantities, key=lambda quantity: quantity.start):
        if joined and _continues(text, joined[-1], quantity):
            joined[-1] = joined[-1]._replace(amount=joined[-1].amount + quantity.amount, end=quantity.end)
        else:
            joined.append(quantity)
    return joined


def _time_of_day(match: re.Match[str]) -> Quantity:
    """Read "9:30", "9 pm" or 下午三点半 as minutes after midnight."""
    written = match["hour"] or match["chinese_hour"]
    hour = next((number.value for number in numbers_in(written)), Decimal(0))
    minute = int(match["minute"] or match["chinese_minute"] or match["colon_minute"] or 0)
    if match["half_hour"]:
        minute = 30
    hour_of_day = hour
    if half_day := match["half_day"] or match["chinese_half_day"]:
        hour_of_day = hour % 12
        if half_day.lower() in ("p", "下午", "晚上"):
            hour_of_day += 12
    return Quantity(hour_of_day * 60 + minute, hour, "time", "", "", *match.span())


def _continues(text: str, first: Quantity, second: Quantity) -> bool:
    """Whether the second quantity is a remainder in a smaller unit."""
    if first.dimension != second.dimension or first.dimension not in _DURATIONS:
        return False
    if first.number == 0 or second.number == 0:
        return False
    first_unit = first.amount / first.number
    second_unit = second.amount / second.number
    return second_unit < first_unit and _JOINED.fullmatch(text, first.end, second.start) is not None


def _numbers(text: str) -> list[tuple[Decimal, int, int]]:
    """Return the numbers that are not part of a word or an identifier, and the "a" of "a year"."""
    inside_words: set[int] = set()
    for term in tokenize(text).terms:
        if term.kind not in ("number", "pause", "code", "unit") and not _DIGITS.fullmatch(term.text):
            inside_words.update(range(term.start, term.end))
    numbers = [
        (value, start, end)
        for value, start, end in numbers_in(text)
        if start not in inside_words or _unit_after().match(text, end) or text.endswith("百分之", 0, start)
    ]
    for article in _ARTICLE.finditer(text):
        unit = _unit_after().match(text, article.end())
        is_rate = any(article.start() - _LOOK_BEHIND // 2 < end <= article.start() for _, _, end in numbers[-8:])
        if unit and not is_rate:  # In "12 euros a month" the article means "per".
            value = Decimal(1) if article[0].lower() in ("a", "an") else Decimal("0.5")
            numbers.append((value, *article.span()))
    return sorted(numbers, key=lambda number: number[1])


def _with_unit(text: str, number: Decimal, start: int, end: int) -> Quantity:
    context_start = max(0, start - _LOOK_BEHIND)
    prefix = _unit_before().search(text, context_start, start)
    unit = prefix or _unit_after().match(text, end)
    if unit is None:
        word = _NEXT_WORD.match(text, end)
        noun = word[1].lower() if word else ""
        return Quantity(number, number, "", noun, _bound(text[context_start:start]), start, end)
    if unit["unit"] == "年" and number in _CALENDAR_YEARS:
        return Quantity(number, number, "", "年", "", start, unit.end())
    dimension, size = _units().get(re.sub(r"[\s-]", "_", unit["unit"].lower()), ("", 1))
    start = min(start, unit.start())
    end = max(end, unit.end())
    if not prefix:
        if half_after := _AND_A_HALF.match(text, end):
            end = half_after.end()
        if half_after or unit["half"]:
            number += Decimal("0.5")
    return Quantity(number * size, number, dimension, "", _bound(text[context_start:start]), start, end)


def _bound(before: str) -> str:
    """Return "above" or "below" for the words that end this text. "No more than" is a limit that includes the value."""
    before = before.rstrip()
    for side in ("above", "below"):
        for match in cue(side).finditer(before):
            if match.end() == len(before) and not is_negated(before[: match.start()]):
                return side
    return ""
