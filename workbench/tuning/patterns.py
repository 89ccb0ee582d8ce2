"""Question patterns: the dense clusters of a log, their places on a map, and the rule that recognises each."""

import math
import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from sklearn.cluster import HDBSCAN, KMeans
from sklearn.manifold import TSNE

from workbench._core.progress import announce
from workbench.cache.scorer import Floats
from workbench.config.base import validated
from workbench.config.cache import PolicySettings, Treatment
from workbench.config.root import Config
from workbench.models.embedder import Embedders
from workbench.text.lexicon import lexicon
from workbench.text.tokenize import tokenize
from workbench.tuning.replay import EmbeddedQuestions

_MOST_QUESTIONS = 2000
_FEWEST, _QUICKLY_MAPPED = 10, 500
_EXAMPLES = 5
_LEAST_LIKENESS = 0.6
_ROUNDING = 0.01  # Another processor can give a slightly lower similarity.


@dataclass(frozen=True)
class Pattern:
    """A cluster of similar questions.

    Most of the `questions` are within `likeness` of one of the `examples`. The rest are that near one of the
    `outliers`.
    """

    name: str
    questions: tuple[str, ...]
    examples: tuple[str, ...]
    likeness: float
    outliers: tuple[str, ...] = ()

    def policy(self, treat: Treatment) -> PolicySettings:
        """Return a policy for this pattern. It covers every question, except that "loose" leaves out the outliers."""
        like = self.examples if treat == "loose" else self.examples + self.outliers
        return validated(
            PolicySettings, {"name": self.name, "treat": treat, "when": {"like": like, "likeness": self.likeness}}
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
    embedders = Embedders(settings.embedders)
    embedded = EmbeddedQuestions(texts[:_MOST_QUESTIONS], embedders, settings)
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
        # A business key is masked for clustering, but a policy sees the question as it was asked.
        as_asked = np.array([embedders.one(t) if embedded[t].subject else embedded[t].vector for t in own], np.float32)
        for cluster in range(clusters.max() + 1):
            members = np.flatnonzero(clusters == cluster)
            patterns.append(_pattern([own[at] for at in members], as_asked[members], everywhere))
        width = math.sqrt(len(own) / len(embedded))
        flat = (flat - flat.min(axis=0)) / np.maximum(np.ptp(flat, axis=0), 1e-9) * (width, 1) + (left, 0)
        places |= {text: (round(x, 4), round(y, 4)) for text, (x, y) in zip(own, flat.tolist(), strict=True)}
        left += width + 0.15
    patterns.sort(key=lambda pattern: -len(pattern.questions))
    return PatternMap(tuple(_with_distinct_names(patterns)), places)


def _with_distinct_names(patterns: list[Pattern]) -> Iterator[Pattern]:
    """A policy is identified by its pattern's name, so two patterns must not share one."""
    seen = Counter[str]()
    for pattern in patterns:
        seen[pattern.name] += 1
        yield pattern if seen[pattern.name] == 1 else replace(pattern, name=f"{pattern.name} ({seen[pattern.name]})")


def _words(text: str) -> list[str]:
    light = lexicon("english").light
    return list(
        dict.fromkeys(
            t.key for t in tokenize(text[:300]).terms if t.kind in ("word", "name", "rare") and t.key not in light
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
    nearest = (vectors @ vectors[chosen].T).max(axis=1)
    likeness = math.floor(np.clip(np.quantile(nearest, 0.1), _LEAST_LIKENESS, 0.85) * 100) / 100
    outliers = []
    while nearest.min() < likeness + _ROUNDING:
        farthest = int(nearest.argmin())
        outliers.append(texts[farthest])
        nearest = np.maximum(nearest, vectors @ vectors[farthest])
    return Pattern(
        ", ".join(telling) or texts[0][:30],
        tuple(texts),
        tuple(texts[at] for at in chosen),
        likeness,
        tuple(outliers),
    )
