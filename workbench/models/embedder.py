"""Sentence embedders, which turn a text into a unit vector, and the choice of one by the text's language."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from workbench._core.concurrency import loaded_once
from workbench._core.progress import progress
from workbench._core.vectors import Vectors, unit
from workbench.config.models import ENGLISH, EmbedderRef, EmbedderSettings
from workbench.errors import ModelError, first_line
from workbench.models.hub import fetch, version_of
from workbench.models.onnx import CONVERTER_VERSION, Encoder, convert_once
from workbench.text.normalize import Language, language_of, narrow, simplified

_BATCH_SIZE = 64
_MAX_TOKENS = 256
_PUBLISHED_WEIGHTS = "onnx/model_quantized.onnx"


class Embedder(Protocol):
    """An embedding model. Two vectors are comparable only if their embedders have the same `space`."""

    space: str

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return one unit vector for each text, as the rows of an array."""


class OnnxEmbedder:
    """Mean pooling over a quantised ONNX encoder. A text has the same vector alone and in a batch."""

    def __init__(self, ref: EmbedderRef) -> None:
        self.space = f"{version_of(ref)[:16]} onnx"
        if ref.model == ENGLISH["model"]:  # This one is published as ONNX, so it needs no conversion.
            folder = fetch(ref.model, ref.revision, ["config.json", "tokenizer.json", _PUBLISHED_WEIGHTS])
            weights = folder / _PUBLISHED_WEIGHTS
        else:
            folder = convert_once(ref, "embed")
            weights = folder / "model.onnx"
            self.space += f" {CONVERTER_VERSION}"
        self._encoder = Encoder(weights, folder / "tokenizer.json", _MAX_TOKENS)

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return one unit vector for each text, as the rows of an array."""
        return unit(np.array([self.tokens(text).sum(axis=0) for text in texts]))

    def tokens(self, text: str) -> NDArray[np.float32]:
        """Return a vector for each token of a text, including the special tokens around it."""
        return np.asarray(self._encoder(text), np.float32)


class SentenceEmbedder:
    """Any sentence-transformers model, on a GPU if there is one."""

    def __init__(self, ref: EmbedderRef) -> None:
        folder = fetch(ref.model, ref.revision)
        from sentence_transformers import SentenceTransformer
        from transformers.utils.logging import disable_progress_bar

        self.space = version_of(ref)[:16]
        disable_progress_bar()
        try:
            self.model = SentenceTransformer(str(folder))
        except (OSError, ValueError) as error:
            raise ModelError(f"cannot load embedder {ref.model!r}: {first_line(error)}") from None

    def embed(self, texts: Sequence[str]) -> Vectors:
        """Return one unit vector for each text, as the rows of an array."""
        return unit(self.model.encode(list(texts), show_progress_bar=False))


def pinned(ref: EmbedderRef) -> EmbedderRef:
    """Return a reference to the same model, with the revision or checksum that it has now."""
    if Path(ref.model).is_dir():
        return ref.model_copy(update={"sha256": version_of(ref), "model": str(Path(ref.model).resolve())})
    return ref.model_copy(update={"revision": version_of(ref)})


@loaded_once
def load(ref: EmbedderRef) -> Embedder:
    """Return the embedder that a reference names. It is loaded once, and then shared."""
    return OnnxEmbedder(ref) if ref.runtime == "onnx" else SentenceEmbedder(ref)


def embedding_input(text: str) -> str:
    """Return a text as it is embedded: with half-width characters, and in simplified Chinese."""
    return simplified(narrow(text)).strip()


class Embedders:
    """The English and the multilingual embedder. Each text goes to the one for its script. They load on first use.

    Attributes:
        refs: The two models, pinned to their present versions.
        one: `one(text)` returns the vector of a single text. It is memoised, because a miss is followed by a write
            of the same question, and single words are looked up again and again.
    """

    def __init__(self, refs: EmbedderSettings) -> None:
        self.refs = refs.model_copy(update={"english": pinned(refs.english), "multilingual": pinned(refs.multilingual)})
        self._loaded: dict[Language, Embedder] = {}
        self.one = lru_cache(maxsize=8192)(self._embed_one)

    def of(self, language: Language) -> Embedder:
        """Return the embedder for a language."""
        if language not in self._loaded:
            self._loaded[language] = load(getattr(self.refs, language))
        return self._loaded[language]

    def _embed_one(self, text: str) -> Vectors:
        vector: Vectors = self.of(language_of(text)).embed([embedding_input(text)])[0]
        return vector

    def many(self, texts: Sequence[str]) -> list[Vectors]:
        """Return the vector of each text, in order. They are computed on all cores."""
        if len(texts) == 1:
            return [self.one(texts[0])]
        by_language: dict[Language, list[str]] = {}
        for text in dict.fromkeys(texts):
            by_language.setdefault(language_of(text), []).append(text)
        vectors: dict[str, Vectors] = {}
        for language, group in by_language.items():
            vectors.update(zip(group, self.read_as(language, group), strict=True))
        return [vectors[text] for text in texts]

    def read_as(self, language: Language, texts: Sequence[str]) -> list[Vectors]:
        """Return the vector of each text from the embedder for `language`, whatever the text's own script is."""
        embedder = self.of(language)
        inputs = [embedding_input(text) for text in texts]
        batches = [inputs[start : start + _BATCH_SIZE] for start in range(0, len(inputs), _BATCH_SIZE)]
        if len(batches) == 1:
            return list(embedder.embed(batches[0]))
        # An ONNX session has one thread, whereas torch already uses all cores.
        pool = ThreadPoolExecutor(os.cpu_count() if isinstance(embedder, OnnxEmbedder) else 1)
        try:
            embedded = progress(pool.map(embedder.embed, batches), "Embedding", len(batches))
            return [vector for batch in embedded for vector in batch]
        finally:
            pool.shutdown(cancel_futures=True)
