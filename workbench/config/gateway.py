"""The settings of `workbench serve`."""

from __future__ import annotations

from typing import Self

from pydantic import Field, IPvAnyNetwork
from pydantic import model_validator as validator

from workbench.config.base import Count, Seconds, Settings, Share


class ApiKeySettings(Settings):
    """An API key of the gateway. The file holds only where to find it, or its SHA-256."""

    tenant: str = Field(min_length=1)
    key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z\d_]*$")
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")
    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    priority: int = Field(0, ge=-10, le=10)

    @validator(mode="after")
    def _names_one_key(self) -> Self:
        if (self.key_env is None) == (self.sha256 is None):
            raise ValueError("needs either key_env or sha256")
        return self


class CanarySettings(Settings):
    config: str = Field(description="A second YAML file, beside this one.")
    share: Share = Field(description="Of the users.")


class GatewaySettings(Settings):
    keys: list[ApiKeySettings] = Field([], description="With none, it listens on loopback only.")
    in_flight: Count = Field(64, description="Upstream calls at a time, in each process.")
    queue: int = Field(128, ge=0, description="Calls that may wait for one of those ...")
    queue_seconds: Seconds = Field(10, description="... and for how long.")
    open_requests: Count = Field(4096, description="Requests at a time, hits and shared calls included.")
    overflow_model: str | None = Field(None, description="A smaller model upstream, in place of a 503.")
    address_requests_per_minute: Count | None = Field(None, description="For each client address.")
    trusted_proxies: list[IPvAnyNetwork] = Field([], description="Whose X-Forwarded-For is believed.")
    resume_seconds: Seconds = Field(3, description="How long a call goes on for a client that may come back.")
    body_bytes: Count = Field(20_000_000, description="The largest request.")
    canary: CanarySettings | None = Field(None, description="A share of the users runs a second config.")
    trace_share: Share = Field(0.01, description="Of the requests that neither fail nor are slow.")
    slow_seconds: Seconds = Field(5, description="A request is slow if its first token takes longer.")
    trace_text: bool = Field(False, description="Put prompts and answers into spans.")
