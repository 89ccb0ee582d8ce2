"""A model's attention on one prompt, before and after a bias. Weights are worked out for one head at a time."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from workbench.attention.backend import BiasTensors, Call
from workbench.attention.bias import Bias
from workbench.attention.prompts import Prompt
from workbench.attention.runner import BatchRun, Runner
from workbench.graph import Triple


class Pass(NamedTuple):
    """`said` is the greedy answer, and `probability` that of the answer that the map follows."""

    calls: list[tuple[Any, Call]]
    field: BiasTensors | None
    greedy_answer: str
    probability: float


class AttentionMap:
    """Queries and keys are the prompt's tokens. In cross-attention the queries are the answer's."""

    def __init__(self, runner: Runner, prompt: Prompt, bias: Bias, answer: str | None) -> None:
        self.runner, self.prompt, self.bias = runner, prompt, bias
        runner.field([prompt], bias)  # raises for what cannot be linked, before the model runs
        runner.forget()
        self._opening: list[tuple[Any, Call]] = []
        with torch.no_grad(), runner.steering(None, self._opening):
            BatchRun(runner, [prompt], None, reuse=True)
        said = self._said(bias)
        self.answer = answer or said or "?"
        self.before, self.after = self._pass(None, self._said(None)), self._pass(bias, said)

    def change(self, **settings: Any) -> None:
        """Run the model again under other settings of the bias."""
        bias = self.bias.changed(**settings)
        self.after, self.bias = self._pass(bias, self._said(bias)), bias

    def _said(self, bias: Bias | None) -> str:
        return self.runner.answers([self.prompt], bias, reuse=True)[0][0]

    @torch.no_grad()
    def _pass(self, bias: Bias | None, said: str) -> Pass:
        runner, calls = self.runner, list[tuple[Any, Call]]()
        field = runner.field([self.prompt], bias)
        run = BatchRun(runner, [self.prompt], field, reuse=True)
        with runner.steering(field, calls):
            odds = runner.log_probabilities(run, [runner.target(self.prompt, self.answer)])
        return Pass(self._opening * (calls[0][1].queries.start > 0) + calls, field, said, float(odds.exp()))

    def queries(self, layer: int) -> int:
        cross = self.runner.attention_layers[layer].kind == "cross"
        return len(self.runner.target(self.prompt, self.answer) if cross else self.prompt.ids)

    def answering(self, layer: int) -> range:
        """The queries that lead to the answer's first token. In an encoder, those of the question."""
        kind, length = self.runner.attention_layers[layer].kind, len(self.prompt.ids)
        return {"causal": range(length - 1, length), "cross": range(1)}.get(kind) or self.prompt.tokens(
            *self.prompt.asked
        )

    @torch.no_grad()
    def weights(self, layer: int, head: int | None = None, *, after: bool = True, rows: range | None = None) -> Tensor:
        """[query, key], or with no head [head, query, key]."""
        site, one, length = (
            self.runner.attention_layers[layer],
            self.after if after else self.before,
            len(self.prompt.ids),
        )
        wanted, heads, parts = (
            rows or range(self.queries(layer)),
            slice(None) if head is None else slice(head, head + 1),
            [],
        )
        for call in (call for module, call in one.calls if module is site.module):
            places = range(max(wanted.start, call.queries.start), min(wanted.stop, call.queries.stop))
            if not places:
                continue
            local = slice(places.start - call.queries.start, places.stop - call.queries.start)
            biased = one.field and (site.kind == "cross" or places.stop > one.field.start)
            bias = one.field.rows(layer, places, call.keys, site.kind == "cross") if one.field and biased else None
            added = call.added(local, len(call.keys), bias)[0]
            shared = torch.arange(site.heads, device=call.key.device)[heads] // (site.heads // call.key.shape[1])
            scores = call.query[0, heads, local].float() @ call.key[0, shared].float().mT * call.scaling
            found = (scores + (added[heads] if len(added) > 1 else added)).softmax(-1)[..., :length]
            parts.append(torch.nn.functional.pad(found, (0, length - found.shape[-1])))
        joined = torch.cat(parts, 1).cpu()
        return joined if head is None else joined[0]

    def focus(self, layer: int, head: int | None = None, *, after: bool = True) -> Tensor:
        """Where the answering position looks: [key], or [head, key]."""
        return self.weights(layer, head, after=after, rows=self.answering(layer)).mean(-2)

    def overview(self, *, after: bool = True) -> Tensor:
        """[layer, head]: how much of that falls on the answer's name in the text, or failing that on any name."""
        named = {*self.prompt.example.graph.named(self.answer)}
        own = [span for entity, span in self.prompt.mentions if entity in named]
        marks = self.membership([own or [span for _, span in self.prompt.mentions]])[0]
        return torch.stack([self.focus(layer, after=after) @ marks for layer in range(self.runner.shape[0])])

    def hop_attention(self, layer: int, head: int, *, after: bool = True) -> dict[Triple, float]:
        """How much of the answering position's attention each fact's sentence receives."""
        places = self.prompt.places
        shares = self.membership([[place.sentence for place in found] for found in places.values()]) @ self.focus(
            layer, head, after=after
        )
        return dict(zip(places, shares.tolist(), strict=True))

    def membership(self, groups: Sequence[Sequence[range]]) -> Tensor:
        """[group, token]: one where the token lies in one of the group's spans."""
        marks = torch.zeros(len(groups), len(self.prompt.ids)).numpy()
        for at, spans in enumerate(groups):
            for span in spans:
                marks[at, span.start : span.stop] = 1
        return torch.from_numpy(marks)

    def __repr__(self) -> str:
        return f"<AttentionMap: {self.answer!r} from {self.before.probability:.2f} to {self.after.probability:.2f}>"
