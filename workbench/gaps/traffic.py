"""How a golden set's question patterns differ from real traffic."""

import random
from collections import Counter
from typing import NamedTuple

import numpy as np

from workbench.config.root import Config
from workbench.models.embedder import Embedders
from workbench.text.normalize import language_of

OTHER = "in no pattern of the log"
_SAMPLE = 5000


class Traffic(NamedTuple):
    """`patterns` are (name, share of the log, share of the set), the most underrepresented first. `distance` is the
    share of the set that would have to move for it to match the log."""

    patterns: list[tuple[str, float, float]]
    distance: float


def traffic(golden: list[str], log: list[str], config: Config) -> Traffic:
    from workbench.tuning.patterns import find_patterns

    log = random.Random(0).sample(log, min(len(log), _SAMPLE))
    embedders, patterns = Embedders(config.cache.embedders), find_patterns(log, config).patterns
    examples = [np.array(embedders.many(pattern.examples), np.float32) for pattern in patterns]

    def shares(texts: list[str]) -> Counter[str]:
        counts = Counter[str]()
        for text, vector in zip(texts, embedders.many([text[:1000] for text in texts]), strict=True):
            fits = [
                (likeness, pattern.name)
                for pattern, own in zip(patterns, examples, strict=True)
                if language_of(pattern.examples[0]) == language_of(text[:1000])
                and (likeness := float((own @ vector).max())) >= pattern.likeness - 0.1
            ]
            counts[max(fits)[1] if fits else OTHER] += 1
        return counts

    real, ours = shares(log), shares(golden)
    rows = [(name, real[name] / len(log), ours[name] / len(golden)) for name in real | ours]
    return Traffic(sorted(rows, key=lambda row: row[2] - row[1]), sum(abs(a - b) for _, a, b in rows) / 2)
