"""The graph walk: from an entity along named relations, citing the triple behind each hop."""

import re
from collections.abc import Iterator
from dataclasses import replace

from workbench.agent.evidence import Evidence, Finding
from workbench.agent.tools.context import Case
from workbench.agent.tools.decorator import tool
from workbench.errors import InputError
from workbench.graph import name_key
from workbench.retrieval.search import allowed_in
from workbench.text.sentences import search_terms

_MOST_PATHS = 200
_NOT_A_THING = re.compile(
    r"^\W*(when|why|how|is|are|was|were|does|do|did|whose)\b|吗|为什么|何时|时候|多少|几", re.IGNORECASE
)


@tool(idempotent=True)
def walk(case: Case, start: str | None = None, relations: list[str] | None = None) -> Iterator[Finding]:
    """Follow relations through the triples. Without arguments, both are read from the question."""
    if (start is None) != (relations is None):
        raise InputError("give both start and relations, or neither")
    index = case.index()
    graph, allowed = index.graph, allowed_in(index, case.only)
    read = (start, [relations] if isinstance(relations, str) else relations, {}) if start and relations else _read(case)
    if read is None:
        return
    name, steps, factors = read
    paths: list[tuple[str, list[Evidence]]] = [(entity, []) for entity in graph.named(name)] or [(name, [])]
    for relation in steps:
        longer: list[tuple[str, list[Evidence]]] = []
        for entity, cited in paths:
            edges = graph.edges_from(entity) if entity in graph.network else []
            before = len(longer)
            for edge in (edge for edge in edges if name_key(edge.relation) == name_key(relation)):
                rows = graph.network.edges[edge.subject, edge.object, edge.relation]["rows"]
                for row in (index.sections[at][0] for at in rows if allowed[at]):
                    longer.append((edge.object, [*cited, replace(case.quote(row, 0, len(row.text)), hop=edge)]))
            if len(longer) == before:
                yield Finding(None, cited, factors, broke=(entity if cited else name, relation))
        if len(paths := longer) > _MOST_PATHS:
            raise InputError(f"there are more than {_MOST_PATHS} paths")
    yield from (Finding(entity, cited, {"exact": 1.0, **factors}) for entity, cited in paths)


def _read(case: Case) -> tuple[str, list[str], dict[str, float]] | None:
    """In "the capital of the country of X's employer", the hops are those after X, then those before it backwards."""
    index, question = case.index(), case.question
    allowed, relations = allowed_in(index, case.only), index.relations
    named = [
        mention
        for mention in index.graph.mentions(question)
        if allowed[index.graph.network.nodes[mention.entity].get("sections", [])].any()
        and tuple(search_terms(mention.entity)) not in relations
    ]
    if not named or _NOT_A_THING.search(question[: named[0].start] + " " + question[named[0].end :]):
        return None
    _, start, end = named[0]
    (before, spare), (after, more) = (
        _relations(search_terms(part), relations) for part in (question[:start], question[end:])
    )
    if not before + after:
        return None
    # A word that is neither the entity nor a relation, such as "former" or "not", may change what is asked.
    return question[start:end], after + before[::-1], {"wording": 0.5 if spare + more else 1.0}


def _relations(terms: list[str], known: dict[tuple[str, ...], str]) -> tuple[list[str], int]:
    """The relations that the terms name, longest first, and how many terms are left over."""
    found, spare, at = [], 0, 0
    while at < len(terms):
        size = next(
            (size for size in range(8, 0, -1) if at + size <= len(terms) and tuple(terms[at : at + size]) in known), 0
        )
        found += [known[tuple(terms[at : at + size])]] if size else []
        spare, at = spare + (not size), at + (size or 1)
    return found, spare
