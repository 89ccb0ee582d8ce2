"""Reading a YAML file of settings, and checking the weights in its folder."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml.error import YAMLError

from workbench._core import limits
from workbench._core.inputs import bytes_of, checksum, decoded
from workbench.config.base import InvalidSettingError, validated
from workbench.config.parsing import parse_yaml
from workbench.config.rendering import render
from workbench.config.root import Config
from workbench.errors import ConfigError, InputError, first_line

SUFFIXES = (".yaml", ".yml")
CACHE_SECTIONS = ("cache", "chat", "faults", "conversation", "gaps")
TRUST_CODE_HELP = "let the YAML file import and run the Python code that it names"


def read_config(
    file: str | os.PathLike[str], *, trust_code: bool = False, sections: Collection[str] = CACHE_SECTIONS
) -> Config:
    """Load and validate a file of settings.

    Args:
        file: The YAML file.
        trust_code: Whether the file may name Python code, which is then imported and run.
        sections: The sections that the caller will use. Only their code and their weights are checked.

    Raises:
        ConfigError: The file is invalid, its weights are missing or damaged, or it names code without `trust_code`.
            The message names the file and, where there is one, the line.
    """
    path = Path(file).expanduser()
    config = parse_config(read_text(path), path)
    for keys, name in _named_code(config):
        if keys[0] in sections and trust_code is not True:
            raise ConfigError(
                f"{path}, line {line_of(path, keys)}: {'.'.join(map(str, keys))} would run the Python code {name}. "
                "If you trust this file, pass trust_code=True, or --trust-code to a command or magic"
            )
    for key, name, sha256 in local_parts(config):
        if sha256 and key.partition(".")[0] in sections:
            part = (path.parent / name).resolve()
            if not part.exists():
                raise ConfigError(f"{path}: {key}: {name} is missing; it has to be copied along with this file")
            if checksum(part) != sha256:
                raise ConfigError(f"{path}: {key}: {name} does not match its checksum; export both again")
            config = with_local_part(config, key, str(part), sha256)
    return config


def config_of(source: Config | str | os.PathLike[str] | None, *, trust_code: bool = False) -> Config:
    """Return the given settings, those of the given file, or the defaults. See `read_config`."""
    if isinstance(source, Config):
        return source
    return read_config(source, trust_code=trust_code) if source else Config()


def _named_code(config: Config) -> Iterator[tuple[tuple[str | int, ...], str]]:
    """Yield the keys and the value of each setting that names Python code."""
    for kind, function in config.cache.versions.items():
        if function:
            yield ("cache", "versions", kind), function
    for index, fact in enumerate(config.conversation.facts):
        if fact.lookup:
            yield ("conversation", "facts", index, "lookup"), fact.lookup
    if config.agent and config.agent.tools:
        yield ("agent", "tools"), config.agent.tools


def read_text(path: Path) -> str:
    """Return the text of a settings file. Raises `ConfigError` if it is unreadable or too large."""
    try:
        return decoded(bytes_of(path, limits.SETTINGS_FILE), str(path))
    except InputError as error:
        raise ConfigError(str(error)) from None


def parse_config(text: str, path: Path) -> Config:
    """Validate the text of the file `path`, without checking the code or weights in it. Raises `ConfigError`."""
    try:
        data = parse_yaml(text)
        limits.check_shape(path.name, data, limits.SETTINGS_VALUES)
    except InputError as error:
        raise ConfigError(str(error)) from None
    except RecursionError:
        raise ConfigError(f"{path}: not valid YAML: it is nested too deeply") from None
    except YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        place = f"{path}, line {mark.line + 1}" if mark else path
        raise ConfigError(f"{place}: not valid YAML: {getattr(error, 'problem', None) or first_line(error)}") from None
    if not isinstance(data, dict):
        raise ConfigError(f"{path} holds no settings: it should start with a key such as `cache:`")
    try:
        return validated(Config, data)
    except InvalidSettingError as error:
        raise ConfigError(f"{path}, line {_line_of(data, error.path)}: {error}") from None


def local_parts(config: Config) -> list[tuple[str, str, str | None]]:
    """Return the dotted key, the path and the checksum of each of the cache's settings that names a file or folder."""
    parts: list[tuple[str, str, str | None]] = []
    cache = config.cache
    if cache.learned:
        parts.append(("cache.learned.weights", cache.learned.weights, cache.learned.sha256))
    gate = config.conversation.gate
    if gate and gate.weights:
        parts.append(("conversation.gate.weights", gate.weights, gate.sha256))
    models = {
        "embedders.english": cache.embedders.english,
        "embedders.multilingual": cache.embedders.multilingual,
        "entailment": cache.entailment,
    }
    for key, ref in models.items():
        if ref.sha256 or Path(ref.model).is_dir():
            parts.append((f"cache.{key}.model", ref.model, ref.sha256))
    return parts


def with_local_part(config: Config, key: str, name: str, sha256: str) -> Config:
    """Return `config` with another path and checksum for a key from `local_parts`."""
    return config.changed({key: name, f"{key.rpartition('.')[0]}.sha256": sha256})


def line_of(file: Path, path: tuple[Any, ...]) -> int:
    """Return the line of a setting in a file that has been read before."""
    return _line_of(parse_yaml(read_text(file)), path)


def _line_of(node: Any, path: tuple[Any, ...]) -> int:
    line = 0
    for key in path:
        # ruamel.yaml records the line and column of each child of a collection in `lc.data`.
        positions = node.lc.data if hasattr(node, "lc") else None
        if not positions or key not in positions:
            break
        line = positions[key][0]
        node = node[key]
    return line + 1


def to_yaml(config: Config, only: tuple[str, ...] = (), header: str = "") -> str:
    """Return the sections in `only`, or all sections, as commented YAML below the comment `header`."""
    text = render(config, only)
    return f"# {header}\n{text}" if header else text.lstrip()
