"""`Config`, the root of the settings. It has one field for each section of the YAML file."""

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
    """All settings. `Config()` gives the defaults, and `loading.read_config` reads them from a file."""

    format: Literal[1] = Field(1, description="This is the version of the file format.")
    cache: CacheSettings = Field(
        default_factory=CacheSettings, description="These settings decide what is a hit, and how long answers live."
    )
    chat: ChatSettings = Field(
        default_factory=ChatSettings, description="This model answers a miss. API keys are never stored here."
    )
    faults: FaultSettings = Field(
        default_factory=FaultSettings, description="These settings say what happens when a model or a search fails."
    )
    conversation: ConversationSettings = Field(
        default_factory=ConversationSettings, description="These settings say what else goes into the prompt."
    )
    gaps: GapSettings = Field(
        default_factory=GapSettings, description="`workbench check` fails when one of these limits is broken."
    )
    agent: AgentSettings | None = Field(None, description="These settings decide the agent's verdicts.")
    attention: AttentionSettings | None = Field(None, description="This is a model with a bias on its attention.")
    gateway: GatewaySettings | None = Field(None, description="These are the API keys and limits of `workbench serve`.")
    tuning: TuningRecord | None = Field(None, description="This records the result of tuning. It has no effect.")

    @field_validator("format", mode="before")
    @classmethod
    def _reject_newer_format(cls, value: object) -> object:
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
        """Return a copy with some settings changed.

        The `tuning` record is dropped if a setting that it describes has changed.

        Args:
            settings: The new values by dotted path. `cache.`, `chat.` and `conversation.` may be left out, as in
                `threshold` or `system`. `embedder` sets both embedders.

        Raises:
            ConfigError: A name is unknown, a value is invalid, or the embedder no longer fits the learned weights.
        """
        changes: dict[str, Any] = {}
        for name, value in settings.items():
            for path in _full_paths(name):
                changes[path] = value
        config = self.changed(changes)
        if config.cache.learned and self.cache.learned and config.cache.embedders != self.cache.embedders:
            raise ConfigError(
                "the learned weights fit the present embedder only: set learned=null as well, or tune again"
            )
        if config.cache.decision() != self.cache.decision() and config.tuning == self.tuning:
            return config.changed({"tuning": None})
        return config


def _full_paths(name: str) -> list[str]:
    """Return the dotted paths that a short name stands for."""
    if name == "embedder":
        return ["cache.embedders.english", "cache.embedders.multilingual"]
    first_key = name.partition(".")[0]
    if first_key in ConversationSettings.model_fields:
        return [f"conversation.{name}"]
    if first_key in Config.model_fields:
        return [name]
    if first_key in ChatSettings.model_fields:
        return [f"chat.{name}"]
    return [f"cache.{name}"]
