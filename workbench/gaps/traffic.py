"""How well a golden set represents real traffic, by the share that each question pattern has in both."""

import random
from collections import Counter
from typing import NamedTuple

import numpy as np

from workbench.config.root import Config
from workbench.models.embedder import Embedders
from workbench.text.normalize import language_of

_NO_PATTERN = "in no pattern of the log"
_MAX_LOG_QUESTIONS = 5000
_MAX_CHARACTERS = 1000
# A question may be this much less similar to a pattern than the pattern's own questions, and still belong to it.
_SIMILARITY_MARGIN = 0.1


class PatternShare(NamedTuple):
    """A question pattern, with its share of the log and its share of the golden set."""

    name: str
    log: float
    golden: float


class TrafficComparison(NamedTuple):
    """The question patterns of a golden set and of a log.

    Attributes:
        patterns: The shares of each pattern. Those that the golden set lacks most come first.
        distance: The share of the golden set that would have to change for it to match the log.
    """

    patterns: list[PatternShare]
    distance: float


def compare_with_traffic(golden: list[str], log: list[str], config: Config) -> TrafficComparison:
    """Find the patterns in a sample of the log, and count the questions of both lists that belong to each."""
    from workbench.tuning.patterns import find_patterns

    log = random.Random(0).sample(log, min(len(log), _MAX_LOG_QUESTIONS))
    embedders = Embedders(config.cache.embedders)
    patterns = find_patterns(log, config).patterns
    example_vectors = [np.array(embedders.many(pattern.examples), np.float32) for pattern in patterns]

    def count_by_pattern(questions: list[str]) -> Counter[str]:
        counts = Counter[str]()
        questions = [question[:_MAX_CHARACTERS] for question in questions]
        for question, vector in zip(questions, embedders.many(questions), strict=True):
            matches = []
            for pattern, vectors in zip(patterns, example_vectors, strict=True):
                if language_of(pattern.examples[0]) != language_of(question):
                    continue
                similarity = float((vectors @ vector).max())
                if similarity >= pattern.likeness - _SIMILARITY_MARGIN:
                    matches.append((similarity, pattern.name))
            counts[max(matches)[1] if matches else _NO_PATTERN] += 1
        return counts

    log_counts = count_by_pattern(log)
    golden_counts = count_by_pattern(golden)
    shares = [
        PatternShare(name, log_counts[name] / len(log), golden_counts[name] / len(golden))
        for name in log_counts | golden_counts
    ]
    distance = sum(abs(share.log - share.golden) for share in shares) / 2
    return TrafficComparison(sorted(shares, key=lambda share: share.golden - share.log), distance)
