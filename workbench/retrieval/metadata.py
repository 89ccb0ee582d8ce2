"""Document metadata: front matter, the owner's declarations, and the filter that selects documents by both."""

import datetime
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from workbench._core.tables import parse_boolean, plain_name, text_of
from workbench.config.agent import SourceSettings
from workbench.retrieval.documents import Document
from workbench.retrieval.permissions import Withheld, may_read, permission_of
from workbench.text.values import dates_in

_KEYS = {
    "title": ("title", "标题"),
    "date": ("date", "asof", "updated", "lastupdated", "effective", "effectivedate", "日期", "生效日期"),
    "timeless": ("timeless",),
    "authority": ("authority",),
}
_FIELD_OF_KEY = {name: key for key, names in _KEYS.items() for name in names}
_FRONT_MATTER_START = re.compile(r"\s*+---[ \t]*+\n(?=(?:\s*+#.*\n)*+\s*+[^\s:：][^\n:：]*+[:：])")
_FRONT_MATTER_END = re.compile(r"\n(?:---|\.\.\.)[ \t]*+(?:\n|\Z)")


def split_front_matter(text: str, name: str) -> tuple[str, list[tuple[str, Any]]]:
    """Return a text with spaces in place of its YAML front matter, and the front matter's keys and values.

    Raises:
        Withheld: If the front matter cannot be parsed, because it may hold a permission.
    """
    start = _FRONT_MATTER_START.match(text)
    if start is None:
        return text, []
    from ruamel.yaml import YAML
    from ruamel.yaml.error import YAMLError

    end = _FRONT_MATTER_END.search(text, start.end())
    try:
        parsed = YAML(typ="base").load(text[start.end() : end.start()]) if end else None
    except (YAMLError, RecursionError, TypeError):
        parsed = None
    if end is None or not isinstance(parsed, dict):
        raise Withheld(f"{name}: its front matter should be `key: value` lines of YAML between two lines of ---")
    blanked = re.sub(r"[^\n]", " ", text[: end.end()])
    return blanked + text[end.end() :], [(str(key), value) for key, value in parsed.items()]


def describe(document: Document, metadata: Iterable[tuple[str, Any]]) -> list[str]:
    """Set a document's title, date and `timeless` from its metadata. Return notes on what was not taken.

    Raises:
        Withheld: If a date is not one clear day.
    """
    notes = []
    for name, value in metadata:
        match _FIELD_OF_KEY.get(plain_name(name)):
            case "title":
                document.title = text_of(value) or document.title
            case "timeless":
                document.timeless = bool(parse_boolean(value))
            case "date" if text_of(value):
                readings = dates_in(text_of(value))
                if len(readings) != 1:
                    raise Withheld(f"{document.name}: its {name} is not one clear day; write it as YYYY-MM-DD")
                document.date = max(readings[0].value, document.date or readings[0].value)
            case "authority":
                notes.append(f"{document.name}: a file cannot rank itself; declare its authority with the source")
    return notes


def with_declarations(document: Document, sources: Iterable[SourceSettings]) -> Document:
    """Return a document with what its owner declares for it.

    The owner's values replace the document's own, and a later source's those of an earlier one. Permissions are
    added up: all of them have to hold.
    """
    for source in sources:
        declared = {name: getattr(source, name) for name in ("title", "date", "timeless", "authority", "role")}
        changes = {name: value for name, value in declared.items() if value is not None}
        if source.date is not None:
            changes["dated_by_owner"] = True
        if source.permission is not None:
            changes["permission"] = document.permission + permission_of(source.permission, source.path)
        if changes:
            document = replace(document, **changes)
    return document


class Filter(NamedTuple):
    """Which documents a question may use. It is applied before any ranking.

    Attributes:
        names: The user's own name and the names of their groups.
        title: Text that the title has to contain.
        source: The name or the end of the path of the only file to use.
        after: The earliest date.
        before: The latest date.
        above: An authority that a document has to exceed.
        owner_columns: Pairs of a table and a column, as plain names. A row is for the `user` that it names there.
    """

    names: frozenset[str] = frozenset()
    title: str | None = None
    source: str | None = None
    after: datetime.date | None = None
    before: datetime.date | None = None
    above: float | None = None
    user: str | None = None
    owner_columns: tuple[tuple[str, str], ...] = ()

    def _is_users_row(self, document: Document) -> bool:
        columns = [column for table, column in self.owner_columns if table == plain_name(document.table or "")]
        if not columns:
            return True
        cells = {plain_name(name): cell for name, cell in document.fields.items()}
        return bool(self.user) and all(cells.get(column) == self.user for column in columns)

    def admits(self, document: Document) -> bool:
        """Return whether a document passes every condition, including its permission."""
        day = document.date
        return (
            may_read(document.permission, self.names)
            and (not self.owner_columns or self._is_users_row(document))
            and (self.above is None or document.authority > self.above)
            and (self.title is None or self.title.casefold() in document.title.casefold())
            and (self.source is None or is_file(document.source, self.source))
            and (self.after is None or (day is not None and day >= self.after))
            and (self.before is None or (day is not None and day <= self.before))
        )


def is_file(path: str, name: str) -> bool:
    """Return whether a name such as "a.md" or "docs/a.md" means this path."""
    wanted = Path(name)
    # The comparison of texts comes first because it is much faster.
    return path.endswith(wanted.name) and Path(path).parts[-len(wanted.parts) :] == wanted.parts
