"""The reranker: a cross-encoder that scores how well a passage answers a question."""

from functools import lru_cache

from workbench._core.concurrency import loaded_once
from workbench.config.models import ModelRef
from workbench.models.onnx import Encoder, convert_once


class Reranker:
    """A quantised cross-encoder.

    Attributes:
        relevance: `relevance(question, passage)` returns a logit. Above zero, the passage more likely answers the
            question than not. It is memoised.
    """

    def __init__(self, ref: ModelRef) -> None:
        folder = convert_once(ref, "classify")
        self._encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", window=500)
        self.relevance = lru_cache(maxsize=65_536)(self._relevance)

    def _relevance(self, question: str, passage: str) -> float:
        return float(self._encoder(question, passage)[-1])


# Returns the reranker for a `ModelRef`. It is loaded once, and then shared.
reranker = loaded_once(Reranker)
