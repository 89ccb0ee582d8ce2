"""A lock that lets one request of a conversation run at a time, and rejects a request on an old revision."""

import asyncio
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from workbench.gateway.errors import GatewayError
from workbench.gateway.shared_values import SharedValues

REVISION_HEADER = "x-conversation-revision"

_LEASE_SECONDS = 15.0  # The lock of a process that has died is free after this time.
_REVISION_TTL_SECONDS = 7 * 86_400


class _LockState(NamedTuple):
    """What is stored for a conversation. `holder` is a random token, and `expires` is a Unix time."""

    revision: int
    holder: str | None = None
    expires: float = 0


class ConversationLock:
    """Locks conversations across all gateway processes. A conversation's revision counts its successful requests."""

    def __init__(self, values: SharedValues) -> None:
        self._values = values

    @asynccontextmanager
    async def hold(self, conversation: object, expected_revision: int | None) -> AsyncIterator[int]:
        """Lock a conversation, and yield the revision that it will have if the block succeeds.

        Raises:
            GatewayError: The conversation is locked, or it is not at `expected_revision` (409).
        """
        token = secrets.token_hex(8)
        revision = await self._acquire(conversation, token, expected_revision)
        renewal = asyncio.create_task(self._keep_renewing(conversation, token, revision))
        try:
            yield revision + 1
            revision += 1
        finally:
            renewal.cancel()
            await self._write_if_held(conversation, token, _LockState(revision))

    async def _acquire(self, conversation: object, token: str, expected_revision: int | None) -> int:
        def acquire(stored: list[Any] | None) -> _LockState:
            state = _LockState(*stored) if stored else _LockState(expected_revision or 0)
            headers = {REVISION_HEADER: str(state.revision)}
            if state.holder and state.expires > time.time():
                message = "another request of this conversation is being answered: try again when it has ended"
                raise GatewayError(409, "conversation_busy", message, retry_after=1, headers=headers)
            if expected_revision not in (None, state.revision):
                message = f"the conversation is at revision {state.revision}, not {expected_revision}"
                raise GatewayError(409, "old_revision", message, headers=headers | {"x-should-retry": "false"})
            return _LockState(state.revision, token, time.time() + _LEASE_SECONDS)

        acquired = await self._values.update(conversation, acquire, _REVISION_TTL_SECONDS)
        return _LockState(*acquired).revision

    async def _keep_renewing(self, conversation: object, token: str, revision: int) -> None:
        while True:
            await asyncio.sleep(_LEASE_SECONDS / 3)
            await self._write_if_held(conversation, token, _LockState(revision, token, time.time() + _LEASE_SECONDS))

    async def _write_if_held(self, conversation: object, token: str, state: _LockState) -> None:
        def write(stored: list[Any] | None) -> Any:
            lost = stored and _LockState(*stored).holder != token
            return stored if lost else state

        await self._values.update(conversation, write, _REVISION_TTL_SECONDS)
