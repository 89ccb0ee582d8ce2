"""Settings as a YAML file, with the weights that travel beside it."""

import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError

from workbench import limits
from workbench.config.base import BadSetting, Settings, validated
from workbench.config.schema import Config
from workbench.errors import ConfigError, InputError, first_line
from workbench.inputs import bytes_of, checksum
from workbench.outputs import check_output, write_output

SUFFIXES = (".yaml", ".yml")
_HEADER = "semcache-workbench settings. Load them with SemanticCache.from_yaml(FILE, FOLDER)."


def _local_parts(config: Config) -> Iterator[tuple[str, str, str | None]]:
    """The dotted key, value and checksum of each setting that can name a file or folder."""
    cache = config.cache
    if cache.learned:
        yield "cache.learned.weights", cache.learned.weights, cache.learned.sha256
    if (gate := config.conversation.gate) and gate.weights:
        yield "conversation.gate.weights", gate.weights, gate.sha256
    for key, ref in (
        ("embedders.english", cache.embedders.english),
        ("embedders.multilingual", cache.embedders.multilingual),
        ("entailment", cache.entailment),
    ):
        if ref.sha256 or Path(ref.model).is_dir():
            yield f"cache.{key}.model", ref.model, ref.sha256


def _sha_key(key: str) -> str:
    return key.rpartition(".")[0] + ".sha256"


def read_config(file: str | os.PathLike[str]) -> Config:
    """Load and validate a file. Every error names the file and, where there is one, the line."""
    path = Path(file).expanduser()
    try:
        data = YAML().load(bytes_of(path, limits.SETTINGS_FILE))
        limits.check_shape(path.name, data, limits.SETTINGS_VALUES)
    except InputError as error:
        raise ConfigError(str(error)) from None
    except (YAMLError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", None) or (
            "it is nested too deeply" if isinstance(error, RecursionError) else first_line(error)
        )
        raise ConfigError(f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}") from None
    if not isinstance(data, dict):
        raise ConfigError(f"{path} holds no settings: it should start with a key such as `cache:`")
    try:
        config = validated(Config, data)
    except BadSetting as error:
        raise ConfigError(f"{path}, line {_line_of(data, error.path)}: {error}") from None
    for key, name, sha256 in list(_local_parts(config)):
        if sha256:
            part = (path.parent / name).resolve()
            if not part.exists():
                raise ConfigError(f"{path}: {key}: {name} is missing; it has to be copied along with this file")
            if checksum(part) != sha256:
                raise ConfigError(f"{path}: {key}: {name} does not match its checksum; export both again")
            config = config.changed({key: str(part), _sha_key(key): sha256})
    return config


def config_of(given: Config | str | os.PathLike[str] | None) -> Config:
    """Settings, a file of them, or the defaults."""
    return given if isinstance(given, Config) else read_config(given) if given else Config()


def line_of(file: Path, path: tuple[Any, ...]) -> int:
    """The line of a setting in a file that has been read before."""
    return _line_of(YAML().load(file.read_bytes()), path)


def _line_of(node: Any, path: tuple[Any, ...]) -> int:
    line = 0
    for step in path:
        place = (getattr(getattr(node, "lc", None), "data", None) or {}).get(step)
        if place is None:
            break
        line, node = place[0], node[step]
    return line + 1


def write_config(config: Config, file: str | os.PathLike[str]) -> Path:
    """Write the file, and copy local weights beside it under names that carry their checksum."""
    path = Path(file)
    check_output(path, SUFFIXES)
    for key, endpoint in (("chat", config.chat), ("cache.judge", config.cache.judge)):
        if endpoint and not endpoint.base_url and Path(endpoint.model).is_absolute():
            raise ConfigError(f"{key}.model is an absolute path, which no other machine has: use a relative one")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for key, name, _ in list(_local_parts(config)):
            source = Path(name)
            sha256 = checksum(source)
            target = path.with_name(f"{path.stem}.{sha256[:8]}{'.model' if source.is_dir() else '.safetensors'}")
            if target.resolve() != source.resolve():
                if source.is_dir():
                    shutil.copytree(source, target, dirs_exist_ok=True)
                else:
                    shutil.copyfile(source, target)
            config = config.changed({key: target.name, _sha_key(key): sha256})
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    write_output(path, to_yaml(config), SUFFIXES, f"# {_HEADER}")
    return path


def to_yaml(config: Config, only: tuple[str, ...] = (), header: str = _HEADER) -> str:
    """With `only`, just these sections."""
    tree = _commented(config, 0)
    for name in [name for name in tree if only and name not in only]:
        del tree[name]
    if header:
        tree.yaml_set_start_comment(header)
    yaml, out = YAML(), io.StringIO()
    yaml.width = 110
    yaml.representer.add_representer(type(None), lambda to, _: to.represent_scalar("tag:yaml.org,2002:null", "null"))
    yaml.dump(tree, out)
    return out.getvalue()


def _commented(settings: Settings, indent: int) -> CommentedMap:
    tree, plain = CommentedMap(), settings.model_dump(mode="json")
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if name in ("sha256", "agent", "attention", "gateway") and value is None:
            continue
        tree[name] = _commented(value, indent + 2) if isinstance(value, Settings) else plain[name]
        if name in ("intents", "sources", "policies", "facts"):  # long lists, which their defaults would bury
            tree[name] = [item.model_dump(mode="json", exclude_defaults=True) for item in value]
        if field.description:
            tree.yaml_set_comment_before_after_key(name, ("" if indent else "\n") + field.description, indent)
    return tree


def parse_value(text: str) -> Any:
    """A setting as typed after `name=`: a YAML number, list or null where it reads as one, and otherwise text."""
    try:
        value = YAML(typ="safe").load(text)
    except YAMLError:
        return text
    plain = value is None and text.strip() == "null"
    return value if plain or isinstance(value, int | float) or text.lstrip()[:1] in ("[", "{") else text
