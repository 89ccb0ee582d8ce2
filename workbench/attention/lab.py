"""`AttentionLab`: one frozen model, on which biases are fitted, tried, compared and exported."""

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
from workbench.attention.export import ExportedBias, read_export, write_export
from workbench.attention.maps import AttentionMap
from workbench.attention.prompts import Unlinked
from workbench.attention.runner import MAX_ANSWER_TOKENS, Runner
from workbench.attention.training import fit_bias, head_gradients
from workbench.config.models import ModelRef
from workbench.errors import InputError, ModelError
from workbench.graph import RelationGraph
from workbench.models.chat import CUT_BY_LENGTH
from workbench.models.hub import version_of
from workbench.models.local import load

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@dataclass(frozen=True, slots=True, repr=False)
class LabAnswer:
    """What `AttentionLab.answer` returns.

    Attributes:
        text: The greedy short answer.
        probability: The model's probability of the answer's tokens.
        unlinked: The entities and triples of the graph that were not found in the text.
        input_tokens: The length of the prompt.
        output_tokens: The length of the answer.
    """

    text: str
    probability: float
    unlinked: Unlinked
    input_tokens: int
    output_tokens: int

    @property
    def cut(self) -> str | None:
        """Why the answer is incomplete, or None if it is complete."""
        return CUT_BY_LENGTH if self.output_tokens == MAX_ANSWER_TOKENS else None

    def __repr__(self) -> str:
        summary = f"Answer {self.text!r} with probability {self.probability:.2f}"
        if self.unlinked.triples:
            summary += f"; {len(self.unlinked.triples)} facts were not found in the text"
        return f"<{summary}>"


class RankedHead(NamedTuple):
    """An attention head, and how fast the bias in that head raises the log-probability of the correct answers."""

    layer: int
    head: int
    gradient: float


class AttentionLab:
    """Adds a relation graph, as a bias, to the attention of a frozen model, and measures whether that helps.

    Args:
        model: A Hugging Face name or a folder, which is loaded on a GPU if there is one. It may also be a loaded model.
        tokenizer: The tokeniser of a loaded model.
        revision: The revision of a Hugging Face model.

    Attributes:
        bias: The bias of a loaded export, or the notebook's present bias. Methods use only the bias that you pass.
        graph: The graph of a loaded export, or the notebook's present graph. Only `export` uses it by default.

    Raises:
        InputError: A loaded model comes without its tokeniser.
        ModelError: The model cannot be loaded, or its attention cannot take a bias.
    """

    def __init__(self, model: Any = DEFAULT_MODEL, tokenizer: Any = None, *, revision: str | None = None) -> None:
        self.bias: Bias | None = None
        self.graph: RelationGraph | None = None
        self.name = os.fspath(model) if isinstance(model, str | os.PathLike) else None
        self._revision = revision
        if self.name is not None:
            tokenizer, model = load(self.name, revision)
        elif tokenizer is None:
            raise InputError("give the name of a model, or a model and its tokenizer")
        self.runner = Runner(tokenizer, model)

    @classmethod
    def from_yaml(cls, file: str | os.PathLike[str]) -> Self:
        """Open a lab on the model of an export, at its revision. The lab has the export's `bias` and `graph`.

        Raises:
            InputError: The export cannot be read, or is damaged.
            ModelError: The model cannot be loaded, or has changed since the export.
        """
        return cls.from_export(read_export(file))

    @classmethod
    def from_export(cls, export: ExportedBias) -> Self:
        """Do what `from_yaml` does, for an export that has been read."""
        settings = export.settings
        lab = cls(settings.model.model, revision=settings.model.revision)
        if settings.model.sha256 and lab.version != settings.model.sha256:
            raise ModelError(f"the model in {settings.model.model} is not the one that this bias was made for")
        learned = None
        if export.weights and settings.weights:
            learned = weights.from_bytes(export.weights, settings.weights.file)
        lab.bias = Bias(**settings.bias.model_dump(), weights=learned, model=lab.version)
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
        """Learn a bias, with the model frozen. About 200 examples are enough.

        Args:
            examples: A file, DataFrame or rows with `question`, `triples` and `answer`, and optionally `text` and
                `aliases`.
            graph: The graph for rows that have no triples.
            blind: Whether to hide the edges from the bias, as a control.
            epochs: The number of passes over the examples. By default it depends on their number.
            seed: The random seed.

        Returns:
            The learned bias. It works only with this model.

        Raises:
            InputError: An example is malformed, is too long, or names no entity of its graph.
        """
        if epochs is not None and not (isinstance(epochs, int) and epochs > 0):
            raise InputError(f"epochs should be a positive whole number, not {epochs!r}")
        rows = read_examples(examples, graph)
        try:
            return fit_bias(self.runner, rows, self.version, blind=blind, epochs=epochs, seed=seed)
        finally:
            self.runner.clear_prefix_cache()

    def answer(
        self, question: str, triples: Any, *, bias: Bias | None = None, text: str | None = None, aliases: Any = None
    ) -> LabAnswer:
        """Return the model's greedy short answer to a question.

        Args:
            question: The question. A bias that uses the graph needs it to name an entity.
            triples: The graph, in any form that `RelationGraph` takes.
            bias: The bias, or None for the plain model.
            text: The prose that the model reads. By default it reads one sentence for each triple.
            aliases: Other names of entities, such as `{"中国": ["China"]}`.

        Raises:
            InputError: The prompt is too long, or the bias does not suit the model or the prompt.
        """
        prompt = self.runner.prompt(GraphExample.of(question, triples, text, aliases))
        self._check_bias(bias)
        answer = self.runner.answers([prompt], bias)[0]
        return LabAnswer(answer.text, answer.probability, prompt.unlinked, len(prompt.ids), answer.token_count)

    def rank_heads(self, examples: Any, bias: Bias, *, graph: Any = None) -> list[RankedHead]:
        """Rank all heads by how much the bias helps in each. One backward pass for each batch serves all heads.

        Args:
            examples: Examples as `fit` takes them.
            bias: The bias to try.
            graph: The graph for rows that have no triples.

        Returns:
            The heads, best first.

        Raises:
            InputError: An example is malformed, or the bias does not suit the model.
        """
        rows = read_examples(examples, graph)
        self._check_bias(bias)
        try:
            gradients = head_gradients(self.runner, rows, bias).tolist()
        finally:
            self.runner.clear_prefix_cache()
        heads = []
        for layer, layer_gradients in enumerate(gradients):
            heads += [RankedHead(layer, head, gradient) for head, gradient in enumerate(layer_gradients)]
        return sorted(heads, key=lambda head: -head.gradient)

    def compare(
        self,
        train: Any,
        test: Any = None,
        *,
        graph: Any = None,
        biases: Mapping[str, Bias] | None = None,
        seed: int = 0,
        folder: str | os.PathLike[str] = ".semcache/_experiments",
    ) -> ExperimentResult:
        """Fit a bias, and compare it with every control on held-out questions.

        Args:
            train: The examples to fit on, as `fit` takes them.
            test: The examples to score. By default 30% of `train` is held out.
            graph: The graph for rows that have no triples.
            biases: Further biases to score, by name.
            seed: The random seed.
            folder: Where the work is saved as it goes. The same call resumes an interrupted run.

        Returns:
            The answers and the accuracy of each condition, and the learned bias.

        Raises:
            InputError: An example or a bias is unusable, or a test question is also in `train`.
        """
        extra_biases = dict(biases or {})
        for bias in extra_biases.values():
            self._check_bias(bias)
        experiment = Experiment(
            runner=self.runner,
            model_name=self.name or "",
            model_version=self.version,
            train=read_examples(train, graph),
            test=None if test is None else read_examples(test, graph),
            extra_biases=extra_biases,
            seed=seed,
            root=Path(folder),
        )
        try:
            return experiment.run()
        finally:
            self.runner.clear_prefix_cache()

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
        """Return the model's attention on one question, before and after a bias.

        Args:
            question: The question.
            triples: The graph, in any form that `RelationGraph` takes.
            bias: The bias.
            text: The prose that the model reads. By default it reads one sentence for each triple.
            aliases: Other names of entities.
            answer: The answer whose probability is shown. By default it is the answer under the bias.

        Raises:
            InputError: The prompt is too long, or the bias does not suit the model or the prompt.
        """
        prompt = self.runner.prompt(GraphExample.of(question, triples, text, aliases))
        self._check_bias(bias)
        return AttentionMap(self.runner, prompt, bias, answer)

    def export(self, bias: Bias, file: str | os.PathLike[str], *, graph: Any = None) -> Path:
        """Write a bias as YAML, with its weights and its graph in files beside it.

        Args:
            bias: The bias.
            file: The YAML file.
            graph: The graph, by default `self.graph`. With a graph, the file can be named as a chat model.

        Returns:
            The path of the YAML file.

        Raises:
            InputError: The model has no name, the bias does not suit it, or the file cannot be written.
        """
        if self.name is None:
            raise InputError("an export names its model: save the model to a folder, and open the lab on that folder")
        self._check_bias(bias)
        if Path(self.name).is_dir():
            model = ModelRef(model=self.name, sha256=self.version)
        else:
            model = ModelRef(model=self.name, revision=self.version)
        saved_weights = weights.to_bytes(bias.weights) if bias.weights else None
        saved_graph = self.graph if graph is None else graph
        if saved_graph is not None:
            saved_graph = RelationGraph.of(saved_graph)
        return write_export(Path(file).expanduser(), model, bias.settings, saved_weights, saved_graph)

    def _check_bias(self, bias: Bias | None) -> None:
        """Raise `InputError` if a bias cannot be used with this model."""
        if bias is None:
            return
        if not isinstance(bias, Bias):
            raise InputError(f'bias should come from lab.fit or be like Bias("edge"), not {bias!r:.40}')
        if bias.weights and (bias.model != self.version or bias.weights.projection.shape[:2] != self.runner.shape):
            raise InputError("this bias was fitted to another model, or another revision: fit it again")
        bias.gains(*self.runner.shape)  # This raises for a layer or a head that the model does not have.

    def __repr__(self) -> str:
        layers, heads = self.runner.shape
        name = self.name or "a loaded model"
        return f"<AttentionLab on {name}: {layers} layers of {heads} heads, {self.runner.device}>"
