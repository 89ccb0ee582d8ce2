"""A call that is shared with other processes: telling them what it says, and listening to one of theirs."""

import json
from collections.abc import Callable, Generator
from contextlib import aclosing, suppress
from dataclasses import replace
from threading import Thread
from typing import Any, NamedTuple

from workbench.cache.flight import Abandoned, Flight
from workbench.cache.history import Cost
from workbench.cache.result import Result
from workbench.cache.store import Claim, Relay
from workbench.errors import ModelUnavailable, StoreError, first_line
from workbench.models.pieces import async_pieces_of

_HEARTBEAT = 0.25
_TOLD = ("answer", "cost", "entry", "expires", "lifetime", "cut")
_NOTHING = object()


class Lost(Abandoned):
    """The process that made the call is gone, or cannot be heard."""


def broadcast(relay: Relay, claim: Claim, flight: Flight) -> None:
    """It holds a seat for the other processes, and gives that up when nobody here or there is listening."""

    def tell() -> None:
        told, ending = 0, list[str]()
        try:
            with suppress(StoreError, TypeError, ValueError):  # what is no JSON cannot be shared
                while not flight.wait(told, _HEARTBEAT):
                    fresh = flight.pieces[told:]
                    told += len(fresh)
                    if relay.publish(claim, [json.dumps({"piece": one}) for one in fresh], False):
                        flight.drive()
                    elif flight.askers == 1:
                        return
                ending = [*(json.dumps({"piece": one}) for one in flight.pieces[told:]), *_ending(flight)]
        finally:
            flight.leave()
            with suppress(StoreError):
                relay.publish(claim, ending, True)

    flight.askers += 1  # nobody else knows of it yet
    Thread(target=tell, name="workbench-relay", daemon=True).start()


def _ending(flight: Flight) -> list[str]:
    try:
        result = flight.result()
    except ModelUnavailable as error:
        return [json.dumps({"unavailable": first_line(error)})]
    except Exception:  # it may be this process's own, such as a full queue: the others try for themselves
        return []
    return [json.dumps({"result": {name: getattr(result, name) for name in _TOLD}})]


class Listening(NamedTuple):
    """In place of a call of this process."""

    relay: Relay
    claim: Claim
    found: Result

    def _heard(self) -> Generator[Any, None, None]:
        """Pieces, then a `Result`. `_NOTHING` comes while it is quiet, so that it can be closed."""
        with suppress(StoreError):
            for text in self.relay.follow(self.claim):
                message: Any = json.loads(text) if text else {"piece": _NOTHING}
                if "unavailable" in message:
                    raise ModelUnavailable(message["unavailable"])
                if "result" in message:
                    self.found.trace.attributes["output"] = message["result"]["answer"]
                    yield replace(self.found, **message["result"] | {"cost": Cost(*message["result"]["cost"])})
                    return
                yield message["piece"]
        raise Lost

    def pulled(self) -> Generator[Any, None, Result]:
        for piece in self._heard():
            if isinstance(piece, Result):
                return piece
            yield from [] if piece is _NOTHING else [piece]
        raise Lost

    async def pushed(self, emit: Callable[[Any], None]) -> Result:
        async with aclosing(async_pieces_of(self._heard)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Result):
                    return piece
                if piece is not _NOTHING:
                    emit(piece)
        raise Lost
