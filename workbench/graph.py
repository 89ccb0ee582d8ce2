"""The relation graph (a knowledge graph): reading its triples, and finding its entities in a text."""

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

# A token is a Chinese character or a word. Punctuation counts only where it alone tells two names apart.
_TOKEN = re.compile(
    rf"[{HAN}]"
    r"|(?:(?<![\w-])-(?=\d))?"  # A minus sign, as in -5.
    rf"(?:[^\W_{HAN}]|[\u0300-\u036f])+"  # Letters, digits and combining accents.
    r"(?:\+\+?|#|(?<=\b[A-Z])-(?!\w))?"  # A sign at the end, as in B+, B-, C++ and C#.
)
_RELATION = re.compile(r"[_/<]?[^\W\d][^\n]{0,200}")
_COLUMNS = {
    "subject": ("subject", "head", "source", "from", "s", "entity1", "主体", "主语", "头实体"),
    "relation": ("relation", "predicate", "relationship", "rel", "r", "p", "edge", "关系", "谓语"),
    "object": ("object", "tail", "target", "to", "o", "entity2", "客体", "宾语", "尾实体"),
}


class Triple(NamedTuple):
    """One fact, such as ("Ann", "employer", "Acme"). It is an edge from the subject to the object."""

    subject: str
    relation: str
    object: str


class EntityMention(NamedTuple):
    """An entity, and the character offsets at which a text names it."""

    entity: str
    start: int
    end: int


@lru_cache(maxsize=262_144)
def _normalize_token(token: str) -> str:
    letters = unicodedata.normalize("NFKD", simplified(token).casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def name_key(name: str) -> tuple[str, ...]:
    """Return the form in which names are compared. It has no case, accents, punctuation or spacing."""
    return tuple(map(_normalize_token, _TOKEN.findall(name)))


def triple_columns(columns: Sequence[str]) -> list[int] | None:
    """Return the indices of the subject, relation and object columns, or None if a table lacks one of them."""
    return _triple_columns(tuple(columns))


@lru_cache(maxsize=256)
def _triple_columns(columns: tuple[str, ...]) -> list[int] | None:
    indices = find_columns(columns, _COLUMNS)
    return list(indices.values()) if len(indices) == 3 else None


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
    """Return the triples of anything that `RelationGraph` takes.

    Raises:
        InputError: The source cannot be read, is too large, or has a malformed triple.
    """
    if isinstance(source, RelationGraph):
        return list(source.triples)
    if isinstance(source, nx.Graph):
        return _triples_from_rows(_edges_as_rows(source))
    if isinstance(source, str | os.PathLike):
        rows = _headerless_triples(Path(source).expanduser())
        return _triples_from_rows(rows) if rows else _triples_from_table(source)
    if hasattr(source, "columns"):
        return _triples_from_table(source)
    if not isinstance(source, Iterable):
        raise InputError(f"triples should be rows, a file or a networkx graph, not {type(source).__name__}")
    return _triples_from_rows(source)


def _edges_as_rows(network: nx.Graph) -> list[tuple[Any, ...]]:
    """Return the edges of a networkx graph. An undirected edge gives a row for each direction."""
    rows: list[tuple[Any, ...]] = []
    for source, target, attributes in network.edges(data=True):
        relation = attributes.get("relation") or attributes.get("label") or "related to"
        rows.append((source, relation, target))
    if not network.is_directed():
        rows += [row[::-1] for row in rows]
    return rows


def _triples_from_rows(source: Iterable[Any]) -> list[Triple]:
    rows = list(islice(source, limits.TRIPLES + 1))
    limits.check_size("the graph", len(rows), limits.TRIPLES, "triples")
    if any(isinstance(row, Mapping) for row in rows):
        return _triples_from_table(rows)
    return [_parse_triple(row, f"triple {number}") for number, row in enumerate(rows, 1)]


def _triples_from_table(source: Any) -> list[Triple]:
    table, records = read_records(source, _COLUMNS, Triple._fields)
    limits.check_size(table.source, len(records), limits.TRIPLES, "triples")
    return [_parse_triple(row.values(), f"{table.source}, {table.unit} {number}") for number, row in records]


def _parse_triple(row: Any, location: str) -> Triple:
    """Return a row as a triple with normalised spaces. `location` names the row in messages."""
    is_row = isinstance(row, Iterable) and not isinstance(row, str)
    cells = list(row) if is_row else []
    if any(isinstance(cell, list | tuple | set | dict) for cell in cells):
        raise InputError(f"{location}: a part is a list; give one triple for each of its items")
    parts = [" ".join(text_of(cell).split()) for cell in cells]
    if len(parts) != 3 or not all(parts):
        raise InputError(f"{location}: expected a subject, a relation and an object")
    return Triple(*parts)


class RelationGraph:
    """A directed graph of entities, with any number of relations between two of them.

    Args:
        triples: Rows of (subject, relation, object); a file, DataFrame or list of dicts with those columns; a networkx
            graph whose edges have a `relation`; or another `RelationGraph`.
        aliases: The other names of entities, such as `{"中国": ["China", "PRC"]}`.

    Attributes:
        triples: The distinct triples, in order.
        aliases: The other names of each entity that has any.
        network: The same graph as a networkx `MultiDiGraph`, whose edge keys are the relations.

    Raises:
        InputError: The triples cannot be read, or an alias is given for an entity that is not in the graph.
    """

    def __init__(self, triples: Any = (), aliases: Mapping[str, Iterable[str] | str] | None = None) -> None:
        self.network = nx.MultiDiGraph()
        self.triples: list[Triple] = []
        self.aliases: dict[str, list[str]] = {}
        self._entities_by_name: dict[tuple[str, ...], list[str]] = {}
        self._longest_name: dict[str, int] = {}  # For each token, the length of the longest name that starts with it.
        for triple in read_triples(triples):
            self.add(*triple)
        for entity, names in (*_aliases_in(triples).items(), *(aliases or {}).items()):
            if entity not in self.network:
                raise InputError(f"aliases are given for {entity!r}, which is not in the graph")
            self.add_entity(entity, [names] if isinstance(names, str) else names)

    @classmethod
    def of(cls, source: Any) -> Self:
        """Return `source` itself if it is a `RelationGraph`, and otherwise a new graph of its triples."""
        return source if isinstance(source, cls) else cls(source)

    def add_entity(self, entity: str, aliases: Iterable[str] = ()) -> None:
        """Add an entity if it is new, and add further names for it."""
        names = list(aliases)
        if names:
            self.aliases.setdefault(entity, []).extend(names)
        if entity not in self.network:
            self.network.add_node(entity)
            names.append(entity)
        for name in names:
            key = name_key(name)
            if not key:  # The name is all punctuation.
                continue
            entities = self._entities_by_name.setdefault(key, [])
            if entity not in entities:
                entities.append(entity)
            self._longest_name[key[0]] = max(len(key), self._longest_name.get(key[0], 0))

    def add(self, subject: str, relation: str, object: str) -> None:
        """Add a triple, unless the graph already has it."""
        self.add_entity(subject)
        self.add_entity(object)
        if not self.network.has_edge(subject, object, relation):
            self.network.add_edge(subject, object, relation)
            self.triples.append(Triple(subject, relation, object))

    def named(self, name: str) -> list[str]:
        """Return the entities that have this name or alias, apart from case, accents and punctuation."""
        return self._entities_by_name.get(name_key(name), [])

    def edges_from(self, entity: str) -> list[Triple]:
        """Return the triples whose subject is this entity."""
        return [Triple(entity, relation, target) for _, target, relation in self.network.out_edges(entity, keys=True)]

    def mentions(self, text: str, start: int = 0, end: int | None = None) -> Iterator[EntityMention]:
        """Yield each mention of an entity in `text[start:end]`, with offsets into the whole text.

        Names match as whole words, and the longest wins: "New York City" is not a mention of York. A name that several
        entities share mentions all of them, unless the text spells one of them exactly.
        """
        tokens = list(_TOKEN.finditer(text, start, len(text) if end is None else end))
        keys = [_normalize_token(token[0]) for token in tokens]
        position = 0
        while position < len(keys):
            name = self._longest_name_at(keys, position)
            if not name:
                position += 1
                continue
            name_start = tokens[position].start()
            name_end = tokens[position + len(name) - 1].end()
            entities = self._entities_by_name[name]
            if text[name_start:name_end] in entities:
                entities = [text[name_start:name_end]]
            for entity in entities:
                symbol = _leading_symbol(entity)
                symbol_length = len(symbol) if text.endswith(symbol, start, name_start) else 0
                yield EntityMention(entity, name_start - symbol_length, name_end)
            position += len(name)

    def _longest_name_at(self, keys: list[str], position: int) -> tuple[str, ...]:
        """Return the key of the longest name that starts at this token. It is empty if there is none."""
        max_length = min(self._longest_name.get(keys[position], 0), len(keys) - position)
        for length in range(max_length, 0, -1):
            name = tuple(keys[position : position + length])
            if name in self._entities_by_name:
                return name
        return ()

    def __repr__(self) -> str:
        return f"<RelationGraph of {len(self.network):,} entities and {len(self.triples):,} triples>"


def _aliases_in(source: Any) -> Mapping[str, Any]:
    """Return the aliases that a source of triples brings with it."""
    if isinstance(source, RelationGraph):
        return source.aliases
    if isinstance(source, nx.Graph):
        return {text_of(node): names for node, names in source.nodes(data="aliases") if names}
    return {}


def _leading_symbol(name: str) -> str:
    """Return what stands before the first token of a name, such as the $ of $5."""
    first_token = _TOKEN.search(name)
    return name[: first_token.start()] if first_token else ""
