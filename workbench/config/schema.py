"""Every setting, with its default. A field's description is its comment in an exported file."""

from __future__ import annotations

import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypeVar
from urllib.parse import urlsplit

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, ValidationError, field_validator
from pydantic import model_validator as validator

from workbench.errors import ConfigError

FORMAT = 1
DAY = 86_400


def _no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


Share = Annotated[float, BeforeValidator(_no_flag), Field(ge=0, le=1)]
Relaxable = Literal[
    "id", "number", "date", "unit", "code", "negation", "name", "rare_term", "roles",
    "question_word", "tense", "person", "modal", "small_word", "condition", "wording", "entailment",
]  # fmt: skip
Relaxation = Literal["lookalikes", "skip"]
Treatment = Literal["never", "strict", "loose"]
S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                near = get_close_matches(str(key).lower(), list(cls.model_fields), 1)
                raise UnknownKey(key, f"did you mean {near[0]}?" if near else f"known: {', '.join(cls.model_fields)}")
        return data

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A validated copy. Keys may be dotted paths, as in `chat.params.temperature`."""
        data = self.model_dump()
        for path, value in changes.items():
            *parents, last = path.split(".")
            node = data
            for parent in parents:
                if not isinstance(node.get(parent), dict):
                    node[parent] = {}
                node = node[parent]
            if last == "model" and "revision" in node and node["model"] != value:
                node.update(revision=None, sha256=None)  # both belonged to the model that is being replaced
            node[last] = value
        return validated(type(self), data)


class UnknownKey(ValueError):
    def __init__(self, key: object, hint: str) -> None:
        super().__init__(f"unknown key ({hint})")
        self.key = key


class BadSetting(ConfigError):
    """`path` leads to the setting, so that a file's reader can add the line."""

    def __init__(self, path: tuple[Any, ...], problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, path)) or 'settings'}: {problem}")
        self.path = path


def validated(kind: type[S], data: object) -> S:
    try:
        return kind.model_validate(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        path, cause = tuple(part for part in error["loc"] if part != "[key]"), error.get("ctx", {}).get("error")
        if isinstance(cause, UnknownKey):
            raise BadSetting((*path, cause.key), str(cause)) from None
        problem = str(cause) if cause else error["msg"].removeprefix("Input ").replace("Field required", "is missing")
        got = "" if cause or isinstance(error["input"], dict) else f", not {error['input']!r:.60}"
        raise BadSetting(path, problem + got) from None


class ModelRef(Settings):
    model: str = Field(min_length=1)
    revision: str | None = None
    sha256: str | None = None


class Embedder(ModelRef):
    runtime: Literal["onnx", "sentence-transformers"] = "sentence-transformers"


ENGLISH = {
    "model": "Xenova/all-MiniLM-L6-v2",
    "revision": "751bff37182d3f1213fa05d7196b954e230abad9",
    "runtime": "onnx",
}
MULTILINGUAL = {
    "model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "revision": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
    "runtime": "onnx",
}


class Embedders(Settings):
    english: Embedder = Field(default_factory=lambda: validated(Embedder, ENGLISH), description="For Latin script.")
    multilingual: Embedder = Field(
        default_factory=lambda: validated(Embedder, MULTILINGUAL), description="For Chinese and all other scripts."
    )

    @field_validator("english", "multilingual", mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return next((known for known in (ENGLISH, MULTILINGUAL) if known["model"] == value), {"model": value})


_ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"


class Entailment(ModelRef):
    model: str = Field(_ENTAILMENT, min_length=1)
    grammar: Share = Field(0.75, description="Least probability, both ways, when only grammar differs ...")
    reworded: Share = Field(0.85, description="... when words differ ...")
    swapped: Share = Field(0.95, description="... when just one word took another's place ...")
    distant: Share = Field(0.985, description="... and when those are no synonyms and the match is not close.")

    @validator(mode="before")
    @classmethod
    def _pin_default(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("model", _ENTAILMENT) == _ENTAILMENT:
            return {**data, "revision": data.get("revision") or "a150876415327c80daeff35ca6f68f5ed8cf5c24"}
        return data


class Endpoint(Settings):
    model: str = Field(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        min_length=1,
        description="A transformers model, openai:NAME, or with base_url the name that the endpoint knows.",
    )
    base_url: str | None = Field(None, description="Any OpenAI-compatible endpoint.")
    api_key_env: str = Field("OPENAI_API_KEY", description="The environment variable that holds the key.")

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is not None:
            parts = urlsplit(url)
            if parts.scheme not in ("http", "https") or not parts.hostname:
                raise ValueError("should start with http:// or https://")
            if "@" in parts.netloc or parts.query:
                raise ValueError("may hold no password or query: a key belongs in the environment")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z\d_]*", name):
            raise ValueError("should be the upper-case name of an environment variable, not the key itself")
        return name


class Chat(Endpoint):
    system: str | None = Field(None, description="The system prompt.")
    params: dict[str, JsonValue] = Field({}, description="Such as temperature and max_tokens.")
    input_price: float = Field(2.5, ge=0, description="Dollars per million tokens, to show the money saved.")
    output_price: float = Field(10.0, ge=0)

    def price(self, input_tokens: float, output_tokens: float) -> float:
        """In dollars."""
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6

    @field_validator("params")
    @classmethod
    def _no_secret(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if secret := next(
            (key for key in params if re.search(r"api.?key|headers|authorization|secret", key, re.I)), None
        ):
            raise ValueError(f"{secret} would be exported with the settings: a key belongs in the environment")
        return params


class Rule(Settings):
    keywords: list[Annotated[str, Field(pattern=r"\w")]] = []
    patterns: list[str] = []
    like: list[str] = []
    likeness: Share = 0.6

    @field_validator("patterns")
    @classmethod
    def _compile(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is no regular expression: {error}") from None
        return patterns

    @validator(mode="after")
    def _matches_something(self) -> Self:
        if not (self.keywords or self.patterns or self.like):
            raise ValueError("needs keywords, patterns or like")
        return self


class Policy(Settings):
    name: str
    treat: Treatment
    when: Rule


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
    policies: list[Policy] = Field([], description="Kinds of question treated as strict, loose or never cached.")
    ttl: Annotated[float, BeforeValidator(_no_flag), Field(gt=0)] | None = Field(
        30 * DAY, description="Seconds that an entry lives; null for no limit."
    )
    capacity: Annotated[int, BeforeValidator(_no_flag), Field(ge=1)] = Field(
        1_000_000, description="Beyond this many entries the least recently used go."
    )
    history: int = Field(100_000, ge=0, description="How many lookups are remembered for stats and labelling.")

    def decision(self) -> str:
        """The settings that decide hits, as text to compare or hash."""
        return self.model_dump_json(exclude={"ttl": True, "capacity": True, "history": True, "learned": {"weights"}})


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
    tuning: Figures | None = Field(None, description="What the settings were tuned to. A record: it decides nothing.")

    @field_validator("format", mode="before")
    @classmethod
    def _not_newer(cls, value: object) -> object:
        if isinstance(value, int) and value > FORMAT:
            raise ValueError(f"{value} comes from a newer release; upgrade semcache-workbench")
        return value

    def with_settings(self, settings: Mapping[str, Any]) -> Config:
        """A copy changed by short names: `threshold`, `system`, `embedder`, or any dotted path."""
        changes: dict[str, Any] = {}
        for name, value in settings.items():
            first = name.partition(".")[0]
            if name == "embedder":
                changes |= {"cache.embedders.english": value, "cache.embedders.multilingual": value}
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
