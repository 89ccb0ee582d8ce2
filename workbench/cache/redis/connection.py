"""A connection to one Redis or to a cluster, which fails fast while Redis is away."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from threading import Lock
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

from workbench.breaker import Breaker
from workbench.errors import InputError, StoreError, first_line

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError:
    raise InputError('a cache in Redis needs an extra: pip install ".[production]" in the clone') from None

T = TypeVar("T")

LEASE = 0.02  # seconds for which a process may serve from its own tier without asking Redis
_REST = 1.0
_SCRIPT = Path(__file__).with_name("store.lua").read_text(encoding="utf-8")


class Unreachable(StoreError):
    """Redis may come back."""


class Connection:
    """`?name=` in the URL tells caches apart on one Redis. A cluster is recognised from any of its nodes."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        name = options.pop("name", "default")
        if not re.fullmatch(r"[\w.-]+", name):
            raise InputError("a cache's name in a Redis URL may hold letters, digits, dots and dashes")
        self.prefix, self._url = f"semcache:{{{name}}}:", parts._replace(query=urlencode(options)).geturl()
        self.place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}?name={name}"
        self._breaker, self._lock = Breaker(), Lock()
        self._client: Any = None
        self._script: Any = None
        self._closed = False

    def _connect(self) -> Any:
        options: Any = {"socket_connect_timeout": 0.5, "socket_timeout": 2, "retry": Retry(NoBackoff(), 0)}
        options |= {"protocol": 2, "max_connections": 10_000}
        client: Any = redis.Redis.from_url(self._url, **options)
        if not client.execute_command("COMMAND INFO", "VSIM", **{"NEVER_DECODE": True})[0]:
            raise StoreError(f"{self.place} has no vector sets: the cache needs Redis 8")
        if client.info("cluster").get("cluster_enabled"):
            client.close()
            client = redis.RedisCluster.from_url(self._url, **options | {"retry": Retry(NoBackoff(), 1)})
        self._script = client.register_script(_SCRIPT)
        return client

    def use(self, work: Callable[[Any], T]) -> T:
        """`work` gets the client."""
        if self._closed:
            raise StoreError(f"the cache in {self.place} is closed")
        if self._breaker.wait(_REST):
            raise Unreachable(f"cannot reach {self.place}")
        try:
            if self._client is None:
                with self._lock:
                    self._client = self._client or self._connect()
            result = work(self._client)
        except (redis.AuthenticationError, ValueError, TypeError) as error:
            raise StoreError(f"cannot open {self.place}: {first_line(error)}") from None
        except (
            redis.ConnectionError,
            redis.TimeoutError,
            redis.exceptions.ClusterError,
            redis.exceptions.RedisClusterException,
        ):
            self._breaker.failed(1)
            raise Unreachable(f"cannot reach {self.place}") from None
        except redis.RedisError as error:
            raise StoreError(f"the cache in {self.place} cannot be used: {first_line(error)}") from None
        if self._breaker.open:
            self._breaker.succeeded()
        return result

    def run(self, operation: str, *vectors: bytes, **given: Any) -> Any:
        """An operation of store.lua. One that changed a hit returns only when no process can still serve the old."""
        arguments = [
            operation,
            json.dumps({name: one for name, one in given.items() if one is not None}, ensure_ascii=False),
            *vectors,
        ]
        changed, result = self.use(lambda _: self._script([self.prefix], arguments))
        if changed:
            time.sleep(LEASE * 1.05)
        return result

    def close(self) -> None:
        self._closed = True
        if self._client:
            self._client.close()
