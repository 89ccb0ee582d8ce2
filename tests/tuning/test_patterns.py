"""Clustering a log into patterns."""

from helpers import rows_of
from workbench import find_patterns

LOG = [(row["text"], row["group"]) for row in rows_of("support_log.csv")]


def test_patterns_follow_the_groups_and_their_policy_covers_them(cache):
    found, groups = find_patterns(text for text, _ in LOG), dict(LOG)
    commonest = [max(map([groups[q] for q in p.questions].count, groups.values())) for p in found.patterns]
    assert len(found.patterns) >= 12
    assert sum(commonest) / sum(len(pattern.questions) for pattern in found.patterns) > 0.6
    assert len({pattern.name for pattern in found.patterns}) == len(found.patterns)
    for pattern in found.patterns:
        cache.configure(policies=[pattern.policy("never")])
        assert cache.put_many((question, "a") for question in pattern.questions) == 0
    assert cache.put("What is the capital of Peru?", "Lima.")
