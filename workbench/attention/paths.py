"""Scoring graph paths: how likely each path from the question's entity is the one that the question asks for.

Read outward from its entity, a question names its hops in order. It does so on the left ("the capital of the country
of X") and on the right ("X's employer's country"). Each hop may therefore be aligned with one phrase on each side,
further out than the phrase of the hop before. A beam search finds the paths with the best alignments.
"""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from workbench.attention.examples import GraphExample
from workbench.config.models import EmbedderSettings
from workbench.graph import RelationGraph, Triple
from workbench.models.embedder import Embedders
from workbench.text.normalize import Language, has_chinese, language_of
from workbench.text.sentences import search_terms

RELATION_DIMENSIONS = 128
MAX_HOPS = 5
_EMBEDDER_DIMENSIONS = 384
_BEAM_WIDTH = 64
_MAX_START_ENTITIES = 4
_MAX_PHRASE_WORDS = 5
_MAX_WORDS_PER_SIDE = 40
# A hop that no word asks for must never be free, even if no training graph offers such a detour.
_MIN_HOP_COST = 3.0
_MAX_TRANSITION_BONUS = 2.5
_SIDE_WEIGHTS = (1, 1, 0.6)  # These are for the left side, the right side, and both sides in a row.
_IMPOSSIBLE = 1e4


class PathStep(NamedTuple):
    """One hop of a path. A backward hop goes from the triple's object to its subject."""

    triple: Triple
    backward: bool

    @property
    def end(self) -> str:
        """The entity that the hop leads to."""
        return self.triple.subject if self.backward else self.triple.object


GraphPath = tuple[PathStep, ...]


class _SidePhrases(NamedTuple):
    """The phrases on one side of the question's entity. Content words are numbered outward from the entity."""

    vectors: Tensor  # [phrase, dimension]
    stem_overlap: Tensor  # [phrase, relation]: the Jaccard similarity of their stems.
    first_word: Tensor  # [phrase]
    last_word: Tensor  # [phrase]
    word_count: int


class _StartEntity(NamedTuple):
    """An entity in the question, at which paths may start.

    `reversed_relations` are those of which it is the object, such as "reports to" in "Who reports to Ann?".
    """

    entity: str
    name_length: int
    sides: list[_SidePhrases]
    reversed_relations: set[str]


class ParsedQuestion(NamedTuple):
    """All that the scorer needs of an example. It holds neither the answer nor a gold path.

    Attributes:
        language: Which embedder made the vectors.
        relations: The graph's relations.
        relation_vectors: The embeddings of their names.
        start_entities: The entities that the question names, each with the phrases around it.
        adjacency: The hops that leave each entity of the graph.
    """

    language: Language
    relations: list[str]
    relation_vectors: Tensor
    start_entities: list[_StartEntity]
    adjacency: dict[str, list[PathStep]]


def parse_question(example: GraphExample) -> ParsedQuestion:
    """Split the question into phrases around each entity that it names, and embed them and the relations."""
    question = example.question
    adjacency, relations = _adjacency_and_relations(example.graph, len(example.graph.triples))
    relation_names = [_split_identifier(relation) for relation in relations]
    mentions = example.question_entities[:_MAX_START_ENTITIES]
    # The script of the entity's name says nothing about the language of the question.
    around_entity = [question[: mentions[0].start], question[mentions[0].end :]] if mentions else []
    language = language_of(" ".join([*around_entity, *relations]))

    start_entities = []
    for entity, start, end in mentions:
        left = _side_phrases(question[:start], relation_names, language, is_left=True)
        right = _side_phrases(question[end:], relation_names, language, is_left=False)
        sides = [left, right]
        if re.match(r"""["”]?['’]s?\s""", question[end:]):
            # In "the wife of X's son", the son comes first. Reading both sides in that order breaks the tie.
            sides.append(_concatenate(right, left))
        words_before = " ".join(_split_identifier(question[:start]).split())
        reversed_relations = {
            relation
            for relation, name in zip(relations, relation_names, strict=True)
            if re.search(rf"(?<!\bthe)(?<!\bof) {re.escape(name)}$", words_before)
        }
        start_entities.append(_StartEntity(entity, end - start, sides, reversed_relations))
    return ParsedQuestion(language, relations, _embed_all(relation_names, language), start_entities, adjacency)


@lru_cache(maxsize=2)
def _adjacency_and_relations(graph: RelationGraph, _size: int) -> tuple[dict[str, list[PathStep]], list[str]]:
    """Return the hops from each entity, and the relations. A graph only grows, so its size shows any change."""
    adjacency: dict[str, list[PathStep]] = {}
    for triple in graph.triples:
        adjacency.setdefault(triple.subject, []).append(PathStep(triple, backward=False))
        adjacency.setdefault(triple.object, []).append(PathStep(triple, backward=True))
    return adjacency, sorted({triple.relation for triple in graph.triples})


def _split_identifier(name: str) -> str:
    """Turn `home_city` or `homeCity` into "home city"."""
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name).lower()


def _content_words(text: str) -> list[tuple[int, int]]:
    """Return the character spans of the words that are not stop words."""
    if has_chinese(text):
        import rjieba

        spans = [(start, end) for _, start, end in rjieba.tokenize(text)]
    else:
        spans = [match.span() for match in re.finditer(r"\w+", text)]
    return [(start, end) for start, end in spans if search_terms(text[start:end])]


def _side_phrases(text: str, relation_names: list[str], language: Language, *, is_left: bool) -> _SidePhrases:
    words = _content_words(text)
    if is_left:
        words.reverse()
    del words[_MAX_WORDS_PER_SIDE:]
    relation_stems = [set(search_terms(name)) for name in relation_names]
    phrases = []
    word_ranges = []
    overlaps = []
    for first in range(len(words)):
        for last in range(first, min(len(words), first + _MAX_PHRASE_WORDS)):
            offsets = (*words[first], *words[last])
            phrase = text[min(offsets) : max(offsets)].lower()
            stems = set(search_terms(phrase))
            # A phrase of more than two words is worth embedding only if it is part of a relation's name.
            if last - first < 2 or any(stems <= other for other in relation_stems):
                phrases.append(phrase)
                word_ranges.append((first, last))
                overlaps.append([len(stems & other) / max(1, len(stems | other)) for other in relation_stems])
    first_word, last_word = torch.tensor(word_ranges, dtype=torch.long).reshape(-1, 2).T
    stem_overlap = torch.tensor(overlaps).reshape(len(phrases), len(relation_names))
    return _SidePhrases(_embed_all(phrases, language), stem_overlap, first_word, last_word, len(words))


def _concatenate(inner: _SidePhrases, outer: _SidePhrases) -> _SidePhrases:
    """Return one side in which the words of `outer` follow those of `inner`."""
    return _SidePhrases(
        vectors=torch.cat([inner.vectors, outer.vectors]),
        stem_overlap=torch.cat([inner.stem_overlap, outer.stem_overlap]),
        first_word=torch.cat([inner.first_word, outer.first_word + inner.word_count]),
        last_word=torch.cat([inner.last_word, outer.last_word + inner.word_count]),
        word_count=inner.word_count + outer.word_count,
    )


@cache
def _embedders() -> Embedders:
    return Embedders(EmbedderSettings())


@lru_cache(maxsize=65_536)
def _embed(text: str, language: Language) -> Tensor:
    return torch.from_numpy(_embedders().read_as(language, [text])[0].astype(np.float32))


def _embed_all(texts: Sequence[str], language: Language) -> Tensor:
    if not texts:
        return torch.zeros(0, _EMBEDDER_DIMENSIONS)
    return torch.stack([_embed(text, language) for text in texts])


class PathScorer(nn.Module):
    """Gives each path from a question's entity a probability.

    Untrained, it relies on the similarity of phrases to the names of relations. Training adds what words mean in
    the user's data. The names of the parameters are the keys of saved weights, so they must not change.

    Args:
        relations: The relations seen in training.
        language: The embedder that it is trained on.
    """

    def __init__(self, relations: Sequence[str] = (), language: Language = "english") -> None:
        super().__init__()
        self.relations = {name: row for row, name in enumerate(relations, 1)}
        self.language = language
        # Projects the embedding of a relation's name to the relation's embedding.
        noise = torch.randn(_EMBEDDER_DIMENSIONS, RELATION_DIMENSIONS, generator=torch.Generator().manual_seed(0))
        self.from_name = nn.Parameter(noise / RELATION_DIMENSIONS**0.5)
        # Corrects the embedding of each relation seen in training. Row 0 stands for all new relations.
        self.own = nn.Parameter(torch.zeros(len(relations) + 1, RELATION_DIMENSIONS))
        # Projects the embedding of a phrase into the space of relations.
        self.from_phrase = nn.Parameter(torch.zeros(_EMBEDDER_DIMENSIONS, RELATION_DIMENSIONS))
        # Scores how readily one relation is followed by another.
        self.follows = nn.Parameter(torch.zeros(RELATION_DIMENSIONS, RELATION_DIMENSIONS))
        # Scores a phrase: the weights of similarity and stem overlap, an offset, and the exponent of its length.
        self.gain = nn.Parameter(torch.tensor([14.0, 2.0, -4.5, 0.8]))
        # Scores a path: the cost of a hop, the further cost of a backward hop, and the worth of a longer start name.
        self.costs = nn.Parameter(torch.tensor([3.5, 3.5, 1.0]))

    def embeddings(self, question: ParsedQuestion) -> Tensor:
        """Return the relations' embeddings as [relation, dimension].

        What was learned belongs to one embedder, so they are zero for a question in another language.
        """
        rows = torch.tensor([self.relations.get(name, 0) for name in question.relations])
        is_known = (rows > 0)[:, None]
        embeddings = question.relation_vectors @ self.from_name + self.own[rows] * is_known
        return embeddings * (question.language == self.language)

    def forward(self, question: ParsedQuestion) -> tuple[list[GraphPath], Tensor]:
        """Return the best paths of each length from one to `MAX_HOPS`, and their log-probabilities."""
        embeddings = self.embeddings(question)
        transitions = (embeddings @ self.follows @ embeddings.T).tanh() * _MAX_TRANSITION_BONUS
        # The last row is for a path's first hop, which follows no relation.
        transitions = torch.cat([transitions, torch.zeros(1, len(question.relations))])
        paths: list[GraphPath] = []
        scores: list[Tensor] = []
        for start in question.start_entities:
            for beam, beam_scores in self._beam_search(question, start, embeddings, transitions):
                paths += beam
                scores.append(beam_scores)
        if not scores:
            return paths, torch.zeros(0)
        return paths, torch.cat(scores).log_softmax(0)

    def _beam_search(
        self, question: ParsedQuestion, start: _StartEntity, embeddings: Tensor, transitions: Tensor
    ) -> list[tuple[list[GraphPath], Tensor]]:
        """Return for each path length the best paths from one entity, and their scores."""
        relation_ids = {name: index for index, name in enumerate(question.relations)}
        phrase_scores = [self._phrase_scores(side, question, embeddings) for side in start.sides]
        beam: list[GraphPath] = [()]
        last_relations = torch.tensor([-1])
        costs = -self.costs[2:].clamp(min=0) * np.log(start.name_length)
        # For each side, [path, n] is the score of the path's best alignment with the n innermost words.
        alignments = [torch.zeros(1, side.word_count + 1) for side in start.sides]
        beams = []
        for _ in range(MAX_HOPS):
            extensions = _extensions(beam, start.entity, question.adjacency)
            if not extensions:
                break
            rows = []
            for parent, step in extensions:
                expects_backward = not beam[parent] and step.triple.relation in start.reversed_relations
                rows.append((parent, relation_ids[step.triple.relation], step.backward != expects_backward))
            parents, relations, against_question = torch.tensor(rows).T

            alignments = [
                (alignment[parents, :, None] + side_scores[relations]).amax(1)
                for alignment, side_scores in zip(alignments, phrase_scores, strict=True)
            ]
            hop_cost = self.costs[0].clamp(min=_MIN_HOP_COST)
            backward_cost = self.costs[1].clamp(min=_MIN_HOP_COST)
            costs = costs[parents] + hop_cost + backward_cost * against_question
            costs = costs - transitions[last_relations[parents], relations]
            weighted = (weight * alignment[:, -1] for weight, alignment in zip(_SIDE_WEIGHTS, alignments, strict=False))
            scores = -costs + sum(weighted)

            best = scores.topk(min(_BEAM_WIDTH, len(scores))).indices
            kept = [extensions[index] for index in best.tolist()]
            beam = [(*beam[parent], step) for parent, step in kept]
            alignments = [alignment[best] for alignment in alignments]
            costs = costs[best]
            last_relations = relations[best]
            beams.append((beam, scores[best]))
        return beams

    def _phrase_scores(self, side: _SidePhrases, question: ParsedQuestion, embeddings: Tensor) -> Tensor:
        """Return [relation, i, j]: the score of the best phrase among the content words i to j - 1, or 0 for none."""
        similarity = side.vectors @ question.relation_vectors.T + (side.vectors @ self.from_phrase) @ embeddings.T
        scores = nn.functional.softplus(self.gain[0] * similarity + self.gain[1] * side.stem_overlap + self.gain[2])
        lengths = side.last_word - side.first_word + 1.0
        scores = scores * lengths[:, None] ** self.gain[3].clamp(min=0.7)
        size = side.word_count + 1
        exact = torch.zeros(size, size, len(question.relations))
        exact = exact.index_put((side.first_word, side.last_word + 1), scores)
        # Take the maximum over all earlier ends, and then over all later starts.
        ending_by = exact.cummax(1).values
        within = ending_by.flip(0).cummax(0).values.flip(0)
        return within.permute(2, 0, 1) - _IMPOSSIBLE * torch.ones(size, size).tril(-1)


def _extensions(beam: list[GraphPath], start: str, adjacency: dict[str, list[PathStep]]) -> list[tuple[int, PathStep]]:
    """Return each way to add a hop to a path, as the path's index and the hop. No path uses a triple twice."""
    extensions = []
    for index, path in enumerate(beam):
        used = {step.triple for step in path}
        end = path[-1].end if path else start
        extensions += [(index, step) for step in adjacency.get(end, ()) if step.triple not in used]
    return extensions


@torch.no_grad()
def relevant_triples(example: GraphExample, scorer: PathScorer | None, limit: int) -> list[Triple]:
    """Return up to `limit` triples from the likeliest paths, in the graph's order, so that they fit a prompt."""
    if len(example.graph.triples) <= limit:
        return example.graph.triples
    paths, log_probabilities = (scorer or PathScorer())(parse_question(example))
    best_first = log_probabilities.argsort(descending=True).tolist()
    ranked = dict.fromkeys(step.triple for index in best_first for step in paths[index])
    chosen = set(list(ranked)[:limit])
    return [triple for triple in example.graph.triples if triple in chosen]
