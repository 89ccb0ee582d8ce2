import pytest
from hypothesis import given
from hypothesis import strategies as st

from workbench.text.alignment import align
from workbench.text.numbers import numbers_in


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


@given(st.integers(1, 99_999), st.integers(1, 99_999), st.sampled_from(["", " thousand", " million", "万"]))
def test_questions_have_the_same_words_exactly_when_their_numbers_are_equal(first, second, scale):
    written = f"{first:,}{scale}"
    [stated] = numbers_in(written)
    assert align(f"借{written}元", f"借{int(stated.value):,}元").same_words
    assert align(f"借{written}元", f"借{second:,}元").same_words is (stated.value == second)
    assert align(f"借{written}元", f"借{first:,}元").same_words is (not scale)
