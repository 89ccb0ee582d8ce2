"""Single-flight across processes: the first takes a lease on the call, and streams its answer through Redis."""

import json
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.cache.stores.base import Lease, WritePrecondition
from workbench.cache.stores.redis.connection import RedisConnection

_LEASE_MS = 5000  # A process that is silent for this long is considered dead.
_LISTENER_MS = 1500
_BLOCK_MS = 250


class RedisRelay:
    """The `CallRelay` of the Redis store, which documents the methods."""

    def __init__(self, connection: RedisConnection) -> None:
        self._connection = connection

    def acquire(self, name: str, precondition: WritePrecondition) -> Lease:
        offered = json.dumps([secrets.token_hex(12), precondition.since, precondition.marks])
        held = self._connection.run("acquire", name=name, lease=offered, milliseconds=_LEASE_MS)
        text = held.decode() if held else offered
        token, since, marks = json.loads(text)
        return Lease(name, token, text, WritePrecondition(since, tuple(marks)), own=not held)

    def _run(self, operation: str, lease: Lease, **arguments: Any) -> bool:
        return bool(self._connection.run(operation, name=lease.name, token=lease.token, lease=lease.text, **arguments))

    def publish(self, lease: Lease, messages: Sequence[str], last: bool) -> bool:
        return self._run("publish", lease, messages=list(messages), last=last, milliseconds=_LEASE_MS)

    def follow(self, lease: Lease) -> Iterator[str | None]:
        stream = f"{self._connection.prefix}pieces:{lease.token}"
        position = "0"

        def read(client: Any) -> Any:
            return client.xread({stream: position}, block=_BLOCK_MS)

        while True:
            held = self._run("listen", lease, milliseconds=_LISTENER_MS)
            if reply := self._connection.use(read):
                messages = reply[0][1]
                position = messages[-1][0]
                yield from (fields[b"m"].decode() for _, fields in messages)
            elif held:
                yield None
            else:
                return

    def compare_and_set(self, name: str, old: str, new: str, seconds: float) -> str | None:
        current = self._connection.run("compare_and_set", name=name, old=old, new=new, milliseconds=int(seconds * 1000))
        return None if current is None else str(current.decode())
