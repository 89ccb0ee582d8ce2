"""The scope: all that must match exactly before two questions are even compared."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypedDict

from workbench.errors import InputError
from workbench.inputs import id_text


class ScopeArguments(TypedDict, total=False):
    model: str | None
    system: str | None
    params: Mapping[str, Any] | None
    history: Sequence[Any] | None
    user: Any
    key: Any
    version: Any
    tenant: Any


class Scope(NamedTuple):
    """The system prompt, parameters and history are kept only inside the digest."""

    digest: bytes
    model: str | None
    user: str | None
    key: str | None
    version: str | None


OF_FACTS = "facts:"  # begins a version that live facts alone have made
_ENCODE = json.JSONEncoder(sort_keys=True, separators=(",", ":")).encode


def digest(text: str) -> bytes:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()


def narrowed(scope: Scope, by: str | None) -> Scope:
    """A scope of its own for each knowledge version and tenant."""
    return scope._replace(digest=digest(scope.digest.hex() + by)) if by else scope


def tenancy(tenant: Any) -> str | None:
    """The tag that a tenant's entries carry, and what their scope is narrowed by."""
    return None if tenant is None else f"tenant:{id_text('tenant', tenant)}"


def _canonical(value: Any) -> Any:
    """1.0 and 1 are one temperature."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def scope_of(given: ScopeArguments) -> Scope:
    if unknown := given.keys() - ScopeArguments.__optional_keys__:
        raise InputError(f"unknown argument {min(unknown)!r}; the scope is {', '.join(ScopeArguments.__annotations__)}")
    model, user, key, version = (id_text(field, given.get(field)) for field in ("model", "user", "key", "version"))
    try:
        params = {name: _canonical(value) for name, value in (given.get("params") or {}).items()}
        text = _ENCODE([model, given.get("system") or None, params, given.get("history") or [], user, key, version])
    except (TypeError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(f"params must be a dict, and params and history JSON values: {error}") from None
    return Scope(digest(text), model, user, key, version)
