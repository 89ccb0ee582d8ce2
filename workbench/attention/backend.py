"""Adding a bias to attention scores, through the attention interface of transformers. No model class is patched."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from workbench.errors import ModelError, first_line

AttentionKind = Literal["causal", "encoder", "cross"]

# Each query belongs to a group, which selects its row of the bias table.
UNBIASED = 0
CUE = 1  # The tokens that lead into the answer, such as "The answer".
FIRST_TOKEN = 2  # The query that predicts the first token of the answer.
LATER_TOKENS = 3  # The queries that predict the rest of the answer.
STANDARD_GROUPS = 4  # A bias may add further groups, numbered from here.

_IMPLEMENTATION = "workbench"
_SDPA = AttentionInterface()["sdpa"]
_QUERY_BLOCK = 256
# The trial input that finds the attention layers. The lengths differ, so that encoder and decoder can be told apart.
_TRIAL_PROMPT_TOKENS = 3
_TRIAL_DECODER_TOKENS = 2

_active_state: ContextVar["_BiasState | None"] = ContextVar("attention_bias", default=None)
_model_locks: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()


class AttentionLayer(NamedTuple):
    """An attention module whose keys are the prompt's tokens. The lab numbers them in the order in which they run.

    Attributes:
        module: The torch module.
        kind: Causal self-attention, an encoder's self-attention, or a decoder's cross-attention.
        heads: The number of query heads.
        device: Where the module runs.
        token_bytes: The size of one token in the module's KV cache.
    """

    module: Any
    kind: AttentionKind
    heads: int
    device: torch.device
    token_bytes: int


@dataclass(frozen=True)
class BiasTensors:
    """The bias for one batch, in factored form.

    The value added to a score is `gains[layer, head] * table[layer, example, head, groups[example, query], key]`.
    The table's layer and head axes may have length one. Keys beyond the prompt get no bias.
    """

    groups: Tensor
    table: Tensor
    gains: Tensor

    @cached_property
    def first_query(self) -> int:
        """The position of the first biased query of the prompt."""
        biased = self.groups.any(0).nonzero()
        return int(biased[0]) if len(biased) else self.groups.shape[1]

    @cached_property
    def active_layers(self) -> list[bool]:
        """For each layer, whether the bias has to be applied there."""
        return [self.gains.requires_grad or any(row) for row in self.gains.tolist()]

    @cached_property
    def _layer_gains(self) -> list[Tensor]:
        """The gains of each layer. Where all heads have the same gain, the head axis has length one to save memory."""
        layer_gains = []
        for row, values in zip(self.gains, self.gains.tolist(), strict=True):
            is_uniform = len(set(values)) == 1 and not self.gains.requires_grad
            gains = row[:1] if is_uniform else row
            layer_gains.append(gains[:, None, None])
        return layer_gains

    @cached_property
    def _layer_tables(self) -> tuple[Tensor, ...]:
        """The table of each layer. A single table is shared by all layers."""
        repeats = len(self.gains) // len(self.table)
        return self.table.unbind() * repeats

    def rows(self, layer: int, queries: range, keys: range, cross: bool) -> Tensor:
        """Return the dense bias for some queries and keys, as [example, head or one, query, key].

        Positions count from the start of the prompt. In cross-attention, queries count from the start of the answer.
        """
        table = self._layer_tables[layer]
        first_later_query = 1 if cross else self.groups.shape[1]
        if queries.start >= first_later_query:
            rows = table[:, :, LATER_TOKENS : LATER_TOKENS + 1]
        else:
            if cross:
                groups = torch.full_like(self.groups[:, :1], FIRST_TOKEN)
            else:
                groups = self.groups[:, queries.start : queries.stop]
            groups = torch.nn.functional.pad(groups, (0, len(queries) - groups.shape[1]), value=LATER_TOKENS)
            selected = []
            for example_table, example_groups in zip(table, groups, strict=True):
                selected.append(example_table[:, :, : keys.stop].index_select(1, example_groups))
            rows = torch.stack(selected)
        rows = rows[..., keys.start : keys.stop] * self._layer_gains[layer]
        missing_keys = len(keys) - rows.shape[-1]
        return torch.nn.functional.pad(rows, (0, missing_keys)) if missing_keys > 0 else rows


class AttentionCall(NamedTuple):
    """The inputs of one call of an attention module. Its weights can be computed from them later, head by head.

    `position_bias` is the model's own bias, such as T5's relative positions. `queries` and `keys` are token positions.
    """

    query: Tensor
    key: Tensor
    mask: Tensor | None
    position_bias: Tensor | None
    scaling: float
    causal: bool
    queries: range
    keys: range

    def additive_mask(self, rows: slice, width: int, bias: Tensor | None) -> Tensor:
        """Return the sum of `bias`, the position bias and the mask, for the queries `rows` and `width` keys."""
        query = self.query
        # Under a `device_map`, each layer may run on another device.
        total = query.new_zeros(1, 1, 1, width) if bias is None else bias.to(query.device, query.dtype)
        if self.position_bias is not None:
            total = total + self.position_bias[:, :, rows, :width]
        hidden = torch.finfo(query.dtype).min
        if self.mask is not None:
            mask_rows = rows if self.mask.shape[2] > 1 else slice(None)
            mask = self.mask[:, :, mask_rows, :width]
            return total + mask if mask.is_floating_point() else torch.where(mask, total, hidden)
        positions = self.queries[rows]
        if self.causal and len(positions) > 1:
            all_keys = torch.ones(len(positions), width, dtype=torch.bool, device=query.device)
            return torch.where(all_keys.tril(positions.start - self.keys.start), total, hidden)
        return total


# Each entry is an attention module and one call of it.
RecordedCalls = list[tuple[Any, AttentionCall]]


@dataclass
class _BiasState:
    """What the attention function needs inside one `attention_bias` block."""

    layers: dict[Any, tuple[int, AttentionLayer]]
    bias: BiasTensors | None
    calls: RecordedCalls | None
    cached_tokens: int = 0  # The tokens in the KV cache before this forward pass.
    new_tokens: int = 0  # The tokens in this forward pass.

    def before_forward(self, _model: Any, _args: Any, kwargs: dict[str, Any]) -> None:
        """Note at which position a forward pass starts."""
        if _active_state.get() is not self:
            return
        cache = kwargs.get("cache", kwargs.get("past_key_values"))
        if getattr(cache, "is_compileable", False):
            raise ModelError("a bias cannot be used with a static cache: leave cache_implementation unset")
        self.cached_tokens = 0 if cache is None else int(cache.get_seq_length())
        self.new_tokens = 0

    def positions(self, kind: AttentionKind, query_count: int, key_count: int) -> tuple[range, range]:
        """Return the token positions of one call's queries and keys."""
        if kind == "encoder":
            end = query_count
        else:
            # Layers that reuse earlier keys, as in Gemma 4, may get only the last queries of the pass.
            self.new_tokens = max(self.new_tokens, query_count)
            end = self.cached_tokens + self.new_tokens
        # A sliding-window cache drops the oldest keys.
        keys = range(end - key_count, end) if kind == "causal" else range(key_count)
        return range(end - query_count, end), keys


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any) -> Any:
    """Compute attention with the active bias. Transformers calls this in place of its SDPA function."""
    state = _active_state.get()
    if state is None:  # Another thread is using the same model.
        return _SDPA(module, query, key, value, mask, **options)
    for feature in ("softcap", "s_aux"):
        if options.get(feature) is not None:
            raise ModelError(f"its attention uses {feature}, which fused attention cannot combine with a bias")

    index, layer = state.layers.get(module, (0, None))
    kind = layer.kind if layer else "causal"
    queries, keys = state.positions(kind, query.shape[2], key.shape[2])
    scaling = options.get("scaling") or query.shape[-1] ** -0.5
    causal = getattr(module, "is_causal", True) if options.get("is_causal") is None else options["is_causal"]
    call = AttentionCall(query, key, mask, options.get("position_bias"), scaling, causal, queries, keys)
    if state.calls is not None:
        state.calls.append((module, call))
    if layer is None or state.bias is None or not state.bias.active_layers[index]:
        return _SDPA(module, query, key, value, mask, **options)
    return _attend_in_blocks(layer, index, call, value, state.bias), None


def _attend_in_blocks(
    layer: AttentionLayer, index: int, call: AttentionCall, value: Tensor, bias: BiasTensors
) -> Tensor:
    """Compute biased attention a block of queries at a time, so that no [head, token, token] tensor is built."""

    def visible_keys(rows: slice) -> int:
        return call.queries[rows].stop - call.keys.start if call.causal else len(call.keys)

    def attend(rows: slice, width: int, mask: Tensor | None, is_causal: bool) -> Tensor:
        query = _with_gradient_if_needed(call.query[:, :, rows], mask)
        key = call.key[:, :, :width]
        output: Tensor
        output, _ = _SDPA(
            layer.module, query, key, value[:, :, :width], mask, scaling=call.scaling, is_causal=is_causal
        )
        return output

    # The queries before the first biased one keep the model's own mask, which lets the fastest kernel run.
    query_count = len(call.queries)
    unbiased_count = 0
    if layer.kind == "causal" and len(call.keys) == query_count:
        unbiased_count = min(query_count, max(0, bias.first_query - call.queries.start))
    outputs = []
    if unbiased_count:
        rows = slice(0, unbiased_count)
        width = visible_keys(rows)
        mask = None if call.mask is None else call.mask[:, :, rows, :width]
        outputs.append(attend(rows, width, mask, is_causal=call.causal))
    for start in range(unbiased_count, query_count, _QUERY_BLOCK):
        rows = slice(start, min(query_count, start + _QUERY_BLOCK))
        width = visible_keys(rows)
        mask = call.additive_mask(
            rows, width, bias.rows(index, call.queries[rows], call.keys[:width], cross=layer.kind == "cross")
        )
        outputs.append(attend(rows, width, mask, is_causal=False))
    return torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0]


def _with_gradient_if_needed(query: Tensor, mask: Tensor | None) -> Tensor:
    """Return the query, made to require a gradient if the mask does.

    In the first biased layer only the mask needs one. CUDA's memory-efficient kernel then does not save what its
    backward pass reads: https://github.com/pytorch/pytorch/issues/148476.
    """
    if mask is not None and mask.requires_grad and not query.requires_grad:
        return query.detach().requires_grad_()
    return query


AttentionInterface.register(_IMPLEMENTATION, _attend)
# Without this second registration, padding would be silently ignored.
AttentionMaskInterface.register(_IMPLEMENTATION, AttentionMaskInterface()["sdpa"])


@contextmanager
def attention_bias(
    model: Any, layers: list[AttentionLayer], bias: BiasTensors | None, calls: RecordedCalls | None = None
) -> Iterator[None]:
    """Add a bias to the model's attention, within the block and in this thread only.

    Args:
        model: A transformers model. It is restored when the block ends.
        layers: The model's layers, from `find_attention_layers`.
        bias: The bias, or None to only record calls.
        calls: A list to which each attention call is appended.
    """
    state = _BiasState({layer.module: (index, layer) for index, layer in enumerate(layers)}, bias, calls)
    with _model_locks.setdefault(model, threading.RLock()):
        # T5's encoder and decoder each have a copy of the configuration.
        originals = [
            (submodel, submodel.config._attn_implementation)
            for submodel in model.modules()
            if hasattr(submodel, "set_attn_implementation")
        ]
        token = _active_state.set(state)
        hook = model.register_forward_pre_hook(state.before_forward, with_kwargs=True)
        try:
            for submodel, _ in originals:
                submodel.set_attn_implementation(_IMPLEMENTATION)
            yield
        finally:
            hook.remove()
            _active_state.reset(token)
            for submodel, implementation in originals:
                submodel.set_attn_implementation(implementation)


def input_device(model: Any) -> torch.device:
    """Return the device for a model's inputs. Offloaded weights have none, and then the model moves its inputs."""
    return torch.device("cpu" if model.device.type == "meta" else model.device)


def find_attention_layers(model: Any) -> list[AttentionLayer]:
    """Find the layers that attend to the prompt, by running the model once.

    Raises:
        ModelError: A bias would not reach all of the model's attention.
    """
    try:
        calls = _trial_calls(model)
    except (ModelError, ValueError, TypeError) as error:
        raise ModelError(f"a {model.config.model_type} model cannot take a bias: {first_line(error)}") from None
    layers = []
    for module, call in calls:
        if call.key.shape[2] != _TRIAL_PROMPT_TOKENS:  # This is the self-attention of an encoder-decoder's decoder.
            continue
        kind: AttentionKind = "causal" if call.causal else "encoder"
        if len(call.queries) == _TRIAL_DECODER_TOKENS:
            kind = "cross"
        token_bytes = 2 * call.key[0, :, 0].nbytes  # A token has a key and a value.
        layers.append(AttentionLayer(module, kind, call.query.shape[1], call.key.device, token_bytes))
    return layers


def _trial_calls(model: Any) -> RecordedCalls:
    """Run the model on a few tokens, and return its attention calls. Raise `ModelError` if they are unsuitable."""
    if not model.is_backend_compatible() and not getattr(model, "_supports_sdpa", False):
        raise ModelError("its attention does not go through the attention interface of transformers")
    ids = torch.ones(1, _TRIAL_PROMPT_TOKENS, dtype=torch.long, device=input_device(model))
    inputs = {"input_ids": ids}
    if model.config.is_encoder_decoder:
        inputs["decoder_input_ids"] = ids[:, :_TRIAL_DECODER_TOKENS]
    calls: RecordedCalls = []
    with torch.no_grad(), attention_bias(model, [], None, calls):
        model(**inputs)
    modules = {module for module, _ in calls}
    if not calls or len(modules) < max(len(calls), model.config.get_text_config().num_hidden_layers):
        raise ModelError("not every layer has attention of its own that goes through the attention interface")
    if len({call.query.shape[1] for _, call in calls}) > 1:
        raise ModelError("its layers differ in their number of heads")
    return calls
