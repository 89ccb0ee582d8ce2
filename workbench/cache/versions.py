"""The present versions of the state behind answers, from the functions that the user registered."""

import pkgutil
import sqlite3
from collections.abc import Callable, Mapping
from typing import Any

from workbench._core.circuit_breaker import Breaker
from workbench._core.concurrency import Job
from workbench._core.inputs import id_text
from workbench.config.root import Config
from workbench.errors import WorkbenchError, first_line
from workbench.models.streaming import awaited

_GLOBAL_KINDS = ("knowledge", "model")
_TIMEOUTS_IN_A_ROW = 3


class UnknownVersion(WorkbenchError):
    """A version could not be found. Without it, nothing is served or stored."""


class VersionTracker:
    """Calls the version functions: those in `functions`, by kind of key, or else those that the settings name."""

    def __init__(self, config: Config, functions: Mapping[str, Callable[..., Any]]) -> None:
        self._functions = functions
        self._names = {kind.casefold(): name for kind, name in config.cache.versions.items()}
        self._fixed = (config.cache.knowledge_version, config.cache.model_version)
        self._faults = config.faults
        self._breakers = {kind: Breaker() for kind in self._names}

    def current(self, keys: tuple[str, ...]) -> tuple[str, str]:
        """Return the version that holds for every answer, and that of these keys. Each is empty if there is none.

        Raises:
            UnknownVersion: A function is missing, failed, returned None or took too long.
        """
        global_versions = [self._version(kind) for kind in _GLOBAL_KINDS if kind in self._names]
        key_versions = set()
        for key in keys:
            kind, _, key_id = key.partition(":")
            kind = kind.casefold()
            if kind in self._names and kind not in _GLOBAL_KINDS:
                key_versions.add((kind, self._version(kind, key_id), key_id.casefold()))
        global_version = repr((*self._fixed, *global_versions)) if global_versions or any(self._fixed) else ""
        return global_version, repr(sorted(key_versions)) if key_versions else ""

    def _version(self, kind: str, *key_id: str) -> str:
        unknown = f"the version of {':'.join((kind, *key_id))} is unknown"
        name = self._names[kind]
        if kind not in self._functions and name is None:
            raise UnknownVersion(f"{unknown}: no function tracks “{kind}”")
        # A call that hangs keeps its thread, so such a function is not called for every lookup.
        breaker = self._breakers[kind]
        if breaker.wait(self._faults.rest):
            raise UnknownVersion(f"{unknown}: its function keeps taking too long")
        try:
            function = self._functions.get(kind) or pkgutil.resolve_name(name or "")
            version = id_text("a version", self._call(lambda: function(*key_id)))
        except TimeoutError:
            breaker.failed(_TIMEOUTS_IN_A_ROW)
            raise UnknownVersion(f"{unknown}: its function took too long (faults.version)") from None
        except Exception as error:
            raise UnknownVersion(
                f"{unknown}: its function failed ({type(error).__name__}: {first_line(error)})"
            ) from None
        breaker.succeeded()
        if version is None:
            raise UnknownVersion(f"{unknown}: its function gave None")
        return version

    def _call(self, function: Callable[[], Any]) -> Any:
        seconds = self._faults.version
        try:
            returned = function() if seconds is None else Job(function, seconds).result()
        except sqlite3.ProgrammingError:
            returned = function()  # A sqlite3 connection works only in its own thread, and has its own time limit.
        return awaited(returned, seconds=seconds)
