"""Parses the options of a magic, and reads the notebook variables that they name."""

import argparse
import keyword
import re
import shlex
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, NoReturn

from workbench.config.parsing import parse_value
from workbench.errors import InputError, first_line

# One option before a question: a flag, or a name with its value.
_OPTION = re.compile(
    r"""\s*(?:--(?:refresh|format|plain|trust-code|help)|-h|(?:-o|--[a-z]+)[= ]\s*(?:"[^"]*"|'[^']*'|\S+))(?=\s|$)"""
)
# Either `{{name}}`, or `{name}` with attributes, indexes and a format as in `str.format`.
_PLACEHOLDER = re.compile(
    r"\{\{(?P<escaped>[^\W\d]\w*)\}\}|\{(?P<name>[^\W\d]\w*)(?P<suffix>(?:\.\w+|\[\w+\])*(?:![rs])?(?::[^\s{}]+)?)\}"
)


class HelpShown(Exception):
    """Raised after `--help` has been printed, to end the magic."""


class MagicParser(argparse.ArgumentParser):
    """An argument parser that raises an exception where argparse would end the process."""

    def error(self, message: str) -> NoReturn:
        """Raise an `InputError` that points to the help."""
        raise InputError(f"{message} (see {self.prog} --help)")

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        """Raise `HelpShown`. argparse calls this after it has printed the help."""
        raise HelpShown

    @cached_property
    def _subcommands(self) -> Any:
        return self.add_subparsers(metavar="COMMAND")

    @property
    def command_names(self) -> list[str]:
        """The names of the subcommands."""
        return list(self._subcommands.choices)

    def add_command(self, handler: Callable[..., Any], name: str, summary: str) -> Callable[..., Any]:
        """Add a subcommand, and return its `add_argument`. Its parsed options have the function as `handler`."""
        parser: MagicParser = self._subcommands.add_parser(
            name, prog=f"{self.prog} {name}", help=summary, description=summary
        )
        parser.set_defaults(handler=handler)
        return parser.add_argument

    def parse_line(self, line: str) -> argparse.Namespace:
        """Parse a line of options, which are quoted as in a shell."""
        lexer = shlex.shlex(line, posix=True)
        lexer.whitespace_split = True
        lexer.commenters = ""
        lexer.escape = ""  # Backslashes belong to Windows paths.
        try:
            words = list(lexer)
        except ValueError:
            self.error("a quotation mark is not closed; put text with an apostrophe in double quotes")
        return self.parse_args(words)

    def parse_question(self, line: str) -> tuple[argparse.Namespace, str]:
        """Return the options at the start of the line, and the rest of it, unchanged, as the question."""
        end = 0
        while option := _OPTION.match(line, end):
            end = option.end()
        if misplaced := re.search(r"(?:^|[?？]\s)\s*(--[a-z]+|-o)\b", line[end:]):
            self.error(f"{misplaced[1]} has to come before the question, with its value")
        return self.parse_line(line[:end]), line[end:].strip()


def parse_settings(words: list[str]) -> dict[str, Any]:
    """Return words of the form NAME=VALUE as settings."""
    assignments: list[str] = []
    for word in words:
        continues_list = "=" not in word and assignments and assignments[-1].endswith(",")
        if continues_list:
            assignments[-1] += f" {word}"
        else:
            assignments.append(word)
    settings = {}
    for assignment in assignments:
        if "=" not in assignment.lstrip("="):
            raise InputError(f"expected NAME=VALUE, not {assignment!r}")
        name, _, value = assignment.partition("=")
        settings[name] = parse_value(value)
    return settings


def given_options(options: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Return those of the named options that the user gave."""
    return {name: getattr(options, name) for name in names if getattr(options, name) is not None}


def check_variable_name(name: str | None) -> None:
    """Raise `InputError` if a name is given that cannot be that of a Python variable."""
    if name and (not name.isidentifier() or keyword.iskeyword(name)):
        raise InputError(f"{name!r} cannot be the name of a variable")


def reject_unfilled(options: argparse.Namespace, *names: str) -> None:
    """Raise `InputError` if one of these options looks like a variable, but would not be filled in.

    Otherwise `--user {user}` without `--format` would make all users share the answers of a user named "{user}".
    """
    will_be_filled = getattr(options, "format", False)
    for name in names:
        value = getattr(options, name) or ""
        has_shell_variable = re.search(r"\$[^\W\d]|\$\{", value)
        has_placeholder = re.search(r"\{[^\W\d].*\}", value)
        if has_shell_variable or (has_placeholder and not will_be_filled):
            raise InputError(f"--{name} {value} would be taken literally: write {{name}} and add --format")


def read_variable(name: str, variables: Mapping[str, Any]) -> Any:
    """Return the value of a name such as `chain.invoke`. Raises `InputError` if it is not defined."""
    first, *attributes = name.split(".")
    try:
        value = variables[first]
        for attribute in attributes:
            value = getattr(value, attribute)
    except (KeyError, AttributeError):
        raise InputError(f"{name} is not defined in this notebook") from None
    return value


def late_bound_function(name: str, variables: Mapping[str, Any]) -> Callable[..., Any]:
    """Return a function that calls what `name` holds at the time of the call, so that the user can redefine it."""
    if not callable(read_variable(name, variables)):
        raise InputError(f"{name} is not a function")
    return lambda *arguments: read_variable(name, variables)(*arguments)


def fill_placeholders(text: str, variables: Mapping[str, Any]) -> str:
    """Fill in `{name}` as `str.format` would. Other braces, such as JSON's, stay. `{{name}}` gives `{name}`."""

    def fill(placeholder: re.Match[str]) -> str:
        if placeholder["escaped"]:
            return "{" + placeholder["escaped"] + "}"
        value = read_variable(placeholder["name"], variables)
        try:
            return ("{0" + placeholder["suffix"] + "}").format(value)
        except (LookupError, AttributeError, ValueError, TypeError) as error:
            raise InputError(f"cannot fill {placeholder[0]}: {first_line(error)}") from None

    return _PLACEHOLDER.sub(fill, text)


def fill_options(options: argparse.Namespace, variables: Mapping[str, Any], *names: str) -> None:
    """Fill in the placeholders of these options, if `--format` was given."""
    if options.format:
        for name, value in given_options(options, *names).items():
            setattr(options, name, fill_placeholders(value, variables))
