"""Errors whose message is one line that a user can act on."""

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
    """A model could not be found, loaded or reached. `status` and `body` are an endpoint's, if it gave them."""

    status: int | None = None
    body: object = None

    def with_message(self, message: str) -> Self:
        """Return a copy with another message. The original may be shared by several callers."""
        other = copy.copy(self)
        other.args = (message,)
        return other


class ModelUnavailable(ModelError):
    """A model is down, late or overloaded, so a retry or another model may help. `wait` is in seconds."""

    wait: float | None = None


class ModelTimeout(ModelUnavailable):
    """A model did not answer within a time limit of the `faults` settings."""


class Throttled(ModelUnavailable):
    """An endpoint's 429. `kind` is requests, tokens or quota."""

    kind = "requests"


class StoreError(WorkbenchError):
    """A cache's storage could not be read or written."""


def first_line(error: BaseException) -> str:
    """The gist of another library's error, to quote in one of ours."""
    lines = str(error).strip().splitlines()
    return lines[0][:300] if lines else type(error).__name__


@lru_cache(maxsize=256)
def warn_once(message: str) -> None:
    """Log a fault that was worked around."""
    logging.getLogger("workbench").warning("workbench: %s", message)
