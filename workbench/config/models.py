"""Settings that more than one instrument uses: models, endpoints and rules."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Literal
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, field_validator
from pydantic import model_validator as validator

from workbench.config.base import Settings, Share, validated


class ModelRef(Settings):
    model: str = Field(min_length=1)
    revision: str | None = None
    sha256: str | None = None


class EmbedderRef(ModelRef):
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
# The weights behind a ready-made ONNX file, which can be neither trained nor run by other products.
ORIGINAL_MODELS = {
    ENGLISH["model"]: {
        "model": "sentence-transformers/all-MiniLM-L6-v2",
        "revision": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    }
}


class EmbedderSettings(Settings):
    english: EmbedderRef = Field(
        default_factory=lambda: validated(EmbedderRef, ENGLISH), description="For Latin script."
    )
    multilingual: EmbedderRef = Field(
        default_factory=lambda: validated(EmbedderRef, MULTILINGUAL), description="For Chinese and all other scripts."
    )

    @field_validator("english", "multilingual", mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        if not isinstance(value, str):
            return value
        return next((known for known in (ENGLISH, MULTILINGUAL) if known["model"] == value), {"model": value})


_ENTAILMENT = "cross-encoder/nli-deberta-v3-xsmall"


class EntailmentSettings(ModelRef):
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


class EndpointSettings(Settings):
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


class ChatSettings(EndpointSettings):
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
