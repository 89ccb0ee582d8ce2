"""An exported bias: its files, and the chat model that it makes. Only answering imports torch."""

import hashlib
import json
import os
import re
import threading
from collections.abc import Generator, Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

from workbench._core.concurrency import time_limit_paused
from workbench._core.inputs import bytes_of
from workbench._core.outputs import write_output
from workbench.config.attention import AttentionSettings, BiasSettings, CompanionFile
from workbench.config.exporting import existing_config, write_section
from workbench.config.loading import read_config
from workbench.config.models import ModelRef
from workbench.errors import ConfigError
from workbench.graph import RelationGraph
from workbench.models.chat import ChatModel, Message, Usage
from workbench.models.local import LocalModel

if TYPE_CHECKING:
    from workbench.attention.lab import AttentionLab

_HEADER = "semcache-workbench attention bias. Load it with AttentionLab.from_yaml(FILE), or name it as a chat model."
_QUESTION = re.compile(r"(.*)^(?:Question:|问题[:：])(.+)", re.DOTALL | re.MULTILINE)
_MOST_FACTS = 40


class Export(NamedTuple):
    settings: AttentionSettings
    weights: bytes | None
    graph: RelationGraph | None


def write_export(
    path: Path, model: ModelRef, bias: BiasSettings, weights: bytes | None, graph: RelationGraph | None
) -> Path:
    """The weights and the graph go beside the file, under names that carry their checksum."""
    existing_config(path)  # A file that cannot be edited is refused before any weights are written.

    def beside(data: bytes, suffix: str) -> CompanionFile:
        digest = hashlib.sha256(data).hexdigest()
        write_output(file := path.with_name(f"{path.stem}.{digest[:8]}{suffix}"), data, (suffix,))
        return CompanionFile(file=file.name, sha256=digest)

    facts = graph and json.dumps({"triples": graph.triples, "aliases": graph.aliases}, ensure_ascii=False).encode()
    if model.sha256:
        model = model.model_copy(update={"model": Path(os.path.relpath(model.model, path.parent)).as_posix()})
    settings = AttentionSettings(
        model=model,
        bias=bias,
        weights=beside(weights, ".safetensors") if weights else None,
        graph=beside(facts, ".json") if facts else None,
    )
    return write_section(path, "attention", settings, _HEADER)


def read_export(file: str | os.PathLike[str]) -> Export:
    path = Path(file).expanduser()
    if (settings := read_config(path, sections=["attention"]).attention) is None:
        raise ConfigError(f"{path} has no `attention:` section")

    def beside(part: CompanionFile | None) -> bytes | None:
        data = part and bytes_of(path.parent / part.file)
        if part and hashlib.sha256(data or b"").hexdigest() != part.sha256:
            raise ConfigError(f"{path}: {part.file} does not match its checksum; export both again")
        return data or None

    if settings.model.sha256:
        folder = str((path.parent / settings.model.model).resolve())
        settings = settings.model_copy(update={"model": settings.model.model_copy(update={"model": folder})})
    facts = beside(settings.graph)
    return Export(settings, beside(settings.weights), RelationGraph(**json.loads(facts)) if facts else None)


class BiasedModel(ChatModel):
    """Gives the short answer to a question that names an entity of its graph, and is the plain model for any other.

    It reads what stands before a line "Question: …" if that names entities, as the agent's passages do,
    and otherwise the graph.
    """

    def __init__(self, export: Export, graph: RelationGraph) -> None:
        self._export, self._graph, self._lock = export, graph, threading.Lock()
        model, version = export.settings.model, hashlib.sha256(export.settings.model_dump_json().encode()).hexdigest()
        self.name = f"{Path(model.model).name} with the bias {version[:16]}"
        self._plain = LocalModel(model.model, model.revision)

    @cached_property
    def _lab(self) -> "AttentionLab":
        from workbench.attention.lab import AttentionLab

        with time_limit_paused():
            return AttentionLab.of(self._export)

    def prepare(self) -> None:
        self._plain.prepare()

    def stream(self, messages: Sequence[Message], params: Mapping[str, Any]) -> Generator[str | Usage, None, None]:
        last = str(messages[-1]["content"])
        before, question = found.groups() if (found := _QUESTION.fullmatch(last)) else ("", last)
        if not any(self._graph.mentions(question)):
            yield from self._plain.stream(messages, params)
            return
        from workbench.attention.examples import GraphExample
        from workbench.attention.paths import relevant

        started, told = perf_counter(), before.strip()
        with self._lock:
            lab = self._lab
            scorer = lab.bias and lab.bias.weights and lab.bias.weights.scorer
            near = relevant(GraphExample(question.strip(), self._graph, ""), scorer or None, _MOST_FACTS)
            text = told if any(self._graph.mentions(told)) else None
            names = {
                entity: self._graph.aliases[entity]
                for one in near
                for entity in one[::2]
                if entity in self._graph.aliases
            }
            answer = lab.answer(question, near, bias=lab.bias, text=text, aliases=names)
        yield answer.text
        yield Usage(answer.input_tokens, answer.output_tokens, answer.cut, perf_counter() - started)


@lru_cache(maxsize=4)
def _model_of(path: Path, _content: bytes) -> BiasedModel:
    export = read_export(path)
    if export.graph is None:
        raise ConfigError(f"{path} has no graph to answer from: export it with graph=")
    return BiasedModel(export, export.graph)


def biased_model(file: str | os.PathLike[str]) -> ChatModel:
    """An exported bias as a chat model. Its name covers the model, the bias and the graph, and so does the scope."""
    path = Path(file).expanduser().absolute()
    return _model_of(path, bytes_of(path))
