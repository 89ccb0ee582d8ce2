"""Converts an attention map to the values that its widget draws. Only one head is sent, at the picture's size."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from workbench.attention.maps import AttentionMap
from workbench.graph import Triple

_MAX_PICTURE_SIDE = 256
_MAX_ENTITIES = 40
_MAX_EDGES = 60
_MAX_UNLINKED = 5
# For each mode, the model runs that it needs. False is the run without the bias, and True the run with it.
_RUNS_OF_MODE = {"before": [False], "after": [True], "difference": [False, True]}


class HeadSelection(NamedTuple):
    """What the user has chosen to see.

    Attributes:
        mode: "before" (without the bias), "after" (with it) or "difference".
        view: "tokens" or "entities".
        zoom: The first query token, the first key token and the size of a square window, or None for all tokens.
    """

    layer: int
    head: int
    mode: str = "after"
    view: str = "tokens"
    zoom: list[int] | None = None


class FrameBuilder:
    """Builds the widget's `scene`, which is the same for all heads, and its `frame`, which shows one head."""

    def __init__(self, attention_map: AttentionMap) -> None:
        self._map = attention_map
        prompt = attention_map.prompt
        example = prompt.example
        unreachable = len(example.graph.network)

        def distance(entity: str) -> int:
            return example.distances.get(entity, unreachable)

        nearest_first = sorted(example.graph.triples, key=lambda triple: distance(triple.subject))
        self._edges: list[Triple] = nearest_first[:_MAX_EDGES]
        mentions = sorted([*prompt.mentions, *prompt.question_entities], key=lambda mention: distance(mention[0]))
        spans: dict[str, list[range]] = {}
        for entity, span in mentions:
            spans.setdefault(entity, []).append(span)
        self._entities = list(spans)[:_MAX_ENTITIES]
        self._entity_tokens = attention_map.membership([spans[entity] for entity in self._entities])
        self._words = prompt.words()
        self._word_of_token = torch.tensor([index for index, (_, span) in enumerate(self._words) for _ in span])
        self.refresh()

    def refresh(self) -> None:
        """Recompute the overview of all heads. Call this after the model has run again."""
        self._overviews = {after: self._map.overview(after=after) for after in (False, True)}

    def best_head(self) -> HeadSelection:
        """Return the head whose attention on the answer the bias raised most."""
        increase = self._overviews[True] - self._overviews[False]
        _, heads = self._map.runner.shape
        layer, head = divmod(int(increase.argmax()), heads)
        return HeadSelection(layer, head)

    def scene(self) -> dict[str, Any]:
        """Return the values that do not depend on the head. A node's column is its distance from the question."""
        example = self._map.prompt.example
        columns = {}
        for triple in self._edges:
            for entity in (triple.subject, triple.object):
                if entity in example.distances:
                    columns[entity] = example.distances[entity]
        answer_entities = example.graph.named(self._map.answer)
        drawn_edges = sum(triple.subject in columns for triple in self._edges)
        unlinked = self._map.prompt.unlinked.triples
        unlinked_labels = [" · ".join(triple) for triple in unlinked[:_MAX_UNLINKED]]
        if len(unlinked) > _MAX_UNLINKED:
            unlinked_labels.append("…")
        return {
            "question": example.question,
            "answer": self._map.answer,
            "words": [word for word, _ in self._words],
            "wordOfToken": self._word_of_token.tolist(),
            "entities": self._entities,
            "kinds": [layer.kind for layer in self._map.runner.attention_layers],
            "heads": self._map.runner.shape[1],
            "nodes": [[entity, column, entity in answer_entities] for entity, column in columns.items()],
            "edges": [list(triple) for triple in self._edges],
            "hidden": len(example.graph.triples) - drawn_edges,
            "unlinked": unlinked_labels,
        }

    def frame(self, selection: HeadSelection) -> dict[str, Any]:
        """Return the values that show one head."""
        attention = self._map
        layer, head, mode, view, zoom = selection
        runs = _RUNS_OF_MODE[mode]
        height = attention.queries(layer)
        width = len(attention.prompt.ids)
        top, left, size = zoom if zoom and view == "tokens" else (0, 0, width)
        top = max(0, min(top, height - size))
        left = max(0, min(left, width - size))
        rows = range(top, min(height, top + size))
        weights = _value_or_difference([attention.weights(layer, head, after=after, rows=rows) for after in runs])
        focus = _value_or_difference([attention.focus(layer, head, after=after) for after in runs])
        if view == "entities":
            picture = self._entity_picture(weights, focus, is_self_attention=height == width)
            tokens_per_cell = 1
        else:
            picture, tokens_per_cell = _downsample(weights[:, left : left + size])
        scale = _colour_scale(picture, has_first_token=view == "tokens" and left == 0)
        focus_by_word = torch.zeros(len(self._words)).index_add(0, self._word_of_token, focus)
        edge_attention = [self._edge_attention(layer, head, after) for after in runs]
        return {
            **selection._asdict(),
            "window": [top, left, len(rows), min(size, width - left), tokens_per_cell],
            "shape": list(picture.shape),
            "scale": scale,
            "picture": _encode(picture, scale),
            "focus": _rounded(focus_by_word),
            "overview": _rounded(_value_or_difference([self._overviews[after] for after in runs])),
            "hops": _rounded(_value_or_difference(edge_attention)),
            "gains": (attention.bias.changed(strength=1).gains(*attention.runner.shape) > 0).tolist(),
            "strength": attention.bias.settings.strength,
            "passes": [[run.greedy_answer, run.probability] for run in (attention.before, attention.after)],
        }

    def _edge_attention(self, layer: int, head: int, after: bool) -> Tensor:
        shares = self._map.hop_attention(layer, head, after=after)
        return torch.tensor([shares[triple] for triple in self._edges])

    def _entity_picture(self, weights: Tensor, focus: Tensor, is_self_attention: bool) -> Tensor:
        """Return the attention on each entity: from the answer position and, in self-attention, from each entity."""
        rows = [focus[None]]
        if is_self_attention:
            rows.append(self._entity_tokens @ weights / self._entity_tokens.sum(1, keepdim=True))
        return torch.cat(rows) @ self._entity_tokens.T


def _value_or_difference(values: list[Tensor]) -> Tensor:
    """Return the value of a single run, or the second run's minus the first's."""
    return values[1] - values[0] if len(values) > 1 else values[0]


def _colour_scale(picture: Tensor, has_first_token: bool) -> float:
    """Return the value that gets full colour. The first token is an attention sink, and would hide all others."""
    if picture.shape[1] <= 1:
        return 1.0
    compared = picture[:, 1:] if has_first_token else picture
    return float(compared.abs().max())


def _encode(picture: Tensor, scale: float) -> bytes:
    """Return one signed byte for each cell. The square root keeps weak attention visible."""
    magnitude = (picture.abs() / (scale or 1)).clamp(max=1).sqrt()
    return (picture.sign() * magnitude * 127).round().to(torch.int8).numpy().tobytes()


def _rounded(values: Tensor) -> Any:
    return values.double().round(decimals=4).tolist()


def _downsample(weights: Tensor) -> tuple[Tensor, int]:
    """Return a matrix that fits the picture, and the tokens per cell.

    Each cell holds its strongest value, so that a single strong token is not averaged away.
    """
    rows, columns = weights.shape
    step = math.ceil(columns / _MAX_PICTURE_SIDE)
    row_step = step if rows > _MAX_PICTURE_SIDE or rows == columns else 1
    highest = torch.nn.functional.max_pool2d(weights[None], (row_step, step), ceil_mode=True)[0]
    lowest = -torch.nn.functional.max_pool2d(-weights[None], (row_step, step), ceil_mode=True)[0]
    return torch.where(highest >= -lowest, highest, lowest), step
