"""Errors as OpenAI's clients expect them."""

import logging
import math
from collections.abc import Mapping
from typing import Any

from workbench.errors import (
    InputError,
    ModelError,
    ModelTimeout,
    ModelUnavailable,
    Throttled,
    WorkbenchError,
    first_line,
    warn_once,
)

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_LIMIT_CODES = {"quota": "insufficient_quota"}


class Refusal(WorkbenchError):
    """`wait` becomes Retry-After. `body` replaces ours."""

    def __init__(
        self, status: int, code: str, message: str, wait: float | None = None, headers: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.code = status, code
        kind = _TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        self.body: Any = {"error": {"message": message, "type": kind, "param": None, "code": code}}
        self.headers = {**(headers or {}), **({} if wait is None else {"retry-after": str(max(1, math.ceil(wait)))})}


class Full(Refusal):
    def __init__(self) -> None:
        super().__init__(503, "overloaded", "the gateway is full: try again shortly", 1)


def refusal_of(error: Exception, own_key: bool = False) -> Refusal:
    """An upstream's own refusal is passed on, unless it is about the gateway's `own_key`."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, InputError):
        return Refusal(400, "invalid_request", str(error))
    if not isinstance(error, ModelError):
        logging.getLogger("workbench").error("a request failed", exc_info=error)
        return Refusal(500, "internal_error", "the gateway failed; its log says why")
    if own_key and error.status == 401:
        warn_once("the upstream server refused the gateway's key")
        return Refusal(502, "upstream_key", "the upstream server refused the gateway's key")
    wait = error.wait if isinstance(error, ModelUnavailable) else None
    if isinstance(error, Throttled):
        made = Refusal(429, _LIMIT_CODES.get(error.kind, "rate_limit_exceeded"), first_line(error), wait or 1)
    else:
        status = error.status or (503 if wait else 504 if isinstance(error, ModelTimeout) else 502)
        made = Refusal(status, "upstream_error", first_line(error), wait)
    if isinstance(error.body, dict) and "error" in error.body:
        made.body = error.body
    return made
