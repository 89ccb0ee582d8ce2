"""Reading labels, which are either pairs (`a, b, same`) or a log (`text, group`).

A column's *role* is one of those names. columns.toml lists the other column names that are recognised for each role.
"""

import os
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from workbench._core.tables import Table, parse_boolean, plain_name, read_records, read_table, text_of
from workbench.cache.stores.labels import PERSON, Pair
from workbench.errors import InputError

Layout = tuple[str, ...]  # The roles that a table has to have.
_LAYOUTS: tuple[Layout, ...] = (("a", "b", "same"), ("text", "group"), ("text",))
_OPTIONAL_PAIR_ROLES = ("labelled_by", "drawn")
_COLUMNS_HINT = "name them: --columns a=…,b=…,same=… or text=…,group=… (in Python, columns={…})"


class LoggedQuestion(NamedTuple):
    """One request of a log. The questions of a group share an answer. In an unlabelled log, `group` is None."""

    text: str
    group: str | None


class Labels(NamedTuple):
    """Labelled pairs or a log. Exactly one of `pairs` and `log` has rows, and `source` names them in messages."""

    source: str
    pairs: list[Pair]
    log: list[LoggedQuestion]

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.pairs) + len(self.log)

    @property
    def labelled(self) -> bool:
        """Whether the rows say which questions are the same. A log without groups does not."""
        return bool(self.pairs or (self.log and self.log[0].group is not None))

    @property
    def texts(self) -> list[str]:
        """All questions in their order. Each pair gives `a` and then `b`."""
        if self.pairs:
            return [text for pair in self.pairs for text in (pair.a, pair.b)]
        return [row.text for row in self.log]

    def texts_in_row(self, index: int) -> tuple[str, ...]:
        """Return the two questions of a pair, or the one question of a log's row."""
        if self.pairs:
            return self.pairs[index].a, self.pairs[index].b
        return (self.log[index].text,)

    def subset(self, indices: Iterable[int]) -> "Labels":
        """Return the rows at these indices."""
        if self.pairs:
            return self._replace(pairs=[self.pairs[index] for index in indices])
        return self._replace(log=[self.log[index] for index in indices])


def read_labels(source: Any, columns: Mapping[str, str] | str | None = None) -> Labels:
    """Read labelled pairs, a labelled log or an unlabelled log.

    Args:
        source: A path, a DataFrame, or rows. A row is a dict, `(a, b, same)`, `(text, group)` or a question.
        columns: The column for each role, as a dict or as "a=NAME,b=NAME,same=NAME". Common names need none.

    Raises:
        InputError: The source cannot be read, its columns are ambiguous, or a cell is invalid.
    """
    if isinstance(source, Labels):
        return source
    chosen_columns = _parse_columns(columns)
    names_by_role = _recognised_names() | {role: [plain_name(name)] for role, name in chosen_columns.items()}
    layouts = [layout for layout in _LAYOUTS if chosen_columns.keys() <= set(layout)]
    if not _is_path_or_dataframe(source):
        if not isinstance(source, Iterable) or isinstance(source, Mapping):
            raise InputError(f"labels should be a path, a DataFrame or a list of rows, not a {type(source).__name__}")
        source = [_as_record(row) for row in source]

    def count_recognised_roles(header: list[str]) -> int:
        header_names = set(map(plain_name, header))
        roles = {role for role, names in names_by_role.items() if header_names.intersection(names)}
        return max(len(roles.intersection(layout)) for layout in layouts)

    table = read_table(source, count_recognised_roles)
    index_by_role = _find_columns(table, names_by_role, layouts, chosen_columns)
    rows = []
    for row_number, cells in table.rows:
        row = {role: _cell_text(table, row_number, role, cells[index]) for role, index in index_by_role.items()}
        rows.append((row_number, row))
    if "a" in index_by_role:
        return Labels(table.source, pairs=[_pair(table, row_number, row) for row_number, row in rows], log=[])
    return Labels(table.source, pairs=[], log=[LoggedQuestion(row["text"], row.get("group")) for _, row in rows])


def read_log(
    source: Any, columns: Mapping[str, str] | str | None = None, *, sessions: bool = False
) -> list[LoggedQuestion]:
    """Read the questions of a log, without labels. With `sessions`, each row's `group` is its session.

    The other arguments and the errors are those of `read_labels`. Rows without a question are skipped.
    """
    chosen_names = {role: [plain_name(name)] for role, name in _parse_columns(columns).items()}
    names_by_role = {
        "text": _recognised_names()["text"],
        "session": chosen_names.get("group") or _recognised_names()["session"],
        **chosen_names,
    }
    if not _is_path_or_dataframe(source):
        source = [
            dict(zip(names_by_role, row, strict=False)) if isinstance(row, tuple | list) else _as_record(row)
            for row in source
        ]
    table, rows = read_records(source, names_by_role, ["text", "session"] if sessions else ["text"])
    log = []
    for row_number, row in rows:
        if text := text_of(row["text"]):
            session = _cell_text(table, row_number, "session", row["session"]) if sessions else None
            log.append(LoggedQuestion(text, session))
    if not log:
        raise InputError(f"{table.source} has no questions")
    return log


@cache
def _recognised_names() -> dict[str, list[str]]:
    names = tomllib.loads(Path(__file__).with_name("columns.toml").read_text(encoding="utf-8"))
    return {role: line.split() for role, line in names.items()}


def _is_path_or_dataframe(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) or hasattr(source, "columns")


def _parse_columns(columns: Mapping[str, str] | str | None) -> dict[str, str]:
    """Return the column that the user has chosen for each role."""
    chosen = {}
    if isinstance(columns, str):
        for assignment in columns.split(","):
            role, _, name = assignment.partition("=")
            chosen[role.strip()] = name
    elif columns:
        chosen = dict(columns)
    if not all(chosen.values()) or not any(chosen.keys() <= set(layout) for layout in _LAYOUTS):
        raise InputError("columns should be a=…,b=…,same=… for pairs, or text=…,group=… for a log")
    return chosen


def _as_record(row: Any) -> Any:
    if isinstance(row, str):
        return {"text": row}
    if hasattr(row, "_asdict"):
        return row._asdict()
    if isinstance(row, tuple | list):
        for layout in _LAYOUTS:
            if len(layout) == len(row):
                return dict(zip(layout, row, strict=True))
    return row


def _find_columns(
    table: Table, names_by_role: dict[str, list[str]], layouts: list[Layout], chosen_columns: dict[str, str]
) -> dict[str, int]:
    """Return the index of each role's column, for the first layout that the table has."""
    header = [plain_name(column) for column in table.columns]
    candidates = {}
    for role, names in names_by_role.items():
        # A column with the role's own name, which is listed first, wins over its synonyms.
        exact = [index for index, name in enumerate(header) if name == names[0]]
        candidates[role] = exact or [index for index, name in enumerate(header) if name in names]

    listing = ", ".join(column[:30] for column in table.columns[:12] if column)
    for role, name in chosen_columns.items():
        if not candidates[role]:
            raise InputError(f"{table.source} has no column {name!r}; its columns are {listing}")
    matching = [layout for layout in layouts if all(candidates[role] for role in layout)]
    if not matching:
        raise InputError(f"{table.source}: cannot tell which of the columns {listing} hold the labels; {_COLUMNS_HINT}")
    if len(matching) == len(_LAYOUTS):
        raise InputError(f"{table.source} could be read as pairs or as a log; {_COLUMNS_HINT}")

    roles = list(matching[0])
    for role in roles:
        if len(candidates[role]) > 1:
            ambiguous = " and ".join(table.columns[index] for index in candidates[role])
            raise InputError(f"{table.source}: the columns {ambiguous} could each be `{role}`; {_COLUMNS_HINT}")
    if "a" in roles:
        roles += [role for role in _OPTIONAL_PAIR_ROLES if candidates[role]]
    return {role: candidates[role][0] for role in roles}


def _cell_text(table: Table, row_number: int, role: str, cell: Any) -> str:
    if isinstance(cell, list | dict):
        raise table.error(row_number, f"`{role}` should be text, not a {type(cell).__name__}")
    text = text_of(cell)
    if not text and role not in _OPTIONAL_PAIR_ROLES:
        raise table.error(row_number, f"`{role}` is empty; fill it in or delete the row")
    return text.casefold() if role == "group" else text


def _pair(table: Table, row_number: int, row: dict[str, str]) -> Pair:
    same = parse_boolean(row["same"])
    if same is None:
        problem = f"{row['same'][:40]!r} is neither true nor false (write 1/0, true/false, yes/no or 是/否)"
        raise table.error(row_number, problem)
    labelled_by = row.get("labelled_by") or PERSON
    drawn = (row.get("drawn") or "random").lower()
    return Pair(row["a"], row["b"], same, labelled_by, drawn)
