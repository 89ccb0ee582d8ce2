"""The fingerprint of a call: a digest of a function and of every value that it can read.

The fingerprint fails closed. If one value cannot be identified by its content, the call has no digest and must not
be cached. If a value changes while the call runs, the answer must not be stored.
"""

import functools
import inspect
import secrets
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from workbench._core.content_hash import ContentHasher, UnidentifiableValue
from workbench.errors import InputError


class InputsChanged(InputError):
    """A value that a function reads changed while the function ran, so its answer is not stored."""


@dataclass(frozen=True, slots=True)
class Fingerprint:
    """The state of a function's inputs at one moment.

    Attributes:
        name: The model name for a cache's scope, as in `answer#3fa2...`. If there is a `problem`, the digest is
            random, so that it never equals another.
        problem: Why the call cannot be cached, or None if it can.
    """

    name: str
    problem: str | None
    _retake: "functools.partial[Fingerprint]" = field(repr=False, compare=False)
    _variables: Mapping[str, bytes] = field(repr=False, compare=False)

    @property
    def digest(self) -> str:
        """The part of the name that identifies the content."""
        return self.name.rpartition("#")[2]

    def change(self) -> str | None:
        """Hash the inputs again. Return a sentence that names what has changed, or None if nothing has."""
        now = self._retake()
        if now.name == self.name:
            return None
        if now.problem:
            return now.problem
        changed = (name for name, digest in self._variables.items() if now._variables.get(name) != digest)
        return f"`{next(changed, self.name.rpartition('#')[0])}` changed during the call"

    def verify(self) -> bool:
        """Return True if the inputs are unchanged. This is meant for `SemanticCache.ask(verify=...)`.

        Raises:
            InputsChanged: An input has changed. The message names it.
        """
        if change := self.change():
            raise InputsChanged(change)
        return True

    def ask_options(self) -> dict[str, Any]:
        """Return the keywords that make `SemanticCache.ask` respect this fingerprint."""
        if self.problem:
            return {"model": self.name.rpartition("#")[0], "bypass": self.problem}
        return {"model": self.name, "verify": self.verify}


def fingerprint(
    target: object, arguments: Mapping[str, Any] | None = None, ignore: Collection[str] = ()
) -> Fingerprint:
    """Take the fingerprint of a function or of any other object. It is the same after a restart.

    Args:
        target: Usually a function. Its code, defaults and closure count, and so do the globals that it names.
        arguments: Further values that shape the answer, by name.
        ignore: Names of arguments, variables and attributes that do not shape the answer, such as a call counter.
    """
    label = _label(target)
    retake = functools.partial(fingerprint, target, arguments, ignore)
    hasher = ContentHasher(ignore, user_package=_package_of(target))
    try:
        digest = hasher.hash_call(target, label, arguments or {})
    except UnidentifiableValue as error:
        return Fingerprint(f"{label}#{secrets.token_hex(12)}", str(error), retake, {})
    return Fingerprint(f"{label}#{digest.hex()[:24]}", None, retake, hasher.variables)


def _label(target: object) -> str:
    name = getattr(target, "__name__", None)
    return name if isinstance(name, str) else type(target).__name__


def _package_of(target: object) -> str | None:
    """The package of a plain function is the user's own, even if it is installed in site-packages."""
    while isinstance(target, functools.partial):
        target = target.func
    if not inspect.isfunction(target):
        return None
    return (target.__module__ or "").partition(".")[0]
