"""The cross-encoder that says how well a passage answers a question."""

from functools import lru_cache

from workbench._core.concurrency import loaded_once
from workbench.config.models import ModelRef
from workbench.models.onnx import Encoder, convert_once


class Reranker:
    def __init__(self, ref: ModelRef) -> None:
        folder = convert_once(ref, "classify")
        self._encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", 500)
        self.relevance = lru_cache(maxsize=65_536)(self._relevance)

    def _relevance(self, question: str, passage: str) -> float:
        """A logit: above zero, the passage more likely answers than not."""
        return float(self._encoder(question, passage)[-1])


reranker = loaded_once(Reranker)
