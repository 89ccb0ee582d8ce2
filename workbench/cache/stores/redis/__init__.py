"""The store in Redis 8, and calls that processes share through it."""
