"""GPTCache on SQLite and FAISS, as it ships and as fast as its settings allow."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import faiss
import numpy as np
import onnxruntime
from gptcache import Cache, Config
from gptcache.adapter import api
from gptcache.embedding import SBERT
from gptcache.manager import manager_factory
from gptcache.processor.pre import get_prompt
from gptcache.similarity_evaluation import SearchDistanceEvaluation
from tokenizers import Tokenizer

from workbench.config.models import ENGLISH, MULTILINGUAL, EmbedderRef
from workbench.models.hub import fetch
from workbench.models.onnx import convert_once


@cache
def _stock_embedder(chinese: bool) -> Any:
    return SBERT(MULTILINGUAL["model"] if chinese else "sentence-transformers/all-MiniLM-L6-v2").to_embeddings


@cache
def _onnx_embedder(chinese: bool) -> Callable[..., Any]:
    """Full-precision ONNX on all cores. The multilingual model has no such file, so it gets our faster int8 one."""
    options = onnxruntime.SessionOptions()
    if chinese:
        folder, weights, options.intra_op_num_threads = (
            convert_once(EmbedderRef(**MULTILINGUAL), "embed"),
            "model.onnx",
            1,
        )
    else:
        weights = "onnx/model.onnx"
        folder = fetch(ENGLISH["model"], ENGLISH["revision"], ["tokenizer.json", weights])
    session = onnxruntime.InferenceSession(folder / weights, options)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    names = [given.name for given in session.get_inputs()]

    def embed(text: str, **_: Any) -> Any:
        ids = np.array([tokenizer.encode(text).ids])
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        vector = session.run(None, {name: given[name] for name in names})[0][0].mean(axis=0)
        return vector / np.linalg.norm(vector)

    return embed


class GptCache:
    """Hand-tuned means ONNX, one FAISS thread, a write-ahead log, no report table and no periodic flush."""

    def __init__(self, folder: Path, tuned: bool, chinese: bool = False) -> None:
        folder.mkdir(parents=True)
        if tuned:
            sqlite3.connect(folder / "sqlite.db").execute("PRAGMA journal_mode = WAL").connection.close()
        self._cache, self._tuned = Cache(), tuned
        self._cache.init(
            pre_embedding_func=get_prompt,
            embedding_func=(_onnx_embedder if tuned else _stock_embedder)(chinese),
            data_manager=manager_factory(
                "sqlite,faiss", str(folder), vector_params={"dimension": 384}, eviction_params={"max_size": 10**6}
            ),
            similarity_evaluation=SearchDistanceEvaluation(),
            config=Config(disable_report=True, auto_flush=10**9) if tuned else Config(),
        )

    def fill(self, questions: list[str], answer: str, vectors: list[Any]) -> None:
        wide = [vector.astype(np.float32) for vector in vectors]
        self._cache.data_manager.import_data(questions, [answer] * len(wide), wide, [None] * len(wide))

    def get(self, question: str) -> Any:
        with self._threads():
            return api.get(question, cache_obj=self._cache)

    def put(self, question: str, answer: str) -> None:
        with self._threads():
            api.put(question, answer, cache_obj=self._cache)

    @contextmanager
    def _threads(self) -> Iterator[None]:
        """FAISS's threads fight the embedder's for the cores. The setting is global, so it is put back."""
        usual = faiss.omp_get_max_threads()
        faiss.omp_set_num_threads(1 if self._tuned else usual)
        yield
        faiss.omp_set_num_threads(usual)

    def close(self) -> None:
        self._cache.data_manager.close()
        self._cache.data_manager.close = lambda: None  # it would write to the deleted folder again at exit
