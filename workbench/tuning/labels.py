"""Reading labels: pairs (`a, b, same`) or a log (`text, group`), under the column names that people use."""

import os
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from workbench._core.tables import Table, parse_boolean, plain_name, read_records, read_table, text_of
from workbench.cache.stores.labels import PERSON, Pair
from workbench.errors import InputError

_SHAPES = (("a", "b", "same"), ("text", "group"), ("text",))
_HOW = "name them: --columns a=…,b=…,same=… or text=…,group=… (in Python, columns={…})"


class LoggedQuestion(NamedTuple):
    """One request. Questions of a group share an answer; `group` is None in an unlabelled log."""

    text: str
    group: str | None


class Labels(NamedTuple):
    """Exactly one of `pairs` and `log` has rows."""

    source: str
    pairs: list[Pair]
    log: list[LoggedQuestion]

    @property
    def size(self) -> int:
        return len(self.pairs) + len(self.log)

    @property
    def labelled(self) -> bool:
        return bool(self.pairs or (self.log and self.log[0].group is not None))

    @property
    def texts(self) -> list[str]:
        return [text for pair in self.pairs for text in pair[:2]] + [row.text for row in self.log]

    def only(self, places: Iterable[int]) -> "Labels":
        if self.pairs:
            return self._replace(pairs=[self.pairs[place] for place in places])
        return self._replace(log=[self.log[place] for place in places])


@cache
def _known() -> dict[str, list[str]]:
    names = tomllib.loads(Path(__file__).with_name("columns.toml").read_text(encoding="utf-8"))
    return {role: line.split() for role, line in names.items()}


def read_labels(source: Any, columns: Mapping[str, str] | str | None = None) -> Labels:
    """Read a path, a DataFrame, or rows: dicts, (a, b, same), (text, group), or plain questions."""
    if isinstance(source, Labels):
        return source
    named = _named(columns)
    names = _known() | {role: [plain_name(name)] for role, name in named.items()}
    shapes = [shape for shape in _SHAPES if named.keys() <= set(shape)]
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "columns"):
        if not isinstance(source, Iterable) or isinstance(source, Mapping):
            raise InputError(f"labels should be a path, a DataFrame or a list of rows, not a {type(source).__name__}")
        source = [_record(row) for row in source]

    def fit(header: list[str]) -> int:
        plain = set(map(plain_name, header))
        return max(sum(not plain.isdisjoint(names[role]) for role in shape) for shape in shapes)

    table = read_table(source, fit)
    places = _places(table, names, shapes, named)
    rows = [
        (number, {role: _cell(table, number, role, cells[at]) for role, at in places.items()})
        for number, cells in table.rows
    ]
    if "a" in places:
        return Labels(table.source, [_pair(table, number, row) for number, row in rows], [])
    return Labels(table.source, [], [LoggedQuestion(row["text"], row.get("group")) for _, row in rows])


def read_log(
    source: Any, columns: Mapping[str, str] | str | None = None, *, sessions: bool = False
) -> list[LoggedQuestion]:
    """Only the questions. With `sessions`, each row's group is its session."""
    named = {role: [plain_name(name)] for role, name in _named(columns).items()}
    roles = {"text": _known()["text"], "session": named.get("group") or _known()["session"]} | named
    if not isinstance(source, str | os.PathLike) and not hasattr(source, "columns"):
        source = [
            dict(zip(roles, row, strict=False)) if isinstance(row, tuple | list) else _record(row) for row in source
        ]
    table, rows = read_records(source, roles, ["text", "session"] if sessions else ["text"])
    if not any(text_of(row["text"]) for _, row in rows):
        raise InputError(f"{table.source} has no questions")
    return [
        LoggedQuestion(text_of(row["text"]), _cell(table, number, "session", row["session"]) if sessions else None)
        for number, row in rows
        if text_of(row["text"])
    ]


def _named(columns: Mapping[str, str] | str | None) -> dict[str, str]:
    if isinstance(columns, str):
        columns = {role.strip(): name for role, _, name in (part.partition("=") for part in columns.split(","))}
    named = dict(columns or {})
    if not all(named.values()) or not any(named.keys() <= set(shape) for shape in _SHAPES):
        raise InputError("columns should be a=…,b=…,same=… for pairs, or text=…,group=… for a log")
    return named


def _record(row: Any) -> Any:
    if isinstance(row, str):
        return {"text": row}
    if hasattr(row, "_asdict"):
        return row._asdict()
    shape = next((shape for shape in _SHAPES if isinstance(row, tuple | list) and len(shape) == len(row)), None)
    return dict(zip(shape, row, strict=True)) if shape else row


def _places(table: Table, names: dict[str, list[str]], shapes: list[Any], named: dict[str, str]) -> dict[str, int]:
    plain = [plain_name(column) for column in table.columns]
    # A column under the role's own name wins over its synonyms.
    found = {
        role: [at for at, name in enumerate(plain) if name == known[0]]
        or [at for at, name in enumerate(plain) if name in known]
        for role, known in names.items()
    }
    listing = ", ".join(column[:30] for column in table.columns[:12] if column)
    if absent := [name for role, name in named.items() if not found[role]]:
        raise InputError(f"{table.source} has no column {absent[0]!r}; its columns are {listing}")
    fitting = [shape for shape in shapes if all(found[role] for role in shape)]
    if not fitting:
        raise InputError(f"{table.source}: cannot tell which of the columns {listing} hold the labels; {_HOW}")
    if len(fitting) == len(_SHAPES):
        raise InputError(f"{table.source} could be read as pairs or as a log; {_HOW}")
    for role in fitting[0]:
        if len(found[role]) > 1:
            rivals = " and ".join(table.columns[at] for at in found[role])
            raise InputError(f"{table.source}: the columns {rivals} could each be `{role}`; {_HOW}")
    extra = [role for role in ("labelled_by", "drawn") if found[role] and "a" in fitting[0]]
    return {role: found[role][0] for role in (*fitting[0], *extra)}


def _cell(table: Table, number: int, role: str, cell: Any) -> str:
    text = text_of(cell)
    if isinstance(cell, list | dict):
        raise table.error(number, f"`{role}` should be text, not a {type(cell).__name__}")
    if not text and role not in ("labelled_by", "drawn"):
        raise table.error(number, f"`{role}` is empty; fill it in or delete the row")
    return text.casefold() if role == "group" else text


def _pair(table: Table, number: int, row: dict[str, str]) -> Pair:
    if (same := parse_boolean(row["same"])) is None:
        raise table.error(
            number, f"{row['same'][:40]!r} is neither true nor false (write 1/0, true/false, yes/no or 是/否)"
        )
    return Pair(row["a"], row["b"], same, row.get("labelled_by") or PERSON, (row.get("drawn") or "random").lower())
