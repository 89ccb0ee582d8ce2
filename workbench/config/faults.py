"""Settings for timeouts, retries, the circuit breaker and the fallback model."""

from pydantic import Field, field_validator

from workbench.config.base import Count, Seconds, Settings
from workbench.config.models import EndpointSettings


class FaultSettings(Settings):
    """A null limit is the one in brackets for an endpoint, and none for a function or a local model."""

    first_token: Seconds | None = Field(None, description="Seconds until the first token (an endpoint: 120).")
    silence: Seconds | None = Field(None, description="Seconds between two tokens (60).")
    total: Seconds | None = Field(None, description="Seconds for the whole answer (600).")
    retries: int | None = Field(None, ge=0, description="Further attempts, only before the first token (2).")
    failures: Count | None = Field(None, description="Failures in a row after which a model is given a rest (5).")
    rest: Seconds = Field(30, description="Seconds until a resting model, or the vector search, is tried again.")
    fallback: EndpointSettings | None = Field(None, description="Answers when the model does not, under its own name.")
    version: Seconds | None = Field(3, description="Seconds for a version function; null for no limit or thread.")
    slow_search: Seconds = Field(1, description="After three vector searches this slow, exact matches only.")

    @field_validator("fallback", mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"model": value} if isinstance(value, str) else value
