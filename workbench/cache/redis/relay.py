"""One call for the askers of many processes: the first claims it, and streams what it says through Redis."""

import json
import secrets
from collections.abc import Iterator, Sequence
from typing import Any

from workbench.cache.redis.connection import Connection
from workbench.cache.store import Claim, Guard

_CLAIM_MS = 5000  # a process that is silent for so long is taken for dead
_WANTED_MS = 1500
_BLOCK_MS = 250


class RedisRelay:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def claim(self, name: str, guard: Guard) -> Claim:
        mine = json.dumps([secrets.token_hex(12), guard.since, guard.marks])
        theirs = self._connection.run("claim", name=name, claim=mine, lease=_CLAIM_MS)
        token, since, marks = json.loads(text := theirs.decode() if theirs else mine)
        return Claim(name, token, text, Guard(since, tuple(marks)), own=not theirs)

    def publish(self, claim: Claim, messages: Sequence[str], last: bool) -> bool:
        given = {"name": claim.name, "token": claim.token, "claim": claim.text, "lease": _CLAIM_MS}
        return bool(self._connection.run("publish", messages=list(messages), last=last, **given))

    def follow(self, claim: Claim) -> Iterator[str | None]:
        stream, place = f"{self._connection.prefix}pieces:{claim.token}", "0"

        def read(client: Any) -> Any:
            return client.xread({stream: place}, block=_BLOCK_MS)

        while True:
            alive = self._connection.run("want", name=claim.name, token=claim.token, claim=claim.text, lease=_WANTED_MS)
            if not (found := self._connection.use(read)):
                if not alive:
                    return
                yield None
                continue
            place = found[0][1][-1][0]
            yield from (fields[b"m"].decode() for _, fields in found[0][1])
