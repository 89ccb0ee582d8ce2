"""A pack: a YAML file of rules, and the Python file of tools that it names. An export is a pack too."""

import os
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from workbench._core.inputs import bytes_of
from workbench._core.progress import announce
from workbench.agent.tools.decorator import Tool
from workbench.config.agent import ALWAYS_KNOWN, AgentSettings, SourceSettings
from workbench.config.base import validated
from workbench.config.exporting import existing_config, write_section
from workbench.config.loading import line_of, read_config
from workbench.errors import ConfigError, InputError, first_line
from workbench.retrieval.corpus import stamp_of
from workbench.retrieval.documents import content_hash

FILE = "agent.yaml"
_HEADER = "semcache-workbench agent. Load it with Agent.from_yaml(FILE)."


@dataclass(frozen=True)
class Pack:
    """Paths in `settings` are absolute. `version` is a digest of the tools' file, which runs only if `trusted`."""

    file: Path | None = None
    settings: AgentSettings = field(default_factory=AgentSettings)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    version: str = ""
    trusted: bool = False

    def stamp(self) -> list[str]:
        """Changes when one of its files is edited."""
        return [stamp_of(str(file)) for file in (self.file, self.settings.tools) if file]


def located(path: str | os.PathLike[str], base: Path) -> str:
    return os.path.normpath(base / Path(path).expanduser())


def read_pack(
    path: str | os.PathLike[str], others: Mapping[str, Tool], functions: Mapping[str, object], trust_code: bool = False
) -> Pack:
    """Read a pack from its folder or its YAML file. `others` are the tools that the rules may use besides its own.

    A folder's Python file of tools is always run, and a YAML file's only with `trust_code`. Raises `ConfigError`,
    which names the file and the line.
    """
    file = Path(located(path, Path.cwd()))
    trusted = trust_code or file.is_dir()
    file = file / FILE if file.is_dir() else file
    if not file.is_file():
        raise ConfigError(f"there is no pack at {path}: expected a YAML file, or a folder that has {FILE}")
    settings = read_config(file, trust_code=trusted, sections=["agent"]).agent
    if settings is None:
        raise ConfigError(f"{file} has no `agent:` section")

    def refuse(problem: str, *keys: object) -> ConfigError:
        return ConfigError(f"{file}, line {line_of(file, ('agent', *keys))}: {problem}")

    sources = [
        source if source.path in functions else source.model_copy(update={"path": located(source.path, file.parent)})
        for source in settings.sources
    ]
    for at, source in enumerate(sources):
        if source.path not in functions and not Path(source.path).exists():
            raise refuse(f"the source {settings.sources[at].path} is not there", "sources", at)
    code = settings.tools and located(settings.tools, file.parent)
    tools, version = _run(Path(code)) if code else ({}, "")
    for at, intent in enumerate(settings.intents):
        for place, step in enumerate(intent.tools):
            if step.use in settings.program_tools and step.use not in others:
                continue  # the questions that need it go to review
            if not (used := tools.get(step.use) or others.get(step.use)):
                known = ", ".join(sorted({*tools, *others}))
                raise refuse(
                    f"there is no tool {step.use}; define it, or use one of {known}", "intents", at, "tools", place
                )
            given = {*intent.slots, *intent.needs(), *ALWAYS_KNOWN}.intersection(used.parameters)
            try:
                used.signature.bind(None, **dict.fromkeys({*given, *step.args}))
            except TypeError as error:
                raise refuse(f"the tool {step.use}: {error}", "intents", at, "tools", place) from None
    return Pack(file, settings.model_copy(update={"sources": sources, "tools": code}), tools, version, trusted)


def _run(file: Path) -> tuple[dict[str, Tool], str]:
    """Compiled from the text each time: cached bytecode would miss a quick edit."""
    code = bytes_of(file)
    module = ModuleType(f"workbench_pack_{content_hash(str(file))[:12]}")
    module.__file__, sys.modules[module.__name__] = str(file), module
    try:
        exec(compile(code, file, "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise ConfigError(f"{file}, line {line}: {type(error).__name__}: {first_line(error)}") from None
    return {found.name: found for found in vars(module).values() if isinstance(found, Tool)}, content_hash(code)


def write_pack(settings: AgentSettings, file: str | os.PathLike[str]) -> Path:
    """Write the file's `agent:` section, and keep the rest. Sources and the tools' file are named relative to it."""
    path = Path(file).expanduser()

    def relative(name: str) -> str:
        return Path(os.path.relpath(name, path.parent)).as_posix() if Path(name).is_absolute() else name

    sources = [source.model_copy(update={"path": relative(source.path)}) for source in settings.sources]
    moved = settings.model_copy(update={"sources": sources, "tools": settings.tools and relative(settings.tools)})
    existing = existing_config(path)
    earlier = existing.agent.reviews if existing and existing.agent else []
    write_section(path, "agent", moved, _HEADER)
    if dropped := sum(review.state == "overturned" and review not in settings.reviews for review in earlier):
        announce(f"Overturns in {path.name} that this agent does not have were removed from it: {dropped}.")
    return path


def source_of(given: object, declared: Mapping[str, object]) -> SourceSettings:
    """From a path, or a dict that has one."""
    fields = {**(given if isinstance(given, Mapping) else {"path": given}), **declared}
    if not isinstance(path := fields.get("path"), str | os.PathLike) or not str(path).strip():
        raise InputError(f"a source is the path of a file or folder, or a dict that has `path`, not {given!r:.60}")
    if not Path(place := located(path, Path.cwd())).exists():
        raise InputError(f"there is no file or folder {path!s:.200}")
    return validated(SourceSettings, {**fields, "path": place})
