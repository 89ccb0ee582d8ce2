"""The files of an exported bias: YAML settings, with the weights and the graph beside them. This imports no torch."""

import hashlib
import json
import os
from pathlib import Path
from typing import NamedTuple

from workbench._core.inputs import bytes_of
from workbench._core.outputs import write_output
from workbench.config.attention import AttentionSettings, BiasSettings, CompanionFile
from workbench.config.exporting import existing_config, write_section
from workbench.config.loading import read_config
from workbench.config.models import ModelRef
from workbench.errors import ConfigError
from workbench.graph import RelationGraph

_HEADER = "semcache-workbench attention bias. Load it with AttentionLab.from_yaml(FILE), or name it as a chat model."


class ExportedBias(NamedTuple):
    """The content of an export. `weights` is a safetensors file, and is None for a fixed bias."""

    settings: AttentionSettings
    weights: bytes | None
    graph: RelationGraph | None


def write_export(
    path: Path, model: ModelRef, bias: BiasSettings, weights: bytes | None, graph: RelationGraph | None
) -> Path:
    """Write the `attention` section of a YAML file, and the weights and the graph beside it. Return the file's path."""
    existing_config(path)  # A file that cannot be edited is refused before any weights are written.
    if model.sha256:  # The model is a local folder. A relative path lets it move along with the export.
        model = model.model_copy(update={"model": Path(os.path.relpath(model.model, path.parent)).as_posix()})
    weights_file = _write_companion(path, weights, ".safetensors") if weights else None
    graph_file = None
    if graph is not None:
        content = json.dumps({"triples": graph.triples, "aliases": graph.aliases}, ensure_ascii=False)
        graph_file = _write_companion(path, content.encode(), ".json")
    settings = AttentionSettings(model=model, bias=bias, weights=weights_file, graph=graph_file)
    return write_section(path, "attention", settings, _HEADER)


def read_export(file: str | os.PathLike[str]) -> ExportedBias:
    """Read an export.

    Raises:
        ConfigError: The file has no `attention` section, or a file beside it does not match its checksum.
    """
    path = Path(file).expanduser()
    settings = read_config(path, sections=["attention"]).attention
    if settings is None:
        raise ConfigError(f"{path} has no `attention:` section")
    if settings.model.sha256:
        folder = (path.parent / settings.model.model).resolve()
        model = settings.model.model_copy(update={"model": str(folder)})
        settings = settings.model_copy(update={"model": model})
    graph_json = _read_companion(path, settings.graph)
    weights = _read_companion(path, settings.weights)
    graph = RelationGraph(**json.loads(graph_json)) if graph_json else None
    return ExportedBias(settings, weights, graph)


def _write_companion(path: Path, data: bytes, suffix: str) -> CompanionFile:
    """Write a file beside `path`. Its name holds its checksum, so it never replaces that of an earlier export."""
    digest = hashlib.sha256(data).hexdigest()
    file = path.with_name(f"{path.stem}.{digest[:8]}{suffix}")
    write_output(file, data, (suffix,))
    return CompanionFile(file=file.name, sha256=digest)


def _read_companion(path: Path, companion: CompanionFile | None) -> bytes | None:
    if companion is None:
        return None
    data = bytes_of(path.parent / companion.file)
    if hashlib.sha256(data).hexdigest() != companion.sha256:
        raise ConfigError(f"{path}: {companion.file} does not match its checksum; export both again")
    return data or None
