"""How one asker wants to be answered."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple, Protocol

from workbench.cache.request import Terms
from workbench.conversation.chat import Conversation
from workbench.models.chat import ChatModel


class Load(Protocol):
    """A server's say in a lookup."""

    def hurried(self) -> bool:
        """Whether there is no time for a vector search."""

    def check_room(self) -> None:
        """Raises if a call of the asker's own would only be turned away."""


class Wishes(NamedTuple):
    """`whole`: the asker reads no pieces. `loop` is an async asker's own. A `chore` is the cache's own asking, which
    is not counted and takes no stale answer. `replaces` is an entry that the answer takes the place of. An
    answer `aside` is neither looked up nor stored."""

    terms: Terms
    threshold: float | None = None
    refresh: bool = False
    fallback: ChatModel | None = None
    whole: bool = True
    loop: asyncio.AbstractEventLoop | None = None
    chore: bool = False
    replaces: int | None = None
    aside: bool = False
    chat: Conversation | None = None
    load: Load | None = None
    bypass: str | None = None
    verify: Callable[[], bool] | None = None
    shaped: bool = False  # the source has been through `Asker._shaped`
