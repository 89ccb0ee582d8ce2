"""Authentication: the API key, the tenant and the network address of a caller."""

import hashlib
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from ipaddress import ip_address

from starlette.requests import Request

from workbench.config.gateway import ApiKeySettings, GatewaySettings
from workbench.errors import ConfigError
from workbench.gateway.errors import GatewayError


@dataclass(frozen=True, slots=True)
class Caller:
    """Who sent a request.

    Attributes:
        tenant: The tenant, or None if the gateway has only one.
        account: A digest of the API key. Rate limits are counted for each account.
        key: The settings of the API key, if the gateway has keys.
        address: The client's IP address.
        upstream_key: The caller's API key, if it is sent upstream in place of the gateway's.
    """

    tenant: str | None
    account: str
    key: ApiKeySettings | None
    address: str
    upstream_key: str | None = field(default=None, repr=False)

    @property
    def priority(self) -> int:
        """The priority in the queue for upstream calls. A higher one goes first."""
        return self.key.priority if self.key else 0


def load_api_keys(settings: GatewaySettings) -> dict[str, ApiKeySettings]:
    """Return the configured API keys by their SHA-256.

    Raises:
        ConfigError: A key's environment variable is empty, or a key is listed twice.
    """
    keys = {}
    for key in settings.keys:
        key_hash = key.sha256
        if key_hash is None:
            secret = os.environ.get(key.key_env or "", "").strip()
            if not secret:
                raise ConfigError(f"set the environment variable {key.key_env} to the key of the tenant {key.tenant}")
            key_hash = _sha256(secret)
        if key_hash in keys:
            raise ConfigError(f"the key of the tenant {key.tenant} is listed twice")
        keys[key_hash] = key
    return keys


def authenticate(
    request: Request, address: str, api_keys: Mapping[str, ApiKeySettings], upstream_key_env: str
) -> Caller:
    """Identify the caller of a request.

    If the gateway has `api_keys`, the key decides the tenant. Otherwise only local programs may call. They share one
    tenant if the variable `upstream_key_env` is set. If it is not, each caller's key goes upstream and is a tenant.

    Raises:
        GatewayError: The key is unknown (401), or the gateway has no keys and the request is not local (403).
    """
    scheme, _, credentials = request.headers.get("authorization", "").partition(" ")
    secret = credentials.strip() if scheme.lower() == "bearer" else ""
    key_hash = _sha256(secret)
    account = key_hash[:32]
    if api_keys:
        key = api_keys.get(key_hash)
        if not secret or key is None:
            raise GatewayError(401, "invalid_api_key", "the API key is missing or unknown")
        return Caller(key.tenant, account, key, address)
    if not _is_local(request):
        raise GatewayError(403, "not_local", "without gateway.keys, only requests to and from localhost are served")
    if not secret or os.environ.get(upstream_key_env, "").strip():
        return Caller(tenant=None, account="", key=None, address=address)
    return Caller(tenant=f"key-{account}", account=account, key=None, address=address, upstream_key=secret)


def client_address(request: Request, settings: GatewaySettings) -> str:
    """Return the address of the nearest hop that is not a trusted proxy. The hops before it may be forged."""
    address = request.client.host if request.client else ""
    if not settings.trusted_proxies:
        return address
    hops = ",".join(request.headers.getlist("x-forwarded-for")).split(",")
    with suppress(ValueError):
        while hops and any(ip_address(address) in network for network in settings.trusted_proxies):
            address = str(ip_address(hops.pop().strip()))
    return address


def is_loopback(host: str) -> bool:
    """Return whether a host name or an IP address means this machine."""
    try:
        return ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _is_local(request: Request) -> bool:
    """Return whether a request is from a local program, and not from a web page that a local browser has open."""
    if not is_loopback(request.url.hostname or ""):
        return False
    origin = request.headers.get("origin")
    if not origin:
        return True
    host_and_port = origin.partition("//")[2]
    return is_loopback(host_and_port.rsplit(":", 1)[0])


def _sha256(secret: str) -> str:
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
