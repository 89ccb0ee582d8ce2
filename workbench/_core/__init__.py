"""General helpers that know nothing about caches, agents or models."""
