"""Rendering settings as new YAML text, with each field's description as its comment."""

import io
from collections.abc import Collection
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap

from workbench.config.base import Settings

_OMITTED_WHEN_NULL = ("sha256", "agent", "attention", "gateway")
# The items of these lists are written without their defaults, which would hide what matters.
_LONG_LISTS = ("intents", "sources", "policies", "facts", "reviews")


def render(settings: Settings, names: Collection[str] = (), *, describe: bool = True) -> str:
    """Return the fields in `names`, or all fields, as YAML.

    With `describe=False`, only the fields nested inside them get comments.
    """
    return dump(_commented(settings, names, 0, describe))


def plain_value(settings: Settings, name: str) -> Any:
    """Return one field as the lists, dicts and scalars that are written for it."""
    if name in _LONG_LISTS:
        return [item.model_dump(mode="json", exclude_defaults=True) for item in getattr(settings, name)]
    return settings.model_dump(mode="json", include={name})[name]


def dump(data: Any) -> str:
    """Return lists, dicts and scalars as YAML in the style of an export."""
    yaml = YAML()
    yaml.width = 110
    yaml.representer.add_representer(type(None), _represent_null)
    output = io.StringIO()
    yaml.dump(data, output)
    return output.getvalue()


def _represent_null(representer: Any, _value: None) -> Any:
    return representer.represent_scalar("tag:yaml.org,2002:null", "null")


def _commented(settings: Settings, names: Collection[str], indent: int, describe: bool) -> CommentedMap:
    tree = CommentedMap()
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        if names and name not in names:
            continue
        if not names and value is None and name in _OMITTED_WHEN_NULL:
            continue
        if isinstance(value, Settings):
            tree[name] = _commented(value, (), indent + 2, True)
        else:
            tree[name] = plain_value(settings, name)
        if describe and field.description:
            is_section = "format" in type(settings).model_fields
            comment = f"\n{field.description}" if is_section else field.description
            tree.yaml_set_comment_before_after_key(name, comment, indent)
    return tree
