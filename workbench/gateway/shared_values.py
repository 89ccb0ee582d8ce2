"""Small values that all gateway processes update atomically. Rate limits and conversation locks are built on them."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress
from threading import Lock
from typing import Any

from cachetools import LRUCache

from workbench.cache.cache import SemanticCache
from workbench.cache.scope import digest
from workbench.errors import StoreError
from workbench.gateway.errors import GatewayError

_MAX_LOCAL_VALUES = 200_000


class SharedValues:
    """JSON values that are kept in Redis if the cache is, and otherwise in this process.

    While Redis is unreachable, each process continues from the values that it saw last.
    """

    def __init__(self, cache: SemanticCache) -> None:
        self._redis = cache.store.relay
        self._last_seen: LRUCache[str, str] = LRUCache(_MAX_LOCAL_VALUES)
        self._lock = Lock()

    async def update(self, name: object, change: Callable[[Any], Any], ttl: float) -> Any:
        """Replace a value atomically, and return the new one.

        Args:
            name: Any object whose `repr` identifies the value.
            change: Computes the new value from the old one, which is None at first. It is called again if another
                process has changed the value. It may raise `GatewayError` to leave the value as it is.
            ttl: The seconds after which Redis forgets the value.
        """
        key = digest(repr(name)).hex()
        if self._redis is None:
            return self._update(key, change, ttl)
        return await asyncio.to_thread(self._update, key, change, ttl)

    def _update(self, key: str, change: Callable[[Any], Any], ttl: float) -> Any:
        with self._lock:
            while True:
                old = self._last_seen.get(key, "")
                try:
                    new = json.dumps(change(json.loads(old) if old else None))
                except GatewayError:
                    # The error holds only if it was based on the current value.
                    if self._compare_and_set(key, old, old, ttl):
                        raise
                else:
                    if self._compare_and_set(key, old, new, ttl):
                        return json.loads(new)

    def _compare_and_set(self, key: str, old: str, new: str, ttl: float) -> bool:
        """Write `new` and return True, unless Redis holds another value than `old`. That one is then remembered."""
        other = None
        if self._redis is not None:
            with suppress(StoreError):
                other = self._redis.compare_and_set(key, old, new, ttl)
        self._last_seen[key] = new if other is None else other
        return other is None
