"""Pairs to label, drawn from unlabelled questions, and a chat model's first opinion of them."""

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

_MOST_QUESTIONS = 20_000
_PROMPT = """Question 1: {a}
Question 2: {b}

Would one and the same answer be correct and complete for both questions? Reply with one word, Yes or No."""


class PairToLabel(NamedTuple):
    a: str
    b: str
    similarity: float
    drawn: str


def sample_pairs(texts: Iterable[str], settings: CacheSettings) -> list[PairToLabel]:
    """Each question with the nearest earlier one: two drawn at random for every one chosen for being hard.

    A pair's hash assigns it to one pool or the other. Taking hard pairs out of a single pool would leave the random
    ones too easy to certify anything.
    """
    questions = EmbeddedQuestions(
        list(dict.fromkeys(texts))[-_MOST_QUESTIONS:], Embedders(settings.embedders), settings
    )
    distinct = {asked.wording: (text, asked.language, asked.vector) for text, asked in questions.items()}
    rows = [(text, language, vector) for text, language, vector in distinct.values() if vector is not None]
    indexes: dict[str, VectorIndex] = {}
    found = []
    for place, (text, language, vector) in enumerate(progress(rows, "Pairing questions")):
        if language not in indexes:
            indexes[language] = VectorIndex(len(vector))
        for nearest in indexes[language].nearest(vector, 1):
            if (similarity := cosines(rows[nearest][2][None], vector)[0]) >= GRID[0]:
                lot = digest(f"{rows[nearest][0]}\0{text}")
                found.append(
                    (lot[1:], PairToLabel(rows[nearest][0], text, similarity, "random" if lot[0] % 3 else "hard"))
                )
        indexes[language].add([place], vector[None])
    drawn = [offer for _, offer in sorted(found) if offer.drawn == "random"]
    hard = sorted(
        (offer for _, offer in found if offer.drawn == "hard"), key=lambda o: abs(o.similarity - settings.close)
    )
    return [offer for turn in zip_longest(drawn[0::2], drawn[1::2], hard) for offer in turn if offer]


def prelabel(offer: PairToLabel, model: ChatModel) -> Pair | None:
    """The model's label, under its name. None if it says neither yes nor no."""
    same = yes_or_no(model, _PROMPT.format(a=offer.a, b=offer.b))
    return None if same is None else Pair(offer.a, offer.b, same, f"model:{model.name}", offer.drawn)
