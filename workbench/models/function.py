"""A user's function as a chat model."""

from collections.abc import Callable, Collection, Generator, Mapping, Sequence
from typing import Any

from workbench._core.fingerprint import Fingerprint, fingerprint
from workbench.models.chat import ChatModel, Message
from workbench.models.streaming import pieces_of


class FunctionModel(ChatModel):
    """A chat model that calls `function(messages, **params)`.

    Its name holds the function's fingerprint, so an edit to the function or to its data never serves an old answer.
    `ignore` names variables and attributes that do not shape the answers, such as a call counter.
    """

    def __init__(self, function: Callable[..., Any], ignore: Collection[str] = ()) -> None:
        self._function = function
        self._ignore = ignore

    @property
    def name(self) -> str:  # type: ignore[override]
        """The function's name and its present fingerprint."""
        return self.fingerprint().name

    def fingerprint(self) -> Fingerprint:
        """Return the fingerprint of the function and of the values that it reads."""
        return fingerprint(self._function, ignore=self._ignore)

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[Any, None, None]:
        """Call the function, and yield its result or the items that it streams."""
        yield from pieces_of(self._function(list(messages), **params))
