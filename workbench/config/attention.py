"""The `attention` section: a model together with a bias on its attention scores."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt

from workbench.config.base import Settings, Share, as_list, reject_bool
from workbench.config.models import ModelRef

Head = tuple[NonNegativeInt, NonNegativeInt]  # The index of the layer, and of the head in it.


class BiasSettings(Settings):
    """What is added to the attention scores, and in which layers and heads."""

    kind: Literal["edge", "hop_decay", "span", "learned"]
    strength: Annotated[float, BeforeValidator(reject_bool)] = Field(
        ge=-100, le=100, description="The bias is multiplied by this before it is added to the attention scores."
    )
    layers: Annotated[list[NonNegativeInt], BeforeValidator(as_list), Field(min_length=1)] | None = Field(
        None, description="The bias applies in these layers. Null means all layers."
    )
    heads: Annotated[list[NonNegativeInt | Head], BeforeValidator(as_list), Field(min_length=1)] | None = Field(
        None, description="The bias applies in these heads, given as numbers or [layer, head] pairs. Null means all."
    )
    off: list[Head] = Field([], description="These [layer, head] pairs get no bias.")
    decay: Share = Field(0.5, description="With hop_decay, each further hop multiplies the bias by this.")
    spans: Annotated[list[str], BeforeValidator(as_list)] = Field(
        [], description="With span, the bias points at these texts. The default is the question."
    )


class CompanionFile(Settings):
    """A file in the same folder as the YAML file, with its checksum."""

    file: str
    sha256: str


class AttentionSettings(Settings):
    """An exported model with its attention bias."""

    model: ModelRef = Field(description="The bias is valid only for this model's weights.")
    bias: BiasSettings
    weights: CompanionFile | None = None
    graph: CompanionFile | None = Field(
        None, description="When it is used as a chat model, it answers from the triples and aliases in this file."
    )
