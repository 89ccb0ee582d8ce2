"""The settings of a file, and those of the cache. A field's description is its comment in an exported file."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, Literal, Self

from pydantic import Field, field_validator
from pydantic import model_validator as validator

from workbench.config.agent import AgentSettings
from workbench.config.attention import AttentionSettings
from workbench.config.base import Count, Seconds, Settings, Share
from workbench.config.cache import DAY, Alerts, Faults, Importable, Lifetime, Lifetimes, Prefetch
from workbench.config.conversation import ConversationSettings, GapAlerts
from workbench.config.gateway import GatewaySettings
from workbench.config.models import Chat, Embedders, Endpoint, Entailment, Rule
from workbench.errors import ConfigError

FORMAT = 1
DECIDING = (
    "threshold",
    "close",
    "margin",
    "candidates",
    "embedders",
    "entailment",
    "judge",
    "learned",
    "policies",
    "builtin_policies",
)


Relaxable = Literal[
    "id", "number", "date", "unit", "code", "negation", "name", "rare_term", "roles",
    "question_word", "tense", "person", "modal", "small_word", "condition", "noun", "wording", "entailment",
]  # fmt: skip
Relaxation = Literal["lookalikes", "skip"]
Treatment = Literal["never", "strict", "loose"]


class Policy(Settings):
    """A kind of question. With `key`, the first group of a pattern is the id in a business key of that kind."""

    name: str
    treat: Treatment | None = None
    lifetime: Lifetime | None = None
    key: str | None = Field(None, pattern=r"^[\w-]+$")
    when: Rule

    @validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.treat or self.lifetime or self.key):
            raise ValueError("needs treat, lifetime or key")
        if self.key and not (self.when.patterns or self.when.keywords):
            raise ValueError("a key needs patterns, whose first group is the id")
        return self


class Learned(Settings):
    """What tuning fitted. It governs only questions that resemble the labels; the rest are decided without it."""

    weights: str = Field(description="A safetensors file beside this one.")
    sha256: str
    threshold: Share = Field(description="Least calibrated probability that two questions are the same.")
    relaxed: dict[Relaxable, Relaxation] = Field(
        {}, description="Checks that the labels showed to cost right hits: kept for look-alikes only, or skipped."
    )
    same_words: list[tuple[str, str]] = Field([], description="Opposites that the labels treat as the same.")


class Cache(Settings):
    threshold: Share = Field(0.55, description="Least cosine similarity at which a stored question is considered.")
    close: Share = Field(0.88, description="Below this similarity a match must also stand out ...")
    margin: Share = Field(0.15, description="... by this much from the next stored question.")
    candidates: int = Field(8, ge=2, le=100, description="How many of the nearest stored questions are considered.")
    embedders: Embedders = Field(default_factory=Embedders, description="Thresholds hold only for these models.")
    entailment: Entailment = Field(default_factory=Entailment, description="The model that settles English rewordings.")
    judge: Endpoint | None = Field(None, description="A chat model that may veto a reworded hit.")
    learned: Learned | None = Field(None, description="Fitted to labels; applies to questions that resemble them.")
    policies: list[Policy] = Field([], description="Kinds of question, with their treatment, lifetime or key.")
    builtin_policies: bool = Field(True, description="After those: order numbers, recent things and live state.")
    ttl: Seconds | None = Field(30 * DAY, description="Seconds that an entry of no class lives; null for no limit.")
    lifetimes: Lifetimes = Field(default_factory=Lifetimes, description="The same for each class.")
    versions: dict[str, Importable | None] = Field(
        {}, description="For a kind of key, the module:function that gives its version; null if the program tracks it."
    )
    knowledge_version: str | None = Field(None, coerce_numbers_to_str=True, description="Change this ...")
    model_version: str | None = Field(None, coerce_numbers_to_str=True, description="... or this to start afresh.")
    stale_for: Seconds | None = Field(None, description="How long an outdated answer may be served as it refreshes.")
    audit: Share = Field(0.0, description="The share of hits compared with a fresh answer, in the background.")
    prefetch: Prefetch = Field(default_factory=Prefetch, description="Answers fetched before they are asked for.")
    alerts: Alerts = Field(default_factory=Alerts, description="When the dashboard raises an alert.")
    capacity: Count = Field(1_000_000, description="Beyond this, the least trusted and least recently used go.")
    history: int = Field(100_000, ge=0, description="How many lookups are remembered for stats and labelling.")

    def decision(self) -> str:
        """The settings that decide hits, as text to compare or hash."""
        return self.model_dump_json(include=set(DECIDING), exclude={"learned": {"weights"}})


class Figures(Settings):
    labels: int = Field(description="Labels given.")
    tested_on: int = Field(description="Of those, the ones behind these figures. They fitted nothing.")
    hits: int
    wrong_hits: int
    max_wrong: Share = Field(description="The bound asked for on the share of hits that are wrong.")
    confidence: Share
    certified: bool = Field(description="Whether the settings above met that bound with that confidence.")
    assumes: str


class Config(Settings):
    format: Literal[1] = Field(1, description="The version of this file's layout.")
    cache: Cache = Field(default_factory=Cache, description="All that a hit or a miss depends on.")
    chat: Chat = Field(default_factory=Chat, description="The model that answers a miss. Keys are never stored.")
    faults: Faults = Field(default_factory=Faults, description="What happens when a model or a search fails.")
    conversation: ConversationSettings = Field(
        default_factory=ConversationSettings, description="What the model is told besides the question."
    )
    gaps: GapAlerts = Field(default_factory=GapAlerts, description="When `workbench check` fails.")
    agent: AgentSettings | None = Field(None, description="All that a verdict depends on.")
    attention: AttentionSettings | None = Field(None, description="A model with a bias on its attention.")
    gateway: GatewaySettings | None = Field(None, description="Keys and limits for `workbench serve`.")
    tuning: Figures | None = Field(None, description="What the settings were tuned to. A record: it decides nothing.")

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
                changes[f"{'chat' if first in Chat.model_fields else 'cache'}.{name}"] = value
        config = self.changed(changes)
        if config.cache.learned and self.cache.learned and config.cache.embedders != self.cache.embedders:
            raise ConfigError(
                "the learned weights fit the present embedder only: set learned=null as well, or tune again"
            )
        if config.cache.decision() != self.cache.decision() and config.tuning == self.tuning:
            return config.changed({"tuning": None})  # the figures described other settings
        return config
