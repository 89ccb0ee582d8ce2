"""An attention map as the plain values that its widget draws. Only one head, at the size of the picture, is sent."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from workbench.attention.maps import AttentionMap
from workbench.graph import Triple

_CELLS = 256  # on a side of the picture
_ENTITIES, _EDGES = 40, 60


class Choice(NamedTuple):
    """`mode` is before, after or difference, and `view` tokens or entities. `zoom` is [query, key, size], in tokens."""

    layer: int
    head: int
    mode: str = "after"
    view: str = "tokens"
    zoom: list[int] | None = None


class Frames:
    def __init__(self, looked: AttentionMap) -> None:
        self._map, prompt = looked, looked.prompt
        example, self._words = prompt.example, prompt.words()
        far = len(example.graph.network)
        nearest = sorted(example.graph.triples, key=lambda triple: example.distances.get(triple.subject, far))
        self._edges: list[Triple] = nearest[:_EDGES]
        spans: dict[str, list[range]] = {}
        for entity, span in sorted(
            [*prompt.mentions, *prompt.question_entities], key=lambda one: example.distances.get(one[0], far)
        ):
            spans.setdefault(entity, []).append(span)
        self._entities = list(spans)[:_ENTITIES]
        self._named = looked.membership([spans[entity] for entity in self._entities])
        self._owner = torch.tensor([at for at, (_, span) in enumerate(self._words) for _ in span])
        self.refresh()

    def refresh(self) -> None:
        """After the model has run again."""
        self._overviews = [self._map.overview(after=after) for after in (False, True)]

    def best_head(self) -> Choice:
        """The one whose attention on the answer rose most."""
        return Choice(*divmod(int((self._overviews[1] - self._overviews[0]).argmax()), self._map.runner.shape[1]))

    def scene(self) -> dict[str, Any]:
        """What does not depend on the head. A node's column is its distance from the question's entity."""
        looked, example = self._map, self._map.prompt.example
        columns = {
            entity: at
            for entity in (end for triple in self._edges for end in triple[::2])
            if (at := example.distances.get(entity)) is not None
        }
        unlinked = looked.prompt.unlinked.triples
        return {
            "question": example.question,
            "answer": looked.answer,
            "words": [word for word, _ in self._words],
            "owner": self._owner.tolist(),
            "entities": self._entities,
            "kinds": [site.kind for site in looked.runner.attention_layers],
            "heads": looked.runner.shape[1],
            "nodes": [
                [entity, column, entity in example.graph.named(looked.answer)] for entity, column in columns.items()
            ],
            "edges": [list(triple) for triple in self._edges],
            "hidden": len(example.graph.triples) - sum(triple.subject in columns for triple in self._edges),
            "unlinked": [" · ".join(triple) for triple in unlinked[:5]] + ["…"] * (len(unlinked) > 5),
        }

    def frame(self, choice: Choice) -> dict[str, Any]:
        looked, (layer, head, mode, view, zoom) = self._map, choice
        sides = {"before": [False], "after": [True], "difference": [False, True]}[mode]

        def chosen(values: list[Tensor]) -> Tensor:
            return values[1] - values[0] if len(values) > 1 else values[0]

        height, width = looked.queries(layer), len(looked.prompt.ids)
        top, left, size = zoom if zoom and view == "tokens" else (0, 0, width)
        top, left = (max(0, min(at, most - size)) for at, most in ((top, height), (left, width)))
        rows = range(top, min(height, top + size))
        weights = chosen([looked.weights(layer, head, after=after, rows=rows) for after in sides])
        focus = chosen([looked.focus(layer, head, after=after) for after in sides])
        if view == "entities":
            among = self._named @ weights / self._named.sum(1, keepdim=True) if height == width else weights[:0]
            picture, step = torch.cat([focus[None], among]) @ self._named.T, 1
        else:
            picture, step = _pooled(weights[:, left : left + size])
        hops = [looked.hop_attention(layer, head, after=after) for after in sides]
        # The first token is where heads rest, and would outshine everything.
        scale = (
            float((picture[:, 1:] if view == "tokens" and not left else picture).abs().max())
            if picture.shape[1] > 1
            else 1.0
        )
        return {
            **choice._asdict(),
            "window": [top, left, len(rows), min(size, width - left), step],
            "shape": list(picture.shape),
            "scale": scale,
            "picture": (picture.sign() * (picture.abs() / (scale or 1)).clamp(max=1).sqrt() * 127)
            .round()
            .to(torch.int8)
            .numpy()
            .tobytes(),
            "focus": _rounded(torch.zeros(len(self._words)).index_add(0, self._owner, focus)),
            "overview": _rounded(chosen([self._overviews[after] for after in sides])),
            "hops": _rounded(chosen([torch.tensor([shares[triple] for triple in self._edges]) for shares in hops])),
            "gains": (looked.bias.changed(strength=1).gains(*looked.runner.shape) > 0).tolist(),
            "strength": looked.bias.settings.strength,
            "passes": [[one.greedy_answer, one.probability] for one in (looked.before, looked.after)],
        }


def _rounded(values: Tensor) -> Any:
    return values.double().round(decimals=4).tolist()


def _pooled(weights: Tensor) -> tuple[Tensor, int]:
    """Each cell shows the strongest of its tokens, so that a single bright one is not averaged away."""
    step = -(-weights.shape[1] // _CELLS)
    kernel = (step if len(weights) > _CELLS or len(weights) == weights.shape[1] else 1), step
    high, low = (torch.nn.functional.max_pool2d(sign * weights[None], kernel, ceil_mode=True)[0] for sign in (1, -1))
    return torch.where(high >= low, high, -low), step
