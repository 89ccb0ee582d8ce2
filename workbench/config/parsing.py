"""Parsing YAML so that a number remembers how it was written: the version 1.10 is not the version 1.1."""

from collections.abc import Mapping
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import RoundTripConstructor
from ruamel.yaml.error import YAMLError
from ruamel.yaml.nodes import ScalarNode


class _WrittenInt(int):
    text: str


class _WrittenFloat(float):
    text: str


class _Constructor(RoundTripConstructor):
    def construct_number(self, node: ScalarNode) -> int | float | str:
        """Return the number with its original text attached."""
        number: _WrittenInt | _WrittenFloat
        try:
            if str(node.tag).endswith(":int"):
                number = _WrittenInt(self.construct_yaml_int(node))
            else:
                number = _WrittenFloat(self.construct_yaml_float(node))
        except (ValueError, IndexError):  # The parser takes texts such as "0x_" for numbers.
            return str(node.value)
        number.text = node.value
        return number


_Constructor.add_constructor("tag:yaml.org,2002:int", _Constructor.construct_number)
_Constructor.add_constructor("tag:yaml.org,2002:float", _Constructor.construct_number)
# A date stays text here. The settings that hold a date parse it themselves.
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_yaml_str)


def parse_yaml(text: str) -> Any:
    """Return the data of a YAML document, with line numbers on its collections. Raises `YAMLError`."""
    yaml = YAML()
    yaml.Constructor = _Constructor
    return yaml.load(text)


def parse_value(text: str) -> Any:
    """Parse a setting as typed after `name=`. It is text unless it reads as a number, a boolean, a list or null."""
    try:
        value = parse_yaml(text)
    except YAMLError:
        return text
    is_null = value is None and text.strip() == "null"
    if is_null or isinstance(value, int | float) or text.lstrip().startswith(("[", "{")):
        return value
    return text


def as_written(value: Any) -> Any:
    """Return `value` with each parsed number and each boolean in it turned back into text."""
    if isinstance(value, _WrittenInt | _WrittenFloat):
        return value.text
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, Mapping):
        return {as_written(key): as_written(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_written(item) for item in value]
    return value
