"""The relation graph: entities, the relations between them, and where a text names them."""

import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

import networkx as nx

from workbench._core import limits
from workbench._core.inputs import bytes_of, decoded
from workbench._core.tables import find_columns, find_separator, read_records, separated_rows, text_of
from workbench.errors import InputError
from workbench.text.normalize import HAN, simplified

# Punctuation is no part of a name, except where it is all that tells two apart: -5, B+, B-, C++ and C#.
_TOKEN = re.compile(rf"[{HAN}]|(?:(?<![\w-])-(?=\d))?(?:[^\W_{HAN}]|[\u0300-\u036f])+(?:\+\+?|#|(?<=\b[A-Z])-(?!\w))?")
_RELATION = re.compile(r"[_/<]?[^\W\d][^\n]{0,200}")
_COLUMNS = {
    "subject": ("subject", "head", "source", "from", "s", "entity1", "主体", "主语", "头实体"),
    "relation": ("relation", "predicate", "relationship", "rel", "r", "p", "edge", "关系", "谓语"),
    "object": ("object", "tail", "target", "to", "o", "entity2", "客体", "宾语", "尾实体"),
}


class Triple(NamedTuple):
    subject: str
    relation: str
    object: str


class EntityMention(NamedTuple):
    entity: str
    start: int
    end: int


@lru_cache(maxsize=262_144)
def _folded(token: str) -> str:
    letters = unicodedata.normalize("NFKD", simplified(token).casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def name_key(name: str) -> tuple[str, ...]:
    """A name without case, accents, punctuation or spacing."""
    return tuple(map(_folded, _TOKEN.findall(name)))


def triple_columns(columns: Sequence[str]) -> list[int] | None:
    """Where subject, relation and object are, if a table has all three."""
    return _triple_columns(tuple(columns))


@lru_cache(maxsize=256)
def _triple_columns(columns: tuple[str, ...]) -> list[int] | None:
    places = find_columns(columns, _COLUMNS)
    return list(places.values()) if len(places) == 3 else None


def lacks_triple_header(rows: Sequence[Sequence[str]]) -> bool:
    """Return whether rows of three cells are triples from the very first row on.

    A header's names stand apart from the cells below them. A first fact does not: its relation or one of its
    entities occurs again, or it has a lower-case relation between two names, as the other rows have.
    """
    if not rows or any(len(row) != 3 or not all(row) for row in rows) or triple_columns(rows[0]):
        return False
    if any(_RELATION.fullmatch(relation) is None for _, relation, _ in rows):
        return False
    subject, relation, target = rows[0]
    others = [row for row in rows[1:] if row != rows[0]]
    if any(relation == other[1] or target == other[0] or subject == other[2] for other in others):
        return True
    if not subject.islower() and any(subject == other[0] for other in others):
        return True
    is_named = not subject[0].islower() and not target[0].islower()
    return (is_named or target[0].isdigit()) and all(other[1][0].islower() for other in rows)


def _headerless_triples(path: Path) -> list[list[str]] | None:
    if path.suffix.lower() not in (".tsv", ".csv", ".txt"):
        return None
    lines = io.StringIO(decoded(bytes_of(path), path.name), newline="").readlines()
    records = separated_rows(path.name, lines, find_separator(lines))
    rows = [[cell.strip() for cell in cells] for _, cells in records if any(cell.strip() for cell in cells)]
    return rows if lacks_triple_header(rows) else None


def read_triples(source: Any) -> list[Triple]:
    """From a file, a DataFrame, rows of three or of named fields, or a networkx graph whose edges have a relation."""
    if isinstance(source, RelationGraph):
        return list(source.triples)
    if isinstance(source, nx.Graph):
        edges = source.edges(data=True)
        rows = [(one, data.get("relation") or data.get("label") or "related to", other) for one, other, data in edges]
        source = rows if source.is_directed() else rows + [row[::-1] for row in rows]
    if isinstance(source, str | os.PathLike):
        source = _headerless_triples(Path(source).expanduser()) or source
    if not (isinstance(source, str | os.PathLike) or hasattr(source, "columns")):
        if not isinstance(source, Iterable):
            raise InputError(f"triples should be rows, a file or a networkx graph, not {type(source).__name__}")
        source = list(islice(source, limits.TRIPLES + 1))
        limits.check_size("the graph", len(source), limits.TRIPLES, "triples")
        if not any(isinstance(row, Mapping) for row in source):
            return [_triple(row, f"triple {number}") for number, row in enumerate(source, 1)]
    table, records = read_records(source, _COLUMNS, Triple._fields)
    limits.check_size(table.source, len(records), limits.TRIPLES, "triples")
    return [_triple(row.values(), f"{table.source}, {table.unit} {number}") for number, row in records]


def _triple(row: Any, place: str) -> Triple:
    parts = (
        []
        if isinstance(row, str) or not isinstance(row, Iterable)
        else [" ".join(text_of(cell).split()) for cell in row]
    )
    if parts and any(isinstance(cell, list | tuple | set | dict) for cell in row):
        raise InputError(f"{place}: a part is a list; give one triple for each of its items")
    if len(parts) != 3 or not all(parts):
        raise InputError(f"{place}: expected a subject, a relation and an object")
    return Triple(*parts)


class RelationGraph:
    """Directed, with any number of relations between two entities. `aliases` maps an entity to its other names."""

    def __init__(self, triples: Any = (), aliases: Mapping[str, Iterable[str] | str] | None = None) -> None:
        self.network = nx.MultiDiGraph()
        self.triples: list[Triple] = []
        self._names: dict[tuple[str, ...], list[str]] = {}
        self._longest: dict[str, int] = {}
        self.aliases: dict[str, list[str]] = {}
        for triple in read_triples(triples):
            self.add(*triple)
        known = dict(triples.aliases) if isinstance(triples, RelationGraph) else {}
        if isinstance(triples, nx.Graph):
            known = {text_of(node): names for node, names in triples.nodes(data="aliases") if names}
        for entity, names in (*known.items(), *(aliases or {}).items()):
            if entity not in self.network:
                raise InputError(f"aliases are given for {entity!r}, which is not in the graph")
            self.add_entity(entity, [names] if isinstance(names, str) else names)

    @classmethod
    def of(cls, source: Any) -> Self:
        return source if isinstance(source, cls) else cls(source)

    def add_entity(self, entity: str, aliases: Iterable[str] = ()) -> None:
        names = [*aliases]
        if names:
            self.aliases.setdefault(entity, []).extend(names)
        if entity not in self.network:
            self.network.add_node(entity)
            names.append(entity)
        for key in filter(None, map(name_key, names)):
            if entity not in self._names.setdefault(key, []):
                self._names[key].append(entity)
            self._longest[key[0]] = max(len(key), self._longest.get(key[0], 0))

    def add(self, subject: str, relation: str, object: str) -> None:
        self.add_entity(subject)
        self.add_entity(object)
        if not self.network.has_edge(subject, object, relation):
            self.network.add_edge(subject, object, relation)
            self.triples.append(Triple(subject, relation, object))

    def named(self, name: str) -> list[str]:
        """The entities that go by this name."""
        return self._names.get(name_key(name), [])

    def edges_from(self, entity: str) -> list[Triple]:
        return [Triple(entity, relation, other) for _, other, relation in self.network.out_edges(entity, keys=True)]

    def mentions(self, text: str, start: int = 0, end: int | None = None) -> Iterator[EntityMention]:
        """Each name in the text, as whole words. The longest wins: "New York City" is no mention of York."""
        tokens = list(_TOKEN.finditer(text, start, len(text) if end is None else end))
        keys, at = [_folded(token[0]) for token in tokens], 0
        while at < len(keys):
            sizes = range(min(self._longest.get(keys[at], 0), len(keys) - at), 0, -1)
            size = next((size for size in sizes if tuple(keys[at : at + size]) in self._names), 0)
            if size:
                first, last = tokens[at].start(), tokens[at + size - 1].end()
                entities = self._names[tuple(keys[at : at + size])]
                for entity in [text[first:last]] if text[first:last] in entities else entities:
                    sign = entity[: found.start()] if (found := _TOKEN.search(entity)) else ""  # as in $5 and #12
                    yield EntityMention(entity, first - len(sign) * text.endswith(sign, start, first), last)
            at += size or 1

    def __repr__(self) -> str:
        return f"<RelationGraph of {len(self.network):,} entities and {len(self.triples):,} triples>"
