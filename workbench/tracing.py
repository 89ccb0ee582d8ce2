"""Spans: the one record of what a run did and how long each step took."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any


@dataclass(slots=True, repr=False)
class Span:
    """A timed step and its sub-steps. As a context manager it times its block and notes an exception."""

    name: str
    attributes: dict[str, Any] = field(default_factory=dict)
    children: list[Span] = field(default_factory=list)
    started: float = field(default_factory=perf_counter)
    seconds: float = 0.0

    def child(self, name: str, **attributes: Any) -> Span:
        span = Span(name, attributes)
        self.children.append(span)
        return span

    def end(self) -> None:
        self.seconds = perf_counter() - self.started

    def walk(self) -> Iterator[Span]:
        """This span and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def __enter__(self) -> Span:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.attributes["error"] = kind.__name__
        self.end()

    def __repr__(self) -> str:
        return f"<Span {self.name} {self.seconds * 1000:.2f} ms, {len(self.children)} steps>"
