"""A connection to one Redis or to a cluster, which fails fast while Redis is unreachable."""

import json
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlencode, urlsplit

from workbench._core.circuit_breaker import Breaker
from workbench._core.fork import fork_safe_lock
from workbench.errors import InputError, StoreError, first_line

try:
    import redis
    from redis.backoff import NoBackoff
    from redis.retry import Retry
except ImportError:
    raise InputError('a cache in Redis needs an extra: pip install ".[production]" in the clone') from None

T = TypeVar("T")

LOCAL_CACHE_SECONDS = 0.02  # A process may serve exact hits from its own memory for this long without asking Redis.
_RETRY_SECONDS = 1.0
_FSYNC_MILLISECONDS = 1500  # By default Redis syncs its append-only file once a second.
_SCRIPT = Path(__file__).with_name("store.lua").read_text(encoding="utf-8")
# A full Redis refuses these operations. It runs all others, so that lookups, invalidation and feedback keep working.
_NEED_MEMORY = frozenset({"put", "accept", "write_counters", "acquire"})
_UNREACHABLE = (
    redis.ConnectionError,
    redis.TimeoutError,
    redis.exceptions.ClusterError,
    redis.exceptions.RedisClusterException,
)


class RedisUnreachable(StoreError):
    """Redis does not answer. It may come back."""


class RedisConnection:
    """Runs the operations of store.lua. `?name=` in the URL separates caches, and any node's URL finds a cluster."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        options = dict(parse_qsl(parts.query))
        name = options.pop("name", "default")
        if not re.fullmatch(r"[\w.-]+", name):
            raise InputError("a cache's name in a Redis URL may hold letters, digits, dots and dashes")
        self.prefix = f"semcache:{{{name}}}:"
        self.place = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}?name={name}"
        self._url = parts._replace(query=urlencode(options)).geturl()
        self._breaker = Breaker()
        self._lock = fork_safe_lock()
        self._client: Any = None
        self._script: Any = None
        self._script_when_full: Any = None
        self._closed = False

    def _connect(self) -> Any:
        options: Any = {
            "socket_connect_timeout": 0.5,
            "socket_timeout": 2,
            "protocol": 2,
            "max_connections": 10_000,
        }
        client: Any = redis.Redis.from_url(self._url, retry=Retry(NoBackoff(), 0), **options)
        if not client.execute_command("COMMAND INFO", "VSIM", **{"NEVER_DECODE": True})[0]:
            raise StoreError(f"{self.place} has no vector sets: the cache needs Redis 8")
        if client.info("cluster").get("cluster_enabled"):
            client.close()
            client = redis.RedisCluster.from_url(self._url, retry=Retry(NoBackoff(), 1), **options)
        self._script = client.register_script(f"#!lua\n{_SCRIPT}")
        self._script_when_full = client.register_script(f"#!lua flags=allow-oom\n{_SCRIPT}")
        return client

    def use(self, work: Callable[[Any], T]) -> T:
        """Call `work` with the redis-py client.

        Raises:
            RedisUnreachable: Redis does not answer, or did not within the last second.
            StoreError: Redis refused the connection or the command.
        """
        if self._closed:
            raise StoreError(f"the cache in {self.place} is closed")
        if self._breaker.wait(_RETRY_SECONDS):
            raise RedisUnreachable(f"cannot reach {self.place}")
        try:
            if self._client is None:
                with self._lock:
                    self._client = self._client or self._connect()
            result = work(self._client)
        except (redis.AuthenticationError, ValueError, TypeError) as error:
            raise StoreError(f"cannot open {self.place}: {first_line(error)}") from None
        except _UNREACHABLE:
            self._breaker.failed(1)
            raise RedisUnreachable(f"cannot reach {self.place}") from None
        except redis.OutOfMemoryError:
            raise StoreError(f"{self.place} is full: lower the cache's capacity, or raise maxmemory") from None
        except redis.RedisError as error:
            raise StoreError(f"the cache in {self.place} cannot be used: {first_line(error)}") from None
        if self._breaker.open:
            self._breaker.succeeded()
        return result

    def run(self, operation: str, *vectors: bytes, **arguments: Any) -> Any:
        """Run an operation. One that changes a hit returns only when no process can still serve the old answer."""
        given = {name: value for name, value in arguments.items() if value is not None}
        argv = [operation, json.dumps(given, ensure_ascii=False), *vectors]

        def run_script(_: object) -> Any:
            script = self._script if operation in _NEED_MEMORY else self._script_when_full
            return script([self.prefix], argv)

        changed, result = self.use(run_script)
        if changed:
            time.sleep(LOCAL_CACHE_SECONDS * 1.05)
        return result

    def wait_until_durable(self) -> None:
        """Wait until a deletion is on disk, if this Redis keeps entries over a restart.

        If Redis does not sync its append-only file in time, entries are no longer kept over a restart.
        """

        def wait_for_fsync(client: Any) -> Any:
            if isinstance(client, redis.RedisCluster):
                client = client.get_redis_connection(client.get_node_from_key(self.prefix))
            commands = client.pipeline(transaction=False)  # WAITAOF waits for the writes of its own connection.
            commands.evalsha(self._script_when_full.sha, 1, self.prefix, "durable", "{}")
            commands.execute_command("WAITAOF", 1, 0, _FSYNC_MILLISECONDS)
            return commands.execute(raise_on_error=False)[-1]

        if self.run("durable"):
            reply = self.use(wait_for_fsync)
            if isinstance(reply, Exception) or not reply[0]:
                self.run("durable", revoke=True)

    def close(self) -> None:
        """Close the client. Any later use raises `StoreError`."""
        self._closed = True
        if self._client:
            self._client.close()
