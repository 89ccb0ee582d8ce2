"""What the askers of one cache share."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, cast

from workbench.breaker import Breaker
from workbench.cache.boarding import Board
from workbench.cache.keeping import Keeper
from workbench.cache.lookup import Finder
from workbench.cache.result import Result
from workbench.cache.store import Relay, Store

_MOST_BREAKERS = 1024


@dataclass
class Desk:
    """`served` hears of each `Asker` who got an answer."""

    store: Store
    finder: Finder
    served: Callable[[Any, Result], None]
    breakers: dict[str, Breaker] = field(default_factory=dict)

    @property
    def relay(self) -> Relay:
        return cast("Relay", self.store.relay)

    def breaker(self, model: str) -> Breaker:
        if len(self.breakers) > _MOST_BREAKERS:  # the names may come from clients
            self.breakers = {name: one for name, one in self.breakers.items() if one.open}
        return self.breakers.setdefault(model, Breaker())

    def __post_init__(self) -> None:
        self.keeper, self.board = Keeper(self.store), Board(self.store, self.finder)
