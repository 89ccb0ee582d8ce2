"""The settings of a file, and those of the cache. A field's description is its comment in an exported file."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Literal

from pydantic import Field, field_validator

from workbench.config.agent import AgentSettings
from workbench.config.attention import AttentionSettings
from workbench.config.base import Settings
from workbench.config.cache import CacheSettings
from workbench.config.conversation import ConversationSettings
from workbench.config.faults import FaultSettings
from workbench.config.gaps import GapSettings
from workbench.config.gateway import GatewaySettings
from workbench.config.models import ChatSettings
from workbench.config.tuning import TuningRecord
from workbench.errors import ConfigError

FORMAT = 1


class Config(Settings):
    format: Literal[1] = Field(1, description="The version of this file's layout.")
    cache: CacheSettings = Field(default_factory=CacheSettings, description="All that a hit or a miss depends on.")
    chat: ChatSettings = Field(
        default_factory=ChatSettings, description="The model that answers a miss. Keys are never stored."
    )
    faults: FaultSettings = Field(
        default_factory=FaultSettings, description="What happens when a model or a search fails."
    )
    conversation: ConversationSettings = Field(
        default_factory=ConversationSettings, description="What the model is told besides the question."
    )
    gaps: GapSettings = Field(default_factory=GapSettings, description="When `workbench check` fails.")
    agent: AgentSettings | None = Field(None, description="All that a verdict depends on.")
    attention: AttentionSettings | None = Field(None, description="A model with a bias on its attention.")
    gateway: GatewaySettings | None = Field(None, description="Keys and limits for `workbench serve`.")
    tuning: TuningRecord | None = Field(
        None, description="What the settings were tuned to. A record: it decides nothing."
    )

    @field_validator("format", mode="before")
    @classmethod
    def _not_newer(cls, value: object) -> object:
        if isinstance(value, int) and value > FORMAT:
            raise ValueError(f"{value} comes from a newer release; upgrade semcache-workbench")
        return value

    def with_rules_of(self, other: Config, dropped_policies: Collection[str] = ()) -> Config:
        """Return a copy that also has the judge and the policies of `other`, except those in `dropped_policies`.

        Where both have a judge, or a policy of the same name, this one's is kept.
        """
        skipped = {policy.name for policy in self.cache.policies}.union(dropped_policies)
        added = [policy for policy in other.cache.policies if policy.name not in skipped]
        judge = self.cache.judge or other.cache.judge
        return self.with_settings({"policies": [*self.cache.policies, *added], "judge": judge})

    def with_settings(self, settings: Mapping[str, Any]) -> Config:
        """A copy changed by short names: `threshold`, `system`, `embedder`, or any dotted path."""
        changes: dict[str, Any] = {}
        for name, value in settings.items():
            first = name.partition(".")[0]
            if name == "embedder":
                changes |= {"cache.embedders.english": value, "cache.embedders.multilingual": value}
            elif first in ConversationSettings.model_fields:
                changes[f"conversation.{name}"] = value
            elif first in Config.model_fields:
                changes[name] = value
            else:
                changes[f"{'chat' if first in ChatSettings.model_fields else 'cache'}.{name}"] = value
        config = self.changed(changes)
        if config.cache.learned and self.cache.learned and config.cache.embedders != self.cache.embedders:
            raise ConfigError(
                "the learned weights fit the present embedder only: set learned=null as well, or tune again"
            )
        if config.cache.decision() != self.cache.decision() and config.tuning == self.tuning:
            return config.changed({"tuning": None})  # the figures described other settings
        return config
