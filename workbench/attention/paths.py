"""Relating a question to the graph's relations: how likely each path from the question's entity is the one asked for.

Read outward from its entity, a question names its hops in order, on the left ("the capital of the country of X") and
on the right ("X's employer's country"). So each hop may claim one phrase on each side, further out than the last hop's.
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

SIZE = 128
MOST_HOPS = 5
_WIDTH = 384  # of the embedders
_BEAM, _STARTS, _PHRASE, _WORDS = 64, 4, 5, 40
# A hop that no word asks for must never come free, even if no training graph offers such a detour.
_LEAST_COST, _HABIT = 3.0, 2.5


class Hop(NamedTuple):
    triple: Triple
    backward: bool

    @property
    def end(self) -> str:
        return self.triple.subject if self.backward else self.triple.object


Path = tuple[Hop, ...]


@cache
def _embedders() -> Embedders:
    return Embedders(EmbedderSettings())


@lru_cache(maxsize=65_536)
def _vector(text: str, language: Language) -> Tensor:
    return torch.from_numpy(_embedders().read_as(language, [text])[0].astype(np.float32))


def _vectors(texts: Sequence[str], language: Language) -> Tensor:
    return torch.stack([_vector(text, language) for text in texts]) if texts else torch.zeros(0, _WIDTH)


def _spaced(relation: str) -> str:
    return re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", relation).lower()


class _Side(NamedTuple):
    """The phrases on one side of the entity. `first` and `last` count content words outward from it."""

    vectors: Tensor
    shared: Tensor  # [phrase, relation]: the share of their stems that they have in common
    first: Tensor
    last: Tensor
    words: int


def _side(text: str, outward: int, relations: list[str], language: Language) -> _Side:
    if has_chinese(text):
        import rjieba

        spans = [(start, end) for _, start, end in rjieba.tokenize(text)]
    else:
        spans = [found.span() for found in re.finditer(r"\w+", text)]
    content = [span for span in spans if search_terms(text[slice(*span)])]
    content = content[::outward][:_WORDS]
    ranges = [
        (first, last) for first in range(len(content)) for last in range(first, min(len(content), first + _PHRASE))
    ]
    phrases = [text[min(content[a] + content[b]) : max(content[a] + content[b])].lower() for a, b in ranges]
    stems = [set(search_terms(name)) for name in relations]
    # A phrase of more than two words is worth a look only if it is part of a relation's name.
    kept = [
        (phrase, span, own)
        for phrase, span in zip(phrases, ranges, strict=True)
        if (own := set(search_terms(phrase))) is not None
        and (span[1] - span[0] < 2 or any(own <= other for other in stems))
    ]
    shared = [[len(own & other) / max(1, len(own | other)) for other in stems] for _, _, own in kept]
    first, last = torch.tensor([span for _, span, _ in kept], dtype=torch.long).reshape(-1, 2).T
    vectors = _vectors([phrase for phrase, _, _ in kept], language)
    return _Side(vectors, torch.tensor(shared).reshape(len(kept), len(relations)), first, last, len(content))


def _joined(inner: _Side, outer: _Side) -> _Side:
    """In "the wife of X's son", the son comes first. A reading of both sides in that order breaks the tie."""
    parts = zip(inner[:4], (*outer[:2], outer.first + inner.words, outer.last + inner.words), strict=True)
    vectors, shared, first, last = map(torch.cat, parts)
    return _Side(vectors, shared, first, last, inner.words + outer.words)


class Wording(NamedTuple):
    """All that the scorer needs of an example. It holds neither the answer nor any path."""

    language: Language
    relations: list[str]
    names: Tensor
    question_entities: list[tuple[str, int, list[_Side], set[str]]]
    hops: dict[str, list[Hop]]


@lru_cache(maxsize=2)
def _ways_of(graph: RelationGraph, _size: int) -> tuple[dict[str, list[Hop]], list[str]]:
    """The hops from each entity, and the relations. A graph only grows, so its size tells when it has changed."""
    hops: dict[str, list[Hop]] = {}
    for triple in graph.triples:
        hops.setdefault(triple.subject, []).append(Hop(triple, False))
        hops.setdefault(triple.object, []).append(Hop(triple, True))
    return hops, sorted({triple.relation for triple in graph.triples})


def parse_question(example: GraphExample) -> Wording:
    question, (hops, relations) = example.question, _ways_of(example.graph, len(example.graph.triples))
    spaced, named = list(map(_spaced, relations)), example.question_entities[:_STARTS]
    language = language_of(
        " ".join([question[: named[0].start], question[named[0].end :], *relations] if named else relations)
    )
    starts = []
    for entity, start, end in named:
        sides = [_side(question[:start], -1, spaced, language), _side(question[end:], 1, spaced, language)]
        # In "Who reports to Ann?" the relation's own words lead up to the entity, which is therefore its object.
        lead = " ".join(_spaced(question[:start]).split())
        inward = {
            name
            for name, words in zip(relations, spaced, strict=True)
            if re.search(rf"(?<!\bthe)(?<!\bof) {re.escape(words)}$", lead)
        }
        possessive = re.match(r"""["”]?['’]s?\s""", question[end:])
        starts.append((entity, end - start, sides + [_joined(*sides[::-1])] * bool(possessive), inward))
    return Wording(language, relations, _vectors(spaced, language), starts, hops)


class PathScorer(nn.Module):
    """Untrained, it goes by the likeness of phrases to relations' names. Training adds what words mean here."""

    def __init__(self, relations: Sequence[str] = (), language: Language = "english") -> None:
        super().__init__()
        self.relations, self.language = {name: at for at, name in enumerate(relations, 1)}, language
        self.from_name = nn.Parameter(torch.randn(_WIDTH, SIZE, generator=torch.Generator().manual_seed(0)) / SIZE**0.5)
        self.own = nn.Parameter(torch.zeros(len(relations) + 1, SIZE))  # row 0 is for relations that are new
        self.from_phrase = nn.Parameter(torch.zeros(_WIDTH, SIZE))
        self.follows = nn.Parameter(torch.zeros(SIZE, SIZE))  # how readily one relation leads on to another
        # A phrase's gain: likeness, shared stems, offset, and the power of its length.
        self.gain = nn.Parameter(torch.tensor([14.0, 2.0, -4.5, 0.8]))
        # A path's costs: each hop, each backward hop; and what a longer name for its start is worth.
        self.costs = nn.Parameter(torch.tensor([3.5, 3.5, 1.0]))

    def embeddings(self, wording: Wording) -> Tensor:
        """[relation, 128]. What was learned belongs to one embedder, so in another language there is nothing."""
        rows = torch.tensor([self.relations.get(name, 0) for name in wording.relations])
        learned = wording.names @ self.from_name + self.own[rows] * (rows > 0)[:, None]
        return learned * (wording.language == self.language)

    def _steps(self, side: _Side, wording: Wording, embeddings: Tensor) -> Tensor:
        """[relation, i, j]: the gain of the best phrase among the content words i to j - 1, or of none."""
        likeness = side.vectors @ wording.names.T + (side.vectors @ self.from_phrase) @ embeddings.T
        gains = nn.functional.softplus(self.gain[0] * likeness + self.gain[1] * side.shared + self.gain[2])
        gains = gains * (side.last - side.first + 1.0)[:, None] ** self.gain[3].clamp(min=0.7)
        size = side.words + 1
        exact = torch.zeros(size, size, len(wording.relations)).index_put((side.first, side.last + 1), gains)
        inside = exact.cummax(1).values.flip(0).cummax(0).values.flip(0).permute(2, 0, 1)
        return inside - 1e4 * torch.ones(size, size).tril(-1)

    def forward(self, wording: Wording) -> tuple[list[Path], Tensor]:
        """Paths of one to five hops, and their log-probabilities. Only the best ones of each length are extended."""
        embeddings, number = self.embeddings(wording), {name: at for at, name in enumerate(wording.relations)}
        onward = torch.cat([(embeddings @ self.follows @ embeddings.T).tanh() * _HABIT, torch.zeros(1, len(number))])
        found, scores = list[Path](), list[Tensor]()
        for entity, letters, sides, inward in wording.question_entities:
            steps = [self._steps(side, wording, embeddings) for side in sides]
            paths: list[Path] = [()]
            latest = torch.tensor([-1])
            reached, spent = (
                [torch.zeros(1, side.words + 1) for side in sides],
                -self.costs[2:].clamp(min=0) * np.log(letters),
            )
            for _ in range(MOST_HOPS):
                longer = [
                    (at, hop)
                    for at, path in enumerate(paths)
                    for hop in wording.hops.get(path[-1].end if path else entity, ())
                    if all(hop.triple != earlier.triple for earlier in path)
                ]
                if not longer:
                    break
                parents, kinds, backward = torch.tensor(
                    [
                        (
                            at,
                            number[hop.triple.relation],
                            hop.backward != (not paths[at] and hop.triple.relation in inward),
                        )
                        for at, hop in longer
                    ]
                ).T
                reached = [
                    (so_far[parents, :, None] + step[kinds]).amax(1)
                    for so_far, step in zip(reached, steps, strict=True)
                ]
                spent = (
                    spent[parents]
                    + self.costs[0].clamp(min=_LEAST_COST)
                    + self.costs[1].clamp(min=_LEAST_COST) * backward
                )
                spent = spent - onward[latest[parents], kinds]
                score = -spent + sum(share * so_far[:, -1] for share, so_far in zip((1, 1, 0.6), reached, strict=False))
                best = score.topk(min(_BEAM, len(score))).indices
                paths = [(*paths[longer[at][0]], longer[at][1]) for at in best.tolist()]
                reached, spent = [so_far[best] for so_far in reached], spent[best]
                found, latest = found + paths, kinds[best]
                scores.append(score[best])
        return found, torch.cat(scores).log_softmax(0) if scores else torch.zeros(0)


@torch.no_grad()
def relevant(example: GraphExample, scorer: PathScorer | None, most: int) -> list[Triple]:
    """For a graph that is too large for a prompt: the facts on its likeliest paths, in the graph's order."""
    if len(example.graph.triples) <= most:
        return example.graph.triples
    paths, odds = (scorer or PathScorer())(parse_question(example))
    ranked = dict.fromkeys(hop.triple for at in odds.argsort(descending=True).tolist() for hop in paths[at])
    chosen = set(list(ranked)[:most])
    return [triple for triple in example.graph.triples if triple in chosen]
