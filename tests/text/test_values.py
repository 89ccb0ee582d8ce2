from datetime import date
from decimal import Decimal

import cn2an
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.errors import InputError
from workbench.expressions import evaluate
from workbench.text.prose import occurrences, sentences
from workbench.text.values import clause_number, dates_in, numbers_in


@pytest.mark.parametrize(
    ("text", "numbers"),
    [
        ("thirty (30) days", [30, 30]),
        ("one hundred and twenty-five", [125]),
        ("USD 1,200.50 or 1.5 million", [1200.5, 1_500_000]),
        ("百分之二十，即１２０万元", [20, 1_200_000]),
        ("from 5-7 down to -3", [5, 7, -3]),
        ("32,5% or 0,125 or 1.234,50 or 1,2,3", [32.5, 0.125, 1234.5, 1, 2, 3]),
        ("someone often", []),
    ],
)
def test_numbers(text, numbers):
    assert [found.value for found in numbers_in(text)] == numbers


@given(st.dates(date(1970, 1, 1), date(2060, 1, 1)))
def test_a_day_reads_the_same_in_every_spelling(day):
    chinese = "".join("〇一二三四五六七八九"[int(digit)] for digit in str(day.year))
    for text in (
        f"{day:%B} {day.day}, {day.year}",
        f"the {day.day}t h day of {day:%b} {day.year}".upper(),
        day.isoformat(),
        f"{day.year}年{day.month}月{day.day}日",
        f"{chinese}年{cn2an.an2cn(day.month)}月{cn2an.an2cn(day.day)}日",
    ):
        assert [found.value for found in dates_in(f"made on {text}, between")] == [day]


def test_a_date_with_two_readings_gives_both_and_an_impossible_one_none():
    assert [found.value for found in dates_in("5/8/14")] == [date(2014, 5, 8), date(2014, 8, 5)]
    assert [found.value for found in dates_in("29/3/18 and February 30, 2020")] == [date(2018, 3, 29)]


@pytest.mark.parametrize("text", ["第十二条", "第12条", "第 １２ 條", "Section 12", "ARTICLE XII", "§ 12", "12."])
def test_one_clause_in_many_spellings(text):
    assert clause_number(text) == "12"


def test_a_quote_is_found_only_as_whole_words():
    assert list(occurrences("within 30  DAYS", "Pay within 30\ndays.")) == [(4, 18)]
    for quote, text in [("30 days", "130 days"), ("5%", "1.5%"), ("refundable", "non-refundable"), ("十日", "三十日")]:
        assert not list(occurrences(quote, text))


@given(st.text(" .\n。aB1-"))
def test_sentences_lose_nothing(text):
    assert "".join("".join(text[a:b] for a, b in sentences(text)).split()) == "".join(text.split())


def test_arithmetic_is_exact_and_runs_no_python():
    assert evaluate("0.1 + 0.2", {}) == Decimal("0.3")
    assert evaluate("round(x * 17.5 / 100, 2)", {"x": Decimal("2341")}) == Decimal("409.68")
    assert evaluate("add_months(day, 1)", {"day": date(2024, 1, 31)}) == date(2024, 2, 29)
    assert evaluate("years_between(a, b)", {"a": date(1960, 5, 2), "b": date(2023, 5, 1)}) == 62
    for bad in ("1 / 0", "x.__class__", "__import__('os')", "1 +"):
        with pytest.raises(InputError):
            evaluate(bad, {"x": "text"})
