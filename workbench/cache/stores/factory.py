"""Opening the store that a folder or a URL names."""

import os
import re
from pathlib import Path

from workbench.cache.stores.base import Store
from workbench.cache.stores.sqlite import SqliteStore
from workbench.errors import InputError


def open_store(place: str | os.PathLike[str]) -> Store:
    """Open or create the store in a folder, or at a redis:// or rediss:// URL.

    Raises:
        InputError: `place` is another kind of URL, or a server's address without a scheme.
        StoreError: The store cannot be opened.
    """
    if not isinstance(place, str | os.PathLike):
        raise InputError(f"a cache needs a folder or a Redis URL, not {type(place).__name__}")
    if isinstance(place, str) and (url := re.match(r"([\w+]+)://", place)):
        if url[1] not in ("redis", "rediss"):
            raise InputError(f"a cache lives in a folder, or at a redis:// or rediss:// URL, not at {url[0]}")
        from workbench.cache.stores.redis.store import RedisStore

        return RedisStore(place)
    if isinstance(place, str) and re.fullmatch(r"[\w.-]{2,}:\d+", place):
        raise InputError(f"{place} looks like a server: write redis://{place}")
    return SqliteStore(Path(place).expanduser().absolute())
