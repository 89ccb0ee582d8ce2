"""Sampling pairs to label."""

from helpers import rows_of
from workbench.config.cache import CacheSettings
from workbench.tuning.sampling import sample_pairs

LOG = [(row["text"], row["group"]) for row in rows_of("support_log.csv")]


def test_random_offers_are_not_thinned_of_hard_pairs():
    offered = sample_pairs([text for text, _ in LOG], CacheSettings())
    assert [offer.drawn for offer in offered[:6]] == ["random", "random", "hard"] * 2
    borderline = [offer.drawn for offer in offered if abs(offer.similarity - CacheSettings().close) < 0.05]
    assert 0.5 < borderline.count("random") / len(borderline) < 0.8
