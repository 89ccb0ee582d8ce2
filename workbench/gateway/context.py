"""One request, from what the client sent to what is counted of it."""

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

from starlette.datastructures import Headers

from workbench.errors import InputError
from workbench.gateway.auth import Caller
from workbench.gateway.errors import Refusal
from workbench.gateway.reload import Release, Variant
from workbench.gateway.sse import Transmission
from workbench.tracing import Span

GONE = "this stream cannot be resumed: ask again without Last-Event-ID"


class Place(NamedTuple):
    """Where a client stands in a stream: after event `number`, `offset` characters and `endings` closing events."""

    name: str
    number: int
    offset: int | None
    endings: int
    checksum: str

    @classmethod
    def of(cls, event: str, owner: str) -> "Place":
        found = re.fullmatch(r"([0-9a-f]{36})\.(\d{1,9})\.(?:(\d{1,9})-(\d)-([0-9a-f]+))?", event.strip())
        if not found or not found[1].startswith(owner):
            raise Refusal(404, "unknown_stream", GONE)
        return cls(
            found[1], int(found[2]), None if found[3] is None else int(found[3]), int(found[4] or 0), found[5] or ""
        )


@dataclass
class Exchange:
    """`outcome` is hit, stale, joined, miss, bypass or refused. `closing` are the last events, with their marks."""

    release: Release
    variant: Variant
    caller: Caller
    headers: Headers
    body: dict[str, Any]
    out: Transmission
    resumes: Place | None = None
    trace: Span = field(default_factory=lambda: Span("request"))
    outcome: str = "refused"
    cause: str = ""
    error: str | None = None
    first_token: float | None = None
    tokens: tuple[int, int] = (0, 0)
    closing: list[tuple[bytes, str]] = field(default_factory=list)

    def header(self, name: str) -> str | None:
        """Text beyond ASCII may come percent-encoded, or as UTF-8."""
        value = self.headers.get(name)
        try:
            return unquote(value.encode("latin-1").decode(), errors="strict") if value else None
        except UnicodeDecodeError:
            raise InputError(f"the header {name} should be UTF-8, percent-encoded or not") from None
