"""Settings for what enters a prompt, and for the probes that watch a model."""

from __future__ import annotations

from pydantic import Field, field_validator

from workbench.config.base import Count, Settings, Share
from workbench.config.cache import Importable
from workbench.config.models import Rule


class Gate(Settings):
    weights: str | None = Field(None, description="A safetensors file beside this one; null for the built-in gate.")
    sha256: str | None = None
    doubt: Share | None = Field(None, description="From this probability on, the history stays; null as trained.")


class LiveFact(Settings):
    name: str = Field(min_length=1)
    when: Rule
    lookup: Importable | None = None
    source: str | None = None


class ConversationSettings(Settings):
    gate: Gate | None = Field(None, description="Leaves the history out when the question stands alone; true for on.")
    budget: Count = Field(4000, description="Tokens for the prompt of a conversation with memory.")
    facts: list[LiveFact] = Field([], description="Trigger words, and the lookups whose values enter the prompt.")

    @field_validator("gate", mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value


class GapAlerts(Settings):
    determinism: Share = Field(0.95, description="The least share of identical answers.")
    bleed: Share = Field(0.15, description="The most answers that unrelated context may change.")
    coverage_drop: Share = Field(0.05, description="How far the coverage of terms may fall from the last good run.")
    hops: Share = Field(0.5, description="The least share of chains answered rightly.")
    correctness: Share = Field(0.5, description="The least share of a golden set that is answered rightly.")
    coverage: Share = Field(0.5, description="The least share of a glossary's terms that is answered as of today.")
    drop: Share = Field(0.1, description="A fall this large is a regression, even if it is not significant.")
