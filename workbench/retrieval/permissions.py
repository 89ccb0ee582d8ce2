"""Who may read a document. Whatever looks like a restriction and cannot be applied hides the document."""

import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import Any

from rapidfuzz.distance import OSA

from workbench._core import limits
from workbench._core.tables import plain_name, text_of
from workbench.errors import InputError

# A reader has to be in each of the sets.
Permission = tuple[frozenset[str], ...]

_WORDS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_QUALIFIERS = f"(?:{'|'.join(_WORDS['qualifiers'])}){{0,3}}"
_COMPOUND = re.compile(rf"{_QUALIFIERS}(?:{'|'.join(_WORDS['stems'])}){{1,2}}{_QUALIFIERS}\d?")
_MISSPELLABLE = ("permission", "permissions", "allowedusers", "allowedgroups")
_NAME_PARTS = re.compile(r"[.,;:/|\t()\[\]（）]")
_RESTRICTING = re.compile("|".join(rf"\b{word}\b" if word.isascii() else word for word in _WORDS["restricting"]), re.I)
_COUNT = re.compile(r"[~<>约]? ?(?:\d{1,3}(?:[, ]\d{3})+|\d+)(?:\.\d+)? ?(?:[kKmM%万亿人+]|million|thousand)?")
_LONGEST_NAME = 80
_CAPABILITY_WORD = re.compile("|".join([*(word for word in _WORDS["capabilities"] if not word.isascii()), r"\w+"]))
# An Android permission, or the mode of a Unix file.
_CAPABILITY_CODE = re.compile(r"android\.permission\.\w+|[-dl]?(?:[-r][-w][-xst]){3}")

_OPENING = 1000
_STATEMENT = re.compile(r"""^(?P<lead>\W*)(?P<key>\w[\w -]{0,30}?)["'*_]*[ \t]*[:=：](?P<value>.*)""")
_META_TAG = re.compile(r"""<meta[^>]*name=\W?([\w.-]+)""", re.IGNORECASE)
_FENCED_CODE = re.compile(r"(?<=\S)\s*\n(```|~~~).*?(?:\n\1|\Z)", re.DOTALL)


class Withheld(InputError):
    """It is not known who may read a file or a row, so nobody may."""


class KeyKind(Enum):
    """What a key or a column name has to do with permissions."""

    SUPPORTED = "supported"
    UNSUPPORTED = "unsupported"  # a misspelling or a synonym
    AMBIGUOUS = "ambiguous"  # a word such as "access", which can also name ordinary data
    AUDIENCE = "audience"  # It restricts as a column. In front matter it usually describes, so its value decides.


@lru_cache(maxsize=4096)
def key_kind(name: str) -> KeyKind | None:
    """Classify a key or a column name. Return None if it has nothing to do with permissions."""
    if len(name) > _LONGEST_NAME:
        return None
    plain = plain_name(name)
    if plain in _WORDS["supported"]:
        return KeyKind.SUPPORTED
    for part in {plain, *map(plain_name, _NAME_PARTS.split(name))}:
        is_misspelt = any(part[:1] == word[0] and OSA.distance(part, word) <= 2 for word in _MISSPELLABLE)
        if (is_misspelt and part not in _WORDS["unrelated"]) or _COMPOUND.fullmatch(part):
            return KeyKind.UNSUPPORTED
    if plain_name(name.rpartition(".")[2]) in _WORDS["audience"]:
        return KeyKind.AUDIENCE
    return KeyKind.AMBIGUOUS if plain_name(name.rpartition(".")[2]) in _WORDS["ambiguous"] else None


def names_permission(name: str) -> bool:
    """Return whether a key or a column name is clearly meant to restrict, however it is spelt."""
    return key_kind(name) in (KeyKind.SUPPORTED, KeyKind.UNSUPPORTED)


def is_unrestricted(value: Any) -> bool:
    """Return whether a value, such as "public" or "no", leaves a document open to everyone."""
    return text_of(value).lower() in (*_WORDS["everyone"], *_WORDS["unrestricted"])


def permission_of(value: Any, name: str) -> Permission:
    """Parse a list of users and groups, or text that separates them with commas or semicolons.

    Raises:
        Withheld: If the value is a mapping. `name` says in the message where it is from.
    """
    if isinstance(value, Mapping):
        raise Withheld(f"{name}: its permission should be a list of users and groups")
    listed = value if isinstance(value, list) else re.split(r"[,;，；、]", text_of(value).strip("[]"))
    names = frozenset(filter(None, (text_of(entry).strip("'\"") for entry in listed)))
    return () if any(entry.lower() in _WORDS["everyone"] for entry in names) else (names,)


def may_read(permission: Iterable[frozenset[str]], names: frozenset[str]) -> bool:
    """Return whether a user may read, given the user's own name and the names of their groups."""
    return all(not allowed.isdisjoint(names) for allowed in permission)


def declared_permission(metadata: Iterable[tuple[str, Any]], name: str, *, is_data: bool = False) -> Permission:
    """Return the permission in a file's front matter, `<meta>` tags or properties.

    With `is_data`, the keys are also the file's content, so a word such as "access" counts only by its value.

    Raises:
        Withheld: If a permission is empty, nested, misspelt or given under another name.
    """
    permission: Permission = ()
    for key, value in metadata:
        limits.check_shape(f"{name}: its {key:.40}", value)
        if key_kind(key) is KeyKind.SUPPORTED:
            if plain_name(key) == "readers" and _COUNT.fullmatch(text_of(value)):
                raise Withheld(f"{name}: its readers are a number; rename the key, or use `permission` to restrict it")
            permission += permission_of(value, name)
            if frozenset() in permission:
                raise Withheld(f"{name}: its permission names nobody; list users and groups, or write `public`")
            continue
        for inner_key, inner_value in _nested_pairs(key, value):
            may_describe = is_data or key_kind(inner_key) is KeyKind.AUDIENCE
            is_ordinary = may_describe and inner_value is not True and not _is_about_access(text_of(inner_value))
            counts = names_permission(inner_key) or (key_kind(inner_key) and not is_ordinary)
            if counts and not is_unrestricted(inner_value):
                raise Withheld(
                    f"{name}: its `{inner_key}` seems to declare a permission, which counts only as `permission` "
                    "at the top level"
                )
    return permission


def _nested_pairs(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    yield key, value
    if isinstance(value, Mapping):
        for inner_key, inner_value in value.items():
            yield from _nested_pairs(str(inner_key), inner_value)
    elif isinstance(value, list):
        for item in value:
            yield from _nested_pairs("", item)


def states_permission(text: str) -> bool:
    """Return whether the opening of a text tries to declare a permission outside front matter.

    A line such as "Permissions: camera" below a heading is ordinary prose. The same words count when they are
    written as metadata: in a comment, in lower case, among the lines that open the file, or with a word like "only".
    """
    opening = _FENCED_CODE.sub("\n", text[:_OPENING].replace("\r", ""))
    if any(key_kind(key) is KeyKind.SUPPORTED for key in _META_TAG.findall(opening)):
        return True
    is_in_header = True
    for line in opening.splitlines():
        statement = _STATEMENT.match(line)
        if statement is None:
            is_in_header = is_in_header and not re.search(r"\w", line)
        elif names_permission(statement["key"]) and _is_metadata(statement, is_in_header):
            return True
    return False


def _is_metadata(statement: re.Match[str], is_in_header: bool) -> bool:
    key = statement["key"]
    value = statement["value"].partition("-->")[0].strip(" *_")
    is_sentence = len(value.split()) > 4 and "," not in value and not _RESTRICTING.search(value[:40])
    if is_sentence or plain_name(key) in _WORDS["also_prose"] or (value and is_unrestricted(value.strip("\"'"))):
        return False
    if is_in_header or "<!--" in statement["lead"] or _RESTRICTING.search(value) or value.startswith("["):
        return True
    if not key.isascii():
        return value.isascii() and bool(value)
    is_plural = plain_name(key) == "permissions"
    return (key.islower() and statement["lead"].strip() not in ("-", "*")) or not is_plural


class RowPermissions:
    """Decides once for a table which of its columns say who may read a row."""

    def __init__(self, columns: Mapping[str, Iterable[str]]) -> None:
        """Take each column's name and values."""
        self.applied: list[str] = []
        self.counts: list[str] = []
        self._unsupported: list[str] = []
        for name, cells in columns.items():
            kind = key_kind(name)
            if kind is None:
                continue
            values = {value for value in cells if value}
            known = {value for value in values if plain_name(value) not in ("", "na", "unknown")}
            if (
                known
                and all(map(_COUNT.fullmatch, known))
                and re.search("readers|viewers|audience|受众", plain_name(name))
            ):
                self.counts.append(name)
            elif kind is KeyKind.SUPPORTED:
                self.applied.append(name)
            elif kind is KeyKind.AUDIENCE:
                if not all(is_unrestricted(one) or plain_name(one) in _WORDS["general_audiences"] for one in known):
                    self._unsupported.append(name)
            elif kind is KeyKind.UNSUPPORTED or any(map(_is_about_access, values)):
                self._unsupported.append(name)

    @property
    def restricts(self) -> bool:
        """Whether the table has a column that restricts rows, or that tries to."""
        return bool(self.applied or self._unsupported)

    def of(self, fields: Mapping[str, str], name: str) -> Permission:
        """Return a row's permission. An empty cell leaves the row open to everyone.

        Raises:
            Withheld: If the row is restricted in a column that is misspelt, nested or has another name.
        """
        for column in self._unsupported:
            if not is_unrestricted(fields.get(column)):
                raise Withheld(f"{name}: the column {column} seems to hold permissions; name it `permission`")
        cells = (fields[column] for column in self.applied if fields.get(column))
        return tuple(names for cell in cells for names in permission_of(cell, name))


def lists_capabilities(values: Iterable[str], other_columns: Iterable[str]) -> bool:
    """Return whether a permission column says what an app or a role may do, and not who may read a row.

    Args:
        values: The cells of the column. Each has to be a known capability, such as "Camera" or "Read only".
        other_columns: The names of the other columns, if the permission column is the first. If they all explain
            it, as "Why we need it" does, it is enough that half of the cells are known capabilities.
    """
    known = [_is_capability(value) for value in values if not is_unrestricted(value)]
    explains = [any(word in name.lower() for word in _WORDS["explanations"]) for name in other_columns]
    is_explained = bool(explains) and all(explains)
    return any(known) and (all(known) or (is_explained and 2 * sum(known) >= len(known)))


def _is_capability(value: str) -> bool:
    words = set(_CAPABILITY_WORD.findall(value.lower().replace("_", " "))) - set(_WORDS["capability_modifiers"])
    return bool(_CAPABILITY_CODE.fullmatch(value)) or (bool(words) and words <= set(_WORDS["capabilities"]))


def _is_about_access(value: str) -> bool:
    return value.lower() in _WORDS["everyone"] or (len(value) < _LONGEST_NAME and bool(_RESTRICTING.search(value)))
