"""The tool `walk`: it follows relations from an entity through the graph, and cites the triple behind each hop."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from workbench.agent.evidence import Evidence, Finding
from workbench.agent.tools.context import Case
from workbench.agent.tools.decorator import tool
from workbench.errors import InputError
from workbench.graph import name_key
from workbench.retrieval.index import Index, Mask
from workbench.text.sentences import search_terms

_MAX_PATHS = 200
_MAX_RELATION_TERMS = 8
_ASKS_FOR_NO_ENTITY = re.compile(
    r"^\W*(when|why|how|is|are|was|were|does|do|did|whose)\b|吗|为什么|何时|时候|多少|几", re.IGNORECASE
)


class _PathQuery(NamedTuple):
    """The entity to start from, the relations to follow, and the factors of the confidence in this reading."""

    start: str
    relations: list[str]
    factors: dict[str, float]


@tool(idempotent=True)
def walk(case: Case, start: str | None = None, relations: list[str] | None = None) -> Iterator[Finding]:
    """Follow relations through the triples, and give the entity at the end of each path.

    Args:
        start: The entity to start from.
        relations: The relations to follow, in order. Without both arguments, they are read from the question.

    Raises:
        InputError: Only one of the two arguments is given, or there are too many paths.
    """
    if (start is None) != (relations is None):
        raise InputError("give both start and relations, or neither")
    index = case.index()
    allowed = index.allowed_sections(case.filter)
    query: _PathQuery | None
    if start and relations:
        query = _PathQuery(start, [relations] if isinstance(relations, str) else relations, {})
    else:
        query = _parse_question(case.question, index, allowed)
    if query is None:
        return

    # Each path is the entity that it has reached, and the evidence for its hops.
    paths: list[tuple[str, list[Evidence]]] = [(entity, []) for entity in index.graph.named(query.start)]
    if not paths:
        paths = [(query.start, [])]
    for relation in query.relations:
        extended = []
        for entity, cited in paths:
            hops = list(_hops_from(case, index, allowed, entity, relation))
            if not hops:
                yield Finding(None, cited, query.factors, broke=(entity if cited else query.start, relation))
            extended += [(target, [*cited, evidence]) for target, evidence in hops]
        if len(extended) > _MAX_PATHS:
            raise InputError(f"there are more than {_MAX_PATHS} paths")
        paths = extended
    for entity, cited in paths:
        yield Finding(entity, cited, {"exact": 1.0, **query.factors})


def _hops_from(case: Case, index: Index, allowed: Mask, entity: str, relation: str) -> Iterator[tuple[str, Evidence]]:
    """Yield the object and the evidence of each allowed row that states this relation of an entity."""
    graph = index.graph
    if entity not in graph.network:
        return
    for edge in graph.edges_from(entity):
        if name_key(edge.relation) != name_key(relation):
            continue
        for section_id in graph.network.edges[edge.subject, edge.object, edge.relation]["rows"]:
            if allowed[section_id]:
                row, _ = index.sections[section_id]
                yield edge.object, replace(case.quote(row, 0, len(row.text)), hop=edge)


def _parse_question(question: str, index: Index, allowed: Mask) -> _PathQuery | None:
    """Read the entity and the relations from a question.

    In "the capital of the country of X's employer", the hops are those after X, and then those before X backwards.
    """
    for mention in index.graph.mentions(question):
        is_visible = allowed[index.graph.network.nodes[mention.entity].get("sections", [])].any()
        if is_visible and tuple(search_terms(mention.entity)) not in index.relations:
            break
    else:
        return None
    text_before = question[: mention.start]
    text_after = question[mention.end :]
    if _ASKS_FOR_NO_ENTITY.search(f"{text_before} {text_after}"):
        return None
    relations_before, unused_before = _find_relations(search_terms(text_before), index.relations)
    relations_after, unused_after = _find_relations(search_terms(text_after), index.relations)
    relations = relations_after + relations_before[::-1]
    if not relations:
        return None
    # A word that is neither the entity nor a relation, such as "former" or "not", may change what is asked.
    wording = 0.5 if unused_before or unused_after else 1.0
    return _PathQuery(question[mention.start : mention.end], relations, {"wording": wording})


def _find_relations(terms: list[str], relation_names: dict[tuple[str, ...], str]) -> tuple[list[str], int]:
    """Return the relations that the terms name, by longest match, and the number of terms that are left over."""
    relations = []
    unused = 0
    position = 0
    while position < len(terms):
        for length in range(min(_MAX_RELATION_TERMS, len(terms) - position), 0, -1):
            phrase = tuple(terms[position : position + length])
            if phrase in relation_names:
                relations.append(relation_names[phrase])
                position += length
                break
        else:
            unused += 1
            position += 1
    return relations, unused
