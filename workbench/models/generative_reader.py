"""Generative question answering: a quantised T5 model that writes a short answer."""

import json
from functools import lru_cache

import numpy as np

from workbench._core.concurrency import loaded_once
from workbench.config.models import ModelRef
from workbench.models.onnx import Encoder, convert_once, create_session

_MAX_ANSWER_TOKENS = 16


class GenerativeReader:
    """An encoder-decoder with greedy decoding.

    Attributes:
        answer: `answer(prompt)` returns the answer, and the numbers of input and output tokens. It is memoised.
    """

    def __init__(self, ref: ModelRef) -> None:
        folder = convert_once(ref, "write")
        config = json.loads((folder / "config.json").read_bytes())
        self._start_token = config["decoder_start_token_id"]
        self._end_token = config["eos_token_id"]
        self._encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", window=2048, threads=0)
        self._decoder = create_session(folder / "decoder.onnx", threads=0)
        self.answer = lru_cache(maxsize=4096)(self._answer)

    def _answer(self, prompt: str) -> tuple[str, int, int]:
        encoder_output = self._encoder(prompt)[None]
        tokens = [self._start_token]
        while len(tokens) <= _MAX_ANSWER_TOKENS and tokens[-1] != self._end_token:
            logits = self._decoder.run(None, {"written": np.array([tokens], np.int64), "read": encoder_output})[0]
            tokens.append(int(logits.argmax()))
        return self._encoder.tokenizer.decode(tokens), encoder_output.shape[1], len(tokens) - 1


# Returns the reader for a `ModelRef`. It is loaded once, and then shared.
load_generative_reader = loaded_once(GenerativeReader)
