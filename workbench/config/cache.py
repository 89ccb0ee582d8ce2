"""Settings for how long answers live, for faults, and for watching a cache."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, field_validator

from workbench.config.base import Count, Seconds, Settings, Share
from workbench.config.models import Endpoint

DAY = 86_400
Lifetime = Literal["live", "fast", "slow", "static"]  # the shortest first
Importable = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]


class Lifetimes(Settings):
    static: Seconds | None = None
    slow: Seconds = 7 * DAY
    fast: Seconds = 3600


class Prefetch(Settings):
    follows: dict[str, str] = Field({}, description="For a question, the one that tends to come next.")
    calls_per_hour: int = Field(60, ge=0, description="The budget of each process.")


class Alerts(Settings):
    wrong_hits: Share = Field(0.02, description="The share of rated hits that may be wrong.")
    drifted: Share = Field(0.05, description="The share of audited answers that may differ from a fresh one.")
    confidence: Share = Field(0.7, description="The least mean confidence of the entries that have one.")


class Faults(Settings):
    """A null limit is the one in brackets for an endpoint, and none for a function or a local model."""

    first_token: Seconds | None = Field(None, description="Seconds until the first token (an endpoint: 120).")
    silence: Seconds | None = Field(None, description="Seconds between two tokens (60).")
    total: Seconds | None = Field(None, description="Seconds for the whole answer (600).")
    retries: int | None = Field(None, ge=0, description="Further attempts, only before the first token (2).")
    failures: Count | None = Field(None, description="Failures in a row after which a model is given a rest (5).")
    rest: Seconds = Field(30, description="Seconds until a resting model, or the vector search, is tried again.")
    fallback: Endpoint | None = Field(None, description="Answers when the model does not, under its own name.")
    version: Seconds | None = Field(3, description="Seconds for a version function; null for no limit or thread.")
    slow_search: Seconds = Field(1, description="After three vector searches this slow, exact matches only.")

    @field_validator("fallback", mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"model": value} if isinstance(value, str) else value
