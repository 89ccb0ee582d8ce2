"""Question patterns: the dense clusters of a log, their places on a map, and the rule that recognises each."""

import math
import random
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.manifold import TSNE

from workbench.cache.learned import Floats
from workbench.config.base import validated
from workbench.config.schema import Config, Policy, Treatment
from workbench.models.embed import Embedders
from workbench.progress import announce
from workbench.text.lexicon import lexicon
from workbench.text.wording import read
from workbench.tuning.replay import Questions

_MOST_QUESTIONS = 2000
_FEWEST, _QUICKLY_MAPPED = 10, 500
_EXAMPLES = 5
_LEAST_LIKENESS = 0.6


@dataclass(frozen=True)
class Pattern:
    """`examples` span the cluster, and nine in ten of its questions are within `likeness` of one of them."""

    name: str
    questions: tuple[str, ...]
    examples: tuple[str, ...]
    likeness: float

    def policy(self, treat: Treatment) -> Policy:
        return validated(
            Policy, {"name": self.name, "treat": treat, "when": {"like": self.examples, "likeness": self.likeness}}
        )

    def __repr__(self) -> str:
        return f"<Pattern “{self.name}”, {len(self.questions)} questions>"


@dataclass(frozen=True, repr=False)
class PatternMap:
    """Patterns, largest first, and a place for each question, whether or not it is in one."""

    patterns: tuple[Pattern, ...]
    places: dict[str, tuple[float, float]]

    def __repr__(self) -> str:
        return f"<{len(self.patterns)} patterns among {len(self.places)} questions>"


def find_patterns(questions: Iterable[str], config: Config | None = None) -> PatternMap:
    """Cluster up to 2,000 distinct questions with HDBSCAN, on their t-SNE map. Each language has its own part of it."""
    texts = sorted(set(questions))
    random.Random(0).shuffle(texts)
    settings = (config or Config()).cache
    embedded = Questions(texts[:_MOST_QUESTIONS], Embedders(settings.embedders), settings)
    everywhere = Counter(word for text in embedded for word in _words(text))
    patterns, places, left = [], dict[str, tuple[float, float]](), 0.0
    for language in ("english", "multilingual"):
        own = [text for text, asked in embedded.items() if asked.language == language and asked.vector is not None]
        if len(own) < _FEWEST:
            continue
        vectors = np.array([embedded[text].vector for text in own], np.float32)
        if len(own) > _QUICKLY_MAPPED:
            announce(f"Mapping {len(own):,} questions …")
        flat = TSNE(perplexity=min(20, len(own) / 4), max_iter=500, random_state=0).fit_transform(vectors)
        clusters = HDBSCAN(max(4, round(math.sqrt(len(own)) / 3)), copy=True).fit_predict(flat)
        for cluster in range(clusters.max() + 1):
            members = np.flatnonzero(clusters == cluster)
            patterns.append(_pattern([own[at] for at in members], vectors[members], everywhere))
        width = math.sqrt(len(own) / len(embedded))
        flat = (flat - flat.min(axis=0)) / np.maximum(np.ptp(flat, axis=0), 1e-9) * (width, 1) + (left, 0)
        places |= {text: (round(x, 4), round(y, 4)) for text, (x, y) in zip(own, flat.tolist(), strict=True)}
        left += width + 0.15
    return PatternMap(tuple(sorted(patterns, key=lambda pattern: -len(pattern.questions))), places)


def _words(text: str) -> list[str]:
    light = lexicon("english").light
    return list(
        dict.fromkeys(
            t.key for t in read(text[:300]).terms if t.kind in ("word", "name", "rare") and t.key not in light
        )
    )


def _pattern(texts: list[str], vectors: Floats, everywhere: Counter[str]) -> Pattern:
    here = Counter(word for text in texts for word in _words(text))
    telling = sorted(here, key=lambda word: -(here[word] ** 2) / everywhere[word])[:3]
    count = min(_EXAMPLES, len(np.unique(vectors, axis=0)))
    centres = KMeans(count, n_init=1, random_state=0).fit(vectors).cluster_centers_
    chosen = sorted(
        set((vectors @ centres.T).argmax(axis=0).tolist()), key=lambda at: -float(vectors[at] @ vectors.mean(axis=0))
    )
    likeness = np.clip(np.quantile((vectors @ vectors[chosen].T).max(axis=1), 0.1), _LEAST_LIKENESS, 0.85)
    return Pattern(
        ", ".join(telling) or texts[0][:30],
        tuple(texts),
        tuple(texts[at] for at in chosen),
        math.floor(likeness * 100) / 100,
    )
