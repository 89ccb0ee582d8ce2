"""Sharing an upstream call with other processes: publishing its answer, and following one of theirs."""

import json
from collections.abc import Callable, Generator
from contextlib import aclosing, suppress
from dataclasses import replace
from threading import Thread
from typing import Any, NamedTuple

from workbench.cache.result import Result
from workbench.cache.shared_call import CallCancelled, SharedCall
from workbench.cache.stores.base import CallRelay, Lease
from workbench.cache.stores.counters import Cost
from workbench.errors import ModelUnavailable, StoreError, first_line
from workbench.models.streaming import async_pieces_of

_HEARTBEAT_SECONDS = 0.25
_PUBLISHED_FIELDS = ("answer", "cost", "entry", "expires", "lifetime", "cut", "finish_reason")
_HEARTBEAT = object()


class RemoteCallLost(CallCancelled):
    """The process that made the call is gone, or cannot be reached."""


def publish_call(relay: CallRelay, lease: Lease, call: SharedCall) -> None:
    """Publish a call's pieces from a thread, which subscribes to it until nobody in any process is reading."""

    def messages_after(count: int) -> list[str]:
        return [json.dumps({"piece": piece}) for piece in call.pieces[count:]]

    def publish() -> None:
        published = 0
        last_messages: list[str] = []
        try:
            with suppress(StoreError, TypeError, ValueError):  # A piece that is not JSON cannot be shared.
                while not call.wait(published, _HEARTBEAT_SECONDS):
                    messages = messages_after(published)
                    published += len(messages)
                    if relay.publish(lease, messages, last=False):
                        call.ensure_progress()
                    elif call.subscribers == 1:
                        return
                last_messages = messages_after(published) + _outcome_messages(call)
        finally:
            call.leave()
            with suppress(StoreError):
                relay.publish(lease, last_messages, last=True)

    call.subscribers += 1  # No other thread knows the call yet.
    Thread(target=publish, name="workbench-relay", daemon=True).start()


def _outcome_messages(call: SharedCall) -> list[str]:
    try:
        result = call.result()
    except ModelUnavailable as error:
        return [json.dumps({"unavailable": first_line(error)})]
    except Exception:  # It may be local to this process, such as a full queue, so the others make their own call.
        return []
    return [json.dumps({"result": {name: getattr(result, name) for name in _PUBLISHED_FIELDS}})]


class RemoteCall(NamedTuple):
    """Another process's upstream call, which this process follows in place of making its own."""

    relay: CallRelay
    lease: Lease
    miss: Result

    def _messages(self) -> Generator[Any, None, None]:
        """Yield pieces and then a `Result`. Heartbeats come in between, so that the generator can be closed."""
        with suppress(StoreError):
            for text in self.relay.follow(self.lease):
                message: Any = json.loads(text) if text else {"piece": _HEARTBEAT}
                if "unavailable" in message:
                    raise ModelUnavailable(message["unavailable"])
                if fields := message.get("result"):
                    self.miss.trace.attributes["output"] = fields["answer"]
                    yield replace(self.miss, **fields | {"cost": Cost(*fields["cost"])})
                    return
                yield message["piece"]
        raise RemoteCallLost

    def as_generator(self) -> Generator[Any, None, Result]:
        """Yield the pieces, and return the result."""
        for message in self._messages():
            if isinstance(message, Result):
                return message
            if message is not _HEARTBEAT:
                yield message
        raise RemoteCallLost

    async def as_task(self, emit: Callable[[Any], None]) -> Result:
        """Hand each piece to `emit`, and return the result."""
        async with aclosing(async_pieces_of(self._messages)) as messages:
            async for message in messages:
                if isinstance(message, Result):
                    return message
                if message is not _HEARTBEAT:
                    emit(message)
        raise RemoteCallLost
