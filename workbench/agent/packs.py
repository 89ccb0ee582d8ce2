"""Reading and writing packs. A pack is a YAML file of rules, and the Python file of tools that it names."""

import os
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from workbench._core.inputs import bytes_of
from workbench._core.progress import announce
from workbench.agent.tools.decorator import Tool, tools_in
from workbench.config.agent import ALWAYS_KNOWN, AgentSettings, SourceSettings
from workbench.config.base import validated
from workbench.config.exporting import existing_config, write_section
from workbench.config.loading import line_of, read_config
from workbench.errors import ConfigError, InputError, first_line
from workbench.retrieval.documents import content_hash
from workbench.retrieval.loading import stamp_of

RULES_FILE = "agent.yaml"
_HEADER = "semcache-workbench agent. Load it with Agent.from_yaml(FILE)."


@dataclass(frozen=True)
class Pack:
    """A pack as it was read.

    Attributes:
        file: The YAML file, or None for an agent without a pack.
        settings: The settings in that file, with absolute paths.
        tools: The tools that the pack's Python file defines.
        version: A digest of that Python file.
        trusted: Whether the pack may run a Python file.
    """

    file: Path | None = None
    settings: AgentSettings = field(default_factory=AgentSettings)
    tools: Mapping[str, Tool] = field(default_factory=dict)
    version: str = ""
    trusted: bool = False

    def stamp(self) -> list[str]:
        """Return a value that changes when one of the pack's files is edited."""
        return [stamp_of(str(file)) for file in (self.file, self.settings.tools) if file]


def absolute_path(path: str | os.PathLike[str], base: Path) -> str:
    """Resolve a path against a folder. `~` is expanded, and symbolic links are not followed."""
    return os.path.normpath(base / Path(path).expanduser())


def read_pack(
    path: str | os.PathLike[str],
    other_tools: Mapping[str, Tool],
    functions: Mapping[str, object],
    trust_code: bool = False,
) -> Pack:
    """Read a pack, and run its Python file of tools.

    Args:
        path: The pack's folder or its YAML file.
        other_tools: The tools that the rules may use besides the pack's own.
        functions: The user's functions by name. A source with such a name is not a file.
        trust_code: Whether a YAML file may name a Python file. A folder is always trusted.

    Raises:
        ConfigError: The pack is invalid. The message names the file and the line.
    """
    file = Path(absolute_path(path, Path.cwd()))
    trusted = trust_code
    if file.is_dir():
        trusted = True
        file = file / RULES_FILE
    if not file.is_file():
        raise ConfigError(f"there is no pack at {path}: expected a YAML file, or a folder that has {RULES_FILE}")
    settings = read_config(file, trust_code=trusted, sections=["agent"]).agent
    if settings is None:
        raise ConfigError(f"{file} has no `agent:` section")

    sources = _absolute_sources(file, settings, functions)
    tools_file = settings.tools
    tools: dict[str, Tool] = {}
    version = ""
    if tools_file:
        tools_file = absolute_path(tools_file, file.parent)
        tools, version = _run_tools_file(Path(tools_file))
    _check_steps(file, settings, tools, other_tools)
    return Pack(file, settings.model_copy(update={"sources": sources, "tools": tools_file}), tools, version, trusted)


def _error_at(file: Path, keys: tuple[object, ...], problem: str) -> ConfigError:
    return ConfigError(f"{file}, line {line_of(file, ('agent', *keys))}: {problem}")


def _absolute_sources(file: Path, settings: AgentSettings, functions: Mapping[str, object]) -> list[SourceSettings]:
    sources = []
    for number, source in enumerate(settings.sources):
        if source.path in functions:
            sources.append(source)
            continue
        path = absolute_path(source.path, file.parent)
        if path not in functions and not Path(path).exists():
            raise _error_at(file, ("sources", number), f"the source {source.path} is not there")
        sources.append(source.model_copy(update={"path": path}))
    return sources


def _check_steps(
    file: Path, settings: AgentSettings, pack_tools: Mapping[str, Tool], other_tools: Mapping[str, Tool]
) -> None:
    """Check that each step of each intent names a tool, and supplies the arguments that the tool takes."""
    tools = {**other_tools, **pack_tools}
    for intent_number, intent in enumerate(settings.intents):
        for step_number, step in enumerate(intent.tools):
            if step.use in settings.program_tools and step.use not in other_tools:
                continue  # The questions that need this tool go to review.
            keys = ("intents", intent_number, "tools", step_number)
            if step.use not in tools:
                problem = f"there is no tool {step.use}; define it, or use one of {', '.join(sorted(tools))}"
                raise _error_at(file, keys, problem)
            tool = tools[step.use]
            filled_by_name = {*intent.slots, *intent.needs(), *ALWAYS_KNOWN}.intersection(tool.parameters)
            try:
                tool.signature.bind(None, **dict.fromkeys({*filled_by_name, *step.args}))
            except TypeError as error:
                raise _error_at(file, keys, f"the tool {step.use}: {error}") from None


def _run_tools_file(file: Path) -> tuple[dict[str, Tool], str]:
    """Run a Python file, and return its tools and its digest."""
    code = bytes_of(file)
    module = ModuleType(f"workbench_pack_{content_hash(str(file))[:12]}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    try:
        # The text is compiled each time, because cached bytecode would miss an edit within the same second.
        exec(compile(code, file, "exec"), vars(module))
    except Exception as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(file)]
        line = lines[-1] if lines else getattr(error, "lineno", 1)
        raise ConfigError(f"{file}, line {line}: {type(error).__name__}: {first_line(error)}") from None
    return tools_in(module), content_hash(code)


def write_pack(settings: AgentSettings, file: str | os.PathLike[str]) -> Path:
    """Write the file's `agent:` section, and keep the rest. Sources and the tools' file are named relative to it."""
    path = Path(file).expanduser()

    def relative(name: str) -> str:
        return Path(os.path.relpath(name, path.parent)).as_posix() if Path(name).is_absolute() else name

    sources = [source.model_copy(update={"path": relative(source.path)}) for source in settings.sources]
    tools_file = relative(settings.tools) if settings.tools else settings.tools
    existing = existing_config(path)
    old_reviews = existing.agent.reviews if existing and existing.agent else []
    write_section(path, "agent", settings.model_copy(update={"sources": sources, "tools": tools_file}), _HEADER)
    dropped = [review for review in old_reviews if review.state == "overturned" and review not in settings.reviews]
    if dropped:
        announce(f"Overturns in {path.name} that this agent does not have were removed from it: {len(dropped)}.")
    return path


def parse_sources(sources: object, declared: Mapping[str, object]) -> list[SourceSettings]:
    """Validate what the user passed as sources: None, a path, a dict that has `path`, or several of these.

    Args:
        sources: The user's argument.
        declared: Fields that are set on every source.

    Raises:
        InputError: A source has no path, or its path does not exist.
    """
    if sources is None:
        return []
    if isinstance(sources, Iterable) and not isinstance(sources, str | Mapping):
        return [_parse_source(source, declared) for source in sources]
    return [_parse_source(sources, declared)]


def _parse_source(source: object, declared: Mapping[str, object]) -> SourceSettings:
    fields = dict(source) if isinstance(source, Mapping) else {"path": source}
    fields.update(declared)
    path = fields.get("path")
    if not isinstance(path, str | os.PathLike) or not str(path).strip():
        raise InputError(f"a source is the path of a file or folder, or a dict that has `path`, not {source!r:.60}")
    absolute = absolute_path(path, Path.cwd())
    if not Path(absolute).exists():
        raise InputError(f"there is no file or folder {path!s:.200}")
    return validated(SourceSettings, {**fields, "path": absolute})
