"""Exporting settings for other semantic caches (LiteLLM, RedisVL and GPTCache), with a threshold tuned for them."""
