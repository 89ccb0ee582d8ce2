"""Settings that name models: embedders, the entailment model, and chat endpoints (the `chat` section)."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator, model_validator

from workbench.config.base import Settings, Share, shorthand_for, validated

# The default embedders.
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
# A ready-made ONNX file can be neither fine-tuned nor run by other products, so those use the original weights.
ORIGINAL_MODELS = {
    ENGLISH["model"]: {
        "model": "sentence-transformers/all-MiniLM-L6-v2",
        "revision": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    }
}
_ENTAILMENT_MODEL = "cross-encoder/nli-deberta-v3-xsmall"
_ENTAILMENT_REVISION = "a150876415327c80daeff35ca6f68f5ed8cf5c24"


class ModelRef(Settings):
    """Identifies a model's weights: a hub name with its `revision`, or a local folder with its `sha256`."""

    model: str = Field(min_length=1)
    revision: str | None = None
    sha256: str | None = None


class EmbedderRef(ModelRef):
    """Identifies an embedding model, and the library that runs it."""

    runtime: Literal["onnx", "sentence-transformers"] = "sentence-transformers"


class EmbedderSettings(Settings):
    """The embedding model for each language. A plain string is read as a model's name."""

    english: EmbedderRef = Field(
        default_factory=lambda: validated(EmbedderRef, ENGLISH), description="This model embeds text in Latin script."
    )
    multilingual: EmbedderRef = Field(
        default_factory=lambda: validated(EmbedderRef, MULTILINGUAL),
        description="This model embeds Chinese and all other scripts.",
    )

    @field_validator("english", "multilingual", mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        for default in (ENGLISH, MULTILINGUAL):
            if default["model"] == value:
                return default
        return {"model": value}


class EntailmentSettings(ModelRef):
    """The entailment (NLI) model, and the probability that it has to give in both directions for a hit."""

    model: str = Field(_ENTAILMENT_MODEL, min_length=1)
    grammar: Share = Field(0.75, description="A hit needs this probability when only the grammar differs.")
    reworded: Share = Field(0.85, description="A hit needs this probability when words differ.")
    swapped: Share = Field(0.95, description="A hit needs this probability when one word replaces another.")
    distant: Share = Field(
        0.985, description="A hit needs this probability when those words are not synonyms and the match is not close."
    )

    @model_validator(mode="before")
    @classmethod
    def _pin_default_revision(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("model", _ENTAILMENT_MODEL) == _ENTAILMENT_MODEL:
            return {**data, "revision": data.get("revision") or _ENTAILMENT_REVISION}
        return data


class EndpointSettings(Settings):
    """A chat model, local or remote. The API key itself is never part of the settings."""

    model: str = Field(
        "HuggingFaceTB/SmolLM2-360M-Instruct",
        min_length=1,
        description="Name a transformers model, openai:NAME, or a model that the endpoint at base_url serves.",
    )
    base_url: str | None = Field(None, description="This may be the URL of any OpenAI-compatible endpoint.")
    api_key_env: str = Field("OPENAI_API_KEY", description="The API key is read from this environment variable.")

    @field_validator("base_url")
    @classmethod
    def _check_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise ValueError("should start with http:// or https://")
        if "@" in parts.netloc or parts.query:
            raise ValueError("must not contain a password or a query: a key belongs in the environment")
        return url

    @field_validator("api_key_env")
    @classmethod
    def _check_variable_name(cls, name: str) -> str:
        if not re.fullmatch(r"[A-Z_][A-Z\d_]*", name):
            raise ValueError("should be the upper-case name of an environment variable, not the key itself")
        return name


# An endpoint that may also be written as just the model's name.
OptionalEndpoint = Annotated[EndpointSettings | None, shorthand_for("model")]


class ChatSettings(EndpointSettings):
    """The chat model that answers a miss, with its prompt, parameters and prices."""

    system: str | None = Field(None, description="This is the system prompt.")
    params: dict[str, JsonValue] = Field(
        {}, description="These parameters go to the model. Examples are temperature and max_tokens."
    )
    input_price: float = Field(
        2.5, ge=0, description="Prices are in dollars per million tokens. They are used to show the money saved."
    )
    output_price: float = Field(10.0, ge=0)

    def price(self, input_tokens: float, output_tokens: float) -> float:
        """Return the price of one call in dollars."""
        return (input_tokens * self.input_price + output_tokens * self.output_price) / 1e6

    @field_validator("params")
    @classmethod
    def _reject_secrets(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for key in params:
            if re.search(r"api.?key|headers|authorization|secret", key, re.IGNORECASE):
                raise ValueError(f"{key} would be exported with the settings: a key belongs in the environment")
        return params
