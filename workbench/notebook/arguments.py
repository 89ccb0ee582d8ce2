"""A magic's options, and the notebook variables that they name."""

import argparse
import re
import shlex
from collections.abc import Mapping
from typing import Any, NoReturn

from workbench.config.files import parse_value
from workbench.errors import InputError, first_line

_FIELD = re.compile(r"\{\{([^\W\d]\w*)\}\}|\{([^\W\d]\w*)((?:\.\w+|\[\w+\])*(?:![rs])?(?::[^\s{}]+)?)\}")


class HelpShown(Exception):
    """The help was printed, and there is nothing more to do."""


class Parser(argparse.ArgumentParser):
    """Raises where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown

    def read(self, line: str) -> argparse.Namespace:
        words = shlex.shlex(line, posix=True)
        words.whitespace_split, words.commenters, words.escape = True, "", ""  # backslashes are Windows paths
        try:
            return self.parse_args(list(words))
        except ValueError as error:
            if isinstance(error, InputError):
                raise
            self.error("a quotation mark is not closed; put text with an apostrophe in double quotes")


def assignments(words: list[str]) -> dict[str, Any]:
    """NAME=VALUE words as settings."""
    if bad := next((word for word in words if "=" not in word.lstrip("=")), None):
        raise InputError(f"expected NAME=VALUE, not {bad!r}")
    return {name: parse_value(value) for name, _, value in (word.partition("=") for word in words)}


def variable(name: str, namespace: Mapping[str, Any]) -> Any:
    """The value of a name such as `chain.invoke`."""
    first, *rest = name.split(".")
    try:
        value = namespace[first]
        for attribute in rest:
            value = getattr(value, attribute)
    except (KeyError, AttributeError):
        raise InputError(f"{name} is not defined in this notebook") from None
    return value


def filled(text: str, namespace: Mapping[str, Any]) -> str:
    """Fill `{name}` as str.format would. Other braces, such as JSON's, stay; `{{name}}` gives `{name}`."""

    def fill(field: re.Match[str]) -> str:
        if field[1]:
            return f"{{{field[1]}}}"
        value = variable(field[2], namespace)
        try:
            return f"{{0{field[3]}}}".format(value)
        except (LookupError, AttributeError, ValueError, TypeError) as error:
            raise InputError(f"cannot fill {field[0]}: {first_line(error)}") from None

    return _FIELD.sub(fill, text)
