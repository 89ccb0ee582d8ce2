"""The settings of an attention bias, and of an exported model that has one."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt

from workbench.config.base import Settings, Share, listed, no_flag
from workbench.config.models import ModelRef

Head = tuple[NonNegativeInt, NonNegativeInt]


class BiasSettings(Settings):
    kind: Literal["edge", "hop_decay", "span", "learned"]
    strength: Annotated[float, BeforeValidator(no_flag)] = Field(
        ge=-100, le=100, description="Multiplies what is added to the attention scores."
    )
    layers: Annotated[list[NonNegativeInt], BeforeValidator(listed), Field(min_length=1)] | None = Field(
        None, description="Null for all."
    )
    heads: Annotated[list[NonNegativeInt | Head], BeforeValidator(listed), Field(min_length=1)] | None = Field(
        None, description="Numbers, or [layer, head] pairs; null for all."
    )
    off: list[Head] = Field([], description="[layer, head] pairs that are left alone.")
    decay: Share = Field(0.5, description="For hop_decay: what each further hop keeps.")
    spans: Annotated[list[str], BeforeValidator(listed)] = Field([], description="For span; by default the question.")


class CompanionFile(Settings):
    """A file in the folder of the settings."""

    file: str
    sha256: str


class AttentionSettings(Settings):
    model: ModelRef = Field(description="The bias holds for these weights only.")
    bias: BiasSettings
    weights: CompanionFile | None = None
    graph: CompanionFile | None = Field(
        None, description="The triples and aliases that it answers from as a chat model."
    )
