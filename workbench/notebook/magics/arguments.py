"""A magic's options, and the notebook variables that they name."""

import argparse
import keyword
import re
import shlex
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NoReturn

from workbench.config.parsing import parse_value
from workbench.errors import InputError, first_line

_OPTION = re.compile(
    r"""\s*(?:--(?:refresh|format|plain|trust-code|help)|-h|(?:-o|--[a-z]+)[= ]\s*(?:"[^"]*"|'[^']*'|\S+))(?=\s|$)"""
)
_FIELD = re.compile(r"\{\{([^\W\d]\w*)\}\}|\{([^\W\d]\w*)((?:\.\w+|\[\w+\])*(?:![rs])?(?::[^\s{}]+)?)\}")


class HelpShown(Exception):
    """The help was printed, and there is nothing more to do."""


class Parser(argparse.ArgumentParser):
    """Raises where argparse would exit."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see {self.prog} --help)")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise HelpShown

    @cached_property
    def _commands(self) -> Any:
        return self.add_subparsers(metavar="COMMAND")

    @property
    def names(self) -> list[str]:
        return list(self._commands.choices)

    def command(self, handler: Callable[..., Any], name: str, summary: str) -> Callable[..., Any]:
        """Add a subcommand, whose options will carry `handler`. Returns its `add_argument`."""
        added: Parser = self._commands.add_parser(name, prog=f"{self.prog} {name}", help=summary, description=summary)
        added.set_defaults(handler=handler)
        return added.add_argument

    def read_question(self, line: str) -> tuple[argparse.Namespace, str]:
        """Options come first, and the rest of the line is a question, as it is."""
        end = 0
        while found := _OPTION.match(line, end):
            end = found.end()
        if misplaced := re.search(r"(?:^|[?？]\s)\s*(--[a-z]+|-o)\b", line[end:]):
            self.error(f"{misplaced[1]} has to come before the question, with its value")
        return self.read(line[:end]), line[end:].strip()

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
    words = list(words)
    for at in reversed(range(1, len(words))):  # a list that was typed with spaces
        if "=" not in words[at] and words[at - 1].endswith(","):
            words[at - 1 : at + 1] = [" ".join(words[at - 1 : at + 1])]
    if bad := next((word for word in words if "=" not in word.lstrip("=")), None):
        raise InputError(f"expected NAME=VALUE, not {bad!r}")
    return {name: parse_value(value) for name, _, value in (word.partition("=") for word in words)}


def check_name(name: str | None) -> None:
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise InputError(f"{name!r} cannot be the name of a variable")


def literal(options: argparse.Namespace, name: str) -> None:
    """Refuse an option that only looks like a variable. Taken literally, every user would share the scope "{user}"."""
    value = getattr(options, name) or ""
    if re.search(r"\$[^\W\d]|\$\{", value) or (not options.format and re.search(r"\{[^\W\d].*\}", value)):
        raise InputError(f"--{name} {value} would be taken literally: write {{name}} and add --format")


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
