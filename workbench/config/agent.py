"""The agent's settings: its sources, intents, arbiter and retrieval."""

import datetime
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, field_validator
from pydantic import model_validator as validator

from workbench._core.expressions import names_in
from workbench.config.base import Settings, Share, listed, no_flag, validated
from workbench.config.models import EmbedderSettings, EndpointSettings, ModelRef
from workbench.config.rules import MatchRule

PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")
ALWAYS_KNOWN = frozenset({"user", "question", "today"})

_PINNED = {
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1": "1427fd652930e4ba29e8149678df786c240d8825",
    "deepset/roberta-base-squad2": "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4",
    "distilbert/distilbert-base-cased-distilled-squad": "564e9b582944a57a3e586bbb98fd6f0a4118db7f",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
}
_ENGLISH_RANKER, _MULTILINGUAL_RANKER, *_READERS, _CHECKER = _PINNED


def _named(value: object) -> object:
    return {"model": value, "revision": _PINNED.get(value)} if isinstance(value, str) else value


def _ref(name: str) -> ModelRef:
    return validated(ModelRef, _named(name))


def _parsed(expression: str) -> str:
    names_in(expression)
    return expression


Model = Annotated[ModelRef, BeforeValidator(_named)]
Names = Annotated[list[Annotated[str, Field(coerce_numbers_to_str=True)]], BeforeValidator(listed)]
Expression = Annotated[str, AfterValidator(_parsed)]
ValueKind = Literal["text", "number", "date"]
Weight = Annotated[float, BeforeValidator(no_flag), Field(ge=0)]


class SourceSettings(Settings):
    """A file or folder, and what its owner declares about it."""

    path: str = Field(min_length=1)
    title: str | None = None
    date: datetime.date | None = None
    timeless: bool | None = None
    authority: float | None = None
    permission: Names | None = None
    role: str | None = None


class SlotSettings(MatchRule):
    kind: ValueKind = "text"
    ask: str | None = None
    ask_zh: str | None = None
    optional: bool = False


class ToolStep(Settings):
    use: str
    gives: str = "answer"
    args: dict[str, JsonValue] = {}

    def reads(self) -> set[str]:
        """The slots and facts that its arguments name."""
        named = set(PLACEHOLDER.findall(str(list(self.args.values()))))
        return named | (names_in(str(self.args["expression"])) if "expression" in self.args else set())


class EvidenceRequirement(Settings):
    """What the evidence for one fact has to be."""

    kind: ValueKind | None = None
    agree: int = Field(1, ge=1)
    role: str | None = None
    apart_from: str | None = None
    aliases: dict[str, Names] = {}


class Conclusion(Settings):
    condition: Expression | None = None
    answer: str
    answer_zh: str | None = None
    review: bool = False


class Intent(Settings):
    name: str
    priority: int = 0
    when: MatchRule
    unless: MatchRule | None = None
    vocabulary: str | None = None
    condition: Expression | None = None
    slots: dict[str, SlotSettings] = {}
    tools: list[Annotated[ToolStep, BeforeValidator(lambda v: {"use": v} if isinstance(v, str) else v)]] = Field(
        min_length=1
    )
    requires: dict[str, Annotated[EvidenceRequirement, BeforeValidator(lambda value: value or {})]] = {}
    conclusions: list[Conclusion] = []
    key: str | None = None

    def needs(self) -> dict[str, EvidenceRequirement]:
        """Every fact that a tool gives is required, on the terms in `requires` if it has any."""
        return {step.gives: self.requires.get(step.gives) or EvidenceRequirement() for step in self.tools}

    @validator(mode="after")
    def _names_are_known(self) -> Self:
        facts, known = {step.gives for step in self.tools}, {*self.slots, *ALWAYS_KNOWN}
        if clash := facts & known:
            raise ValueError(f"a tool may not give {min(clash)}, which is a slot or a built-in name")
        named = {*self.requires, *filter(None, (need.apart_from for need in self.requires.values()))}
        if missing := named - facts:
            raise ValueError(f"requires {min(missing)}, which no tool gives")
        if len(facts) > 1 and not self.conclusions and "answer" not in facts:
            raise ValueError("has several facts, so it needs conclusions, or a tool that gives answer")
        uses = [((names_in(self.condition or "1") | set(PLACEHOLDER.findall(self.key or ""))) - known)]
        for at, step in enumerate(self.tools):
            later = {other.gives for other in self.tools[at:]}
            uses.append(step.reads() - known - (facts - later))
        for end in self.conclusions:
            used = names_in(end.condition or "1") | set(PLACEHOLDER.findall(f"{end.answer} {end.answer_zh}"))
            uses.append(used - known - facts)
        if unknown := set().union(*uses):
            raise ValueError(f"uses {min(unknown)}, which is neither a slot nor a fact that earlier tools give")
        return self


class ArbiterSettings(Settings):
    threshold: Share = Field(0.7, description="Least freshness x confidence of a verified fact.")
    margin: Share = Field(0.1, description="By how much it has to lead a conflicting one of equal authority.")
    half_life_days: float = Field(1095, gt=0, description="The age at which a dated source's freshness is 0.5.")


class RetrievalSettings(Settings):
    bm25: Weight = Field(1.0, description="Weights in the fusion of ranks; 0 turns a ranking off.")
    vectors: Weight = 1.0
    graph: Weight = 1.0
    rerank: int = Field(12, ge=0, le=200, description="How many passages the cross-encoder reranks.")
    hops: int = Field(1, ge=0, le=3, description="How many mentions in a row a search follows.")
    passages: int = Field(4, ge=1, le=50, description="How many passages a reader is given.")
    timeout: float = Field(5.0, gt=0, description="Seconds after which a ranking drops out.")


class AgentModelSettings(Settings):
    embedders: EmbedderSettings = Field(default_factory=EmbedderSettings)
    reranker: Model = Field(default_factory=lambda: _ref(_ENGLISH_RANKER))
    multilingual_reranker: Model = Field(default_factory=lambda: _ref(_MULTILINGUAL_RANKER))
    readers: list[Model] = Field(
        default_factory=lambda: list(map(_ref, _READERS)),
        min_length=1,
        description="Extractive models that have to agree on a span. The first may also say that there is none.",
    )
    multilingual_readers: list[Model] = Field([], description="The same for Chinese and other scripts.")
    checker: Model | None = Field(
        default_factory=lambda: _ref(_CHECKER),
        description="A T5 model that is shown the passage alone, and has to give the readers' answer.",
    )
    chat: EndpointSettings | None = Field(None, description="A chat model that reads too. Its quotes are checked.")

    @field_validator("chat", mode="before")
    @classmethod
    def _from_name(cls, value: object) -> object:
        return {"model": value} if isinstance(value, str) else value


class ReviewSubject(Settings):
    """What a review is about: one answer to one question from one piece of evidence.

    All but `question` and `intent` are digests. `documents` and `quotes` have one list for each fact. `question` is
    None once its user has been erased.
    """

    question: str | None = None
    intent: str | None = None
    slots: str | None = None
    answers: list[str] = []
    words: list[str] = []
    documents: list[list[str]] = []
    quotes: list[list[str]] = []


class ExportedReview(Settings):
    """A review as an export writes it. `answer` is what the reviewer typed."""

    state: Literal["accepted", "overturned"]
    answer: str | None = None
    subject: ReviewSubject


class AgentSettings(Settings):
    tools: str | None = Field(
        None,
        description="A Python file of tools. It runs only if this file is trusted, or is loaded as a pack's folder.",
    )
    program_tools: list[str] = Field(
        [], description="Tools that the program passes as tools=[...]. A question that lacks one goes to review."
    )
    sources: list[Annotated[SourceSettings, BeforeValidator(lambda v: {"path": v} if isinstance(v, str) else v)]] = (
        Field([], description="Paths are relative to this file.")
    )
    groups: dict[str, Names] = Field({}, description="The users behind each group name in a permission.")
    intents: list[Intent] = []
    prices: tuple[Weight, Weight] = Field(
        (2.5, 10.0), description="Dollars per million input and output tokens at an endpoint, for the traces."
    )
    arbiter: ArbiterSettings = Field(default_factory=ArbiterSettings)
    retrieval: RetrievalSettings = Field(default_factory=RetrievalSettings)
    models: AgentModelSettings = Field(default_factory=AgentModelSettings)
    reviews: list[ExportedReview] = Field([], description="Written by an export, so that overturns still hold.")

    def with_settings(self, settings: dict[str, Any]) -> Self:
        """A copy changed by short names, such as `threshold` and `rerank`, or by dotted paths."""
        homes = {
            name: f"{section}."
            for section, kind in (
                ("arbiter", ArbiterSettings),
                ("retrieval", RetrievalSettings),
                ("models", AgentModelSettings),
            )
            for name in kind.model_fields
        }
        changes = {homes.get(name.partition(".")[0], "") + name: value for name, value in settings.items()}
        return self.changed(changes) if changes else self
