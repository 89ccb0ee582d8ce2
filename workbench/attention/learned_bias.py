"""The learned bias: what each token is in the graph, projected to each layer and head."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

from workbench.attention.backend import CUE, OWN
from workbench.attention.paths import MOST_HOPS, SIZE, PathScorer, parse_question
from workbench.attention.prompts import Prompt

# Columns. A name takes three: its first token, its other tokens, and the token after it.
_OPENING, _TEXT, _QUESTION, _SUBJECT, _OBJECT = 0, 1, 2, 3, 6
ROLES = 9  # those so far need no edge, and are all that a blind bias has
_START, _END, _LAST_HOP, _LAST_FACT, _ON_PATH, _DISTANCE = 9, 10, 13, 16, 17, 18
_RELATION = _DISTANCE + MOST_HOPS + 1
_LIKELIEST = 16
_RELATION_SCALE = 0.05  # 128 columns that all move at once would drown the few that matter most


class LearnedWeights(nn.Module):
    """With no scorer it is blind to the graph: it knows names from other words, and nothing of edges."""

    def __init__(self, layers: int, heads: int, scorer: PathScorer | None) -> None:
        super().__init__()
        self.scorer = scorer
        self.projection = nn.Parameter(torch.zeros(layers, heads, OWN - CUE, _RELATION + SIZE if scorer else ROLES))

    @torch.no_grad()
    def features(self, prompt: Prompt) -> Tensor:
        """[token, column]. They come from the question, the graph and the text."""
        marks = np.zeros((len(prompt.ids) + 1, self.projection.shape[-1]), np.float32)

        def mark(spans: Iterable[range], column: int, value: float = 1.0, name: bool = False) -> None:
            for span in spans:
                cuts = (span.start, span.start + 1, span.stop, span.stop + 1) if name else (span.start, span.stop)
                for offset, (start, end) in enumerate(pairwise(cuts)):
                    marks[start:end, column + offset] = np.maximum(marks[start:end, column + offset], value)

        for span, column in (
            (range(1), _OPENING),
            (prompt.tokens(*prompt.body), _TEXT),
            (prompt.tokens(*prompt.asked), _QUESTION),
        ):
            mark([span], column)
        for place in (place for places in prompt.places.values() for place in places):
            mark(place.subject, _SUBJECT, name=True)
            mark(place.object, _OBJECT, name=True)
        if self.scorer is None:
            return torch.from_numpy(marks[:-1])
        example, wording = prompt.example, parse_question(prompt.example)
        embeddings = dict(
            zip(wording.relations, self.scorer.embeddings(wording).numpy() * _RELATION_SCALE, strict=True)
        )
        mark((span for _, span in prompt.question_entities), _START)
        for triple, places in prompt.places.items():
            for span in (span for place in places for span in place.object):
                mark([span], _DISTANCE + min(MOST_HOPS, example.distances.get(triple.subject, MOST_HOPS)))
                marks[span.start : span.stop, _RELATION:] = embeddings[triple.relation]
        paths, odds = self.scorer(wording)
        best = odds.topk(min(_LIKELIEST, len(odds)))
        # Measured against the likeliest, and squared, so that a scorer that is unsure still gives a clear lead.
        for at, share in zip(best.indices.tolist(), ((best.values - best.values[:1]) * 2).exp().tolist(), strict=True):
            last = paths[at][-1]
            named = [span for entity, span in prompt.mentions if entity == last.end]
            stated = [
                span
                for place in prompt.places[last.triple]
                for span in (place.subject if last.backward else place.object)
            ]
            mark(named, _END, share, name=True)
            mark(stated or named, _LAST_HOP, share, name=True)
            mark((place.sentence for place in prompt.places[last.triple]), _LAST_FACT, share)
            mark((place.sentence for hop in paths[at] for place in prompt.places[hop.triple]), _ON_PATH, share)
        return torch.from_numpy(marks[:-1])

    def table(self, features: Tensor) -> Tensor:
        """[layer, example, head, group, token], from [example, token, column]."""
        projection = nn.functional.pad(self.projection.to(features.device), (0, 0, CUE, 0))
        return torch.einsum("lhgf,btf->lbhgt", projection, features)
