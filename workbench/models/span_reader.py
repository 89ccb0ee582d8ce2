"""Extractive readers: the span of a passage that answers a question."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from workbench._core.concurrency import loaded_once
from workbench.config.models import ModelRef
from workbench.models.onnx import Encoder, convert_once

_LONGEST = 30  # tokens
_QUESTION = 350  # bytes, so that a window always has room for the passage
_BEST = 20


class Reading(NamedTuple):
    """`share` is the probability of this span or one that overlaps it, given that the passage has an answer.
    `lead` is the logit by which it beats "no answer", which only a model trained on SQuAD 2 has learned."""

    start: int
    end: int
    share: float
    lead: float


class SpanReader:
    def __init__(self, ref: ModelRef) -> None:
        folder = convert_once(ref, "span")
        self._encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", 500, overlap=96)
        self.read = lru_cache(maxsize=16_384)(self._read)

    def _read(self, question: str, passage: str) -> Reading | None:
        readings = []
        asked = question.encode()[-_QUESTION:].decode(errors="ignore")
        for tokens, (starts, ends) in self._encoder.windows(asked, passage):
            inside = np.flatnonzero([part == 1 for part in tokens.sequence_ids])
            first, last = (inside[np.argsort(-logits[inside])[:_BEST]] for logits in (starts, ends))
            length = last[None] - first[:, None]
            scores = np.where((length >= 0) & (length < _LONGEST), starts[first][:, None] + ends[last][None], -np.inf)
            if not np.isfinite(scores).any():
                continue
            row, column = np.unravel_index(scores.argmax(), scores.shape)
            odds = np.exp(scores - scores.max())
            overlapping = (first[:, None] <= last[column]) & (last[None] >= first[row])
            share, lead = odds[overlapping].sum() / odds.sum(), scores.max() - starts[0] - ends[0]
            offsets = tokens.offsets
            readings.append(Reading(offsets[first[row]][0], offsets[last[column]][1], float(share), float(lead)))
        return max(readings, key=lambda reading: reading.lead, default=None)


span_reader = loaded_once(SpanReader)
