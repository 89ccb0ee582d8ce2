"""Quotas and conversations' revisions: in Redis if the cache is, so that processes share them, and otherwise here."""

import asyncio
import json
import secrets
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from threading import Lock
from typing import Any

from workbench.cache.scope import digest
from workbench.cache.stores.base import Store
from workbench.errors import StoreError
from workbench.gateway.errors import Refusal

_KEPT = 200_000
_TURN_LEASE, _REVISION_KEPT = 15.0, 7 * 86_400


class Ledger:
    """While Redis is away, each process goes on from what it last saw."""

    def __init__(self, store: Store) -> None:
        self._connection = getattr(store, "connection", None)
        self._known: OrderedDict[str, str] = OrderedDict()
        self._lock = Lock()

    async def _change(self, name: object, change: Callable[[Any], Any], kept: float) -> Any:
        """`change` gives the new value from the old, or refuses."""
        given = digest(repr(name)).hex(), change, kept
        return await asyncio.to_thread(self._swap, *given) if self._connection else self._swap(*given)

    def _swap(self, name: str, change: Callable[[Any], Any], kept: float) -> Any:
        with self._lock:
            old = self._known.pop(name, "")
            try:
                while True:
                    try:
                        new, refusal = json.dumps(change(json.loads(old) if old else None)), None
                    except Refusal as error:  # it stands only if `old` was still true
                        new, refusal = old, error
                    found = None
                    with suppress(StoreError):
                        found = self._connection and self._connection.run(
                            "compare_and_set", name=name, old=old, new=new, milliseconds=int(kept * 1000)
                        )
                    if found is None:
                        old = new
                        if refusal:
                            raise refusal
                        return json.loads(new)
                    old = found.decode()
            finally:
                self._known[name] = old
                if len(self._known) > _KEPT:
                    self._known.popitem(last=False)

    async def take(self, what: str, whose: str, amount: float, per_minute: int, *, anyway: bool = False) -> None:
        """From a bucket that holds a minute's worth and refills evenly. A negative amount gives back."""
        if amount > per_minute and not anyway:
            raise Refusal(
                429,
                "request_too_large",
                f"this request may need {amount:,.0f} {what}, and the quota is {per_minute:,} a "
                "minute: lower max_tokens",
            )

        def change(old: list[float] | None) -> list[float]:
            now = time.time()
            level = min(per_minute, old[0] + max(0, now - old[1]) * per_minute / 60) if old else per_minute
            if level < amount and not anyway:
                wait = (amount - level) * 60 / per_minute
                raise Refusal(
                    429, "rate_limit_exceeded", f"the quota of {per_minute:,} {what} a minute is used up", wait
                )
            return [min(per_minute, level - amount), now]

        await self._change((what, whose), change, 3600)

    @asynccontextmanager
    async def turn(self, conversation: object, expected: int | None) -> AsyncIterator[int]:
        """Gives the revision that the conversation will have if the block ends well."""
        token = secrets.token_hex(8)

        def begin(old: list[Any] | None) -> list[Any]:
            revision, holder, until = old or (expected or 0, None, 0)
            known = {"x-conversation-revision": str(revision)}
            if holder and until > time.time():
                raise Refusal(409, "conversation_busy", "this conversation is being answered already", 1, known)
            if expected not in (None, revision):
                message = f"the conversation is at revision {revision}, not {expected}"
                raise Refusal(409, "old_revision", message, headers=known | {"x-should-retry": "false"})
            return [revision, token, time.time() + _TURN_LEASE]

        async def hold(*state: Any) -> None:
            await self._change(conversation, lambda old: old if old and old[1] != token else state, _REVISION_KEPT)

        async def renew() -> None:
            while True:
                await asyncio.sleep(_TURN_LEASE / 3)
                await hold(revision, token, time.time() + _TURN_LEASE)

        revision = (await self._change(conversation, begin, _REVISION_KEPT))[0]
        renewing, reached = asyncio.create_task(renew()), revision
        try:
            yield revision + 1
            reached += 1
        finally:
            renewing.cancel()
            await hold(reached, None, 0)
