"""A million distinct questions, most of them near-duplicates: public ones, each under many openings and endings."""

import random
from pathlib import Path

import numpy as np

from common import rows_of
from workbench._core.vectors import Vectors
from workbench.config.cache import CacheSettings
from workbench.models.embedder import Embedders

_FILES = {
    "logs/banking77_train.jsonl": "text",
    "pairs/checklist.jsonl": "a",
    "retrieval/xquad_en/queries.jsonl": "text",
    "logs/mquake_questions.jsonl": "text",
}
_WHO = "student nurse teacher driver farmer tourist pensioner lawyer builder chef pilot artist".split()  # noqa: SIM905
_WHERE = """Spain Norway Kenya Brazil Canada Japan India Egypt Poland Chile Ghana Italy Texas Wales Peru Nepal Cuba
    Greece Sweden Mexico""".split()  # noqa: SIM905


def questions(data: Path, count: int) -> list[str]:
    """The first 10,000 of a million are the same as 10,000 asked for alone."""
    real = sorted({row[field] for name, field in _FILES.items() for row in rows_of(data / name)})
    real, chance, made = [text.strip() for text in real if len(text) < 90], random.Random(0), dict[str, None]()
    while len(made) < count:
        text, who, where = chance.choice(real), chance.choice(_WHO), chance.choice(_WHERE)
        made[chance.choice([f"{text} I am a {who} in {where}.", f"As a {who} from {where}, {text}"])] = None
    return list(made)


def vectors_of(texts: list[str], file: Path) -> Vectors:
    """Embedding a million takes a quarter of an hour, so they are kept in `file`."""
    if not file.exists():
        np.save(file, np.array(Embedders(CacheSettings().embedders).many(texts)))
    vectors: Vectors = np.load(file, mmap_mode="r")
    return vectors
