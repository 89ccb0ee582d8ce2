"""Exporting settings. An export changes its own settings in an existing file, and keeps all the rest."""

import os
import re
import shutil
from collections.abc import Collection
from pathlib import Path

from workbench._core.inputs import checksum
from workbench._core.outputs import check_output, write_output
from workbench._core.progress import announce
from workbench.config.base import Settings
from workbench.config.cache import DECISION_FIELDS
from workbench.config.editing import edit_settings
from workbench.config.loading import CACHE_SECTIONS, SUFFIXES, local_parts, parse_config, read_text, with_local_part
from workbench.config.rendering import render
from workbench.config.root import Config
from workbench.errors import ConfigError

_SIGNATURE = "# semcache-workbench "
_CACHE_HEADER = "semcache-workbench settings. Load them with SemanticCache.from_yaml(FILE, FOLDER)."
_EDITED_HEADER = "semcache-workbench exports to this file. An export changes only its own settings."
_LEADING_COMMENTS = re.compile(r"(?:[ \t]*(?:#.*)?\n)*")
_OWNED_BY_CACHE = ("cache", "chat", "conversation", "tuning")
_OWNED_BY_TUNING = (*(f"cache.{name}" for name in DECISION_FIELDS), "tuning")


def existing_config(file: str | os.PathLike[str]) -> Config | None:
    """Return the settings that an export to `file` would edit, exactly as written, or None if there are none.

    The result is for editing only: the code and the weights that it names have not been checked.

    Raises:
        InputError: The file is of another kind, or does not hold valid settings. An export would lose its contents.
    """
    path = Path(file).expanduser()
    check_output(path, SUFFIXES)
    if not path.exists():
        return None
    text = _normalized(read_text(path))
    if _LEADING_COMMENTS.fullmatch(text.removeprefix("---")):
        return None
    try:
        return parse_config(text, path)
    except ConfigError as error:
        raise ConfigError(f"{error}. The file was left alone: correct it, or export to another name") from None


def write_config(config: Config, file: str | os.PathLike[str]) -> Path:
    """Export a cache's settings, and copy its local weights beside the file.

    In an existing file this replaces `cache`, `chat`, `conversation` and `tuning`. A setting of `faults` or `gaps`
    is replaced only if `config` has changed it from its default. Other sections are added only if the file lacks them.

    Raises:
        InputError: The file cannot be written, or cannot be edited without a loss.
    """
    path = Path(file).expanduser()
    return _export(config, path, existing_config(path), _OWNED_BY_CACHE)


def write_tuned(config: Config, file: str | os.PathLike[str], dropped_policies: Collection[str] = ()) -> Path:
    """Export as `write_config` does, but own only the settings that decide a hit, and `tuning`.

    An existing file keeps its judge and its policies, apart from those named in `dropped_policies`.
    """
    path = Path(file).expanduser()
    existing = existing_config(path)
    if existing:
        config = config.with_rules_of(existing, dropped_policies)
    return _export(config, path, existing, _OWNED_BY_TUNING)


def write_section(file: str | os.PathLike[str], name: str, settings: Settings, header: str = _EDITED_HEADER) -> Path:
    """Export the one section `name`, such as "agent". `header` is the first comment of a new file.

    Raises:
        InputError: The file cannot be written, or cannot be edited without a loss.
    """
    path = Path(file).expanduser()
    if existing := existing_config(path):
        _edit(path, existing, existing.changed({name: settings}))
    else:
        _create(path, header, render(Config().changed({name: settings}), ("format", name)))
    return path


def _export(config: Config, path: Path, existing: Config | None, owned: Collection[str]) -> Path:
    for key, endpoint in (("chat", config.chat), ("cache.judge", config.cache.judge)):
        if endpoint and not endpoint.base_url and Path(endpoint.model).is_absolute():
            raise ConfigError(f"{key}.model is an absolute path, which no other machine has: use a relative one")
    config = _with_weights_beside(config, path)
    if existing is None:
        _create(path, _CACHE_HEADER, render(config))
        return path
    changes = {}
    kept = []
    defaults = _by_key(Config())
    present = _by_key(existing)
    for key, value in _by_key(config).items():
        section = key.partition(".")[0]
        customized = value != defaults[key]
        is_owned = key in owned or section in owned
        may_add = section in CACHE_SECTIONS or present[key] is None
        if is_owned or (customized and may_add):
            changes[key] = value
        elif value != present[key] and (customized or section in CACHE_SECTIONS):
            kept.append(key)
    _edit(path, existing, existing.changed(changes))
    if kept:
        announce(f"{path.name} keeps its own {', '.join(kept)}.")
    return path


def _by_key(config: Config) -> dict[str, object]:
    """Return each setting of the cache's sections under its dotted key, and each other section whole."""
    values = {}
    for section, settings in config:
        if section in CACHE_SECTIONS:
            values.update({f"{section}.{name}": value for name, value in settings})
        else:
            values[section] = settings
    return values


def _with_weights_beside(config: Config, path: Path) -> Config:
    """Copy local weights beside `path`. Their names carry their checksum, so other weights are never overwritten."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        for key, name, _ in local_parts(config):
            source = Path(name)
            sha256 = checksum(source)
            suffix = ".model" if source.is_dir() else ".safetensors"
            target = path.with_name(f"{path.stem}.{sha256[:8]}{suffix}")
            if target.resolve() != source.resolve():
                if source.is_dir():
                    shutil.copytree(source, target, dirs_exist_ok=True)
                else:
                    shutil.copyfile(source, target)
            config = with_local_part(config, key, target.name, sha256)
    except OSError as error:
        raise ConfigError(f"cannot write {path}: {error.strerror}") from None
    return config


def _create(path: Path, header: str, body: str) -> None:
    """Write a file that is new, or that holds only comments so far."""
    comments = read_text(path).removeprefix("---").strip() if path.exists() else ""
    start = _normalized(comments) if comments else ""
    _write(path, f"# {header}\n{start}{body}")


def _edit(path: Path, old: Config, new: Config) -> None:
    if new == old:
        return
    original = read_text(path)
    text = edit_settings(_normalized(original), old, new)
    try:
        intact = parse_config(text, path) == new
    except ConfigError:
        intact = False
    if not intact:
        raise ConfigError(
            f"{path} was left alone, because the export would also change other settings in it. "
            "If they share a value through a YAML anchor (&name), write that value out; or export to another name"
        )
    if _SIGNATURE not in text:
        start = _LEADING_COMMENTS.match(text)
        assert start is not None  # The pattern also matches an empty text.
        text = f"{start[0]}# {_EDITED_HEADER}\n{text[start.end() :]}"
    _write(path, text.replace("\n", "\r\n") if "\r\n" in original else text)


def _write(path: Path, text: str) -> None:
    """Write the file. The first export to a file of the user's own keeps a copy of it."""
    exported_before = path.exists() and _SIGNATURE in read_text(path)
    write_output(path, text, SUFFIXES, backup=not exported_before)


def _normalized(text: str) -> str:
    """Return `text` with Unix line breaks, and with one at its end."""
    return re.sub(r"\r\n?", "\n", text).removesuffix("\n") + "\n"
