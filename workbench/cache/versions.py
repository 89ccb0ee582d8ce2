"""The present versions of the state behind answers, from the functions that the user registered."""

import pkgutil
from collections.abc import Callable
from typing import Any

from workbench.config.schema import Cache
from workbench.errors import InputError, WorkbenchError, first_line
from workbench.inputs import id_text
from workbench.models.pieces import awaited

_OF_EVERYTHING = ("knowledge", "model")


class UnknownVersion(WorkbenchError):
    """Without the version nothing can be served or stored."""


class Versions:
    def __init__(self) -> None:
        self.functions: dict[str, Callable[..., Any]] = {}

    def track(self, kind: str, function: Callable[..., Any]) -> None:
        if not (isinstance(kind, str) and kind and ":" not in kind and callable(function)):
            raise InputError('track takes a kind of key and a function of the id, as in track("order", version_of)')
        self.functions[kind.casefold()] = function

    def now(self, settings: Cache, keys: tuple[str, ...]) -> tuple[str, str]:
        """The version of all that every answer rests on, and that of these keys. Each is empty if there is none."""
        fixed = (settings.knowledge_version, settings.model_version)
        if not settings.versions:
            return repr(fixed) if any(fixed) else "", ""
        named = {kind.casefold(): name for kind, name in settings.versions.items()}
        general = [self._ask(kind, named.get(kind)) for kind in _OF_EVERYTHING if kind in named]
        parts = [(kind.casefold(), own) for kind, _, own in (key.partition(":") for key in keys)]
        own = {
            (kind, self._ask(kind, named.get(kind), which), which.casefold())
            for kind, which in parts
            if kind in named and kind not in _OF_EVERYTHING
        }
        return repr((*fixed, *general)) if general or any(fixed) else "", repr(sorted(own)) if own else ""

    def _ask(self, kind: str, name: str | None, *which: str) -> str:
        about = ":".join((kind, *which))
        if kind not in self.functions and name is None:
            raise UnknownVersion(f"the version of {about} is unknown: no function tracks “{kind}”")
        try:
            version = awaited((self.functions.get(kind) or pkgutil.resolve_name(name or ""))(*which))
            if version is not None:
                return id_text("a version", version) or ""
            problem = "gave None"
        except Exception as error:
            problem = f"failed ({type(error).__name__}: {first_line(error)})"
        raise UnknownVersion(f"the version of {about} is unknown: its function {problem}")
