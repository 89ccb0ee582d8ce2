"""Sampling pairs to label from unlabelled questions, and pre-labelling them with a chat model."""

from collections.abc import Iterable
from itertools import zip_longest
from typing import NamedTuple

from workbench._core.progress import progress
from workbench._core.vectors import VectorIndex, cosines
from workbench.cache.scope import digest
from workbench.cache.stores.labels import Pair
from workbench.config.cache import CacheSettings
from workbench.models.chat import ChatModel, yes_or_no
from workbench.models.embedder import Embedders
from workbench.tuning.curve import GRID
from workbench.tuning.replay import EmbeddedQuestions

_MAX_QUESTIONS = 20_000
_PROMPT = """Question 1: {a}
Question 2: {b}

Would one and the same answer be correct and complete for both questions? Reply with one word, Yes or No."""


class PairToLabel(NamedTuple):
    """A question `b` and the nearest earlier question `a`. `drawn` is "random", or "hard" for a borderline pair."""

    a: str
    b: str
    similarity: float
    drawn: str


def sample_pairs(texts: Iterable[str], settings: CacheSettings) -> list[PairToLabel]:
    """Return pairs in the order to label them: two random ones, then a hard one, and so on.

    A pair's hash assigns it to the random pool or the hard pool. Taking the hard pairs out of a single pool would
    leave the random ones too easy to certify anything.
    """
    pairs = _nearest_pairs(texts, settings)
    random_pairs = [pair for pair in pairs if pair.drawn == "random"]
    random_pairs.sort(key=lambda pair: _pair_hash(pair.a, pair.b)[1:])  # The first byte has chosen the pool.
    hard_pairs = [pair for pair in pairs if pair.drawn == "hard"]
    hard_pairs.sort(key=lambda pair: abs(pair.similarity - settings.close))
    triples = zip_longest(random_pairs[0::2], random_pairs[1::2], hard_pairs)
    return [pair for triple in triples for pair in triple if pair]


def _nearest_pairs(texts: Iterable[str], settings: CacheSettings) -> list[PairToLabel]:
    """Pair each distinct question with the nearest earlier one, if they are similar enough to be a hit."""
    latest_texts = list(dict.fromkeys(texts))[-_MAX_QUESTIONS:]
    questions = EmbeddedQuestions(latest_texts, Embedders(settings.embedders), settings)
    text_by_wording = {question.normalised: text for text, question in questions.items()}
    rows = []
    for text in text_by_wording.values():
        if (vector := questions[text].vector) is not None:
            rows.append((text, vector))

    indexes: dict[str, VectorIndex] = {}
    pairs = []
    for row_id, (text, vector) in enumerate(progress(rows, "Pairing questions")):
        language = questions[text].language
        if language not in indexes:
            indexes[language] = VectorIndex(len(vector))
        for nearest_id in indexes[language].nearest(vector, 1):
            earlier_text, earlier_vector = rows[nearest_id]
            similarity = cosines(earlier_vector[None], vector)[0]
            if similarity >= GRID[0]:
                pool = "hard" if _pair_hash(earlier_text, text)[0] % 3 == 0 else "random"
                pairs.append(PairToLabel(earlier_text, text, similarity, pool))
        indexes[language].add([row_id], vector[None])
    return pairs


def _pair_hash(a: str, b: str) -> bytes:
    return digest(f"{a}\0{b}")


def prelabel(pair: PairToLabel, model: ChatModel) -> Pair | None:
    """Return the model's label for a pair, under the model's name. Return None if it says neither yes nor no."""
    same = yes_or_no(model, _PROMPT.format(a=pair.a, b=pair.b))
    if same is None:
        return None
    return Pair(pair.a, pair.b, same, f"model:{model.name}", pair.drawn)
