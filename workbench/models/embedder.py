"""Embedders: text in, unit vector out."""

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
from workbench.models.onnx import RECIPE, Encoder, convert_once
from workbench.text.normalize import Language, language_of, narrow, simplified

_CHUNK = 64
_READY_MADE = ["config.json", "tokenizer.json", "onnx/model_quantized.onnx"]


class Embedder(Protocol):
    space: str  # vectors are comparable only where this is equal

    def embed(self, texts: Sequence[str]) -> Vectors: ...


class OnnxEmbedder:
    """Mean pooling over a quantised encoder. A text has one vector, alone or in a batch."""

    def __init__(self, ref: EmbedderRef) -> None:
        self.space = f"{version_of(ref)[:16]} onnx"
        if ref.model == ENGLISH["model"]:
            folder = fetch(ref.model, ref.revision, _READY_MADE)
            weights = folder / _READY_MADE[-1]
        else:
            folder = convert_once(ref, "embed")
            weights, self.space = folder / "model.onnx", f"{self.space} {RECIPE}"
        self._encoder = Encoder(weights, folder / "tokenizer.json", 256)

    def embed(self, texts: Sequence[str]) -> Vectors:
        return unit(np.array([self.tokens(text).sum(axis=0) for text in texts]))

    def tokens(self, text: str) -> NDArray[np.float32]:
        """A vector for each token, the opening and closing ones included."""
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
        return unit(self.model.encode(list(texts), show_progress_bar=False))


def pinned(ref: EmbedderRef) -> EmbedderRef:
    """The same model, with the revision or checksum that it has now."""
    if Path(ref.model).is_dir():
        return ref.model_copy(update={"sha256": version_of(ref), "model": str(Path(ref.model).resolve())})
    return ref.model_copy(update={"revision": version_of(ref)})


@loaded_once
def load(ref: EmbedderRef) -> Embedder:
    return OnnxEmbedder(ref) if ref.runtime == "onnx" else SentenceEmbedder(ref)


def embedding_input(text: str) -> str:
    return simplified(narrow(text)).strip()


class Embedders:
    """Sends each text to the embedder for its script. Models load on first use."""

    def __init__(self, refs: EmbedderSettings) -> None:
        self.refs = refs.model_copy(update={"english": pinned(refs.english), "multilingual": pinned(refs.multilingual)})
        self._loaded: dict[Language, Embedder] = {}
        # A miss is followed by a put of the same question, and word lookups repeat.
        self.one = lru_cache(maxsize=8192)(self._one)

    def of(self, language: Language) -> Embedder:
        if language not in self._loaded:
            self._loaded[language] = load(getattr(self.refs, language))
        return self._loaded[language]

    def _one(self, text: str) -> Vectors:
        vector: Vectors = self.of(language_of(text)).embed([embedding_input(text)])[0]
        return vector

    def many(self, texts: Sequence[str]) -> list[Vectors]:
        """Vectors in the order of the texts, computed on all cores."""
        if len(texts) == 1:
            return [self.one(texts[0])]
        groups: dict[Language, list[str]] = {}
        for text in dict.fromkeys(texts):
            groups.setdefault(language_of(text), []).append(text)
        found: dict[str, Vectors] = {}
        for language, group in groups.items():
            found.update(zip(group, self.read_as(language, group), strict=True))
        return [found[text] for text in texts]

    def read_as(self, language: Language, texts: Sequence[str]) -> list[Vectors]:
        """The same, with one embedder for all."""
        embedder = self.of(language)
        chunks = [[embedding_input(text) for text in texts[at : at + _CHUNK]] for at in range(0, len(texts), _CHUNK)]
        if len(chunks) == 1:
            return list(embedder.embed(chunks[0]))
        pool = ThreadPoolExecutor(os.cpu_count() if isinstance(embedder, OnnxEmbedder) else 1)
        try:
            done = progress(pool.map(embedder.embed, chunks), "Embedding", len(chunks))
            return [vector for vectors in done for vector in vectors]
        finally:
            pool.shutdown(cancel_futures=True)
