"""Biases, and the field that one makes for a batch of prompts."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Self
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from workbench.attention.backend import CUE, FIRST_TOKEN, LATER_TOKENS, OWN, BiasTensors
from workbench.attention.learned_bias import LearnedWeights
from workbench.attention.prompts import Prompt
from workbench.config.attention import BiasSettings
from workbench.config.base import validated
from workbench.errors import InputError
from workbench.text.sentences import occurrences


@dataclass(frozen=True, repr=False, init=False, eq=False)
class Bias:
    """`Bias("hop_decay", strength=2, layers=range(10, 20))`. A learned one comes from `AttentionLab.fit`.

    `model` is the model that the weights were fitted to, with its revision.
    """

    settings: BiasSettings
    weights: LearnedWeights | None
    model: str | None
    _features: WeakKeyDictionary[Prompt, Tensor] = field(default_factory=WeakKeyDictionary)

    def __init__(
        self, kind: str, *, weights: LearnedWeights | None = None, model: str | None = None, **settings: Any
    ) -> None:
        if (kind == "learned") != (weights is not None):
            raise InputError("a learned bias comes from lab.fit; the fixed ones are edge, hop_decay and span")
        if settings.get("spans") and kind != "span":
            raise InputError("spans is only for the kind span")
        listed = {name: list(value) if isinstance(value, range) else value for name, value in settings.items()}
        made = validated(BiasSettings, {"kind": kind, "strength": 1.0 if weights else 2.0, **listed})
        vars(self).update(settings=made, weights=weights, model=model, _features=WeakKeyDictionary())

    def changed(self, **settings: Any) -> Self:
        """The same bias with another strength, or on other layers and heads."""
        made = type(self)(**{**self.settings.model_dump(), **settings}, weights=self.weights, model=self.model)
        vars(made).update(_features=self._features)
        return made

    def gains(self, layers: int, heads: int) -> Tensor:
        """[layer, head]: the strength where the bias is on."""
        chosen, everywhere = self.settings, [(layer, head) for layer in range(layers) for head in range(heads)]
        pairs = [one for one in (*(chosen.heads or ()), *chosen.off) if isinstance(one, tuple)]
        named = [
            *pairs,
            *((0, one) for one in chosen.heads or () if isinstance(one, int)),
            *((one, 0) for one in chosen.layers or ()),
        ]
        if wrong := [pair for pair in named if pair[0] >= layers or pair[1] >= heads]:
            raise InputError(
                f"layer {wrong[0][0]}, head {wrong[0][1]} is not among the {layers} layers of {heads} heads"
            )
        on = [
            (chosen.layers is None or layer in chosen.layers)
            and (chosen.heads is None or head in chosen.heads or (layer, head) in chosen.heads)
            and (layer, head) not in chosen.off
            for layer, head in everywhere
        ]
        return torch.tensor(on).reshape(layers, heads) * chosen.strength

    def field(self, prompts: Sequence[Prompt], gains: Tensor, kind: str) -> BiasTensors:
        """For prompts that are padded on the left if `kind` is "causal", and otherwise on the right."""
        for prompt in prompts:
            if self.settings.kind != "span" and not (self.weights and self.weights.scorer is None):
                prompt.check_links()
        parts = [self._part(prompt, kind) for prompt in prompts]
        side = "left" if kind == "causal" else "right"
        width = max(keys.shape[1] for _, keys in parts)
        columns = [torch.nn.functional.pad(keys, (0, width - keys.shape[1])) for _, keys in parts]
        groups, keys = (
            torch.nn.utils.rnn.pad_sequence(list(tensors), batch_first=True, padding_side=side).to(gains.device)
            for tensors in ([groups for groups, _ in parts], columns)
        )
        table = self.weights.table(keys) if self.weights else keys.mT[None, :, None].contiguous()
        return BiasTensors(groups, table, gains)

    def _part(self, prompt: Prompt, kind: str) -> tuple[Tensor, Tensor]:
        """Each token's group, and [token, column]: a learned bias's features, or a fixed one's value for each group."""
        groups = torch.zeros(len(prompt.ids), dtype=torch.long)
        asked = prompt.tokens(*prompt.asked)
        groups[len(groups) - prompt.cue if kind == "causal" else asked.start :] = CUE
        groups[-1] = FIRST_TOKEN
        if self.weights:
            if prompt not in self._features:
                self._features[prompt] = self.weights.features(prompt)
            return groups, self._features[prompt]
        if self.settings.kind == "edge":
            return _edges(prompt, groups)
        keys = torch.zeros(len(groups), OWN)
        if self.settings.kind == "span":
            for span in _spans(prompt, self.settings.spans):
                keys[span.start : span.stop, CUE:] = 1
            return groups.clamp(min=CUE), keys
        for triple in sorted(prompt.example.reachable, key=lambda triple: -prompt.example.distances[triple.subject]):
            for sentence, _, _ in prompt.places[triple]:
                keys[sentence.start : sentence.stop, CUE:] = (
                    self.settings.decay ** prompt.example.distances[triple.subject]
                )
        groups[asked.start : -1] = CUE
        return groups, keys

    def __repr__(self) -> str:
        return f"<Bias {self.settings.kind} at strength {self.settings.strength:g}>"


def _spans(prompt: Prompt, texts: Sequence[str]) -> list[range]:
    spans = [] if texts else [prompt.tokens(*prompt.asked)]
    for text in texts:
        if not (found := list(occurrences(text, prompt.text, prompt.body[0], prompt.asked[1]))):
            raise InputError(f"the span “{text:.60}” is not in the prompt")
        spans += [prompt.tokens(*span) for span in found]
    return spans


def _edges(prompt: Prompt, groups: Tensor) -> tuple[Tensor, Tensor]:
    """A name attends to the names of its neighbours. The answer attends to those of the question's entities."""
    named, network = (
        [*prompt.mentions, *prompt.question_entities],
        prompt.example.graph.network.to_undirected(as_view=True),
    )
    numbers = {entity: at for at, entity in enumerate(dict.fromkeys(entity for entity, _ in named), OWN)}
    keys, starts = torch.zeros(len(groups), OWN + len(numbers)), {entity for entity, _ in prompt.question_entities}
    for entity, span in named:
        groups[span.start : span.stop] = numbers[entity]
        near = [numbers[other] for other in network[entity] if other in numbers]
        keys[
            span.start : span.stop, near + [CUE, FIRST_TOKEN, LATER_TOKENS] * bool(starts & network[entity].keys())
        ] = 1
    return groups, keys
