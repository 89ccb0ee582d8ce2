import pytest

from workbench._core.stats import sign_test, wilson_interval


def test_wilson_intervals_match_the_formula_and_reach_the_ends():
    assert wilson_interval(3, 10) == pytest.approx((0.1078, 0.6032), abs=1e-4)
    assert (wilson_interval(0, 4)[0], wilson_interval(4, 4)[1]) == (0, 1)


@pytest.mark.parametrize(("lost", "won", "expected"), [(0, 0, 1), (5, 0, 1 / 32), (7, 2, 46 / 512), (0, 5, 1)])
def test_the_sign_test_is_one_sided(lost, won, expected):
    assert sign_test(lost, won) == pytest.approx(expected)
