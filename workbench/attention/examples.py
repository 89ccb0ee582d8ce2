"""A question with its graph, and the facts of a graph as text."""

import json
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import networkx as nx

from workbench._core.inputs import check_question
from workbench._core.tables import read_records, text_of
from workbench.errors import InputError
from workbench.graph import EntityMention, RelationGraph, Triple, name_key
from workbench.text.normalize import has_chinese

_COLUMNS = {
    "question": ("question", "问题"),
    "triples": ("triples", "graph", "三元组"),
    "answer": ("answer", "答案"),
    "text": ("text", "context", "文本"),
    "aliases": ("aliases", "别名"),
    "hops": ("hops", "跳数"),
}
# The first is how facts are shown. Fitting uses all, so that the bias also works on prose.
_WORDINGS = {
    False: [
        "The {1} of {0} is {2}.",
        "{2} is the {1} of {0}.",
        "{0} has {2} as its {1}.",
        "For {0}, records give {2} under {1}, and nothing else.",
        "{0}'s {1} was {2} at the time.",
    ],
    True: ["{0}的{1}是{2}。", "{2}是{0}的{1}。", "{0}以{2}为{1}。"],
}


def render_triples(triples: Sequence[Triple], draw: random.Random | None = None) -> str:
    """One fact a line, in the language of its relation. With `draw`, as a paragraph in varied wording."""
    ways = (_WORDINGS[has_chinese(triple.relation)] for triple in triples)
    lines = ((draw.choice(way) if draw else way[0]).format(*triple) for way, triple in zip(ways, triples, strict=True))
    return (" " if draw else "\n").join(lines)


@dataclass(frozen=True, eq=False, repr=False)
class GraphExample:
    """The model reads `text`. A bias sees `graph`, which need not agree with it."""

    question: str
    graph: RelationGraph
    text: str
    answer: str = ""
    stated_hops: int | None = None
    prose: bool = False

    @classmethod
    def of(cls, question: str, triples: Any, text: str | None = None, aliases: Any = None) -> "GraphExample":
        graph = RelationGraph(triples, aliases) if aliases else RelationGraph.of(triples)
        if not graph.triples:
            raise InputError("the graph has no triples")
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise InputError("text should be the prose to read; leave it out to read the triples")
        return cls(
            check_question(question).strip(), graph, (text or render_triples(graph.triples)).strip(), prose=bool(text)
        )

    @cached_property
    def question_entities(self) -> list[EntityMention]:
        """The entities that the question names, longest first. "will" is Will only if there is no other."""
        found = sorted(self.graph.mentions(self.question), key=lambda mention: mention.start - mention.end)
        return [
            one for one in found if one.entity.islower() or not self.question[one.start : one.end].islower()
        ] or found

    @cached_property
    def distances(self) -> dict[str, int]:
        """Hops along the edges, from the question's entities to each that can be reached."""
        starts = {mention.entity for mention in self.question_entities}
        return {
            entity: at for at, layer in enumerate(nx.bfs_layers(self.graph.network, list(starts))) for entity in layer
        }

    @property
    def reachable(self) -> list[Triple]:
        return [triple for triple in self.graph.triples if triple.subject in self.distances]

    @property
    def hops(self) -> int | None:
        """As stated, or else the fewest that lead to the answer."""
        found = (self.distances[entity] for entity in self.graph.named(self.answer) if entity in self.distances)
        return self.stated_hops or min(found, default=None)

    def is_right(self, answer: str) -> bool:
        """An exact match with the answer or one of its aliases, apart from case, accents and punctuation."""
        return name_key(answer) == name_key(self.answer) or bool(
            {*self.graph.named(answer)} & {*self.graph.named(self.answer)}
        )

    def with_graph(self, triples: Sequence[Sequence[str]]) -> "GraphExample":
        """The same text and entities under other edges."""
        graph = RelationGraph(triples)
        for entity in self.graph.network:
            graph.add_entity(entity, self.graph.aliases.get(entity, ()))
        return replace(self, graph=graph, stated_hops=self.hops)

    def __repr__(self) -> str:
        return f"<Example {self.question!r} over {len(self.graph.triples):,} triples>"


def read_examples(source: Any, graph: Any = None) -> list[GraphExample]:
    """From a file, DataFrame or rows. `graph` serves the rows that have no triples of their own."""
    if isinstance(source, Sequence) and source and all(isinstance(one, GraphExample) for one in source):
        return list(source)
    table, records = read_records(source, _COLUMNS, ["question", "answer", *(["triples"] if graph is None else [])])
    shared, examples = None if graph is None else RelationGraph.of(graph), []
    for number, row in records:
        try:
            own, aliases = (_structure(row.get(role), role) for role in ("triples", "aliases"))
            names = aliases if isinstance(aliases, Mapping) else None
            triples = shared if own is None else own
            example = GraphExample.of(
                text_of(row["question"]), () if triples is None else triples, text_of(row.get("text")) or None, names
            )
            if not (answer := text_of(row["answer"])):
                raise InputError("the answer is empty")
        except InputError as error:
            raise table.error(number, str(error)) from None
        hops = text_of(row.get("hops"))
        examples.append(replace(example, answer=answer, stated_hops=int(hops) if hops.isdecimal() else None))
    return examples


def _structure(cell: Any, role: str) -> Any:
    """In CSV and spreadsheets, a list stands as JSON."""
    try:
        return (json.loads(cell) if cell.strip() else None) if isinstance(cell, str) else cell
    except ValueError:
        raise InputError(f'{role} should be JSON, as in [["Ann", "employer", "Acme"]]') from None
