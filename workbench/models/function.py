"""A user's function as a chat model."""

from collections.abc import Callable, Generator, Mapping, Sequence
from typing import Any

from workbench.models.chat import ChatModel, Message
from workbench.models.fingerprint import identity, running
from workbench.models.pieces import pieces_of


class FunctionModel(ChatModel):
    """Called as `function(messages, **params)`. Its name holds a digest of its code, so an edit starts afresh."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @property
    def name(self) -> str:  # type: ignore[override]
        return identity(self._function)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        with running(self._function):
            yield from pieces_of(self._function(list(messages), **params))
