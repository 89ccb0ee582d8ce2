import pytest

from workbench.gaps.alerts import is_regression


@pytest.mark.parametrize(
    ("worse", "better", "decrease", "expected"),
    [
        (4, 0, 0.04, False),  # By chance this happens once in 16 times.
        (5, 0, 0.05, True),  # By chance this happens once in 32 times.
        (7, 2, 0.05, False),
        (9, 2, 0.07, True),
        (1, 0, 0.1, False),
        (1, 0, 0.2, True),
        (0, 0, 0.0, False),
        (0, 9, -0.09, False),
    ],
)
def test_a_regression_is_significant_or_over_the_limit(worse, better, decrease, expected):
    assert is_regression(worse, better, decrease, max_decrease=0.1) is expected
