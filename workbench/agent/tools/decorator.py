"""The decorator that makes a function a tool."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, overload

from workbench.agent.evidence import Finding
from workbench.config.agent import Intent
from workbench.config.base import validated
from workbench.errors import InputError
from workbench.models.streaming import pieces_of

if TYPE_CHECKING:
    from workbench.agent.tools.context import Case


@dataclass(frozen=True, repr=False)
class Tool:
    function: Callable[..., Any]
    name: str
    timeout: float
    idempotent: bool
    intent: Intent | None = None

    @property
    def summary(self) -> str:
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    @cached_property
    def parameters(self) -> list[str]:
        """Those after the case."""
        return list(self.signature.parameters)[1:]

    def __call__(self, *given: Any, **named: Any) -> Any:
        return self.function(*given, **named)

    def run(self, case: "Case", arguments: Mapping[str, Any]) -> list[Finding]:
        """The function may be async or a generator, and may give one finding, a list of them, or None."""
        pieces = pieces_of(self.function(case, **arguments))
        found = [one for piece in pieces for one in (piece if isinstance(piece, list) else [piece]) if one is not None]
        if odd := [one for one in found if not isinstance(one, Finding)]:
            raise InputError(f"it returned a {type(odd[0]).__name__}, and has to return Finding(value, evidence)")
        return found

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


@overload
def tool(function: Callable[..., Any], /) -> Tool: ...
@overload
def tool(
    *, timeout: float = ..., idempotent: bool = ..., keywords: Iterable[str] = ..., patterns: Iterable[str] = ...
) -> Callable[[Callable[..., Any]], Tool]: ...
def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    timeout: float = 30,
    idempotent: bool = False,
    keywords: Iterable[str] = (),
    patterns: Iterable[str] = (),
) -> Any:
    """Make `function(case, ...)` a tool. Further parameters are filled by name from `args`, slots and earlier facts.

    Only an `idempotent` tool is ever run twice for one question. With `keywords` or `patterns` it answers the
    questions that match them, and needs no rules file.
    """
    if not (isinstance(timeout, int | float) and 0 < timeout <= 86_400):
        raise InputError(f"timeout should be a positive number of seconds, up to a day, not {timeout!r}")
    lists = {"keywords": keywords, "patterns": patterns}
    when = {name: [given] if isinstance(given, str) else list(given) for name, given in lists.items() if given}

    def made(function: Callable[..., Any]) -> Tool:
        if not callable(function) or not inspect.signature(function).parameters:
            raise InputError("a tool is a function whose first parameter is the case")
        name = getattr(function, "__name__", type(function).__name__)
        intent = validated(Intent, {"name": name, "when": when, "tools": [name]}) if when else None
        return Tool(function, name, timeout, idempotent, intent)

    return made if function is None else made(function)
