"""Question patterns: the clusters in a log, their positions on a map, and a policy that recognises each."""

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

_MAX_QUESTIONS = 2000
_MIN_QUESTIONS_PER_LANGUAGE = 10
_QUESTIONS_TO_ANNOUNCE = 500  # With more than this, t-SNE takes long enough to need a message.
_GAP_BETWEEN_LANGUAGES = 0.15
_MAX_EXAMPLES = 5
_MIN_LIKENESS = 0.6
_MAX_LIKENESS = 0.85
_ROUNDING_MARGIN = 0.01  # Another processor can give a slightly lower similarity.


@dataclass(frozen=True)
class Pattern:
    """A cluster of similar questions.

    Attributes:
        name: The cluster's most characteristic words.
        questions: All questions in the cluster.
        examples: Up to five typical questions.
        likeness: The similarity to one of the `examples` that most of the questions reach.
        outliers: Further examples. Each remaining question reaches `likeness` to one of these.
    """

    name: str
    questions: tuple[str, ...]
    examples: tuple[str, ...]
    likeness: float
    outliers: tuple[str, ...] = ()

    def policy(self, treat: Treatment) -> PolicySettings:
        """Return a policy for the setting `policies`, with the treatment "never", "strict" or "loose".

        It covers every question of the pattern, except that "loose" leaves out the outliers.
        """
        like = self.examples if treat == "loose" else self.examples + self.outliers
        rule = {"like": like, "likeness": self.likeness}
        return validated(PolicySettings, {"name": self.name, "treat": treat, "when": rule})

    def __repr__(self) -> str:
        return f"<Pattern “{self.name}”, {len(self.questions)} questions>"


@dataclass(frozen=True, repr=False)
class PatternMap:
    """The result of `find_patterns`.

    Attributes:
        patterns: The patterns, the largest first.
        places: The x and y of each question on the map, whether or not it is in a pattern.
    """

    patterns: tuple[Pattern, ...]
    places: dict[str, tuple[float, float]]

    def __repr__(self) -> str:
        return f"<{len(self.patterns)} patterns among {len(self.places)} questions>"


def find_patterns(questions: Iterable[str], config: Config | None = None) -> PatternMap:
    """Cluster questions with HDBSCAN on their t-SNE map. Each language has its own part of the map.

    Args:
        questions: The questions. Of more than 2,000 distinct ones, a sample is used.
        config: The settings whose embedders and business keys apply, such as `cache.config`.

    Returns:
        The patterns and the map. A language with fewer than ten questions is left out.
    """
    all_texts = sorted(set(questions))
    random.Random(0).shuffle(all_texts)
    settings = (config or Config()).cache
    embedders = Embedders(settings.embedders)
    embedded = EmbeddedQuestions(all_texts[:_MAX_QUESTIONS], embedders, settings)
    log_word_counts = _count_words(embedded)

    patterns = []
    places = {}
    left_edge = 0.0
    for language in ("english", "multilingual"):
        texts = [text for text in embedded if embedded[text].language == language and embedded[text].vector is not None]
        if len(texts) < _MIN_QUESTIONS_PER_LANGUAGE:
            continue
        if len(texts) > _QUESTIONS_TO_ANNOUNCE:
            announce(f"Mapping {len(texts):,} questions …")
        vectors = embedded.matrix(texts)
        points = TSNE(perplexity=min(20, len(texts) / 4), max_iter=500, random_state=0).fit_transform(vectors)
        min_cluster_size = max(4, round(math.sqrt(len(texts)) / 3))
        clusters = HDBSCAN(min_cluster_size, copy=True).fit_predict(points)

        # A business key is masked for clustering, but a policy sees the question as it was asked.
        for row, text in enumerate(texts):
            if embedded[text].subject:
                vectors[row] = embedders.one(text)
        for cluster in range(clusters.max() + 1):
            members = np.flatnonzero(clusters == cluster)
            patterns.append(_describe_cluster([texts[row] for row in members], vectors[members], log_word_counts))

        width = math.sqrt(len(texts) / len(embedded))
        in_unit_square = (points - points.min(axis=0)) / np.maximum(np.ptp(points, axis=0), 1e-9)
        positions = in_unit_square * (width, 1) + (left_edge, 0)
        for text, (x, y) in zip(texts, positions.tolist(), strict=True):
            places[text] = (round(x, 4), round(y, 4))
        left_edge += width + _GAP_BETWEEN_LANGUAGES
    patterns.sort(key=lambda pattern: -len(pattern.questions))
    return PatternMap(tuple(_with_distinct_names(patterns)), places)


def _with_distinct_names(patterns: list[Pattern]) -> Iterator[Pattern]:
    """A policy is identified by its pattern's name, so two patterns must not share one."""
    seen = Counter[str]()
    for pattern in patterns:
        seen[pattern.name] += 1
        yield pattern if seen[pattern.name] == 1 else replace(pattern, name=f"{pattern.name} ({seen[pattern.name]})")


def _count_words(texts: Iterable[str]) -> Counter[str]:
    """Count in how many of the texts each content word occurs."""
    light_words = lexicon("english").light
    counts = Counter[str]()
    for text in texts:
        words = [term.key for term in tokenize(text[:300]).terms if term.kind in ("word", "name", "rare")]
        counts.update(word for word in dict.fromkeys(words) if word not in light_words)
    return counts


def _describe_cluster(texts: list[str], vectors: Floats, log_word_counts: Counter[str]) -> Pattern:
    word_counts = _count_words(texts)
    # A characteristic word is common in this cluster and rare elsewhere.
    characteristic = sorted(word_counts, key=lambda word: -(word_counts[word] ** 2) / log_word_counts[word])
    name = ", ".join(characteristic[:3]) or texts[0][:30]

    example_rows = _typical_rows(vectors)
    similarities = (vectors @ vectors[example_rows].T).max(axis=1)
    likeness = np.clip(np.quantile(similarities, 0.1), _MIN_LIKENESS, _MAX_LIKENESS)
    likeness = math.floor(likeness * 100) / 100
    outliers = []
    while similarities.min() < likeness + _ROUNDING_MARGIN:
        farthest = int(similarities.argmin())
        outliers.append(texts[farthest])
        similarities = np.maximum(similarities, vectors @ vectors[farthest])
    examples = tuple(texts[row] for row in example_rows)
    return Pattern(name, tuple(texts), examples, likeness, tuple(outliers))


def _typical_rows(vectors: Floats) -> list[int]:
    """Return the rows nearest to the k-means centres, the most central first."""
    count = min(_MAX_EXAMPLES, len(np.unique(vectors, axis=0)))
    centres = KMeans(count, n_init=1, random_state=0).fit(vectors).cluster_centers_
    rows = set((vectors @ centres.T).argmax(axis=0).tolist())
    mean = vectors.mean(axis=0)
    return sorted(rows, key=lambda row: -float(vectors[row] @ mean))
