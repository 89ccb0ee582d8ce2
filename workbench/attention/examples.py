"""The lab's examples: a question with its graph and its text. They are read from tables, or built one at a time."""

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
# The first template is the usual one. Fitting uses all of them, so that the bias also works on prose.
_ENGLISH_TEMPLATES = [
    "The {relation} of {subject} is {object}.",
    "{object} is the {relation} of {subject}.",
    "{subject} has {object} as its {relation}.",
    "For {subject}, records give {object} under {relation}, and nothing else.",
    "{subject}'s {relation} was {object} at the time.",
]
_CHINESE_TEMPLATES = [
    "{subject}的{relation}是{object}。",
    "{object}是{subject}的{relation}。",
    "{subject}以{object}为{relation}。",
]


def render_triples(triples: Sequence[Triple], rng: random.Random | None = None) -> str:
    """Write each triple as a sentence in the language of its relation, one to a line.

    With `rng`, the sentences use random templates and form one paragraph.
    """
    sentences = []
    for triple in triples:
        templates = _CHINESE_TEMPLATES if has_chinese(triple.relation) else _ENGLISH_TEMPLATES
        template = rng.choice(templates) if rng else templates[0]
        sentences.append(template.format(subject=triple.subject, relation=triple.relation, object=triple.object))
    separator = " " if rng else "\n"
    return separator.join(sentences)


@dataclass(frozen=True, eq=False, repr=False)
class GraphExample:
    """A question about a graph.

    Attributes:
        question: The question.
        graph: What a bias sees. It need not agree with the text.
        text: What the model reads.
        answer: The correct answer, if it is known.
        stated_hops: The hop count that the data gives, if any.
        prose: Whether the user gave the text. Otherwise it was rendered from the triples.
    """

    question: str
    graph: RelationGraph
    text: str
    answer: str = ""
    stated_hops: int | None = None
    prose: bool = False

    @classmethod
    def of(cls, question: str, triples: Any, text: str | None = None, aliases: Any = None) -> "GraphExample":
        """Check a user's arguments and build the example. Without `text`, the triples are rendered as sentences.

        Raises:
            InputError: The question, the triples or the text is empty or malformed.
        """
        graph = RelationGraph(triples, aliases) if aliases else RelationGraph.of(triples)
        if not graph.triples:
            raise InputError("the graph has no triples")
        if text is not None and not (isinstance(text, str) and text.strip()):
            raise InputError("text should be the prose to read; leave it out to read the triples")
        question = check_question(question).strip()
        context = text or render_triples(graph.triples)
        return cls(question, graph, context.strip(), prose=bool(text))

    @cached_property
    def question_entities(self) -> list[EntityMention]:
        """The entities that the question names, longest first.

        A lower-case word, such as "will", counts as a capitalised entity only if the question names no other.
        """
        mentions = sorted(self.graph.mentions(self.question), key=lambda mention: mention.start - mention.end)
        certain = [
            mention
            for mention in mentions
            if mention.entity.islower() or not self.question[mention.start : mention.end].islower()
        ]
        return certain or mentions

    @cached_property
    def distances(self) -> dict[str, int]:
        """The number of hops from the question's entities to each entity that can be reached along the edges."""
        sources = {mention.entity for mention in self.question_entities}
        layers = nx.bfs_layers(self.graph.network, list(sources))
        return {entity: distance for distance, layer in enumerate(layers) for entity in layer}

    @property
    def reachable(self) -> list[Triple]:
        """The triples that can be reached from the question's entities."""
        return [triple for triple in self.graph.triples if triple.subject in self.distances]

    @property
    def hops(self) -> int | None:
        """The stated hop count, or else the fewest hops that lead to the answer."""
        distances = (self.distances[entity] for entity in self.graph.named(self.answer) if entity in self.distances)
        return self.stated_hops or min(distances, default=None)

    def is_right(self, answer: str) -> bool:
        """Return whether `answer` is the correct answer or an alias of it, apart from case, accents and punctuation."""
        if name_key(answer) == name_key(self.answer):
            return True
        return not set(self.graph.named(answer)).isdisjoint(self.graph.named(self.answer))

    def with_graph(self, triples: Sequence[Sequence[str]]) -> "GraphExample":
        """Return a copy with other edges. It keeps the text, the entities and the hop count."""
        graph = RelationGraph(triples)
        for entity in self.graph.network:
            graph.add_entity(entity, self.graph.aliases.get(entity, ()))
        return replace(self, graph=graph, stated_hops=self.hops)

    def __repr__(self) -> str:
        return f"<GraphExample {self.question!r} over {len(self.graph.triples):,} triples>"


def read_examples(source: Any, graph: Any = None) -> list[GraphExample]:
    """Read examples from a file, a DataFrame or rows.

    Args:
        source: It has the columns `question`, `triples` and `answer`, and optionally `text`, `aliases` and `hops`.
        graph: The graph for rows that have no triples of their own.

    Raises:
        InputError: A column is missing, or a row is malformed. The message names the row.
    """
    if isinstance(source, Sequence) and source and all(isinstance(item, GraphExample) for item in source):
        return list(source)
    required = ["question", "answer"]
    if graph is None:
        required.append("triples")
    table, records = read_records(source, _COLUMNS, required)
    default_graph = None if graph is None else RelationGraph.of(graph)
    examples = []
    for number, row in records:
        try:
            examples.append(_example_from_row(row, default_graph))
        except InputError as error:
            raise table.error(number, str(error)) from None
    return examples


def _example_from_row(row: Mapping[str, Any], default_graph: RelationGraph | None) -> GraphExample:
    triples = _parse_json_cell(row.get("triples"), "triples")
    if triples is None:
        triples = () if default_graph is None else default_graph
    aliases = _parse_json_cell(row.get("aliases"), "aliases")
    if not isinstance(aliases, Mapping):
        aliases = None
    example = GraphExample.of(text_of(row["question"]), triples, text_of(row.get("text")) or None, aliases)
    answer = text_of(row["answer"])
    if not answer:
        raise InputError("the answer is empty")
    hops = text_of(row.get("hops"))
    return replace(example, answer=answer, stated_hops=int(hops) if hops.isdecimal() else None)


def _parse_json_cell(cell: Any, column: str) -> Any:
    """Return the value of a cell. In CSV files and spreadsheets, lists and dicts are written as JSON."""
    if not isinstance(cell, str):
        return cell
    if not cell.strip():
        return None
    try:
        return json.loads(cell)
    except ValueError:
        raise InputError(f'{column} should be JSON, as in [["Ann", "employer", "Acme"]]') from None
