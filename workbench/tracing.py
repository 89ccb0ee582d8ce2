"""Spans: the one record of what a run did and how long each step took."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(slots=True, repr=False)
class Span:
    """A timed step and its sub-steps. As a context manager it times its block and notes an exception.

    Attributes are JSON values. These have one meaning everywhere: input, output, error, input_tokens, output_tokens,
    dollars, and first_piece_seconds on the stage that streamed the answer.
    """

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

    def fail(self, why: str) -> None:
        """Note why the step gave nothing. One that is still running is taken to have ended now."""
        self.attributes["error"] = why
        if not self.seconds:
            self.end()

    def timing(self, call: Callable[[], T]) -> T:
        """Time a call that may run in another thread, and may outlive the run that gave up on it."""
        try:
            return call()
        finally:
            if "error" not in self.attributes:
                self.end()

    def walk(self) -> Iterator[Span]:
        """This span and all below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def total(self, name: str) -> float:
        """The sum of an attribute, such as `input_tokens` or `dollars`, over this span and all below it."""
        return float(sum(span.attributes.get(name, 0) for span in self.walk()))

    def to_first_token(self) -> dict[str, float]:
        """Seconds until the caller had any of the answer, by stage. Stages that ran side by side count once."""
        stages: dict[str, float] = {}
        reached = self.started
        for stage in self.children:
            first = stage.attributes.get("first_piece_seconds")
            until = stage.started + (stage.seconds if first is None else first)
            stages[stage.name] = stages.get(stage.name, 0.0) + max(0.0, until - reached)
            reached = max(reached, until)
            if first is not None:
                break
        return stages

    def to_dict(self, origin: float | None = None) -> dict[str, Any]:
        """JSON values. `started` counts from the start of the topmost span."""
        origin = self.started if origin is None else origin
        facts = {"name": self.name, "started": self.started - origin, "seconds": self.seconds}
        return facts | {"attributes": self.attributes, "children": [span.to_dict(origin) for span in self.children]}

    def __enter__(self) -> Span:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.attributes["error"] = kind.__name__
        self.end()

    def __repr__(self) -> str:
        return f"<Span {self.name} {self.seconds * 1000:.2f} ms, {len(self.children)} steps>"
