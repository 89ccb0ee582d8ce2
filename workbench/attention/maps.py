"""A model's attention weights on one prompt, before and after a bias. They are computed on demand, to save memory."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from workbench.attention.backend import AttentionCall, BiasTensors, RecordedCalls
from workbench.attention.bias import Bias
from workbench.attention.prompts import LinkedPrompt
from workbench.attention.runner import BatchRun, Runner
from workbench.graph import Triple


class RecordedPass(NamedTuple):
    """One run of the model, with or without the bias.

    Attributes:
        calls: The inputs of its attention calls.
        bias: The bias that was applied, if any.
        greedy_answer: What the model answers.
        probability: The probability of `AttentionMap.answer`.
    """

    calls: RecordedCalls
    bias: BiasTensors | None
    greedy_answer: str
    probability: float


class AttentionMap:
    """What `AttentionLab.look` returns.

    Queries and keys are the prompt's tokens. In cross-attention, the queries are the answer's tokens. Each method
    takes `after=False` for the attention without the bias.

    Attributes:
        answer: The answer whose probability is followed.
        before: The run without the bias.
        after: The run with the bias.
    """

    def __init__(self, runner: Runner, prompt: LinkedPrompt, bias: Bias, answer: str | None) -> None:
        self.runner = runner
        self.prompt = prompt
        self.bias = bias
        runner.bias_tensors([prompt], bias)  # If the prompt cannot be linked, this raises before the model runs.
        # Later runs take the prefix from the cache, so its attention calls are recorded now, while the cache is filled.
        runner.clear_prefix_cache()
        self._prefix_calls: RecordedCalls = []
        with torch.no_grad(), runner.applying(None, self._prefix_calls):
            BatchRun(runner, [prompt], None, use_prefix_cache=True)
        biased_answer = self._greedy_answer(bias)
        self.answer = answer or biased_answer or "?"
        self.before = self._record(None, self._greedy_answer(None))
        self.after = self._record(bias, biased_answer)

    def change(self, **settings: Any) -> None:
        """Run the model again with other settings of the bias, as `Bias.changed` takes them."""
        bias = self.bias.changed(**settings)
        self.after = self._record(bias, self._greedy_answer(bias))
        self.bias = bias

    def _greedy_answer(self, bias: Bias | None) -> str:
        return self.runner.answers([self.prompt], bias, use_prefix_cache=True)[0].text

    @torch.no_grad()
    def _record(self, bias: Bias | None, greedy_answer: str) -> RecordedPass:
        calls: RecordedCalls = []
        tensors = self.runner.bias_tensors([self.prompt], bias)
        log_probability = self.runner.log_probabilities([self.prompt], [self.answer], tensors, calls)
        _, first_call = calls[0]
        if first_call.queries.start > 0:  # The prefix came from the cache.
            calls = self._prefix_calls + calls
        return RecordedPass(calls, tensors, greedy_answer, float(log_probability.exp()))

    def queries(self, layer: int) -> int:
        """Return the number of queries in a layer."""
        if self.runner.attention_layers[layer].kind == "cross":
            return len(self.runner.answer_tokens(self.prompt, self.answer))
        return len(self.prompt.ids)

    def _answer_queries(self, layer: int) -> range:
        """Return the queries that predict the answer's first token. In an encoder, they are those of the question."""
        kind = self.runner.attention_layers[layer].kind
        if kind == "causal":
            return range(len(self.prompt.ids) - 1, len(self.prompt.ids))
        if kind == "cross":
            return range(1)
        return self.prompt.question_tokens

    @torch.no_grad()
    def weights(self, layer: int, head: int | None = None, *, after: bool = True, rows: range | None = None) -> Tensor:
        """Return the attention weights of a layer.

        Args:
            layer: The layer's number.
            head: The head's number, or None for all heads.
            after: Whether the bias is applied.
            rows: The queries to compute, by default all.

        Returns:
            A [query, key] tensor for one head, or a [head, query, key] tensor for all.
        """
        recorded = self.after if after else self.before
        wanted = rows or range(self.queries(layer))
        heads = slice(None) if head is None else slice(head, head + 1)
        blocks = []
        for module, call in recorded.calls:
            if module is not self.runner.attention_layers[layer].module:
                continue
            queries = range(max(wanted.start, call.queries.start), min(wanted.stop, call.queries.stop))
            if queries:
                blocks.append(self._call_weights(call, recorded.bias, layer, heads, queries))
        weights = torch.cat(blocks, 1).cpu()
        return weights if head is None else weights[0]

    def _call_weights(
        self, call: AttentionCall, bias: BiasTensors | None, layer: int, heads: slice, queries: range
    ) -> Tensor:
        """Return the [head, query, key] weights of one recorded call, for the keys of the prompt."""
        attention_layer = self.runner.attention_layers[layer]
        is_cross = attention_layer.kind == "cross"
        bias_rows = None
        if bias is not None and (is_cross or queries.stop > bias.first_query):
            bias_rows = bias.rows(layer, queries, call.keys, is_cross)
        rows = slice(queries.start - call.queries.start, queries.stop - call.queries.start)
        mask = call.additive_mask(rows, len(call.keys), bias_rows)[0]
        if len(mask) > 1:
            mask = mask[heads]
        # In grouped-query attention, several query heads share one key head.
        group_size = attention_layer.heads // call.key.shape[1]
        key_heads = torch.arange(attention_layer.heads, device=call.key.device)[heads] // group_size
        scores = call.query[0, heads, rows].float() @ call.key[0, key_heads].float().mT * call.scaling
        length = len(self.prompt.ids)
        weights = (scores + mask).softmax(-1)[..., :length]
        return torch.nn.functional.pad(weights, (0, length - weights.shape[-1]))

    def focus(self, layer: int, head: int | None = None, *, after: bool = True) -> Tensor:
        """Return the attention of the position that predicts the answer: [key] for one head, or else [head, key]."""
        return self.weights(layer, head, after=after, rows=self._answer_queries(layer)).mean(-2)

    def overview(self, *, after: bool = True) -> Tensor:
        """Return [layer, head]: the share of `focus` that falls on the answer's name in the text.

        If the text does not name the answer, the names of all entities count.
        """
        answer_entities = set(self.prompt.example.graph.named(self.answer))
        spans = [span for entity, span in self.prompt.mentions if entity in answer_entities]
        if not spans:
            spans = [span for _, span in self.prompt.mentions]
        is_name = self.membership([spans])[0]
        return torch.stack([self.focus(layer, after=after) @ is_name for layer in range(self.runner.shape[0])])

    def hop_attention(self, layer: int, head: int, *, after: bool = True) -> dict[Triple, float]:
        """Return for each triple the share of one head's `focus` that falls on the sentences that state it."""
        fact_locations = self.prompt.fact_locations
        sentences = [[location.sentence for location in locations] for locations in fact_locations.values()]
        shares = self.membership(sentences) @ self.focus(layer, head, after=after)
        return dict(zip(fact_locations, shares.tolist(), strict=True))

    def membership(self, groups: Sequence[Sequence[range]]) -> Tensor:
        """Return [group, token], which is one where the token lies in a span of the group, and zero elsewhere."""
        is_member = np.zeros((len(groups), len(self.prompt.ids)), np.float32)
        for index, spans in enumerate(groups):
            for span in spans:
                is_member[index, span.start : span.stop] = 1
        return torch.from_numpy(is_member)

    def __repr__(self) -> str:
        return f"<AttentionMap: {self.answer!r} from {self.before.probability:.2f} to {self.after.probability:.2f}>"
