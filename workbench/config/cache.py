"""The `cache` section: what decides a hit, how long answers live, and how large the cache grows."""

from __future__ import annotations

from typing import Literal, Self

from pydantic import Field, model_validator

from workbench.config.base import Count, ImportPath, Seconds, Settings, Share
from workbench.config.models import EmbedderSettings, EndpointSettings, EntailmentSettings
from workbench.config.rules import MatchRule

DAY = 86_400

# The fields of `CacheSettings` that decide whether a question hits.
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

Lifetime = Literal["live", "fast", "slow", "static"]  # The shortest comes first.
Treatment = Literal["never", "strict", "loose"]
RelaxableCheck = Literal[
    "id", "number", "date", "unit", "code", "negation", "name", "rare_term", "roles",
    "question_word", "tense", "person", "modal", "small_word", "condition", "noun", "wording", "entailment",
]  # fmt: skip
Relaxation = Literal["lookalikes", "skip"]


class PolicySettings(Settings):
    """A user's policy for one kind of question.

    Attributes:
        name: Identifies the policy in reasons and exports.
        treat: Whether such questions are never cached, or are matched more strictly or more loosely.
        lifetime: The lifetime class of their answers.
        key: A kind of business key, such as "order". The first group of a pattern captures its id.
        when: The questions that the policy applies to.
    """

    name: str
    treat: Treatment | None = None
    lifetime: Lifetime | None = None
    key: str | None = Field(None, pattern=r"^[\w-]+$")
    when: MatchRule

    @model_validator(mode="after")
    def _check_has_effect(self) -> Self:
        if not (self.treat or self.lifetime or self.key):
            raise ValueError("needs treat, lifetime or key")
        if self.key and not (self.when.patterns or self.when.keywords):
            raise ValueError("a key needs patterns, whose first group is the id")
        return self


class LearnedSettings(Settings):
    """What tuning learned. It applies only to questions that resemble the labels."""

    weights: str = Field(description="The weights are in this safetensors file, next to the YAML file.")
    sha256: str
    threshold: Share = Field(description="A hit needs this calibrated probability that two questions are the same.")
    relaxed: dict[RelaxableCheck, Relaxation] = Field(
        {}, description="These checks rejected right hits. Each now applies only to look-alikes, or is skipped."
    )
    same_words: list[tuple[str, str]] = Field([], description="The labels treat these opposites as the same word.")


class LifetimeSettings(Settings):
    """How many seconds an entry of each lifetime class lives. None means no limit."""

    static: Seconds | None = None
    slow: Seconds = 7 * DAY
    fast: Seconds = 3600


class PrefetchSettings(Settings):
    """Which answers are fetched in the background before anyone asks for them."""

    follows: dict[str, str] = Field({}, description="This maps a question to the one that tends to come next.")
    calls_per_hour: int = Field(60, ge=0, description="Each process makes at most this many such calls in an hour.")


class AlertSettings(Settings):
    """The limits at which the dashboard shows an alert."""

    wrong_hits: Share = Field(0.02, description="At most this share of rated hits may be wrong.")
    drifted: Share = Field(0.05, description="At most this share of audited answers may differ from a new answer.")
    confidence: Share = Field(0.7, description="The entries that have a confidence must average at least this.")


class CacheSettings(Settings):
    """The settings of the semantic cache."""

    threshold: Share = Field(0.55, description="A stored question is considered if its cosine similarity reaches this.")
    close: Share = Field(0.88, description="Below this similarity, a match must also lead the next one by the margin.")
    margin: Share = Field(0.15, description="The margin is a difference in similarity to the next stored question.")
    candidates: int = Field(8, ge=2, le=100, description="This many of the nearest stored questions are considered.")
    embedders: EmbedderSettings = Field(
        default_factory=EmbedderSettings, description="The thresholds are valid only for these embedding models."
    )
    entailment: EntailmentSettings = Field(
        default_factory=EntailmentSettings,
        description="This model checks whether two differently worded English questions mean the same.",
    )
    judge: EndpointSettings | None = Field(None, description="This chat model may reject a hit on a reworded question.")
    learned: LearnedSettings | None = Field(
        None, description="Tuning writes this. It applies only to questions that resemble the labels."
    )
    policies: list[PolicySettings] = Field(
        [], description="Each policy gives one kind of question a treatment, a lifetime or a business key."
    )
    builtin_policies: bool = Field(
        True, description="The built-in policies recognise order numbers, actions, and answers that change with time."
    )
    ttl: Seconds | None = Field(
        30 * DAY, description="An entry without a lifetime class lives this many seconds. Null means no limit."
    )
    lifetimes: LifetimeSettings = Field(
        default_factory=LifetimeSettings, description="An entry of each lifetime class lives this many seconds."
    )
    versions: dict[str, ImportPath | None] = Field(
        {},
        description="This maps a kind of key to the module:function that returns its version. "
        "Null means that the program tracks it.",
    )
    knowledge_version: str | None = Field(
        None, coerce_numbers_to_str=True, description="Change this when your data changes, to stop serving old answers."
    )
    model_version: str | None = Field(
        None, coerce_numbers_to_str=True, description="Change this when the model changes, to stop serving old answers."
    )
    stale_for: Seconds | None = Field(
        None, description="An outdated answer may be served for this many seconds while it is being refreshed."
    )
    audit: Share = Field(0.0, description="This share of hits is compared with a new answer in the background.")
    prefetch: PrefetchSettings = Field(
        default_factory=PrefetchSettings, description="Likely follow-up questions are answered before they are asked."
    )
    alerts: AlertSettings = Field(
        default_factory=AlertSettings, description="The dashboard shows an alert when one of these limits is broken."
    )
    capacity: Count = Field(
        1_000_000, description="Beyond this many entries, the least trusted and least recently used are evicted."
    )
    history: int = Field(100_000, ge=0, description="This many lookups are remembered for statistics and labelling.")

    def decision(self) -> str:
        """Return the settings that decide hits, as text to compare or hash.

        A hash of this text is stored with cached data. So the names and the order of these fields, and of the fields
        nested in them, are part of the stored format.
        """
        return self.model_dump_json(include=set(DECISION_FIELDS), exclude={"learned": {"weights"}})
