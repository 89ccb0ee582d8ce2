"""The `conversation` section: the context gate, the token budget and live facts."""

from __future__ import annotations

from pydantic import Field, field_validator

from workbench.config.base import Count, ImportPath, Settings, Share
from workbench.config.rules import MatchRule


class GateSettings(Settings):
    """The context gate, which decides whether a question needs the conversation history."""

    weights: str | None = Field(
        None,
        description="The weights are in this safetensors file, next to the YAML file. Null means the built-in gate.",
    )
    sha256: str | None = None
    doubt: Share | None = Field(
        None,
        description="The history is kept if it is needed with at least this probability. Null means the trained value.",
    )


class LiveFactSettings(Settings):
    """A value that is looked up for matching questions and added to the prompt.

    Attributes:
        name: What the prompt calls the value.
        when: The questions that trigger the lookup.
        lookup: The function as "module:function", or None if the program passes it to `cache.live_fact`.
        source: Where the prompt says that the value comes from.
    """

    name: str = Field(min_length=1)
    when: MatchRule
    lookup: ImportPath | None = None
    source: str | None = None


class ConversationSettings(Settings):
    """What goes into the prompt besides the question."""

    gate: GateSettings | None = Field(
        None, description="The gate leaves the history out when a question does not need it. Write true to turn it on."
    )
    budget: Count = Field(4000, description="The prompt of a conversation with memory may have this many tokens.")
    facts: list[LiveFactSettings] = Field(
        [], description="When a question has a fact's trigger words, the fact is looked up and added to the prompt."
    )

    @field_validator("gate", mode="before")
    @classmethod
    def _from_bool(cls, value: object) -> object:
        if value is True:
            return {}
        if value is False:
            return None
        return value
