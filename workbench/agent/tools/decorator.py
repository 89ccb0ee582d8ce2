"""`@tool`, the decorator that makes a function a tool of the agent."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, overload

from workbench.agent.evidence import Finding
from workbench.agent.tools.context import Case
from workbench.config.agent import Intent
from workbench.config.base import validated
from workbench.errors import InputError
from workbench.models.streaming import pieces_of

_MAX_TIMEOUT_SECONDS = 86_400


@dataclass(frozen=True, repr=False)
class Tool:
    """A function with the options that `@tool` gave it. Calling the tool calls the function.

    Attributes:
        intent: The intent that the tool's keywords or patterns define, if it has any.
    """

    function: Callable[..., Any]
    name: str
    timeout: float
    idempotent: bool
    intent: Intent | None = None

    @property
    def summary(self) -> str:
        """The first line of the function's docstring."""
        return (inspect.getdoc(self.function) or "").partition("\n")[0]

    @cached_property
    def signature(self) -> inspect.Signature:
        """The function's signature."""
        return inspect.signature(self.function)

    @cached_property
    def parameters(self) -> list[str]:
        """The names of the parameters after the case."""
        return list(self.signature.parameters)[1:]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)

    def run(self, case: Case, arguments: Mapping[str, Any]) -> list[Finding]:
        """Call the function, and return its findings as a list. Raises `InputError` if it gives anything else."""
        results = []
        for piece in pieces_of(self.function(case, **arguments)):
            results += piece if isinstance(piece, list) else [piece]
        findings = [result for result in results if result is not None]
        for finding in findings:
            if not isinstance(finding, Finding):
                raise InputError(f"it returned a {type(finding).__name__}, and has to return Finding(value, evidence)")
        return findings

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"


def tools_in(module: ModuleType) -> dict[str, Tool]:
    """Return the tools that a module defines or imports, by name."""
    return {value.name: value for value in vars(module).values() if isinstance(value, Tool)}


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
    """Make `function(case, ...)` a tool. Write `@tool`, or `@tool(...)` with options.

    The function returns a `Finding`, a list of them, or None. It may be async or a generator. Its parameters after
    the case are filled by name from the step's `args`, the slots and the facts of earlier tools.

    Args:
        function: The function.
        timeout: How many seconds the agent waits for it.
        idempotent: Whether it is safe to run twice for one question. Only such a tool is retried.
        keywords: Words that select this tool when a question has one. The tool then needs no rules file.
        patterns: Regular expressions that select it in the same way.

    Returns:
        The tool, or a decorator if no function is given.

    Raises:
        InputError: The timeout is invalid, or the function takes no parameter.
    """
    if not (isinstance(timeout, int | float) and 0 < timeout <= _MAX_TIMEOUT_SECONDS):
        raise InputError(f"timeout should be a positive number of seconds, up to a day, not {timeout!r}")
    when = {}
    for key, texts in (("keywords", keywords), ("patterns", patterns)):
        if texts:
            when[key] = [texts] if isinstance(texts, str) else list(texts)

    def decorate(function: Callable[..., Any]) -> Tool:
        if not callable(function) or not inspect.signature(function).parameters:
            raise InputError("a tool is a function whose first parameter is the case")
        name = getattr(function, "__name__", type(function).__name__)
        intent = validated(Intent, {"name": name, "when": when, "tools": [name]}) if when else None
        return Tool(function, name, timeout, idempotent, intent)

    return decorate if function is None else decorate(function)
