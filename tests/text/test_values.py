from datetime import date

import cn2an
import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.text.values import clause_number, dates_in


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


@pytest.mark.parametrize("text", ["第十二条", "第12条", "第 １２ 條", "Section 12", "ARTICLE XII", "§ 12", "12."])
def test_one_clause_in_many_spellings(text):
    assert clause_number(text) == "12"
