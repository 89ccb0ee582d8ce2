import torch
from hypothesis import given
from hypothesis import strategies as st

from workbench.attention.comparison import score


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1, max_size=60))
def test_intervals_hold_their_estimate_and_never_have_no_width(pairs):
    found = score("", "", *map(list, zip(*pairs, strict=True)))
    assert 0 <= found.low <= found.accuracy + 1e-9 <= found.high + 2e-9
    assert found.behind_low < found.behind_high


def test_the_paired_interval_covers_the_true_difference():
    draws = torch.rand(400, 2, 50, generator=torch.Generator().manual_seed(0))
    found = [score("", "", ((hard < 0.9) & (luck < 0.8)).tolist(), (hard < 0.9).tolist()) for hard, luck in draws]
    assert 0.92 < sum(one.behind_low <= 0.18 <= one.behind_high for one in found) / len(found) < 0.99
