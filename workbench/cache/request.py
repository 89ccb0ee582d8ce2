"""The immutable descriptions of a request, which every stage of the cache reads."""

import asyncio
from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple, Protocol

from workbench.cache.keys import BusinessKeys
from workbench.cache.scope import Owner, Scope, ScopeArguments, scope_marks
from workbench.cache.stores.base import marks_of
from workbench.config.cache import Lifetime
from workbench.conversation.conversation import Conversation
from workbench.models.chat import ChatModel
from workbench.tracing import Span

# A longer question is past what the embedders read. It is matched exactly or not at all, and gets no vector.
LONGEST_COMPARED = 1000

# Who computes the answer to a miss. With `get` and `put` it is the caller.
# Only a function can perform an action or read private data.
AnsweredBy = Literal["caller", "model", "function"]


class PutArguments(ScopeArguments, total=False):
    """The keywords of `SemanticCache.put`, which describes them."""

    ttl: float | None
    lifetime: Lifetime | None
    tags: str | Iterable[Any] | None
    confidence: float | None


class AskArguments(PutArguments, total=False):
    """The keywords of `SemanticCache.ask`, which describes them."""

    threshold: float | None
    refresh: bool
    fallback: Any
    chat: Conversation | None
    bypass: str | None
    verify: Callable[[], bool] | None


class MissCause(NamedTuple):
    """Why an answer is not served or not stored: a key of `CAUSES`, and a sentence for people."""

    cause: str
    reason: str


class WriteOptions(NamedTuple):
    """How the caller wants an answer to be stored."""

    ttl: float | None = None
    lifetime: Lifetime | None = None
    tags: tuple[str, ...] = ()
    confidence: float | None = None


class LoadShedder(Protocol):
    """Lets a server reduce the work of a lookup when it is overloaded."""

    def exact_only(self) -> bool:
        """Return whether there is no time for a vector search."""

    def check_capacity(self) -> None:
        """Raise an exception if a new upstream call would be refused anyway."""


class AskOptions(NamedTuple):
    """How one call of `ask` is to be answered.

    Attributes:
        streaming: Whether the caller reads the answer piece by piece.
        loop: The event loop of an async caller.
        background: Whether the cache itself is asking. Such a request is not counted and takes no stale answer.
        replaces: The id of an entry that the new answer replaces.
        load: A server's control over the lookup.

    `SemanticCache.ask` describes the other fields.
    """

    write: WriteOptions
    threshold: float | None = None
    refresh: bool = False
    fallback: ChatModel | None = None
    chat: Conversation | None = None
    bypass: str | None = None
    verify: Callable[[], bool] | None = None
    streaming: bool = False
    loop: asyncio.AbstractEventLoop | None = None
    background: bool = False
    replaces: int | None = None
    load: LoadShedder | None = None


class Request(NamedTuple):
    """A question with everything that decides which entries may answer it. `CachePolicy.classify` makes it.

    Attributes:
        previous_question: The user's last message in the history. A follow-up is as short-lived as that.
        global_version: The knowledge and model versions, which hold for every entry.
        state: The versions of the business keys.
        function: The digest of the answer function's code, if no model is named.
        uncacheable: Why it is neither looked up nor stored, if that is so.
    """

    question: str
    question_digest: bytes
    scope: Scope
    owner: Owner | None
    keys: BusinessKeys
    previous_question: str | None
    global_version: str
    state: str
    write: WriteOptions
    threshold: float | None
    answered_by: AnsweredBy
    function: str | None
    uncacheable: MissCause | None
    trace: Span

    @property
    def embedded_text(self) -> str | None:
        """The text that is embedded for it, or None if the question is too long to compare by meaning."""
        if len(self.question) > LONGEST_COMPARED:
            return None
        return self.keys.template or self.question

    @property
    def marks(self) -> tuple[str, ...]:
        """All marks by which an invalidation can name its answer."""
        return (*marks_of(self.keys.keys, self.write.tags), *scope_marks(self.scope))
