"""What a tool returns: a value, how sure it is, and where a machine can check it."""

import datetime
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Real
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import PlainSerializer, PlainValidator

from workbench.errors import InputError
from workbench.retrieval.documents import Box, Document, short_name

CALCULATION = "calculation"
_CONTEXT = 240


def _tagged(value: Any) -> Any:
    """JSON cannot tell a decimal or a date from text."""
    if isinstance(value, Decimal):
        return {"number": str(value)}
    return {"date": value.isoformat()} if isinstance(value, datetime.date) else value


def _untagged(saved: Any) -> Any:
    match saved:
        case {"number": str(number)}:
            return Decimal(number)
        case {"date": str(day)}:
            return datetime.date.fromisoformat(day)
    return as_value(saved)


Value = Annotated[str | Decimal | datetime.date | bool | None, PlainSerializer(_tagged), PlainValidator(_untagged)]


def as_value(given: Any) -> Value:
    if isinstance(given, datetime.datetime):
        return given.date()
    if given is None or isinstance(given, str | datetime.date | bool):
        return given
    if isinstance(given, Real | Decimal) and math.isfinite(given):
        return Decimal(str(given))
    raise InputError(f"a finding's value should be text, a number or a date, not {given!r:.40}")


def format_value(value: Value) -> str:
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return "" if value is None else str(value)


@dataclass(frozen=True, slots=True, repr=False)
class Evidence:
    """A quotation and its coordinates: `start` and `end` always, and a page with boxes or a table's row if it has one.

    `hash` is the SHA-256 of the file, or of the row. `time` is when it was read; `date` is the source's date, and
    `dated_by_owner` says whether that was declared with the source, as opposed to stated by the document itself.
    `hop` is the step from one entity to another that the quote supports. A calculation quotes its expression.
    """

    source: str
    quote: str
    hash: str = ""
    start: int | None = None
    end: int | None = None
    before: str = ""
    after: str = ""
    page: int | None = None
    boxes: tuple[Box, ...] = ()
    clause: str | None = None
    table: str | None = None
    row: str | None = None
    title: str = ""
    heading: str = ""
    time: datetime.datetime = field(default_factory=lambda: datetime.datetime.now(datetime.UTC))
    date: datetime.date | None = None
    timeless: bool = False
    freshness: float = 1.0
    authority: float = 0.0
    role: str | None = None
    hop: tuple[str, str, str] | None = None
    inputs: dict[str, Value] = field(default_factory=dict)
    dated_by_owner: bool = False

    @classmethod
    def at(cls, document: Document, start: int, end: int) -> "Evidence":
        text, boxes, section = document.text, document.boxes(start, end), document.section_at(start)
        return cls(
            document.source,
            text[start:end],
            document.hash,
            start,
            end,
            text[max(0, start - _CONTEXT) : start].lstrip(),
            text[end : end + _CONTEXT].rstrip(),
            boxes[0].page if boxes else None,
            boxes,
            document.clause_at(start + (end - start) // 2),
            document.table,
            document.row,
            document.title,
            section.heading if section else "",
            **declared_metadata(document),
        )

    @property
    def place(self) -> str:
        parts = [short_name(self.source, self.table, self.row), self.page and f"page {self.page}"]
        return ", ".join(part for part in (*parts, self.clause and f"clause {self.clause}") if part)

    def __repr__(self) -> str:
        return f"<Evidence in {self.place}: {' '.join(self.quote.split()):.70}>"


def declared_metadata(document: Document | Evidence) -> dict[str, Any]:
    return {name: getattr(document, name) for name in ("date", "dated_by_owner", "timeless", "authority", "role")}


@dataclass(frozen=True, slots=True, repr=False, init=False)
class Finding:
    """`Finding("30 days", case.cite("terms.md", "within 30 days"), {"pattern": 0.95})`.

    The value has to stand in the quote; with a list of evidence, in the last one's. The confidence is the product of
    the factors. With no value, `broke` says at which entity and relation a chain of hops ended.

    A finding with a `doubt` is not verified at any threshold, and the reviewer is given that sentence as the reason.
    `missing` holds the terms of the question that its passage does not mention.
    """

    value: Value
    evidence: tuple[Evidence, ...]
    factors: dict[str, float]
    broke: tuple[str, str] | None
    doubt: str | None = None
    missing: tuple[str, ...] = ()

    def __init__(
        self,
        value: Any,
        evidence: Evidence | Sequence[Evidence],
        factors: Mapping[str, float] | float = 1.0,
        broke: tuple[str, str] | None = None,
        doubt: str | None = None,
        missing: Sequence[str] = (),
    ) -> None:
        cited = tuple(evidence) if isinstance(evidence, list | tuple) else (evidence,)
        if not all(isinstance(one, Evidence) for one in cited):
            raise InputError("a finding's evidence should come from case.cite or case.quote")
        named = factors if isinstance(factors, Mapping) else {"confidence": factors}
        if not all(isinstance(share, Real) and 0 <= share <= 1 for share in named.values()):
            raise InputError(f"a finding's factors should lie between 0 and 1, not {factors!r:.60}")
        shares = {str(name): float(share) for name, share in named.items()}
        fields = (as_value(value), cited, shares, broke, doubt, tuple(missing))
        for name, given in zip(self.__slots__, fields, strict=True):
            object.__setattr__(self, name, given)

    @property
    def confidence(self) -> float:
        return math.prod(self.factors.values())

    def __repr__(self) -> str:
        return f"<Finding {format_value(self.value)!r} at {self.confidence:.2f}>"


class Notice(NamedTuple):
    """Words in a document that limit when a quote from it holds.

    Attributes:
        kind: "obsolete" if the text is marked as no longer valid, "amendment" if another statement changes the value,
            "expiry" if `day` is the last day on which it holds, and "start" if `day` is the first.
        quote: The words of the notice.
    """

    kind: Literal["obsolete", "amendment", "expiry", "start"]
    quote: str
    day: datetime.date | None = None


@dataclass(frozen=True, slots=True)
class Claim:
    """A finding as the arbiter gets it. One with a `problem` was refused. `misplaced` is a page or clause that the
    tool gave and the source contradicts. `notices` say when the source holds its value to be valid."""

    fact: str
    tool: str
    finding: Finding
    problem: str | None = None
    misplaced: str | None = None
    notices: tuple[Notice, ...] = ()
