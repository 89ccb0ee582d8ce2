"""The state of one request, which the gateway's modules hand to each other."""

import time
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import unquote

from starlette.datastructures import Headers

from workbench.errors import InputError
from workbench.gateway.auth import Caller
from workbench.gateway.reload import ActiveConfig, ConfigVariant
from workbench.gateway.sse import BufferedResponse, LastEventId, TextPosition
from workbench.tracing import Span


@dataclass
class RequestContext:
    """A request, its response, and what telemetry records about it.

    Attributes:
        config: The settings that were active when the request arrived.
        variant: The main settings or the canary's, whichever this user gets.
        caller: Who sent the request.
        headers: The request headers.
        body: The request's JSON body.
        response: The response that is being written.
        last_event: Where the client wants to resume a stream that this process has not buffered.
        closing_events: The last events of a stream. They are held back until the conversation is unlocked.
        trace: The root span.
        outcome: How the request was answered.
        detail: The tier of a hit, or the cause of a miss.
        error_code: The code of the error, if the request failed.
        first_token_seconds: The time until the answer started.
        input_tokens: The prompt's tokens, which a miss spent or a hit saved.
        output_tokens: The same for the answer.
    """

    config: ActiveConfig
    variant: ConfigVariant
    caller: Caller
    headers: Headers
    body: dict[str, Any]
    response: BufferedResponse
    last_event: LastEventId | None = None
    closing_events: list[tuple[bytes, TextPosition | None]] = field(default_factory=list)
    trace: Span = field(default_factory=lambda: Span("request"))
    outcome: Literal["hit", "stale", "joined", "miss", "bypass", "refused"] = "refused"
    detail: str = ""
    error_code: str | None = None
    first_token_seconds: float | None = None
    input_tokens: int = 0
    output_tokens: int = 0

    @property
    def wants_stream(self) -> bool:
        """Whether the client asked for server-sent events."""
        return bool(self.body.get("stream"))

    def header(self, name: str) -> str | None:
        """Return a request header as text. Raises `InputError` unless it is UTF-8, which may be percent-encoded."""
        value = self.headers.get(name)
        if not value:
            return None
        try:
            return unquote(value.encode("latin-1").decode(), errors="strict")
        except UnicodeDecodeError:
            raise InputError(f"the header {name} should be UTF-8, percent-encoded or not") from None

    def record_first_token(self) -> None:
        """Note that the answer starts now."""
        self.first_token_seconds = time.perf_counter() - self.trace.started
