"""An exported bias as a chat model. Torch is imported only when it answers, so a cache hit stays quick."""

import hashlib
import os
import re
import threading
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any

from workbench._core.concurrency import time_limit_paused
from workbench._core.inputs import bytes_of
from workbench.attention.examples import GraphExample
from workbench.attention.export import ExportedBias, read_export
from workbench.errors import ConfigError
from workbench.graph import RelationGraph, Triple
from workbench.models.chat import ChatModel, Message, Usage
from workbench.models.local import LocalModel

if TYPE_CHECKING:
    from workbench.attention.lab import AttentionLab, LabAnswer

_CONTEXT_AND_QUESTION = re.compile(r"(.*)^(?:Question:|问题[:：])(.+)", re.DOTALL | re.MULTILINE)
_MAX_TRIPLES = 40


class BiasedModel(ChatModel):
    """Gives a short answer to a question that names an entity of its graph. For any other, it is the plain model.

    If the message has text before a line "Question: …", as the agent's passages do, and that text names an entity,
    the model reads the text. Otherwise it reads the graph.
    """

    def __init__(self, export: ExportedBias, graph: RelationGraph) -> None:
        self._export = export
        self._graph = graph
        self._lock = threading.Lock()
        model = export.settings.model
        digest = hashlib.sha256(export.settings.model_dump_json().encode()).hexdigest()
        self.name = f"{Path(model.model).name} with the bias {digest[:16]}"
        self._plain_model = LocalModel(model.model, model.revision)

    @cached_property
    def _lab(self) -> "AttentionLab":
        from workbench.attention.lab import AttentionLab

        with time_limit_paused():
            return AttentionLab.from_export(self._export)

    def prepare(self) -> None:
        """Load the model's weights."""
        self._plain_model.prepare()

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        """Answer the last message. A biased answer is greedy, and ignores the earlier messages and `params`."""
        message = str(messages[-1]["content"])
        match = _CONTEXT_AND_QUESTION.fullmatch(message)
        context, question = match.groups() if match else ("", message)
        if not any(self._graph.mentions(question)):
            yield from self._plain_model.stream(messages, params)
            return
        from workbench.attention.paths import relevant_triples

        started = perf_counter()
        with self._lock:
            bias = self._lab.bias
            scorer = bias.weights.scorer if bias and bias.weights else None
            triples = relevant_triples(GraphExample(question.strip(), self._graph, ""), scorer, _MAX_TRIPLES)
            answer = self._answer(question, triples, context.strip())
        yield answer.text
        seconds = perf_counter() - started
        finish_reason = "length" if answer.cut else None
        yield Usage(answer.input_tokens, answer.output_tokens, answer.cut, seconds, finish_reason=finish_reason)

    def _answer(self, question: str, triples: list[Triple], context: str) -> "LabAnswer":
        text = context if any(self._graph.mentions(context)) else None
        entities = (entity for triple in triples for entity in (triple.subject, triple.object))
        aliases = {entity: self._graph.aliases[entity] for entity in entities if entity in self._graph.aliases}
        return self._lab.answer(question, triples, bias=self._lab.bias, text=text, aliases=aliases)


def biased_model(file: str | os.PathLike[str]) -> ChatModel:
    """Open an exported bias as a chat model.

    Args:
        file: The YAML file that `AttentionLab.export` wrote.

    Returns:
        A chat model. Its name, and so the cache's scope, depends on the model, the bias and the graph.

    Raises:
        InputError: The export cannot be read, is damaged, or has no graph.
    """
    path = Path(file).expanduser().absolute()
    return _open_export(path, bytes_of(path))


@lru_cache(maxsize=4)
def _open_export(path: Path, _content: bytes) -> BiasedModel:
    """Return the model of an export. The file's content is part of the key, so that a new export is noticed."""
    export = read_export(path)
    if export.graph is None:
        raise ConfigError(f"{path} has no graph to answer from: export it with graph=")
    return BiasedModel(export, export.graph)
