"""Adding a bias to attention scores, through the attention interface of transformers. No model class is touched."""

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

_NAME = "workbench"
_SDPA = AttentionInterface()["sdpa"]
_BLOCK = 256  # queries

# A query's group picks its row of the bias. Biases number further groups from OWN.
NONE, CUE, FIRST_TOKEN, LATER_TOKENS, OWN = range(5)

_active: ContextVar["_Steering | None"] = ContextVar("steering", default=None)
_locks: WeakKeyDictionary[Any, threading.RLock] = WeakKeyDictionary()


class Site(NamedTuple):
    """An attention module whose keys are the prompt. Sites are the lab's layers, in the order that they run.

    `device` is where it runs, and `token_bytes` is what one token takes in its KV cache.
    """

    module: Any
    kind: Literal["causal", "encoder", "cross"]
    heads: int
    device: torch.device
    token_bytes: int


@dataclass(frozen=True)
class BiasTensors:
    """A bias in factored form: gains[layer, head] x table[layer, example, head, groups[example, query], key].

    The table's layer and head axes may have length one. The answer's first token is predicted by the group FIRST, and
    the rest by LATER. Keys beyond the prompt get no bias.
    """

    groups: Tensor
    table: Tensor
    gains: Tensor

    @cached_property
    def start(self) -> int:
        """The first query of the prompt that is biased."""
        biased = self.groups.any(0).nonzero()
        return int(biased[0]) if len(biased) else self.groups.shape[1]

    @cached_property
    def layers(self) -> list[bool]:
        return [self.gains.requires_grad or any(row) for row in self.gains.tolist()]

    @cached_property
    def _gains(self) -> list[Tensor]:
        """Where all heads have one gain, the head axis stays at length one."""
        alike = [len(set(row)) == 1 and not self.gains.requires_grad for row in self.gains.tolist()]
        return [(row[:1] if same else row)[:, None, None] for row, same in zip(self.gains, alike, strict=True)]

    @cached_property
    def _tables(self) -> tuple[Tensor, ...]:
        return self.table.unbind() * (len(self.gains) // len(self.table))

    def rows(self, layer: int, queries: range, keys: range, cross: bool) -> Tensor:
        """[example, head or one, query, key], for positions that count from the start of the prompt or the answer."""
        table, length = self._tables[layer], self.groups.shape[1]
        if queries.start >= (1 if cross else length):
            rows = table[:, :, LATER_TOKENS : LATER_TOKENS + 1]
        else:
            known = (
                torch.full_like(self.groups[:, :1], FIRST_TOKEN)
                if cross
                else self.groups[:, queries.start : queries.stop]
            )
            groups = torch.nn.functional.pad(known, (0, len(queries) - known.shape[1]), value=LATER_TOKENS)
            rows = torch.stack(
                [one[:, :, : keys.stop].index_select(1, its) for one, its in zip(table, groups, strict=True)]
            )
        rows = rows[..., keys.start : keys.stop] * self._gains[layer]
        return torch.nn.functional.pad(rows, (0, len(keys) - rows.shape[-1])) if rows.shape[-1] < len(keys) else rows


class Call(NamedTuple):
    """One call of an attention module, from which its weights can be worked out later, a head at a time."""

    query: Tensor
    key: Tensor
    mask: Tensor | None
    own_bias: Tensor | None  # T5's relative positions
    scaling: float
    causal: bool
    queries: range
    keys: range

    def added(self, rows: slice, width: int, bias: Tensor | None) -> Tensor:
        """All that is added to the scores of these queries and the first `width` keys."""
        query = self.query
        # Under a `device_map`, each layer may run on another device.
        total = query.new_zeros(1, 1, 1, width) if bias is None else bias.to(query.device, query.dtype)
        if self.own_bias is not None:
            total = total + self.own_bias[:, :, rows, :width]
        if self.mask is not None:
            mask = self.mask[:, :, rows if self.mask.shape[2] > 1 else slice(None), :width]
            return total + mask if mask.is_floating_point() else torch.where(mask, total, torch.finfo(query.dtype).min)
        if self.causal and len(places := self.queries[rows]) > 1:
            seen = torch.ones(len(places), width, dtype=torch.bool, device=query.device).tril(
                places.start - self.keys.start
            )
            return torch.where(seen, total, torch.finfo(query.dtype).min)
        return total


@dataclass
class _Steering:
    layers: dict[Any, tuple[int, Site]]
    bias: BiasTensors | None
    calls: list[tuple[Any, Call]] | None
    past: int = 0  # tokens in the cache before this pass
    fed: int = 0  # tokens in this pass

    def before_pass(self, _model: Any, _given: Any, named: dict[str, Any]) -> None:
        if _active.get() is self:
            cache = named.get("cache", named.get("past_key_values"))
            if getattr(cache, "is_compileable", False):
                raise ModelError("a bias cannot be used with a static cache: leave cache_implementation unset")
            self.past = 0 if cache is None else int(cache.get_seq_length())
            self.fed = 0


def _attend(module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any) -> Any:
    if (steering := _active.get()) is None:  # another thread, using the same model
        return _SDPA(module, query, key, value, mask, **options)
    if odd := [name for name in ("softcap", "s_aux") if options.get(name) is not None]:
        raise ModelError(f"its attention uses {odd[0]}, which fused attention cannot take along with a bias")
    layer, site = steering.layers.get(module, (0, None))
    kind, count, bias = site.kind if site else "causal", query.shape[2], steering.bias
    if kind == "encoder":
        end = count
    else:
        # Layers that reuse earlier keys, as in Gemma 4, may get only the last queries of the pass.
        steering.fed = max(steering.fed, count)
        end = steering.past + steering.fed
    keys = (
        range(end - key.shape[2], end) if kind == "causal" else range(key.shape[2])
    )  # a sliding cache drops the oldest
    scaling = options.get("scaling") or query.shape[-1] ** -0.5
    causal = getattr(module, "is_causal", True) if options.get("is_causal") is None else options["is_causal"]
    call = Call(query, key, mask, options.get("position_bias"), scaling, causal, range(end - count, end), keys)
    if steering.calls is not None:
        steering.calls.append((module, call))
    if site is None or bias is None or not bias.layers[layer]:
        return _SDPA(module, query, key, value, mask, **options)
    # Queries before the first biased one take the stock path. The rest go block by block, so that no tensor of
    # heads x tokens x tokens is ever built.
    plain = min(count, max(0, bias.start - call.queries.start)) if kind == "causal" and len(keys) == count else 0
    outputs = []
    added: Tensor | None
    for rows in [slice(0, plain)] * bool(plain) + [
        slice(at, min(count, at + _BLOCK)) for at in range(plain, count, _BLOCK)
    ]:
        width = call.queries[rows].stop - keys.start if causal else len(keys)
        if rows.start >= plain:
            added, fused = (
                call.added(rows, width, bias.rows(layer, call.queries[rows], keys[:width], kind == "cross")),
                False,
            )
        else:
            added, fused = None if mask is None else mask[:, :, rows, :width], causal
        parts = _tracked(query[:, :, rows], added), key[:, :, :width], value[:, :, :width]
        outputs.append(_SDPA(module, *parts, added, scaling=scaling, is_causal=fused)[0])
    return torch.cat(outputs, 1) if len(outputs) > 1 else outputs[0], None


def _tracked(query: Tensor, mask: Tensor | None) -> Tensor:
    """Return the query, made to require a gradient if the mask does.

    In the first biased layer only the mask needs one. CUDA's memory-efficient kernel then does not save what its
    backward pass reads: https://github.com/pytorch/pytorch/issues/148476.
    """
    if mask is not None and mask.requires_grad and not query.requires_grad:
        return query.detach().requires_grad_()
    return query


# Without the second registration, padding would be silently ignored.
AttentionInterface.register(_NAME, _attend)
AttentionMaskInterface.register(_NAME, AttentionMaskInterface()["sdpa"])


@contextmanager
def attention_bias(
    model: Any, sites: list[Site], bias: BiasTensors | None, calls: list[tuple[Any, Call]] | None = None
) -> Iterator[None]:
    """Within the block and in this thread, the model's attention gets the bias, and its calls are added to `calls`."""
    steering = _Steering({site.module: (layer, site) for layer, site in enumerate(sites)}, bias, calls)
    with _locks.setdefault(model, threading.RLock()):
        # T5's two stacks each have a copy of the configuration.
        parts = [
            (part, part.config._attn_implementation)
            for part in model.modules()
            if hasattr(part, "set_attn_implementation")
        ]
        token, hook = _active.set(steering), model.register_forward_pre_hook(steering.before_pass, with_kwargs=True)
        try:
            for part, _ in parts:
                part.set_attn_implementation(_NAME)
            yield
        finally:
            hook.remove()
            _active.reset(token)
            for part, before in parts:
                part.set_attn_implementation(before)


def input_device(model: Any) -> torch.device:
    """Return the device for a model's inputs. Offloaded weights have none, and then the model moves its inputs."""
    return torch.device("cpu" if model.device.type == "meta" else model.device)


def find_attention_layers(model: Any) -> list[Site]:
    """Found by running the model once. Raises `ModelError` if a bias would not reach all of its attention."""
    config, calls = model.config, list[tuple[Any, Call]]()
    ids, two_parts = torch.ones(1, 3, dtype=torch.long, device=input_device(model)), config.is_encoder_decoder
    try:
        if not model.is_backend_compatible() and not getattr(model, "_supports_sdpa", False):
            raise ModelError("its attention does not go through the attention interface of transformers")
        with torch.no_grad(), attention_bias(model, [], None, calls):
            model(input_ids=ids, **({"decoder_input_ids": ids[:, :2]} if two_parts else {}))
        modules = [module for module, _ in calls]
        if not calls or len(set(modules)) < max(len(modules), config.get_text_config().num_hidden_layers):
            raise ModelError("not every layer has attention of its own that goes through the attention interface")
        if len({call.query.shape[1] for _, call in calls}) > 1:
            raise ModelError("its layers differ in their number of heads")
    except (ModelError, ValueError, TypeError) as error:
        raise ModelError(f"a {config.model_type} model cannot take a bias: {first_line(error)}") from None
    return [
        Site(
            module,
            kind="cross" if len(call.queries) == 2 else "causal" if call.causal else "encoder",
            heads=call.query.shape[1],
            device=call.key.device,
            token_bytes=2 * call.key[0, :, 0].nbytes,
        )
        for module, call in calls
        if call.key.shape[2] == 3
    ]
