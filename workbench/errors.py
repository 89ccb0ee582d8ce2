"""The package's exceptions. The message of each is one line that a user can act on."""

import copy
import logging
from functools import lru_cache
from typing import Self


class WorkbenchError(Exception):
    """The base of all expected failures. Magics and the command line show it without a traceback."""


class InputError(WorkbenchError, ValueError):
    """A question, argument or file cannot be used as given."""


class ConfigError(InputError):
    """A setting is unknown or has a bad value."""


class ModelError(WorkbenchError):
    """A model could not be found, loaded or reached.

    Attributes:
        status: The HTTP status that an endpoint returned, if any.
        body: The body of that response.
    """

    status: int | None = None
    body: object = None

    def with_message(self, message: str) -> Self:
        """Return a copy with another message. The original may be shared by several callers."""
        other = copy.copy(self)
        other.args = (message,)
        return other


class ModelUnavailable(ModelError):
    """A model is down, slow or overloaded, so a retry or another model may help.

    Attributes:
        wait: The seconds to wait before a retry, if they are known.
    """

    wait: float | None = None


class ModelTimeout(ModelUnavailable):
    """A model did not answer within a time limit of the `faults` settings."""


class Throttled(ModelUnavailable):
    """An endpoint refused a request because of a rate limit (HTTP 429).

    Attributes:
        kind: Which limit was reached: "requests", "tokens" or "quota".
    """

    kind = "requests"


class StoreError(WorkbenchError):
    """A cache's storage could not be read or written."""


def first_line(error: BaseException) -> str:
    """Return the first line of another library's error, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


@lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    """Log a fault that was worked around. A message that was logged recently is not repeated."""
    logging.getLogger("workbench").warning("workbench: %s", message)
