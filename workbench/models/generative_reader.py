"""A quantised T5 model that writes a short answer."""

import json
from functools import lru_cache

import numpy as np

from workbench._core.concurrency import loaded_once
from workbench.config.models import ModelRef
from workbench.models.onnx import Encoder, convert_once, create_session

_LONGEST = 16  # tokens


class GenerativeReader:
    def __init__(self, ref: ModelRef) -> None:
        folder = convert_once(ref, "write")
        config = json.loads((folder / "config.json").read_bytes())
        self._start, self._end = config["decoder_start_token_id"], config["eos_token_id"]
        self._encoder = Encoder(folder / "model.onnx", folder / "tokenizer.json", 2048, threads=0)
        self._decoder = create_session(folder / "decoder.onnx", 0)
        self.answer = lru_cache(maxsize=4096)(self._answer)

    def _answer(self, prompt: str) -> tuple[str, int, int]:
        """The greedy answer, and how many tokens were read and written."""
        read, written = self._encoder(prompt)[None], [self._start]
        while len(written) <= _LONGEST and written[-1] != self._end:
            logits = self._decoder.run(None, {"written": np.array([written], np.int64), "read": read})[0]
            written.append(int(logits.argmax()))
        return self._encoder.tokenizer.decode(written), read.shape[1], len(written) - 1


load_generative_reader = loaded_once(GenerativeReader)
