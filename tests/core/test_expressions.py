from datetime import date
from decimal import Decimal

import pytest

from workbench._core.expressions import evaluate
from workbench.errors import InputError


def test_arithmetic_is_exact_and_runs_no_python():
    assert evaluate("0.1 + 0.2", {}) == Decimal("0.3")
    assert evaluate("round(x * 17.5 / 100, 2)", {"x": Decimal("2341")}) == Decimal("409.68")
    assert evaluate("add_months(day, 1)", {"day": date(2024, 1, 31)}) == date(2024, 2, 29)
    assert evaluate("years_between(a, b)", {"a": date(1960, 5, 2), "b": date(2023, 5, 1)}) == 62
    for bad in ("1 / 0", "x.__class__", "__import__('os')", "1 +"):
        with pytest.raises(InputError):
            evaluate(bad, {"x": "text"})
