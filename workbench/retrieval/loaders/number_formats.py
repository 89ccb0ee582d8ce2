"""Showing a spreadsheet's value as its number format does. The format codes are those of ECMA-376, part 1, 18.8.31."""

import datetime
import operator
import re
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from typing import Any

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|!\.|General|AM/PM|A/P|E[+-]|y+|m+|d+|h+|s+|.', re.IGNORECASE)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)\]")
_COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "=": operator.eq}
_COMPARISONS["<>"] = operator.ne
_FRACTION = re.compile(r"(?:[#0?,]+ +)?[#0?]+/(?:(?P<fixed>[1-9]\d*)|(?P<digits>[#0?]+))")
_DIGITS = ("0", "#", "?")
_ROUNDING = Context(prec=700, rounding=ROUND_HALF_UP)
_LONGEST_FORMAT = 255  # Excel's own limit
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def shown_value(value: Any, code: str) -> str:
    """Return the text that a cell shows: 0.15 as "15%" under `0%`, and 1234 as "01234" under `00000`.

    A date that is shown in digits only is given as YYYY-MM-DD, because the order of day and month depends on the
    reader's computer. A year always has four digits.
    """
    sections = _sections(code[:_LONGEST_FORMAT] or "General")
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(Decimal(f"{value:.15g}" if isinstance(value, float) else value), sections).strip()
    if isinstance(value, datetime.date | datetime.time | datetime.timedelta):
        return _moment(value, sections[0]).strip()
    if len(sections) > 3 or "@" in sections[-1]:
        return "".join(str(value) if token == "@" else _literal(token) for token in sections[-1]).strip()
    return str(value).strip()


@lru_cache(maxsize=256)
def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    """Return the text of a token that is no placeholder. Colours, padding and locales show nothing."""
    if token == "!.":  # Chinese editions of Excel write "!" for the backslash.
        return "."
    if token.startswith("[$"):
        return token[2:-1].partition("-")[0]
    if len(token) > 1 and token[0] in '"\\[_*':
        return {'"': token[1:-1], "\\": token[1:]}.get(token[0], "")
    return token


def _choose_section(value: Decimal, sections: list[list[str]]) -> tuple[list[str], bool]:
    """Return the section for a number, and whether a minus sign has to be added to it."""
    sections = [section for section in sections[:3] if "@" not in section] or [["General"]]
    conditions = [next(filter(None, map(_CONDITION.fullmatch, section)), None) for section in sections]
    if any(conditions):
        for section, condition in zip(sections, conditions, strict=True):
            if condition is None or _COMPARISONS[condition[1]](value, Decimal(condition[2])):
                return section, value < 0 and not {"-", "(", "\\-", "\\("}.intersection(section)
        return ["General"], value < 0
    if value < 0 and len(sections) > 1:
        # A negative number that only a colour marks keeps its sign, since text has no colour.
        is_unmarked = [token for token in sections[1] if token[0] not in "[_"] == [
            token for token in sections[0] if token[0] not in "[_"
        ]
        return sections[1], is_unmarked and bool(sections[1])
    return (sections[2], False) if value == 0 and len(sections) > 2 else (sections[0], value < 0)


def _number(value: Decimal, sections: list[list[str]]) -> str:
    if not value.is_finite():
        return str(value)
    tokens, is_negative = _choose_section(value, sections)
    text = _unsigned(abs(value) * 100 ** tokens.count("%"), tokens)
    return f"-{text.strip()}" if is_negative and re.search("[1-9]", text) else text


def _unsigned(value: Decimal, tokens: list[str]) -> str:
    if not any(token in _DIGITS for token in tokens):
        general = f"{value.normalize(_ROUNDING):f}"
        return "".join(general if token.lower() == "general" else _literal(token) for token in tokens)
    # One character for each token, so that a match gives positions in `tokens`.
    outline = "".join(token if len(token) == 1 else " " if _literal(token) == " " else "x" for token in tokens)
    if fraction := _FRACTION.search(outline):
        before = "".join(map(_literal, tokens[: fraction.start()]))
        return before + _fraction(value, fraction) + "".join(map(_literal, tokens[fraction.end() :]))
    marker = next((index for index, token in enumerate(tokens) if token.upper() in ("E+", "E-")), None)
    if marker is None:
        return _decimal(value, tokens)
    mantissa = tokens[:marker]
    step = max(1, sum(token in _DIGITS for token in _split_at_point(mantissa)[0]))
    places = sum(token in _DIGITS for token in _split_at_point(mantissa)[1])
    rounded = Context(prec=places + step, rounding=ROUND_HALF_UP).plus(value)
    exponent = rounded.adjusted() // step * step if value else 0
    sign = "-" if exponent < 0 else "+" if tokens[marker][1] == "+" else ""
    return (
        f"{_decimal(value.scaleb(-exponent), mantissa)}E{sign}{_decimal(Decimal(abs(exponent)), tokens[marker + 1 :])}"
    )


def _split_at_point(tokens: list[str]) -> tuple[list[str], list[str]]:
    point = tokens.index(".") if "." in tokens else len(tokens)
    return tokens[:point], tokens[point + 1 :]


def _decimal(value: Decimal, tokens: list[str]) -> str:
    kept: list[str] = []
    is_grouped = False
    for index, token in enumerate(tokens):
        if token != "," or not kept or kept[-1] not in _DIGITS:
            kept.append(token)
        elif next((other for other in tokens[index:] if other != ","), "") in _DIGITS:
            is_grouped = True
        else:  # A comma after the last digit divides by a thousand.
            value = value.scaleb(-3)
    left, right = _split_at_point(kept)
    places = sum(token in _DIGITS for token in right)
    whole, _, decimals = f"{value.quantize(Decimal(1).scaleb(-places), context=_ROUNDING):f}".partition(".")

    slots = [index for index, token in enumerate(left) if token in _DIGITS]
    least = next((len(slots) - place for place, index in enumerate(slots) if left[index] == "0"), 0)
    digits = list(whole.lstrip("0").rjust(least, "0"))
    if is_grouped:
        for index in range(len(digits) - 4, -1, -3):
            digits[index] += ","
    shown = ["" if token in _DIGITS else _literal(token) for token in left]
    for index in reversed(slots[1:]):
        shown[index] = digits.pop() if digits else ""
    shown.insert(slots[0] if slots else len(shown), "".join(digits))

    remaining = iter(decimals.rstrip("0"))
    fraction = "".join(
        next(remaining, "0" * (token == "0")) if token in _DIGITS else _literal(token) for token in right
    )
    return "".join(shown) + ("." if fraction[:1].isdigit() else "") + fraction


def _fraction(value: Decimal, pattern: re.Match[str]) -> str:
    if pattern["fixed"]:
        denominator = int(pattern["fixed"])
        numerator = int((value * denominator).to_integral_value(ROUND_HALF_UP))
    else:
        nearest = Fraction(value).limit_denominator(10 ** len(pattern["digits"]) - 1)
        numerator, denominator = nearest.as_integer_ratio()
    if " " not in pattern[0]:
        return f"{numerator}/{denominator}"
    whole, rest = divmod(numerator, denominator)
    return f"{whole or ''} {rest}/{denominator}".strip() if rest else str(whole)


def _moment(value: datetime.date | datetime.time | datetime.timedelta, tokens: list[str]) -> str:
    codes = [token.lower() for token in tokens]
    has_seconds = any(code.strip("[]") in ("s", "ss") for code in codes)
    if isinstance(value, datetime.timedelta):
        seconds = round(value.total_seconds())
        if {"[s]", "[ss]"}.intersection(codes):
            return str(seconds)
        if {"[m]", "[mm]"}.intersection(codes):
            return f"{seconds // 60}" + f":{seconds % 60:02}" * has_seconds
        return f"{seconds // 3600}:{seconds // 60 % 60:02}" + f":{seconds % 60:02}" * has_seconds
    clock_start = next((index for index, code in enumerate(codes) if code in ("h", "hh")), len(codes))
    clock = ""
    if isinstance(value, datetime.datetime | datetime.time) and (clock_start < len(codes) or has_seconds):
        is_twelve_hour = bool({"am/pm", "a/p"}.intersection(codes))
        hour = (value.hour % 12 or 12) if is_twelve_hour else value.hour
        parts = [f"{hour:0{2 if 'hh' in codes else 1}}"] * (clock_start < len(codes)) + [f"{value.minute:02}"]
        clock = ":".join(parts + [f"{value.second:02}"] * has_seconds)
        clock += (" PM" if value.hour >= 12 else " AM") * is_twelve_hour
    if isinstance(value, datetime.time):
        return clock or value.isoformat()
    if clock and not any(code[0] in "yd" for code in codes):
        return clock
    return f"{_day(value, tokens[:clock_start])} {clock}"


def _day(value: datetime.date, tokens: list[str]) -> str:
    codes = {token.lower() for token in tokens}
    month = _MONTHS.split()[value.month - 1]
    weekday = _WEEKDAYS.split()[value.weekday()]
    is_spelt = any(code.startswith("mmm") or "月" in code for code in codes)
    if not any(code[0] in "ymd" for code in codes) or (not is_spelt and codes & {"d", "dd"}):
        return value.isoformat()[:10]
    parts = {"m": str(value.month), "mm": f"{value.month:02}", "mmm": month[:3], "mmmm": month, "mmmmm": month}
    parts |= {"d": str(value.day), "dd": f"{value.day:02}", "ddd": weekday[:3], "dddd": weekday}
    shown = (str(value.year) if token[0] in "yY" else parts.get(token.lower(), _literal(token)) for token in tokens)
    return "".join(shown).strip()
