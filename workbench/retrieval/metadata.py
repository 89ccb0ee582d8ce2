"""What a document says about itself, what its owner declares, and filtering by both."""

import datetime
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from workbench.config.agent import Source
from workbench.errors import InputError
from workbench.retrieval.documents import Document
from workbench.tables import plain_name, text_of, truth_of
from workbench.text.values import dates_in

_KEYS = {
    "title": ("title", "标题"),
    "date": ("date", "asof", "updated", "lastupdated", "effective", "effectivedate", "日期", "生效日期"),
    "timeless": ("timeless",),
    "permission": ("permission", "permissions", "readers", "allowedusers", "acl", "权限"),
    "authority": ("authority",),
}
_MEANING = {name: key for key, names in _KEYS.items() for name in names}
_EVERYONE = {"public", "everyone", "all", "*", "公开"}


class Withheld(InputError):
    """What a file says about itself cannot be read, so it is not known who may read the file."""


def names_permission(said: Mapping[Any, Any]) -> bool:
    return any(_MEANING.get(plain_name(name)) == "permission" for name in said)


def describe(document: Document, said: Mapping[Any, Any]) -> list[str]:
    """Take title, date, timeless and permission from front matter or tags. Returns notes on what was not taken."""
    notes = []
    for name, value in said.items():
        match _MEANING.get(plain_name(name)):
            case "title":
                document.title = text_of(value) or document.title
            case "timeless":
                document.timeless = bool(truth_of(value))
            case "permission":
                document.permission += _permission(value, document.name)
            case "date" if text_of(value):
                readings = dates_in(text_of(value))
                if len(readings) != 1:
                    raise Withheld(f"{document.name}: its {name} is not one clear day; write it as YYYY-MM-DD")
                document.date = max(readings[0].value, document.date or readings[0].value)
            case "authority":
                notes.append(f"{document.name}: a file cannot rank itself; declare its authority with the source")
    return notes


def describe_row(document: Document) -> None:
    """A row's other dates are its data, such as the day of an order: only `as_of` says how old the row is."""
    kept = ("title", "标题", "asof", *_KEYS["permission"], *(("date",) if "text" in document.fields else ()))
    describe(document, {name: value for name, value in document.fields.items() if plain_name(name) in kept and value})


def _permission(value: Any, name: str) -> tuple[frozenset[str], ...]:
    if isinstance(value, Mapping):
        raise Withheld(f"{name}: its permission should be a list of users and groups")
    listed = value if isinstance(value, list) else re.split(r"[,;，；、]", text_of(value).strip("[]"))
    names = frozenset(filter(None, (text_of(one).strip("'\"") for one in listed)))
    return () if _EVERYONE & {one.lower() for one in names} else (names,)


def declared(document: Document, sources: Iterable[Source]) -> Document:
    """The owner's word beats the document's, and a later source an earlier one. Permissions all have to hold."""
    for source in sources:
        given = {name: getattr(source, name) for name in ("title", "date", "timeless", "authority", "role")}
        changes = {name: value for name, value in given.items() if value is not None}
        if source.permission is not None:
            changes["permission"] = document.permission + _permission(source.permission, source.path)
        document = replace(document, **changes) if changes else document
    return document


def may_read(permission: Iterable[frozenset[str]], names: frozenset[str]) -> bool:
    """`names` are a user's own and their groups'."""
    return all(not allowed.isdisjoint(names) for allowed in permission)


class Filter(NamedTuple):
    """Applied before any ranking. `names` are the user's and their groups'."""

    names: frozenset[str] = frozenset()
    title: str | None = None
    source: str | None = None
    after: datetime.date | None = None
    before: datetime.date | None = None
    above: float | None = None  # authority
    user: str | None = None
    owner_columns: tuple[tuple[str, str], ...] = ()  # (table, column) as plain names: a row is for the user named there

    def _owns(self, document: Document) -> bool:
        columns = [column for table, column in self.owner_columns if table == plain_name(document.table or "")]
        cells = {plain_name(name): cell for name, cell in document.fields.items()} if columns else {}
        return all(bool(self.user) and cells.get(column) == self.user for column in columns)

    def admits(self, document: Document) -> bool:
        day = document.date
        return (
            may_read(document.permission, self.names)
            and (not self.owner_columns or self._owns(document))
            and (self.above is None or document.authority > self.above)
            and (self.title is None or self.title.casefold() in document.title.casefold())
            and (self.source is None or is_file(document.source, self.source))
            and (self.after is None or (day is not None and day >= self.after))
            and (self.before is None or (day is not None and day <= self.before))
        )


def is_file(path: str, name: str) -> bool:
    """Whether a name such as "a.md" or "docs/a.md" means this path."""
    return path.endswith(Path(name).name) and Path(path).parts[-len(Path(name).parts) :] == Path(name).parts
