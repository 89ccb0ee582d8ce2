"""Conditions and exact arithmetic in rule-engine's language. Nothing here can run Python."""

import calendar
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from workbench.errors import InputError, first_line


def _add_months(day: datetime, months: Decimal) -> datetime:
    year, month = divmod(day.year * 12 + day.month - 1 + int(months), 12)
    return day.replace(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def _round(number: Decimal, places: Decimal = Decimal(0)) -> Decimal:
    return number.quantize(Decimal(10) ** -int(places), "ROUND_HALF_UP")


def _years_between(first: datetime, last: datetime) -> int:
    """Return the number of whole years, as for an age."""
    is_before_anniversary = (last.month, last.day) < (first.month, first.day)
    return last.year - first.year - int(is_before_anniversary)


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "days_between": lambda first, last: (last.date() - first.date()).days,
    "years_between": _years_between,
    "add_days": lambda day, days: day + timedelta(int(days)),
    "add_months": _add_months,
    "round": _round,
}


@lru_cache(maxsize=1024)
def _compiled(expression: str) -> Any:
    import rule_engine

    try:
        return rule_engine.Rule(expression, rule_engine.Context(default_timezone="utc"))
    except rule_engine.EngineError as error:
        raise InputError(f"{expression!r} is no expression: {error.message}") from None


def names_in(expression: str) -> set[str]:
    """Return the variables that an expression reads. Raise `InputError` if it cannot be parsed."""
    return set(_compiled(expression).context.symbols) - _FUNCTIONS.keys()


def evaluate(expression: str, values: Mapping[str, Any]) -> str | Decimal | date | bool | None:
    """Return the value of an expression. Numbers are decimals of 28 digits, so 0.1 + 0.2 is exactly 0.3.

    Args:
        expression: The expression. The difference of two dates gives a number of days.
        values: The values of its variables.

    Raises:
        InputError: The expression cannot be parsed or evaluated, or its result is of another type.
    """
    import rule_engine

    try:
        result = _compiled(expression).evaluate({**_FUNCTIONS, **values})
    except (rule_engine.EngineError, ArithmeticError) as error:
        raise InputError(f"cannot work out {expression}: {getattr(error, 'message', first_line(error))}") from None
    if isinstance(result, datetime):
        return result.date()
    if isinstance(result, timedelta):
        return Decimal(result.days)
    if result is None or isinstance(result, str | bool) or (isinstance(result, Decimal) and result.is_finite()):
        return result
    raise InputError(f"cannot work out {expression}: the result is no text, number, date or truth value")
