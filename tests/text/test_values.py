from datetime import date
from decimal import Decimal

import cn2an
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench._core.expressions import evaluate
from workbench.errors import InputError
from workbench.text.alignment import align
from workbench.text.sentences import occurrences, sentences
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
        ("2,000 thousand, two thousand thousand or 2 million 500 thousand", [2_000_000, 2000, 1000, 2_500_000]),
        ("two thousand and five, one two, two dozen", [2005, 1, 2, 24]),
        ("between one hundred and two hundred", [100, 200]),
        ("half a million, one and a half million, one point two five billion", [500_000, 1_500_000, 1_250_000_000]),
        ("5 million 2024", [5_000_000, 2024]),
        ("3亿5000万，2千万，5百万，2千克，三四个", [350_000_000, 20_000_000, 5_000_000, 2]),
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


def test_a_year_of_two_digits_has_every_plausible_century():
    this_year = date.today().year

    def years(offset):
        return [found.value.year - this_year for found in dates_in(f"25/04/{(this_year + offset) % 100:02}")]

    assert years(-10) == [-10]
    assert years(-45) == [-45]
    assert years(-69) == [-69, 31]
    assert {found.value for found in dates_in("日期：25/04/12")} >= {date(2025, 4, 12), date(2012, 4, 25)}


@given(st.integers(1, 99_999), st.integers(1, 99_999), st.sampled_from(["", " thousand", " million", "万"]))
def test_questions_have_the_same_words_exactly_when_their_numbers_are_equal(first, second, scale):
    written = f"{first:,}{scale}"
    [stated] = numbers_in(written)
    assert align(f"借{written}元", f"借{int(stated.value):,}元").same_words
    assert align(f"借{written}元", f"借{second:,}元").same_words is (stated.value == second)
    assert align(f"借{written}元", f"借{first:,}元").same_words is (not scale)


@pytest.mark.parametrize("text", ["第十二条", "第12条", "第 １２ 條", "Section 12", "ARTICLE XII", "§ 12", "12."])
def test_one_clause_in_many_spellings(text):
    assert clause_number(text) == "12"


def test_a_quote_is_found_only_as_whole_words():
    assert list(occurrences("within 30  DAYS", "Pay within 30\ndays.")) == [(4, 18)]
    for quote, text in [("30 days", "130 days"), ("5%", "1.5%"), ("refundable", "non-refundable"), ("十日", "三十日")]:
        assert not list(occurrences(quote, text))
    for quote, text in [("10", "10^6"), ("6", "10^6"), ("3", "10^-3"), ("10", "10⁶"), ("10", "10⁻³")]:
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
