"""Settings for how long answers live, for faults, and for watching a cache."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field
from pydantic import model_validator as validator

from workbench.config.base import Count, ImportPath, Seconds, Settings, Share
from workbench.config.models import EmbedderSettings, EndpointSettings, EntailmentSettings
from workbench.config.rules import MatchRule

DAY = 86_400
Lifetime = Literal["live", "fast", "slow", "static"]  # the shortest first


DECISION_FIELDS = (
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


RelaxableCheck = Literal[
    "id", "number", "date", "unit", "code", "negation", "name", "rare_term", "roles",
    "question_word", "tense", "person", "modal", "small_word", "condition", "noun", "wording", "entailment",
]  # fmt: skip
Relaxation = Literal["lookalikes", "skip"]
Treatment = Literal["never", "strict", "loose"]


class LifetimeSettings(Settings):
    static: Seconds | None = None
    slow: Seconds = 7 * DAY
    fast: Seconds = 3600


class PrefetchSettings(Settings):
    follows: dict[str, str] = Field({}, description="For a question, the one that tends to come next.")
    calls_per_hour: int = Field(60, ge=0, description="The budget of each process.")


class AlertSettings(Settings):
    wrong_hits: Share = Field(0.02, description="The share of rated hits that may be wrong.")
    drifted: Share = Field(0.05, description="The share of audited answers that may differ from a fresh one.")
    confidence: Share = Field(0.7, description="The least mean confidence of the entries that have one.")


class PolicySettings(Settings):
    """A kind of question. With `key`, the first group of a pattern is the id in a business key of that kind."""

    name: str
    treat: Treatment | None = None
    lifetime: Lifetime | None = None
    key: str | None = Field(None, pattern=r"^[\w-]+$")
    when: MatchRule

    @validator(mode="after")
    def _does_something(self) -> Self:
        if not (self.treat or self.lifetime or self.key):
            raise ValueError("needs treat, lifetime or key")
        if self.key and not (self.when.patterns or self.when.keywords):
            raise ValueError("a key needs patterns, whose first group is the id")
        return self


class LearnedSettings(Settings):
    """What tuning fitted. It governs only questions that resemble the labels; the rest are decided without it."""

    weights: str = Field(description="A safetensors file beside this one.")
    sha256: str
    threshold: Share = Field(description="Least calibrated probability that two questions are the same.")
    relaxed: dict[RelaxableCheck, Relaxation] = Field(
        {}, description="Checks that the labels showed to cost right hits: kept for look-alikes only, or skipped."
    )
    same_words: list[tuple[str, str]] = Field([], description="Opposites that the labels treat as the same.")


class CacheSettings(Settings):
    threshold: Share = Field(0.55, description="Least cosine similarity at which a stored question is considered.")
    close: Share = Field(0.88, description="Below this similarity a match must also stand out ...")
    margin: Share = Field(0.15, description="... by this much from the next stored question.")
    candidates: int = Field(8, ge=2, le=100, description="How many of the nearest stored questions are considered.")
    embedders: EmbedderSettings = Field(
        default_factory=EmbedderSettings, description="Thresholds hold only for these models."
    )
    entailment: EntailmentSettings = Field(
        default_factory=EntailmentSettings, description="The model that settles English rewordings."
    )
    judge: EndpointSettings | None = Field(None, description="A chat model that may veto a reworded hit.")
    learned: LearnedSettings | None = Field(
        None, description="Fitted to labels; applies to questions that resemble them."
    )
    policies: list[PolicySettings] = Field([], description="Kinds of question, with their treatment, lifetime or key.")
    builtin_policies: bool = Field(True, description="After those: order numbers, recent things and live state.")
    ttl: Seconds | None = Field(30 * DAY, description="Seconds that an entry of no class lives; null for no limit.")
    lifetimes: LifetimeSettings = Field(default_factory=LifetimeSettings, description="The same for each class.")
    versions: dict[str, ImportPath | None] = Field(
        {}, description="For a kind of key, the module:function that gives its version; null if the program tracks it."
    )
    knowledge_version: str | None = Field(None, coerce_numbers_to_str=True, description="Change this ...")
    model_version: str | None = Field(None, coerce_numbers_to_str=True, description="... or this to start afresh.")
    stale_for: Seconds | None = Field(None, description="How long an outdated answer may be served as it refreshes.")
    audit: Share = Field(0.0, description="The share of hits compared with a fresh answer, in the background.")
    prefetch: PrefetchSettings = Field(
        default_factory=PrefetchSettings, description="Answers fetched before they are asked for."
    )
    alerts: AlertSettings = Field(default_factory=AlertSettings, description="When the dashboard raises an alert.")
    capacity: Count = Field(1_000_000, description="Beyond this, the least trusted and least recently used go.")
    history: int = Field(100_000, ge=0, description="How many lookups are remembered for stats and labelling.")

    def decision(self) -> str:
        """The settings that decide hits, as text to compare or hash."""
        return self.model_dump_json(include=set(DECISION_FIELDS), exclude={"learned": {"weights"}})
