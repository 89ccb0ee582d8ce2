"""The settings file of each other cache. Each product has its own scale for the similarity threshold."""

from collections.abc import Callable
from typing import Any, NamedTuple

from workbench.config.root import Config


class ProductFormat(NamedTuple):
    """How to write the settings for one product.

    Attributes:
        build: Returns the file's content for a cosine similarity threshold, an embedder's name and our settings.
        instructions: How to use the file. It is written into the file as a comment.
        embeds_system_prompt: Whether the product embeds the system prompt together with the question.
    """

    build: Callable[[float, str, Config], dict[str, Any]]
    instructions: str
    embeds_system_prompt: bool = False


def _gptcache(threshold: float, embedder: str, config: Config) -> dict[str, Any]:
    return {
        "embedding": "sbert",
        "embedding_config": {"model": embedder},
        "storage_config": {
            "manager": "sqlite,faiss",
            "data_dir": "gptcache_data",
            "eviction_params": {"max_size": config.cache.capacity},
        },
        "evaluation": "distance",
        "pre_function": "get_prompt",
        "post_function": "first",
        "config": {"similarity_threshold": round((1 + threshold) / 2, 6)},
    }


def _redisvl(threshold: float, embedder: str, config: Config) -> dict[str, Any]:
    return {
        "vectorizer": {"model": embedder},
        "cache": {"name": "semcache", "distance_threshold": round(1 - threshold, 6), **_ttl_setting(config)},
    }


def _litellm(threshold: float, embedder: str, config: Config) -> dict[str, Any]:
    embedder_params = {
        "model": f"openai/{embedder}",
        "api_base": "os.environ/EMBEDDING_API_BASE",
        "api_key": "os.environ/EMBEDDING_API_KEY",
    }
    cache_params = {
        "type": "redis-semantic",
        "similarity_threshold": threshold,
        "redis_semantic_cache_embedding_model": "semcache-embedder",
        **_ttl_setting(config),
    }
    return {
        "model_list": [{"model_name": "semcache-embedder", "litellm_params": embedder_params}],
        "litellm_settings": {"cache": True, "cache_params": cache_params},
    }


def _ttl_setting(config: Config) -> dict[str, int]:
    return {"ttl": max(1, round(config.cache.ttl))} if config.cache.ttl else {}


FORMATS = {
    "gptcache": ProductFormat(
        _gptcache,
        "Load it with gptcache.adapter.api.init_similar_cache_from_config(FILE). Its entries never expire.",
    ),
    "redisvl": ProductFormat(
        _redisvl,
        "Use it as SemanticCache(vectorizer=HFTextVectorizer(**file['vectorizer']), **file['cache']).",
    ),
    "litellm": ProductFormat(
        _litellm,
        "Merge it into the proxy's config, and serve this embedder at EMBEDDING_API_BASE. LiteLLM embeds all messages "
        "joined, so the figures hold only for one question after the configured system prompt.",
        embeds_system_prompt=True,
    ),
}
