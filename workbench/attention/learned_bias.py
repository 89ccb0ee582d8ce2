"""The learned bias: features that say what each token is in the graph, projected to each layer and head."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor, nn

from workbench.attention.backend import CUE, STANDARD_GROUPS
from workbench.attention.paths import MAX_HOPS, RELATION_DIMENSIONS, ParsedQuestion, PathScorer, parse_question
from workbench.attention.prompts import LinkedPrompt

# The columns of the features. Saved weights depend on these numbers.
# A name takes three columns: its first token, its other tokens, and the token after it.
_FIRST_TOKEN = 0
_CONTEXT = 1
_QUESTION = 2
_SUBJECT_NAME = 3
_OBJECT_NAME = 6
_BLIND_COLUMNS = 9  # The columns above need no edges, and a blind bias has only those.
_QUESTION_ENTITY = 9
_PATH_END_NAME = 10  # Any mention of the entity at which a likely path ends.
_LAST_HOP_NAME = 13  # The mention of that entity in the path's last fact.
_LAST_FACT = 16
_ON_PATH = 17
_DISTANCE = 18  # One column for each distance from 0 to MAX_HOPS.
_RELATION = _DISTANCE + MAX_HOPS + 1
_ALL_COLUMNS = _RELATION + RELATION_DIMENSIONS

_MAX_PATHS = 16
_RELATION_SCALE = 0.05  # At full scale, the many columns of the relation would outweigh the few that matter most.


class _FeatureMatrix:
    """The [token, column] features of one prompt while they are filled in. Where marks overlap, the largest wins."""

    def __init__(self, tokens: int, columns: int) -> None:
        self.values = np.zeros((tokens, columns), np.float32)

    def mark(self, spans: Iterable[range], column: int, value: float = 1.0) -> None:
        """Mark the tokens of the spans in one column."""
        for span in spans:
            self._raise_to(span.start, span.stop, column, value)

    def mark_names(self, spans: Iterable[range], column: int, value: float = 1.0) -> None:
        """Mark names in the three columns that start at `column`."""
        for span in spans:
            self._raise_to(span.start, span.start + 1, column, value)
            self._raise_to(span.start + 1, span.stop, column + 1, value)
            self._raise_to(span.stop, span.stop + 1, column + 2, value)

    def _raise_to(self, start: int, stop: int, column: int, value: float) -> None:
        self.values[start:stop, column] = np.maximum(self.values[start:stop, column], value)


class LearnedWeights(nn.Module):
    """The parameters of a learned bias: a path scorer, and a projection from token features to attention scores.

    Without a scorer the bias is blind. It can tell names from other words, but knows nothing of the edges.
    """

    def __init__(self, layers: int, heads: int, scorer: PathScorer | None) -> None:
        super().__init__()
        self.scorer = scorer
        columns = _ALL_COLUMNS if scorer else _BLIND_COLUMNS
        biased_groups = STANDARD_GROUPS - CUE
        self.projection = nn.Parameter(torch.zeros(layers, heads, biased_groups, columns))

    @torch.no_grad()
    def features(self, prompt: LinkedPrompt) -> Tensor:
        """Return the [token, column] features. They come from the question, the graph and the text, not the answer."""
        features = _FeatureMatrix(len(prompt.ids), self.projection.shape[-1])
        _mark_roles(features, prompt)
        if self.scorer is not None:
            question = parse_question(prompt.example)
            _mark_edges(features, prompt, question, self.scorer)
            _mark_paths(features, prompt, question, self.scorer)
        return torch.from_numpy(features.values)

    def table(self, features: Tensor) -> Tensor:
        """Project [example, token, column] features to a [layer, example, head, group, token] bias table."""
        # The padding adds a row of zeros for the group of unbiased queries.
        projection = nn.functional.pad(self.projection.to(features.device), (0, 0, CUE, 0))
        return torch.einsum("lhgf,btf->lbhgt", projection, features)


def _mark_roles(features: _FeatureMatrix, prompt: LinkedPrompt) -> None:
    """Mark the parts of the prompt, and the names of subjects and objects."""
    features.mark([range(1)], _FIRST_TOKEN)
    features.mark([prompt.context_tokens], _CONTEXT)
    features.mark([prompt.question_tokens], _QUESTION)
    for locations in prompt.fact_locations.values():
        for location in locations:
            features.mark_names(location.subject, _SUBJECT_NAME)
            features.mark_names(location.object, _OBJECT_NAME)


def _mark_edges(features: _FeatureMatrix, prompt: LinkedPrompt, question: ParsedQuestion, scorer: PathScorer) -> None:
    """Mark the question's entities, and give each fact's object its hop distance and its relation's embedding."""
    embeddings = dict(zip(question.relations, scorer.embeddings(question).numpy() * _RELATION_SCALE, strict=True))
    features.mark((span for _, span in prompt.question_entities), _QUESTION_ENTITY)
    for triple, locations in prompt.fact_locations.items():
        distance = min(MAX_HOPS, prompt.example.distances.get(triple.subject, MAX_HOPS))
        for location in locations:
            features.mark(location.object, _DISTANCE + distance)
            for span in location.object:
                features.values[span.start : span.stop, _RELATION:] = embeddings[triple.relation]


def _mark_paths(features: _FeatureMatrix, prompt: LinkedPrompt, question: ParsedQuestion, scorer: PathScorer) -> None:
    """Mark the facts on the likeliest paths, and the entities at which those paths end."""
    paths, log_probabilities = scorer(question)
    best = log_probabilities.topk(min(_MAX_PATHS, len(log_probabilities)))
    # A path's weight is its probability relative to the best, squared. An unsure scorer then still gives a clear lead.
    weights = ((best.values - best.values[:1]) * 2).exp()
    for index, weight in zip(best.indices.tolist(), weights.tolist(), strict=True):
        last_step = paths[index][-1]
        all_names = [span for entity, span in prompt.mentions if entity == last_step.end]
        names_in_last_fact = []
        for location in prompt.fact_locations[last_step.triple]:
            names_in_last_fact += location.subject if last_step.backward else location.object
            features.mark([location.sentence], _LAST_FACT, weight)
        features.mark_names(all_names, _PATH_END_NAME, weight)
        features.mark_names(names_in_last_fact or all_names, _LAST_HOP_NAME, weight)
        for step in paths[index]:
            features.mark((location.sentence for location in prompt.fact_locations[step.triple]), _ON_PATH, weight)
