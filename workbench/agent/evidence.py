"""Evidence, findings and claims: a value that a tool found, its confidence, and the quotes that support it."""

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

# The `source` of evidence that is a calculation and not a quote.
CALCULATION = "calculation"
_CONTEXT_CHARACTERS = 240


def _to_json(value: Any) -> Any:
    """Tag a decimal or a date, because JSON cannot tell them from text."""
    if isinstance(value, Decimal):
        return {"number": str(value)}
    if isinstance(value, datetime.date):
        return {"date": value.isoformat()}
    return value


def _from_json(saved: Any) -> Any:
    match saved:
        case {"number": str(number)}:
            return Decimal(number)
        case {"date": str(day)}:
            return datetime.date.fromisoformat(day)
    return as_value(saved)


Value = Annotated[str | Decimal | datetime.date | bool | None, PlainSerializer(_to_json), PlainValidator(_from_json)]


def as_value(value: Any) -> Value:
    """Convert a number to a `Decimal` and a time to its date. Raises `InputError` for an unsupported type."""
    if isinstance(value, datetime.datetime):
        return value.date()
    if value is None or isinstance(value, str | datetime.date | bool):
        return value
    if isinstance(value, Real | Decimal) and math.isfinite(value):
        return Decimal(str(value))
    raise InputError(f"a finding's value should be text, a number or a date, not {value!r:.40}")


def format_value(value: Value) -> str:
    """Return a value as text. A number has no exponent or trailing zeros, and None gives an empty text."""
    if isinstance(value, Decimal):
        return f"{value.normalize():f}"
    return "" if value is None else str(value)


@dataclass(frozen=True, slots=True, repr=False)
class Evidence:
    """A quote from a source, with its location. Tools get one from `case.cite` or `case.quote`.

    Attributes:
        source: The path of the file, the name of a function, or `CALCULATION`.
        quote: The quoted text. A calculation quotes its expression.
        hash: The SHA-256 of the file, or of the row.
        start: The offset in the document's text at which the quote starts. It ends at `end`.
        before: The text just before the quote. `after` is the text just after it.
        page: The page of a PDF, from 1. `boxes` are the quote's lines on it.
        clause: The number of the clause that holds the quote.
        table: The table of a quoted row, whose key is `row`.
        time: When the source was read.
        date: The date of the source.
        freshness: What the arbiter made of that date, from 0 to 1.
        hop: The subject, relation and object that the quote supports, if it is one step of several.
        inputs: The values that a calculation started from.
        dated_by_owner: Whether `date` was declared with the source, and not by the document itself.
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
    def from_span(cls, document: Document, start: int, end: int) -> "Evidence":
        """Return the evidence that quotes `document.text[start:end]`."""
        text = document.text
        boxes = document.boxes(start, end)
        section = document.section_at(start)
        return cls(
            source=document.source,
            quote=text[start:end],
            hash=document.hash,
            start=start,
            end=end,
            before=text[max(0, start - _CONTEXT_CHARACTERS) : start].lstrip(),
            after=text[end : end + _CONTEXT_CHARACTERS].rstrip(),
            page=boxes[0].page if boxes else None,
            boxes=boxes,
            clause=document.clause_at((start + end) // 2),
            table=document.table,
            row=document.row,
            title=document.title,
            heading=section.heading if section else "",
            **declared_metadata(document),
        )

    @property
    def place(self) -> str:
        """The location for people to read, such as "terms.pdf, page 2, clause 12"."""
        parts = [short_name(self.source, self.table, self.row)]
        if self.page:
            parts.append(f"page {self.page}")
        if self.clause:
            parts.append(f"clause {self.clause}")
        return ", ".join(filter(None, parts))

    def __repr__(self) -> str:
        return f"<Evidence in {self.place}: {' '.join(self.quote.split()):.70}>"


def declared_metadata(document: Document | Evidence) -> dict[str, Any]:
    """Return the fields that the arbiter ranks a source by. Evidence copies them from its document."""
    return {name: getattr(document, name) for name in ("date", "dated_by_owner", "timeless", "authority", "role")}


@dataclass(frozen=True, slots=True, repr=False, init=False)
class Finding:
    """What a tool returns, as in `Finding("30 days", case.cite("terms.md", "within 30 days"), {"pattern": 0.95})`.

    Args:
        value: Text, a number or a date. The quote has to state it.
        evidence: One piece of evidence, or a list in which the last one states the value.
        factors: A confidence from 0 to 1, or named factors whose product is the confidence.
        broke: For a finding with no value, the entity and the relation at which a chain of hops ended.
        doubt: A sentence for the reviewer. A finding with a doubt is not verified at any threshold.
        missing: The terms of the question that the passage does not mention.

    Raises:
        InputError: The value, the evidence or a factor is invalid.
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
        if not all(isinstance(item, Evidence) for item in cited):
            raise InputError("a finding's evidence should come from case.cite or case.quote")
        named_factors = factors if isinstance(factors, Mapping) else {"confidence": factors}
        if not all(isinstance(factor, Real) and 0 <= factor <= 1 for factor in named_factors.values()):
            raise InputError(f"a finding's factors should lie between 0 and 1, not {factors!r:.60}")
        # The class is frozen, so its fields cannot be assigned in the usual way.
        object.__setattr__(self, "value", as_value(value))
        object.__setattr__(self, "evidence", cited)
        object.__setattr__(self, "factors", {str(name): float(factor) for name, factor in named_factors.items()})
        object.__setattr__(self, "broke", broke)
        object.__setattr__(self, "doubt", doubt)
        object.__setattr__(self, "missing", tuple(missing))

    @property
    def confidence(self) -> float:
        """The product of the factors."""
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
    """A tool's finding for one fact, with the result of checking it against its source.

    Attributes:
        problem: Why the finding was rejected, or None if it passed the checks.
        misplaced: How the source contradicts the page or clause that the tool named, if it does.
        notices: What the source says about when the value is valid.
    """

    fact: str
    tool: str
    finding: Finding
    problem: str | None = None
    misplaced: str | None = None
    notices: tuple[Notice, ...] = ()
