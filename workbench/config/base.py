"""What all settings have in common: they are frozen, refuse unknown keys, and say what is wrong and where."""

from __future__ import annotations

from collections.abc import Mapping
from difflib import get_close_matches
from functools import cache
from types import NoneType
from typing import Annotated, Any, Self, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError
from pydantic import model_validator as validator

from workbench.config.parsing import as_written
from workbench.errors import ConfigError


def no_flag(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def listed(value: object) -> object:
    """One value stands for a list of it."""
    return [value] if isinstance(value, str | int) else value


Share = Annotated[float, BeforeValidator(no_flag), Field(ge=0, le=1)]
Seconds = Annotated[float, BeforeValidator(no_flag), Field(gt=0)]
Count = Annotated[int, BeforeValidator(no_flag), Field(ge=1)]
ImportPath = Annotated[str, Field(pattern=r"^[\w.]+:[\w.]+$")]
S = TypeVar("S", bound="Settings")


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        for key in data if isinstance(data, Mapping) else ():
            if key not in cls.model_fields:
                near = get_close_matches(str(key).lower(), list(cls.model_fields), 1)
                raise UnknownKey(key, f"did you mean {near[0]}?" if near else f"known: {', '.join(cls.model_fields)}")
        return data

    @validator(mode="before")
    @classmethod
    def _text_as_written(cls, data: Any) -> Any:
        """A setting that holds text gets what the user wrote, even if that looks like a number, as 1.10 does."""
        if not isinstance(data, Mapping):
            return data
        return {key: as_written(value) if key in _text_fields(cls) else value for key, value in data.items()}

    def changed(self, changes: Mapping[str, Any]) -> Self:
        """A validated copy. Keys may be dotted paths, as in `chat.params.temperature`."""
        data = self.model_dump()
        for path, value in changes.items():
            *parents, last = path.split(".")
            node = data
            for parent in parents:
                if not isinstance(node.get(parent), dict):
                    node[parent] = {}
                node = node[parent]
            if last == "model" and "revision" in node and node["model"] != value:
                node.update(revision=None, sha256=None)  # both belonged to the model that is being replaced
            node[last] = value
        return validated(type(self), data)


@cache
def _text_fields(kind: type[Settings]) -> frozenset[str]:
    return frozenset(name for name, field in kind.model_fields.items() if _holds_only_text(field.annotation))


def _holds_only_text(annotation: Any) -> bool:
    arguments = get_args(annotation)
    if get_origin(annotation) is Annotated:
        arguments = arguments[:1]
    return all(map(_holds_only_text, arguments)) if arguments else annotation in (str, NoneType)


class UnknownKey(ValueError):
    def __init__(self, key: object, hint: str) -> None:
        super().__init__(f"unknown key ({hint})")
        self.key = key


class InvalidSettingError(ConfigError):
    """`path` leads to the setting, so that a file's reader can add the line."""

    def __init__(self, path: tuple[Any, ...], problem: str) -> None:
        super().__init__(f"{'.'.join(map(str, path)) or 'settings'}: {problem}")
        self.path = path


def validated(kind: type[S], data: object) -> S:
    try:
        return kind.model_validate(data)
    except ValidationError as failure:
        error = failure.errors()[0]
        path, cause = tuple(part for part in error["loc"] if part != "[key]"), error.get("ctx", {}).get("error")
        if isinstance(cause, UnknownKey):
            raise InvalidSettingError((*path, cause.key), str(cause)) from None
        problem = str(cause) if cause else error["msg"].removeprefix("Input ").replace("Field required", "is missing")
        got = "" if cause or isinstance(error["input"], dict) else f", not {error['input']!r:.60}"
        raise InvalidSettingError(path, problem + got) from None
