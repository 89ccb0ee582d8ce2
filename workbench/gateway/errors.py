"""HTTP errors, in the form that OpenAI's clients expect."""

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

_ERROR_TYPES = {401: "authentication_error", 429: "rate_limit_error"}
_BAD_UPSTREAM_KEY = "the upstream server rejected the gateway's API key: check the variable named in chat.api_key_env"


class GatewayError(WorkbenchError):
    """An error response.

    Args:
        status: The HTTP status.
        code: The error code in the body, which is also the `error` label in the metrics.
        message: What happened, for people.
        retry_after: The seconds for the Retry-After header.
        headers: Further response headers.

    Attributes:
        body: The JSON body of the response.
    """

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        retry_after: float | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        error_type = _ERROR_TYPES.get(status, "invalid_request_error" if status < 500 else "server_error")
        self.body: Any = {"error": {"message": message, "type": error_type, "param": None, "code": code}}
        self.headers = dict(headers or {})
        if retry_after is not None:
            self.headers["retry-after"] = str(max(1, math.ceil(retry_after)))


class Overloaded(GatewayError):
    """The gateway has no capacity for the request."""

    def __init__(self) -> None:
        super().__init__(503, "overloaded", "the gateway is overloaded: try again shortly", retry_after=1)


class CannotResume(GatewayError):
    """The stream that Last-Event-ID names cannot be continued."""

    def __init__(self, status: int = 410, code: str = "stream_gone") -> None:
        super().__init__(status, code, "this stream cannot be resumed: send the request again without Last-Event-ID")


def to_gateway_error(error: Exception, used_gateway_key: bool = False) -> GatewayError:
    """Return the response for any exception. An unexpected one is logged, and its text is not sent.

    An upstream error keeps its status and body. The exception is a 401 when the call `used_gateway_key`, because the
    caller cannot correct that key and must learn nothing about it.
    """
    if isinstance(error, GatewayError):
        return error
    if isinstance(error, InputError):
        return GatewayError(400, "invalid_request", str(error))
    if not isinstance(error, ModelError):
        logging.getLogger("workbench").error("a request failed", exc_info=error)
        return GatewayError(500, "internal_error", "the gateway had an internal error: see its log for the cause")
    if used_gateway_key and error.status == 401:
        warn_once(_BAD_UPSTREAM_KEY)
        return GatewayError(502, "upstream_key", _BAD_UPSTREAM_KEY)
    response = _from_model_error(error)
    if isinstance(error.body, dict) and "error" in error.body:
        response.body = error.body
    return response


def _from_model_error(error: ModelError) -> GatewayError:
    if isinstance(error, Throttled):
        code = "insufficient_quota" if error.kind == "quota" else "rate_limit_exceeded"
        return GatewayError(429, code, first_line(error), error.wait or 1)
    retry_after = error.wait if isinstance(error, ModelUnavailable) else None
    if error.status:
        status = error.status
    elif retry_after:
        status = 503
    elif isinstance(error, ModelTimeout):
        status = 504
    else:
        status = 502
    return GatewayError(status, "upstream_error", first_line(error), retry_after)
