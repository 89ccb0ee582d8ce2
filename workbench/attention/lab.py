"""`AttentionLab`: one frozen model, and biases to try on it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from workbench.attention import weights
from workbench.attention.bias import Bias
from workbench.attention.comparison import ExperimentResult
from workbench.attention.examples import GraphExample, read_examples
from workbench.attention.experiment import Experiment
from workbench.attention.export import Export, read_export, write_export
from workbench.attention.maps import AttentionMap
from workbench.attention.prompts import Unlinked
from workbench.attention.runner import LONGEST_ANSWER, Runner
from workbench.attention.training import fit_bias, head_gradients
from workbench.config.models import ModelRef
from workbench.errors import InputError, ModelError
from workbench.graph import RelationGraph
from workbench.models.hub import version_of
from workbench.models.local import load

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
Pathlike = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, repr=False)
class Answer:
    """`probability` is that of these tokens. `unlinked` is what of the graph was not found in the text."""

    text: str
    probability: float
    unlinked: Unlinked
    input_tokens: int
    output_tokens: int

    @property
    def cut(self) -> str | None:
        return "the length limit cut the answer" if self.output_tokens == LONGEST_ANSWER else None

    def __repr__(self) -> str:
        missing = f"; {len(self.unlinked.triples)} facts not linked" * bool(self.unlinked.triples)
        return f"<Answer {self.text!r} at {self.probability:.2f}{missing}>"


class RankedHead(NamedTuple):
    layer: int
    head: int
    gradient: float


class AttentionLab:
    """`model` is a hub name or a folder, or a loaded model with its `tokenizer`. It runs on a GPU if there is one.

    `bias` and `graph` are those of a loaded export, or of the notebook. Only `export` uses one unasked: the graph.
    """

    def __init__(self, model: Any = DEFAULT_MODEL, tokenizer: Any = None, *, revision: str | None = None) -> None:
        self.bias: Bias | None = None
        self.graph: RelationGraph | None = None
        self.name, self._revision = os.fspath(model) if isinstance(model, str | os.PathLike) else None, revision
        if self.name is None and tokenizer is None:
            raise InputError("give the name of a model, or a model and its tokenizer")
        self.runner = Runner(*(load(self.name, revision) if self.name is not None else (tokenizer, model)))

    @classmethod
    def from_yaml(cls, file: Pathlike) -> Self:
        """The exported model at its revision, with `.bias` and `.graph`."""
        return cls.of(read_export(file))

    @classmethod
    def of(cls, export: Export) -> Self:
        ref, saved = export.settings.model, export.settings.weights
        lab = cls(ref.model, revision=ref.revision)
        if ref.sha256 and lab.version != ref.sha256:
            raise ModelError(f"the model in {ref.model} is not the one that this bias was made for")
        learned = weights.from_bytes(export.weights, saved.file) if export.weights and saved else None
        lab.bias = Bias(**export.settings.bias.model_dump(), weights=learned, model=lab.version)
        lab.graph = export.graph
        return lab

    @cached_property
    def version(self) -> str:
        """The model's revision, or its folder's checksum."""
        if self.name is None:
            return f"in memory at {id(self.runner.model)}"
        return version_of(ModelRef(model=self.name, revision=self._revision))

    def fit(
        self, examples: Any, *, graph: Any = None, blind: bool = False, epochs: int | None = None, seed: int = 0
    ) -> Bias:
        """Learn a bias from about 200 examples, with the model frozen.

        They are a file, DataFrame or rows with `question`, `triples` and `answer`, and optionally `text` and `aliases`.
        `graph` serves rows that have no triples. A `blind` bias sees no edges.
        """
        if epochs is not None and not (isinstance(epochs, int) and epochs > 0):
            raise InputError(f"epochs should be a positive whole number, not {epochs!r}")
        try:
            return fit_bias(
                self.runner, read_examples(examples, graph), self.version, blind=blind, epochs=epochs, seed=seed
            )
        finally:
            self.runner.forget()

    def answer(
        self, question: str, triples: Any, *, bias: Bias | None = None, text: str | None = None, aliases: Any = None
    ) -> Answer:
        """The model's short answer. It reads `text` if that is given, and otherwise the triples as sentences."""
        prompt = self.runner.prompt(GraphExample.of(question, triples, text, aliases))
        ((said, probability, count),) = self.runner.answers([prompt], self._checked(bias))
        return Answer(said, probability, prompt.unlinked, len(prompt.ids), count)

    def rank_heads(self, examples: Any, bias: Bias, *, graph: Any = None) -> list[RankedHead]:
        """Best first, by the gradient of the answers' log-probability. One backward pass serves all heads."""
        try:
            gradients = head_gradients(
                self.runner, read_examples(examples, graph), self._checked(bias) or bias
            ).tolist()
        finally:
            self.runner.forget()
        heads = (RankedHead(layer, head, one) for layer, row in enumerate(gradients) for head, one in enumerate(row))
        return sorted(heads, key=lambda head: -head.gradient)

    def compare(
        self,
        train: Any,
        test: Any = None,
        *,
        graph: Any = None,
        biases: Mapping[str, Bias] | None = None,
        seed: int = 0,
        folder: Pathlike = ".semcache/_experiments",
    ) -> ExperimentResult:
        """Fit on `train`, then run the learned bias, any other `biases` and every control on `test`.

        With no `test`, 30% of `train` is held out. Work is saved in `folder` as it goes, and the same call resumes it.
        """
        others = {name: self._checked(bias) or bias for name, bias in (biases or {}).items()}
        parts = read_examples(train, graph), None if test is None else read_examples(test, graph)
        try:
            return Experiment(self.runner, self.name or "", self.version, *parts, others, seed, Path(folder)).run()
        finally:
            self.runner.forget()

    def look(
        self,
        question: str,
        triples: Any,
        *,
        bias: Bias,
        text: str | None = None,
        aliases: Any = None,
        answer: str | None = None,
    ) -> AttentionMap:
        """The attention before and after the bias, and the probability of `answer`, by default the biased one."""
        prompt = self.runner.prompt(GraphExample.of(question, triples, text, aliases))
        return AttentionMap(self.runner, prompt, self._checked(bias) or bias, answer)

    def export(self, bias: Bias, file: Pathlike, *, graph: Any = None) -> Path:
        """YAML, with the weights beside it. With a `graph`, the file can also be named as a chat model."""
        if self.name is None:
            raise InputError("an export names its model: save it to a folder, and open the lab on that")
        self._checked(bias)
        graph = self.graph if graph is None else graph
        local = Path(self.name).is_dir()
        ref = (
            ModelRef(model=self.name, sha256=self.version)
            if local
            else ModelRef(model=self.name, revision=self.version)
        )
        learned, facts = (
            bias.weights and weights.to_bytes(bias.weights),
            None if graph is None else RelationGraph.of(graph),
        )
        return write_export(Path(file).expanduser(), ref, bias.settings, learned or None, facts)

    def _checked(self, bias: Bias | None) -> Bias | None:
        if bias is not None and not isinstance(bias, Bias):
            raise InputError(f'bias should come from lab.fit or be like Bias("edge"), not {bias!r:.40}')
        if (
            bias
            and bias.weights
            and (bias.model != self.version or bias.weights.projection.shape[:2] != self.runner.shape)
        ):
            raise InputError("this bias was fitted to another model, or another revision: fit it again")
        if bias:
            bias.gains(*self.runner.shape)
        return bias

    def __repr__(self) -> str:
        (layers, heads), device = self.runner.shape, self.runner.device
        return f"<AttentionLab on {self.name or 'a loaded model'}: {layers} layers of {heads} heads, {device}>"
