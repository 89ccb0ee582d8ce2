"""Settings for LiteLLM, RedisVL and GPTCache."""

import io
import os
import textwrap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from ruamel.yaml import YAML

from workbench._core.outputs import check_output, write_output
from workbench._core.progress import announce
from workbench.config.base import validated
from workbench.config.loading import SUFFIXES, config_of
from workbench.config.models import ORIGINAL_MODELS, EmbedderRef
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.models.embedder import load, pinned
from workbench.text.normalize import language_of
from workbench.tuning.bound import check_bound
from workbench.tuning.labels import read_labels
from workbench.tuning.other_caches.similarity import curve, decider_of
from workbench.tuning.pollution import lookalikes
from workbench.tuning.replay import OperatingPoint

_SIGNATURE = "# Written by semcache-workbench"


def _gptcache(similarity: float, model: str, config: Config) -> dict[str, Any]:
    return {
        "embedding": "sbert",
        "embedding_config": {"model": model},
        "storage_config": {
            "manager": "sqlite,faiss",
            "data_dir": "gptcache_data",
            "eviction_params": {"max_size": config.cache.capacity},
        },
        "evaluation": "distance",
        "pre_function": "get_prompt",
        "post_function": "first",
        "config": {"similarity_threshold": round((1 + similarity) / 2, 6)},
    }


def _lifetime(config: Config) -> dict[str, int]:
    return {"ttl": max(1, round(config.cache.ttl))} if config.cache.ttl else {}


def _redisvl(similarity: float, model: str, config: Config) -> dict[str, Any]:
    return {
        "vectorizer": {"model": model},
        "cache": {"name": "semcache", "distance_threshold": round(1 - similarity, 6), **_lifetime(config)},
    }


def _litellm(similarity: float, model: str, config: Config) -> dict[str, Any]:
    embedder = {
        "model": f"openai/{model}",
        "api_base": "os.environ/EMBEDDING_API_BASE",
        "api_key": "os.environ/EMBEDDING_API_KEY",
    }
    params = {
        "type": "redis-semantic",
        "similarity_threshold": similarity,
        "redis_semantic_cache_embedding_model": "semcache-embedder",
    }
    return {
        "model_list": [{"model_name": "semcache-embedder", "litellm_params": embedder}],
        "litellm_settings": {"cache": True, "cache_params": params | _lifetime(config)},
    }


_PRODUCTS: dict[str, tuple[Callable[[float, str, Config], dict[str, Any]], str]] = {
    "gptcache": (
        _gptcache,
        "Load it with gptcache.adapter.api.init_similar_cache_from_config(FILE). Its entries never expire.",
    ),
    "redisvl": (
        _redisvl,
        "Use it as SemanticCache(vectorizer=HFTextVectorizer(**file['vectorizer']), **file['cache']).",
    ),
    "litellm": (
        _litellm,
        "Merge it into the proxy's config, and serve this embedder at EMBEDDING_API_BASE. LiteLLM embeds all messages "
        "joined, so the figures hold only for one question after the configured system prompt.",
    ),
}


@dataclass(frozen=True, repr=False)
class Export:
    """`point` is what to expect there, with its threshold as a cosine similarity. `lookalikes` are (hit, tried)."""

    product: str
    file: Path
    embedder: str
    point: OperatingPoint
    lookalikes: tuple[int, int]
    max_wrong: float

    @property
    def expectation(self) -> str:
        hit, tried = self.lookalikes
        return (
            f"{self.product} decides by similarity alone. With {self.embedder} at a cosine of "
            f"{self.point.threshold:g}, "
            f"expect {self.point}, on traffic like the labels; wrong hits are under "
            f"{self.max_wrong:.0%} with 95% confidence."
        ) + f" Of {tried:,} look-alikes with another number, name, direction or sense, {hit:,} would hit there." * bool(
            tried
        )

    def __repr__(self) -> str:
        return f"Wrote {self.file}. {self.expectation}"


def export_to(
    product: str,
    labels: Any,
    file: str | os.PathLike[str] | None = None,
    *,
    config: Config | str | os.PathLike[str] | None = None,
    max_wrong: float = 0.05,
    columns: Mapping[str, str] | str | None = None,
    trust_code: bool = False,
) -> Export:
    """Tune a plain similarity threshold on the labels, and write it on the product's scale. Refuses if none is safe."""
    if product not in _PRODUCTS:
        raise InputError(f"there is no export for {product!r}; there are {', '.join(_PRODUCTS)}")
    check_bound(max_wrong)
    check_output(path := Path(file or f"{product}.yaml"), SUFFIXES)
    settings = config_of(config, trust_code=trust_code)
    if not (given := read_labels(labels, columns)).labelled:
        raise InputError(f"{given.source} has no labels, so no threshold can be shown to be safe")
    english = all(language_of(text) == "english" for text in given.texts)
    own = settings.cache.embedders.english if english else settings.cache.embedders.multilingual
    ref = validated(EmbedderRef, ORIGINAL_MODELS.get(own.model, {"model": own.model, "revision": own.revision}))
    name, before = ref.model, (settings.chat.system or "") if product == "litellm" else ""
    announce(f"Embedding the labels with {name} …")
    model: Any = load(pinned(ref))

    def embed(texts: list[str]) -> NDArray[np.float32]:
        return np.asarray(model.model.encode([before + text for text in texts], normalize_embeddings=True), np.float32)

    points = curve(decider_of(given, embed), max_wrong)
    if not (safe := [point for point in points if point.certified]):
        least = min(
            (point for point in points if point.hits), key=lambda point: (point.wrong_rate, -point.hits), default=None
        )
        best = f"; the best, {least.threshold:g}, gives {least}" if least else ""
        best += ", which is too few hits to be sure" * bool(least and least.wrong_rate <= max_wrong)
        raise InputError(
            f"no threshold is shown to keep {product}'s wrong hits under {max_wrong:.0%}{best}. Nothing was written"
        )
    point, tried = max(safe, key=lambda point: (point.right_rate, point.threshold)), (0, 0)
    with suppress(InputError):  # no look-alike can be made of some questions
        _, originals, changed = map(list, zip(*lookalikes(given.texts), strict=True))
        tried = int(np.sum(np.sum(embed(originals) * embed(changed), axis=1) >= point.threshold)), len(changed)
    made, (shape, usage), text = Export(product, path, name, point, tried, max_wrong), _PRODUCTS[product], io.StringIO()
    YAML().dump(shape(point.threshold, name, settings), text)
    notes = textwrap.fill(
        f"{made.expectation} {usage}", 110, initial_indent="# ", subsequent_indent="# ", break_long_words=False
    )
    write_output(path, f"{_SIGNATURE}.\n{notes}\n{text.getvalue()}", SUFFIXES, _SIGNATURE)
    return made
