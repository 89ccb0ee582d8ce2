"""The `gateway` section: the API keys and the limits of `workbench serve`."""

from __future__ import annotations

from typing import Self

from pydantic import Field, IPvAnyNetwork, model_validator

from workbench.config.base import Count, Seconds, Settings, Share


class ApiKeySettings(Settings):
    """An API key of the gateway, with its tenant and its rate limits.

    The settings never hold the key itself. They name the environment variable that has it, or give its SHA-256.
    """

    tenant: str = Field(min_length=1)
    key_env: str | None = Field(None, pattern=r"^[A-Z_][A-Z\d_]*$")
    sha256: str | None = Field(None, pattern=r"^[0-9a-f]{64}$")
    requests_per_minute: Count | None = None
    tokens_per_minute: Count | None = None
    priority: int = Field(0, ge=-10, le=10)

    @model_validator(mode="after")
    def _check_one_source(self) -> Self:
        if (self.key_env is None) == (self.sha256 is None):
            raise ValueError("needs either key_env or sha256")
        return self


class CanarySettings(Settings):
    """A canary release: other settings for a share of the users."""

    config: str = Field(description="The canary's settings are in this YAML file, next to the main one.")
    share: Share = Field(description="This share of the users gets the canary's settings.")


class GatewaySettings(Settings):
    """The settings of the OpenAI-compatible gateway."""

    keys: list[ApiKeySettings] = Field([], description="Without any API key, the gateway listens only on loopback.")
    in_flight: Count = Field(64, description="Each process makes at most this many upstream calls at a time.")
    queue: int = Field(128, ge=0, description="This many further calls may wait in the queue.")
    queue_seconds: Seconds = Field(10, description="A call may wait in the queue for this many seconds.")
    open_requests: Count = Field(
        4096, description="At most this many requests are open at a time, including hits and shared calls."
    )
    overflow_model: str | None = Field(
        None, description="Under overload, this smaller upstream model answers in place of a 503."
    )
    address_requests_per_minute: Count | None = Field(
        None, description="Each client address may send this many requests in a minute."
    )
    trusted_proxies: list[IPvAnyNetwork] = Field(
        [], description="The X-Forwarded-For header is trusted only from these addresses."
    )
    resume_seconds: Seconds = Field(
        3, description="After a client disconnects, its call continues for this many seconds so that it can resume."
    )
    body_bytes: Count = Field(20_000_000, description="A request may have at most this many bytes.")
    canary: CanarySettings | None = Field(None, description="A canary gives other settings to a share of the users.")
    trace_share: Share = Field(
        0.01, description="This share of normal requests is traced. Failed and slow requests are always traced."
    )
    slow_seconds: Seconds = Field(5, description="A request is slow if its first token takes more seconds than this.")
    trace_text: bool = Field(False, description="If this is true, traces include the prompts and the answers.")
