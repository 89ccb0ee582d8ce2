"""The `agent` section: sources, intents, the arbiter, retrieval, models and exported reviews."""

import datetime
import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue, model_validator

from workbench._core.expressions import names_in
from workbench.config.base import Settings, Share, as_list, reject_bool, shorthand_for, validated
from workbench.config.models import EmbedderSettings, ModelRef, OptionalEndpoint
from workbench.config.rules import MatchRule

PLACEHOLDER = re.compile(r"\{([^\W\d]\w*)\}")
ALWAYS_KNOWN = frozenset({"user", "question", "today"})  # Every intent may use these names.

_ENGLISH_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
_MULTILINGUAL_RERANKER = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
_FIRST_READER = "deepset/roberta-base-squad2"
_SECOND_READER = "distilbert/distilbert-base-cased-distilled-squad"
_CHECKER = "google/flan-t5-base"
_PINNED_REVISIONS = {
    _ENGLISH_RERANKER: "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    _MULTILINGUAL_RERANKER: "1427fd652930e4ba29e8149678df786c240d8825",
    _FIRST_READER: "adc3b06f79f797d1c575d5479d6f5efe54a9e3b4",
    _SECOND_READER: "564e9b582944a57a3e586bbb98fd6f0a4118db7f",
    _CHECKER: "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
}


def _model_from_name(value: object) -> object:
    if isinstance(value, str):
        return {"model": value, "revision": _PINNED_REVISIONS.get(value)}
    return value


def _default_model(name: str) -> ModelRef:
    return validated(ModelRef, _model_from_name(name))


def _check_expression(expression: str) -> str:
    names_in(expression)  # This raises an error for invalid syntax.
    return expression


PinnedModel = Annotated[ModelRef, BeforeValidator(_model_from_name)]
Names = Annotated[list[Annotated[str, Field(coerce_numbers_to_str=True)]], BeforeValidator(as_list)]
Expression = Annotated[str, AfterValidator(_check_expression)]
ValueKind = Literal["text", "number", "date"]
Weight = Annotated[float, BeforeValidator(reject_bool), Field(ge=0)]


class SourceSettings(Settings):
    """A file or folder to answer from, and what its owner declares about it.

    Attributes:
        path: The file or folder.
        title: Replaces the document's own title.
        date: The date from which the source's age is counted.
        timeless: Whether the source stays fresh at any age.
        authority: The source with the higher authority wins a conflict.
        permission: The users and groups who may read it. None means everyone.
        role: A label that an intent may require of its evidence, such as "law".
    """

    path: str = Field(min_length=1)
    title: str | None = None
    date: datetime.date | None = None
    timeless: bool | None = None
    authority: float | None = None
    permission: Names | None = None
    role: str | None = None


class SlotSettings(MatchRule):
    """A value that an intent takes from the question, such as an order number.

    If a slot that is not `optional` is missing, the agent asks for it with `ask`, or `ask_zh` in Chinese.
    """

    kind: ValueKind = "text"
    ask: str | None = None
    ask_zh: str | None = None
    optional: bool = False


class ToolStep(Settings):
    """One tool call of an intent: the tool to `use`, its `args`, and the name of the fact that it `gives`."""

    use: str
    gives: str = "answer"
    args: dict[str, JsonValue] = {}

    def reads(self) -> set[str]:
        """Return the slots and facts that the arguments refer to."""
        names = set(PLACEHOLDER.findall(str(list(self.args.values()))))
        if "expression" in self.args:
            names |= names_in(str(self.args["expression"]))
        return names


class EvidenceRequirement(Settings):
    """What the evidence for one fact has to satisfy.

    Attributes:
        kind: The type of the value.
        agree: How many tools have to find the same value.
        role: The role that the source has to have.
        apart_from: Another fact, whose source cannot also be the evidence for this one.
        aliases: Other names of each value.
    """

    kind: ValueKind | None = None
    agree: int = Field(1, ge=1)
    role: str | None = None
    apart_from: str | None = None
    aliases: dict[str, Names] = {}


class Conclusion(Settings):
    """An answer template that applies if its `condition` holds. With `review`, a person has to confirm the answer."""

    condition: Expression | None = None
    answer: str
    answer_zh: str | None = None
    review: bool = False


class Intent(Settings):
    """A kind of question, and how the agent answers it.

    Attributes:
        name: Identifies the intent in verdicts.
        priority: Of several matching intents, the one with the highest priority is used.
        when: The questions that match.
        unless: The questions that do not match after all.
        vocabulary: If given, every uncommon word of the question has to be in this text or in a slot.
        condition: An expression over the slots that has to hold.
        slots: The values to take from the question.
        tools: The tool calls that find the facts.
        requires: Further requirements on the evidence for each fact.
        conclusions: How the answer follows from the facts.
        key: A template for the verdict's business key.
    """

    name: str
    priority: int = 0
    when: MatchRule
    unless: MatchRule | None = None
    vocabulary: str | None = None
    condition: Expression | None = None
    slots: dict[str, SlotSettings] = {}
    tools: list[Annotated[ToolStep, shorthand_for("use")]] = Field(min_length=1)
    requires: dict[str, Annotated[EvidenceRequirement, BeforeValidator(lambda value: value or {})]] = {}
    conclusions: list[Conclusion] = []
    key: str | None = None

    def needs(self) -> dict[str, EvidenceRequirement]:
        """Return the requirement for each fact. Every fact that a tool gives is required."""
        return {step.gives: self.requires.get(step.gives) or EvidenceRequirement() for step in self.tools}

    @model_validator(mode="after")
    def _check_names(self) -> Self:
        facts = {step.gives for step in self.tools}
        inputs = {*self.slots, *ALWAYS_KNOWN}
        if clashing := facts & inputs:
            raise ValueError(f"a tool may not give {min(clashing)}, which is a slot or a built-in name")
        required = set(self.requires)
        required.update(requirement.apart_from for requirement in self.requires.values() if requirement.apart_from)
        if missing := required - facts:
            raise ValueError(f"requires {min(missing)}, which no tool gives")
        if len(facts) > 1 and not self.conclusions and "answer" not in facts:
            raise ValueError("has several facts, so it needs conclusions, or a tool that gives answer")
        if unknown := self._undefined_names(facts) - inputs:
            raise ValueError(f"uses {min(unknown)}, which is neither a slot nor a fact that earlier tools give")
        return self

    def _undefined_names(self, facts: set[str]) -> set[str]:
        """Return the names that are used at a point where the tools have not given them."""
        names = _names_used(self.condition, self.key or "")
        for index, step in enumerate(self.tools):
            pending_facts = {later_step.gives for later_step in self.tools[index:]}
            names |= step.reads() - (facts - pending_facts)
        for conclusion in self.conclusions:
            names |= _names_used(conclusion.condition, f"{conclusion.answer} {conclusion.answer_zh}") - facts
        return names


def _names_used(expression: str | None, template: str) -> set[str]:
    names = set(PLACEHOLDER.findall(template))
    if expression:
        names |= names_in(expression)
    return names


class ArbiterSettings(Settings):
    """When the arbiter verifies a fact, and when it sends the question to review."""

    threshold: Share = Field(0.7, description="A fact is verified if its freshness times its confidence reaches this.")
    margin: Share = Field(0.1, description="A fact has to lead a conflicting one of equal authority by this much.")
    half_life_days: float = Field(1095, gt=0, description="A dated source's freshness halves in this many days.")


class RetrievalSettings(Settings):
    """How the BM25, vector and graph rankings are fused and reranked."""

    bm25: Weight = Field(1.0, description="These three weights fuse the rankings. A weight of 0 turns a ranking off.")
    vectors: Weight = 1.0
    graph: Weight = 1.0
    rerank: int = Field(12, ge=0, le=200, description="The cross-encoder reranks this many passages.")
    hops: int = Field(1, ge=0, le=3, description="A search follows this many mentions in a row.")
    passages: int = Field(4, ge=1, le=50, description="A reader model is given this many passages.")
    timeout: float = Field(5.0, gt=0, description="A ranking that takes more seconds than this is left out.")


class AgentModelSettings(Settings):
    """The models that the agent searches and reads with."""

    embedders: EmbedderSettings = Field(default_factory=EmbedderSettings)
    reranker: PinnedModel = Field(default_factory=lambda: _default_model(_ENGLISH_RERANKER))
    multilingual_reranker: PinnedModel = Field(default_factory=lambda: _default_model(_MULTILINGUAL_RERANKER))
    readers: list[PinnedModel] = Field(
        default_factory=lambda: [_default_model(_FIRST_READER), _default_model(_SECOND_READER)],
        min_length=1,
        description="These extractive models have to agree on the answer. The first may also say that there is none.",
    )
    multilingual_readers: list[PinnedModel] = Field([], description="These models read Chinese and other scripts.")
    checker: PinnedModel | None = Field(
        default_factory=lambda: _default_model(_CHECKER),
        description="This T5 model reads the passage separately, and has to give the same answer as the readers.",
    )
    chat: OptionalEndpoint = Field(None, description="This chat model reads the passages too. Its quotes are checked.")


class ReviewSubject(Settings):
    """What a review is about: one answer to one question from one piece of evidence.

    All fields except `question` and `intent` are digests. `documents` and `quotes` have one list for each fact.
    `question` is None once its user has been erased.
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
    """Everything that the agent's verdicts depend on."""

    tools: str | None = Field(
        None,
        description="This Python file defines tools. It runs only if you trust the YAML file or load it as a pack.",
    )
    program_tools: list[str] = Field(
        [], description="The program passes these as tools=[...]. A question whose tool is missing goes to review."
    )
    sources: list[Annotated[SourceSettings, shorthand_for("path")]] = Field(
        [], description="The agent answers from these files and folders. Paths are relative to this file."
    )
    groups: dict[str, Names] = Field({}, description="This maps each group name in a permission to its users.")
    intents: list[Intent] = []
    prices: tuple[Weight, Weight] = Field(
        (2.5, 10.0), description="Traces use these prices, in dollars per million input and output tokens."
    )
    arbiter: ArbiterSettings = Field(default_factory=ArbiterSettings)
    retrieval: RetrievalSettings = Field(default_factory=RetrievalSettings)
    models: AgentModelSettings = Field(default_factory=AgentModelSettings)
    reviews: list[ExportedReview] = Field(
        [], description="An export writes these, so that an overturned answer stays overturned."
    )

    def with_settings(self, settings: dict[str, Any]) -> Self:
        """Return a copy with some settings changed.

        Args:
            settings: The new values by dotted path. `arbiter.`, `retrieval.` and `models.` may be left out, as in
                `threshold` or `rerank`.

        Raises:
            ConfigError: A name is unknown, or a value is invalid.
        """
        if not settings:
            return self
        return self.changed({_full_path(name): value for name, value in settings.items()})


_SUBSECTIONS: dict[str, type[Settings]] = {
    "arbiter": ArbiterSettings,
    "retrieval": RetrievalSettings,
    "models": AgentModelSettings,
}


def _full_path(name: str) -> str:
    first_key = name.partition(".")[0]
    for section, settings_class in _SUBSECTIONS.items():
        if first_key in settings_class.model_fields:
            return f"{section}.{name}"
    return name
