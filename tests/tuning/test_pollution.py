"""The pollution test."""

from helpers import rows_of
from workbench import pollution
from workbench.config.root import Config

LOG = [(row["text"], row["group"]) for row in rows_of("support_log.csv")]


def test_no_lookalike_of_the_samples_hits_before_or_after_tuning(tuned):
    texts = [text for text, _ in LOG] + [row["a"] for row in rows_of("question_pairs.csv")]
    for config in (Config(), tuned.config):
        found = pollution(texts, config)
        assert found.hits == []
        assert all(tried for _, tried in found.counts.values())
