"""The base class of all settings, the field types that they share, and validation errors."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from types import NoneType
from typing import Annotated, Any, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from workbench.config.parsing import as_written
from workbench.errors import ConfigError


def reject_bool(value: object) -> object:
    """Refuse true and false, which pydantic would otherwise accept as 1 and 0."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def as_list(value: object) -> object:
    """Accept a single value in place of a list that holds it."""
    return [value] if isinstance(value, str | int) else value


def shorthand_for(field: str) -> BeforeValidator:
    """Return a validator that reads a plain string as `{field: string}`."""
    return BeforeValidator(lambda value: {field: value} if isinstance(value, str) else value)


Share = Annotated[float, BeforeValidator(reject_bool), Field(ge=0, le=1)]
Seconds = Annotated[float, BeforeValidator(reject_bool), Field(gt=0)]
Count = Annotated[int, BeforeValidator(reject_bool), Field(ge=1)]
ImportPath = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]  # As in "module:function".
SettingsT = TypeVar("SettingsT", bound="Settings")


class Settings(BaseModel):
    """A group of settings. It cannot be modified, and it refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _reject_unknown_keys(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        for key in data:
            if key not in cls.model_fields:
                raise _UnknownKeyError(key, list(cls.model_fields))
        return data

    @model_validator(mode="before")
    @classmethod
    def _keep_text_as_written(cls, data: Any) -> Any:
        """A setting that holds text gets what the user wrote, even if that looks like a number, as 1.10 does."""
        if not isinstance(data, Mapping):
            return data
        return {key: as_written(value) if key in _text_fields(cls) else value for key, value in data.items()}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """Return a validated copy with some values replaced.

        Args:
            changes: The new values. A key may be a dotted path, as in `chat.params.temperature`.

        Raises:
            ConfigError: A key is unknown, or a value is invalid.
        """
        data = self.model_dump()
        for path, value in changes.items():
            *parents, key = path.split(".")
            node = data
            for parent in parents:
                if not isinstance(node.get(parent), dict):
                    node[parent] = {}
                node = node[parent]
            if key == "model" and "revision" in node and node["model"] != value:
                node.update(revision=None, sha256=None)  # Both belonged to the model that is being replaced.
            node[key] = value
        return validated(type(self), data)


@cache
def _text_fields(settings_class: type[Settings]) -> frozenset[str]:
    fields = settings_class.model_fields
    return frozenset(name for name, field in fields.items() if _holds_only_text(field.annotation))


def _holds_only_text(annotation: Any) -> bool:
    arguments = get_args(annotation)
    if get_origin(annotation) is Annotated:
        arguments = arguments[:1]
    if not arguments:
        return annotation in (str, NoneType)
    return all(map(_holds_only_text, arguments))


class _UnknownKeyError(ValueError):
    def __init__(self, key: object, known_keys: list[str]) -> None:
        similar = get_close_matches(str(key).lower(), known_keys, 1)
        hint = f"did you mean {similar[0]}?" if similar else f"known: {', '.join(known_keys)}"
        super().__init__(f"unknown key ({hint})")
        self.key = key


class InvalidSettingError(ConfigError):
    """A setting is invalid. `path` holds the keys that lead to it, so that a file's reader can find its line."""

    def __init__(self, path: tuple[Any, ...], problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, path)) or 'settings'}: {problem}")
        self.path = path


def validated(settings_class: type[SettingsT], data: object) -> SettingsT:
    """Build settings from plain data. Raises `InvalidSettingError` for the first invalid value."""
    try:
        return settings_class.model_validate(data)
    except ValidationError as failure:
        raise _first_error(failure) from None


def _first_error(failure: ValidationError) -> InvalidSettingError:
    error = failure.errors()[0]
    path = tuple(part for part in error["loc"] if part != "[key]")
    cause = error.get("ctx", {}).get("error")
    if isinstance(cause, _UnknownKeyError):
        return InvalidSettingError((*path, cause.key), str(cause))
    if cause:
        return InvalidSettingError(path, str(cause))
    problem = "is missing" if error["type"] == "missing" else error["msg"].removeprefix("Input ")
    if not isinstance(error["input"], dict):
        problem += f", not {error['input']!r:.60}"
    return InvalidSettingError(path, problem)
