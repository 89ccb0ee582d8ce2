"""Tracing: a tree of spans that records the steps of a run and how long each took."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(slots=True, repr=False)
class Span:
    """A timed step and its sub-steps. As a context manager, it times its block and records an exception.

    Attributes:
        name: The name of the step.
        attributes: JSON values. The keys `input`, `output`, `error`, `input_tokens`, `output_tokens` and `dollars` mean
            the same in every span. The step that streamed the answer has `first_piece_seconds`.
        children: The sub-steps, in the order in which they started.
        started: When the step started, by `time.perf_counter`.
        seconds: How long it took. It is 0 while the step is running.
    """

    name: str
    attributes: dict[str, Any] = field(default_factory=dict)
    children: list[Span] = field(default_factory=list)
    started: float = field(default_factory=perf_counter)
    seconds: float = 0.0

    def child(self, name: str, **attributes: Any) -> Span:
        """Start a sub-step and return its span."""
        span = Span(name, attributes)
        self.children.append(span)
        return span

    def end(self) -> None:
        """Record that the step has ended now."""
        self.seconds = perf_counter() - self.started

    def fail(self, reason: str) -> None:
        """Record why the step failed, and end it if it is still running."""
        self.attributes["error"] = reason
        if not self.seconds:
            self.end()

    def timing(self, call: Callable[[], T]) -> T:
        """Run a call and end the span after it. If the span has failed meanwhile, as on a timeout, its time stays."""
        try:
            return call()
        finally:
            if "error" not in self.attributes:
                self.end()

    def walk(self) -> Iterator[Span]:
        """Yield this span and all spans below it, parents first."""
        yield self
        for child in self.children:
            yield from child.walk()

    def total(self, name: str) -> float:
        """Return the sum of an attribute, such as `input_tokens` or `dollars`, over this span and all below it."""
        return float(sum(span.attributes.get(name, 0) for span in self.walk()))

    def to_first_token(self) -> dict[str, float]:
        """Return the time to the first token in seconds, split by step. Time in which steps overlap counts once."""
        stages: dict[str, float] = {}
        counted_until = self.started
        for stage in self.children:
            first_piece = stage.attributes.get("first_piece_seconds")
            stage_end = stage.started + (stage.seconds if first_piece is None else first_piece)
            stages[stage.name] = stages.get(stage.name, 0.0) + max(0.0, stage_end - counted_until)
            counted_until = max(counted_until, stage_end)
            if first_piece is not None:
                break
        return stages

    def to_dict(self, origin: float | None = None) -> dict[str, Any]:
        """Return the tree as JSON values. Each `started` counts from `origin`, by default the start of this span."""
        origin = self.started if origin is None else origin
        return {
            "name": self.name,
            "started": self.started - origin,
            "seconds": self.seconds,
            "attributes": self.attributes,
            "children": [child.to_dict(origin) for child in self.children],
        }

    def __enter__(self) -> Span:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is not None:
            self.attributes["error"] = kind.__name__
        self.end()

    def __repr__(self) -> str:
        return f"<Span {self.name} {self.seconds * 1000:.2f} ms, {len(self.children)} steps>"
