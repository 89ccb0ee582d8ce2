"""The scope: everything that must match exactly before two questions are compared."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from workbench._core.inputs import id_text
from workbench.errors import InputError

FACTS_VERSION_PREFIX = "facts:"  # It begins a version that only live facts have made.
_encode = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


class ScopeArguments(TypedDict, total=False):
    """The keywords that make a scope. `SemanticCache.ask` describes them."""

    model: str | None
    system: str | None
    params: Mapping[str, Any] | None
    history: Sequence[Any] | None
    user: Any
    key: Any
    version: Any
    tenant: Any


class Scope(NamedTuple):
    """A partition of the cache. The system prompt, parameters and history are kept only inside the digest."""

    digest: bytes
    model: str | None
    user: str | None
    key: str | None
    version: str | None


class Owner(NamedTuple):
    """The user who asked a question, and the tenant that the user belongs to."""

    user: str
    tenant: str | None


def digest(text: str) -> bytes:
    """Return the 16-byte hash that identifies a text. It is part of the stored formats."""
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def scope_of(arguments: ScopeArguments) -> Scope:
    """Return the scope that the keywords describe, before any tenant or knowledge version narrows it.

    Raises:
        InputError: A keyword is unknown, or its value cannot be part of a scope.
    """
    if unknown := arguments.keys() - ScopeArguments.__optional_keys__:
        raise InputError(f"unknown argument {min(unknown)!r}; the scope is {', '.join(ScopeArguments.__annotations__)}")
    model = id_text("model", arguments.get("model"))
    user = id_text("user", arguments.get("user"))
    key = id_text("key", arguments.get("key"))
    version = id_text("version", arguments.get("version"))
    system = arguments.get("system") or None
    history = arguments.get("history") or []
    try:
        params = {name: _canonical(value) for name, value in (arguments.get("params") or {}).items()}
        text = _encode([model, system, params, history, user, key, version])
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"params must be a dict, and params and history JSON values: {error}") from None
    return Scope(digest(text), model, user, key, version)


def narrowed(scope: Scope, by: str | None) -> Scope:
    """Return a separate scope for a knowledge version or a tenant, or the same scope if `by` is empty."""
    return scope._replace(digest=digest(scope.digest.hex() + by)) if by else scope


def tenant_tag(tenant: Any) -> str | None:
    """Return the tag that a tenant's entries carry, which also narrows their scope."""
    return None if tenant is None else f"tenant:{id_text('tenant', tenant)}"


def scope_mark(scope: Scope) -> str:
    """Return the mark that invalidates the answers being computed in this scope."""
    return f"scope:{scope.digest.hex()}"


def scope_marks(scope: Scope) -> tuple[str, ...]:
    """Return all marks that an answer has because of its scope."""
    return f"model:{scope.model}", f"user:{scope.user}", scope_mark(scope)


def _canonical(value: Any) -> Any:
    """A temperature of 1.0 is the same as one of 1."""
    return int(value) if isinstance(value, float) and value.is_integer() else value
