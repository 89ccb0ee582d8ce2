"""`Bias`: the settings of an attention bias, and the tensors that it gives for a batch of prompts."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from workbench.attention.backend import CUE, FIRST_TOKEN, LATER_TOKENS, STANDARD_GROUPS, AttentionKind, BiasTensors
from workbench.attention.learned_bias import LearnedWeights
from workbench.attention.prompts import LinkedPrompt
from workbench.config.attention import BiasSettings
from workbench.config.base import validated
from workbench.errors import InputError
from workbench.text.sentences import occurrences


@dataclass(frozen=True, repr=False, init=False, eq=False)
class Bias:
    """An attention bias, such as `Bias("hop_decay", strength=2, layers=range(10, 20))`. It is immutable.

    Args:
        kind: "edge", "hop_decay" or "span". A "learned" bias comes from `AttentionLab.fit`.
        weights: The weights of a learned bias.
        model: The version of the model that the weights were fitted to.
        **settings: `strength` multiplies the bias. `layers` and `heads` say where it is on, and `off` lists
            (layer, head) pairs where it is not. `decay` is for "hop_decay", and `spans` is for "span".

    Raises:
        InputError: The kind or a setting is unknown or has a bad value.
    """

    settings: BiasSettings
    weights: LearnedWeights | None
    model: str | None
    _feature_cache: WeakKeyDictionary[LinkedPrompt, Tensor]

    def __init__(
        self, kind: str, *, weights: LearnedWeights | None = None, model: str | None = None, **settings: Any
    ) -> None:
        if (kind == "learned") != (weights is not None):
            raise InputError("a learned bias comes from lab.fit; the fixed ones are edge, hop_decay and span")
        if settings.get("spans") and kind != "span":
            raise InputError("spans is only for the kind span")
        values = {"kind": kind, "strength": 1.0 if weights else 2.0}
        for name, value in settings.items():
            values[name] = list(value) if isinstance(value, range) else value
        # The dataclass is frozen, so its attributes cannot be assigned in the usual way.
        vars(self).update(
            settings=validated(BiasSettings, values), weights=weights, model=model, _feature_cache=WeakKeyDictionary()
        )

    def changed(self, **settings: Any) -> Self:
        """Return a copy with other settings, such as `strength=4` or `layers=[20, 21]`.

        Raises:
            InputError: A setting is unknown or has a bad value.
        """
        merged = self.settings.model_dump() | settings
        copy = type(self)(**merged, weights=self.weights, model=self.model)
        vars(copy).update(_feature_cache=self._feature_cache)  # Features do not depend on the settings.
        return copy

    def gains(self, layers: int, heads: int) -> Tensor:
        """Return a [layer, head] tensor that holds the strength where the bias is on, and zero elsewhere.

        Raises:
            InputError: The settings name a layer or a head that the model does not have.
        """
        self._check_heads_exist(layers, heads)
        is_on = [self._is_on(layer, head) for layer, head in itertools.product(range(layers), range(heads))]
        return torch.tensor(is_on).reshape(layers, heads) * self.settings.strength

    def _check_heads_exist(self, layers: int, heads: int) -> None:
        pairs = [head if isinstance(head, tuple) else (0, head) for head in self.settings.heads or ()]
        pairs += self.settings.off
        pairs += [(layer, 0) for layer in self.settings.layers or ()]
        for layer, head in pairs:
            if layer >= layers or head >= heads:
                raise InputError(f"layer {layer}, head {head} is not among the {layers} layers of {heads} heads")

    def _is_on(self, layer: int, head: int) -> bool:
        settings = self.settings
        if settings.layers is not None and layer not in settings.layers:
            return False
        if (layer, head) in settings.off:
            return False
        return settings.heads is None or head in settings.heads or (layer, head) in settings.heads

    def tensors(self, prompts: Sequence[LinkedPrompt], gains: Tensor, kind: AttentionKind) -> BiasTensors:
        """Build the bias for a batch. It is padded on the left for a causal model, and otherwise on the right.

        Raises:
            InputError: The bias needs an entity or a span that a prompt does not contain.
        """
        is_blind = self.weights is not None and self.weights.scorer is None
        if self.settings.kind != "span" and not is_blind:
            for prompt in prompts:
                prompt.check_links()
        all_groups, all_columns = zip(*(self._groups_and_columns(prompt, kind) for prompt in prompts), strict=True)
        width = max(columns.shape[1] for columns in all_columns)
        widened = [torch.nn.functional.pad(columns, (0, width - columns.shape[1])) for columns in all_columns]
        side = "left" if kind == "causal" else "right"
        groups = pad_sequence(list(all_groups), batch_first=True, padding_side=side).to(gains.device)
        columns = pad_sequence(widened, batch_first=True, padding_side=side).to(gains.device)
        # A fixed bias has one table for all layers and heads.
        table = self.weights.table(columns) if self.weights else columns.mT[None, :, None].contiguous()
        return BiasTensors(groups, table, gains)

    def _groups_and_columns(self, prompt: LinkedPrompt, kind: AttentionKind) -> tuple[Tensor, Tensor]:
        """Return the group of each token as a query, and a [token, column] tensor that describes it as a key.

        The columns of a learned bias are features. Those of a fixed bias are its values for each group.
        """
        groups = torch.zeros(len(prompt.ids), dtype=torch.long)
        cue_start = len(groups) - prompt.cue_length if kind == "causal" else prompt.question_tokens.start
        groups[cue_start:] = CUE
        groups[-1] = FIRST_TOKEN
        if self.weights:
            if prompt not in self._feature_cache:
                self._feature_cache[prompt] = self.weights.features(prompt)
            return groups, self._feature_cache[prompt]
        if self.settings.kind == "edge":
            return _edge_bias(prompt, groups)
        if self.settings.kind == "span":
            return _span_bias(prompt, groups, self.settings.spans)
        return _hop_decay_bias(prompt, groups, self.settings.decay)

    def __repr__(self) -> str:
        return f"<Bias {self.settings.kind} at strength {self.settings.strength:g}>"


def _span_bias(prompt: LinkedPrompt, groups: Tensor, texts: Sequence[str]) -> tuple[Tensor, Tensor]:
    """Make every token attend to the `texts`, or to the question if there are none."""
    spans = [] if texts else [prompt.question_tokens]
    for text in texts:
        found = list(occurrences(text, prompt.text, prompt.context_span[0], prompt.question_span[1]))
        if not found:
            raise InputError(f"the span “{text:.60}” is not in the prompt")
        spans += [prompt.tokens(start, end) for start, end in found]
    values = torch.zeros(len(groups), STANDARD_GROUPS)
    for span in spans:
        values[span.start : span.stop, CUE:] = 1
    return groups.clamp(min=CUE), values


def _hop_decay_bias(prompt: LinkedPrompt, groups: Tensor, decay: float) -> tuple[Tensor, Tensor]:
    """Make the question and the answer attend to each fact, less with each hop from the question's entities."""
    distances = prompt.example.distances
    values = torch.zeros(len(groups), STANDARD_GROUPS)
    # The farthest facts come first, so that a sentence with several facts keeps the value of the nearest.
    for triple in sorted(prompt.example.reachable, key=lambda triple: -distances[triple.subject]):
        for sentence, _, _ in prompt.fact_locations[triple]:
            values[sentence.start : sentence.stop, CUE:] = decay ** distances[triple.subject]
    groups[prompt.question_tokens.start : -1] = CUE
    return groups, values


def _edge_bias(prompt: LinkedPrompt, groups: Tensor) -> tuple[Tensor, Tensor]:
    """Make each name attend to its neighbours' names, and the answer to the neighbours of the question's entities."""
    mentions = [*prompt.mentions, *prompt.question_entities]
    network = prompt.example.graph.network.to_undirected(as_view=True)
    entities = dict.fromkeys(entity for entity, _ in mentions)
    entity_groups = {entity: group for group, entity in enumerate(entities, STANDARD_GROUPS)}
    question_entities = {entity for entity, _ in prompt.question_entities}
    values = torch.zeros(len(groups), STANDARD_GROUPS + len(entity_groups))
    for entity, span in mentions:
        groups[span.start : span.stop] = entity_groups[entity]
        neighbours = network[entity]
        attending_groups = [entity_groups[neighbour] for neighbour in neighbours if neighbour in entity_groups]
        if question_entities & neighbours.keys():
            attending_groups += [CUE, FIRST_TOKEN, LATER_TOKENS]
        values[span.start : span.stop, attending_groups] = 1
    return groups, values
