"""Who is calling."""

import os
from contextlib import suppress
from ipaddress import ip_address
from typing import NamedTuple

from starlette.requests import Request

from workbench.config.gateway import ApiKeySettings
from workbench.gateway.errors import Refusal
from workbench.gateway.reload import Release, sha256


class Caller(NamedTuple):
    """`account` names the key's quota. `upstream_key` is the caller's own, if that is what goes upstream."""

    tenant: str | None
    account: str
    key: ApiKeySettings | None
    address: str
    upstream_key: str | None = None

    @property
    def priority(self) -> int:
        return self.key.priority if self.key else 0


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def address_of(request: Request, release: Release) -> str:
    """The nearest hop that is no trusted proxy. Whatever stands before it may be forged."""
    address, trusted = request.client.host if request.client else "", release.settings.trusted_proxies
    hops = ",".join(request.headers.getlist("x-forwarded-for")).split(",") if trusted else []
    with suppress(ValueError):
        while hops and any(ip_address(address) in network for network in trusted):
            address = str(ip_address(hops.pop().strip()))
    return address


def caller_of(request: Request, release: Release, address: str) -> Caller:
    """With no keys of its own and none for upstream, the gateway passes each caller's on, and that is the tenant."""
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    secret = secret.strip() if scheme.lower() == "bearer" else ""
    hashed = sha256(secret)
    if release.keys:
        if not secret or (key := release.keys.get(hashed)) is None:
            raise Refusal(401, "invalid_api_key", "the API key is missing or unknown")
        return Caller(key.tenant, hashed[:32], key, address)
    # Without keys, only this machine's own programs may call, and not a web page that it has open.
    origin = request.headers.get("origin")
    if not is_loopback(request.url.hostname or "") or (
        origin and not is_loopback(origin.partition("//")[2].rsplit(":", 1)[0])
    ):
        raise Refusal(403, "not_local", "without gateway.keys, only requests to and from localhost are served")
    if not secret or os.environ.get(release.main.cache.config.chat.api_key_env, "").strip():
        return Caller(None, "", None, address)
    return Caller(f"key-{hashed[:32]}", hashed[:32], None, address, secret)
