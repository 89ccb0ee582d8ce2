"""Settings for what enters a prompt, and for the probes that watch a model."""

from __future__ import annotations

from pydantic import Field, field_validator

from workbench.config.base import Count, ImportPath, Settings, Share
from workbench.config.rules import MatchRule


class GateSettings(Settings):
    weights: str | None = Field(None, description="A safetensors file beside this one; null for the built-in gate.")
    sha256: str | None = None
    doubt: Share | None = Field(None, description="From this probability on, the history stays; null as trained.")


class LiveFactSettings(Settings):
    name: str = Field(min_length=1)
    when: MatchRule
    lookup: ImportPath | None = None
    source: str | None = None


class ConversationSettings(Settings):
    gate: GateSettings | None = Field(
        None, description="Leaves the history out when the question stands alone; true for on."
    )
    budget: Count = Field(4000, description="Tokens for the prompt of a conversation with memory.")
    facts: list[LiveFactSettings] = Field(
        [], description="Trigger words, and the lookups whose values enter the prompt."
    )

    @field_validator("gate", mode="before")
    @classmethod
    def _from_switch(cls, value: object) -> object:
        return ({} if value else None) if isinstance(value, bool) else value
