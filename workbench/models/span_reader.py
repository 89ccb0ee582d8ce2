"""Extractive question answering: finding the span of a passage that answers a question."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from workbench._core.concurrency import loaded_once
from workbench.config.models import ModelRef
from workbench.models.onnx import Encoder, convert_once

_MAX_ANSWER_TOKENS = 30
_MAX_QUESTION_BYTES = 350  # A window then always has room for the passage.
_CANDIDATES = 20  # This many start tokens and end tokens are combined into spans.


class AnswerSpan(NamedTuple):
    """The best answer in a passage.

    Attributes:
        start: The offset of its first character.
        end: The offset after its last character.
        share: The probability of this span or of one that overlaps it, assuming that the passage has an answer.
        lead: The logit margin over "no answer". Only a model that was trained on SQuAD 2 has learned it.
    """

    start: int
    end: int
    share: float
    lead: float


class SpanReader:
    """A quantised extractive reader.

    Attributes:
        read: `read(question, passage)` returns the best `AnswerSpan`, or None if there is none. It is memoised.
    """

    def __init__(self, ref: ModelRef) -> None:
        folder = convert_once(ref, "span")
        self._encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", window=500, overlap=96)
        self.read = lru_cache(maxsize=16_384)(self._read)

    def _read(self, question: str, passage: str) -> AnswerSpan | None:
        question = question.encode()[-_MAX_QUESTION_BYTES:].decode(errors="ignore")
        spans = []
        for encoding, (start_logits, end_logits) in self._encoder.windows(question, passage):
            if span := _best_span(encoding, start_logits, end_logits):
                spans.append(span)
        return max(spans, key=lambda span: span.lead, default=None)


def _best_span(encoding: Any, start_logits: NDArray[np.float32], end_logits: NDArray[np.float32]) -> AnswerSpan | None:
    """Return the best span in one window. The matrices have a row for each start and a column for each end."""
    passage_tokens = np.flatnonzero([sequence == 1 for sequence in encoding.sequence_ids])
    starts = passage_tokens[np.argsort(-start_logits[passage_tokens])[:_CANDIDATES]]
    ends = passage_tokens[np.argsort(-end_logits[passage_tokens])[:_CANDIDATES]]
    lengths = ends[None] - starts[:, None]
    is_valid = (lengths >= 0) & (lengths < _MAX_ANSWER_TOKENS)
    scores = np.where(is_valid, start_logits[starts][:, None] + end_logits[ends][None], -np.inf)
    if not np.isfinite(scores).any():
        return None
    row, column = np.unravel_index(scores.argmax(), scores.shape)
    weights = np.exp(scores - scores.max())
    overlaps_best = (starts[:, None] <= ends[column]) & (ends[None] >= starts[row])
    share = weights[overlaps_best].sum() / weights.sum()
    lead = scores.max() - start_logits[0] - end_logits[0]  # The first token stands for "no answer".
    offsets = encoding.offsets
    return AnswerSpan(offsets[starts[row]][0], offsets[ends[column]][1], float(share), float(lead))


# Returns the reader for a `ModelRef`. It is loaded once, and then shared.
span_reader = loaded_once(SpanReader)
