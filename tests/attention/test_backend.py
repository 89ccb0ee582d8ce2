"""Each family of models, tiny and random, against a plain eager reference."""

import threading
from contextlib import contextmanager

import pytest
import torch
import transformers as hf
from torch.utils._python_dispatch import TorchDispatchMode

from workbench.attention import backend
from workbench.attention.backend import FIRST_TOKEN, LATER_TOKENS, BiasTensors, attention_bias, find_attention_layers
from workbench.errors import ModelError

DEVICE = torch.accelerator.current_accelerator(check_available=True) or "cpu"
SMALL = {
    "vocab_size": 50,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.2,
}
GROUPED = SMALL | {"intermediate_size": 32, "num_key_value_heads": 2, "head_dim": 8}
FAMILIES = {
    "llama": GROUPED,
    "qwen2": GROUPED,
    "qwen3": GROUPED,
    "mistral": GROUPED | {"sliding_window": 5},
    "gemma4_text": GROUPED
    | {
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "global_head_dim": 16,
        "sliding_window": 5,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "vocab_size_per_layer_input": 50,
        "hidden_size_per_layer_input": 8,
    },
    "gpt2": SMALL | {"scale_attn_by_inverse_layer_idx": True, "bos_token_id": 1, "eos_token_id": 1},
    "t5": {
        "vocab_size": 50,
        "d_model": 32,
        "d_kv": 8,
        "d_ff": 32,
        "num_layers": 2,
        "num_heads": 4,
        "decoder_start_token_id": 0,
    },
    "bert": SMALL | {"intermediate_size": 32},
}
PROMPT, ANSWER, GROUPS = 11, 4, 6


def tiny(family, **settings):
    torch.manual_seed(0)
    kind = {"t5": hf.AutoModelForSeq2SeqLM, "bert": hf.AutoModelForMaskedLM}.get(family, hf.AutoModelForCausalLM)
    return kind.from_config(hf.AutoConfig.for_model(family, **settings)).to(DEVICE).eval().requires_grad_(False)


class Case:
    """A model, a prompt, an answer, and a random bias that leaves the first three queries alone."""

    def __init__(self, family):
        self.model = tiny(family, **FAMILIES[family])
        self.sites = find_attention_layers(self.model)
        self.kind = self.sites[-1].kind
        self.prompt, self.answer = (torch.randint(2, 50, (1, size), device=DEVICE) for size in (PROMPT, ANSWER))
        groups = torch.randint(1, GROUPS, (1, PROMPT), device=DEVICE)
        table = torch.randn(len(self.sites), 1, 4, GROUPS, PROMPT, device=DEVICE) * 2
        groups[:, :3], table[:, :, :, 0] = 0, 0
        self.field = BiasTensors(groups, table, torch.rand(len(self.sites), 4, device=DEVICE))

    def logits(self, prompt=None, answer=None, mask=None):
        prompt, answer = self.prompt if prompt is None else prompt, self.answer if answer is None else answer
        mask = torch.ones_like(prompt) if mask is None else mask
        if self.kind == "cross":
            return self.model(input_ids=prompt, attention_mask=mask, decoder_input_ids=answer).logits
        if self.kind == "encoder":
            return self.model(input_ids=prompt, attention_mask=mask).logits
        mask = torch.cat([mask, torch.ones_like(answer)], 1)
        places = (mask.cumsum(1) - 1).clamp(min=0)
        return self.model(input_ids=torch.cat([prompt, answer], 1), attention_mask=mask, position_ids=places).logits

    def biased(self, field=None, **given):
        with attention_bias(self.model, self.sites, field or self.field):
            return self.logits(**given)


@pytest.fixture(params=FAMILIES)
def case(request, monkeypatch):
    monkeypatch.setattr(backend, "_QUERY_BLOCK", 5)
    return Case(request.param)


def same(one, other):
    torch.testing.assert_close(one, other, atol=2e-4, rtol=1e-3)


@contextmanager
def eager_reference(case):
    """Dense scores, a softmax, and the bias written out element by element."""
    layers, field = {site.module: at for at, site in enumerate(case.sites)}, case.field

    def attend(module, query, key, value, mask, scaling=None, position_bias=None, **_):
        key, value = (one.repeat_interleave(query.shape[1] // key.shape[1], 1) for one in (key, value))
        scores = (
            query @ key.mT * scaling + (0 if mask is None else mask) + (0 if position_bias is None else position_bias)
        )
        if (layer := layers.get(module)) is not None:
            for row in range(query.shape[2]):
                cross = case.sites[layer].kind == "cross"
                group = (
                    (LATER_TOKENS if row else FIRST_TOKEN)
                    if cross
                    else field.groups[0, row]
                    if row < PROMPT
                    else LATER_TOKENS
                )
                scores[0, :, row, :PROMPT] += field.gains[layer, :, None] * field.table[layer, 0, :, group]
        return (scores.softmax(-1) @ value).transpose(1, 2).contiguous(), None

    hf.AttentionInterface.register("reference", attend)
    hf.AttentionMaskInterface.register("reference", hf.AttentionMaskInterface()["eager"])
    for part in (part for part in case.model.modules() if isinstance(part, hf.PreTrainedModel)):
        part.set_attn_implementation("reference")
    yield


def test_a_zero_bias_gives_the_stock_logits(case):
    zero = BiasTensors(case.field.groups, case.field.table * 0, case.field.gains)
    same(case.biased(zero), case.logits())
    assert (case.biased() - case.logits()).abs().max() > 0.01


def test_it_equals_a_plain_eager_reference(case):
    ours = case.biased()
    with eager_reference(case):
        same(ours, case.logits())


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "bert"])
def test_cached_equals_uncached_also_under_generate(family):
    case = Case(family)
    with attention_bias(case.model, case.sites, case.field):
        options = {"max_new_tokens": 8, "min_new_tokens": 8, "output_logits": True, "return_dict_in_generate": True}
        made = case.model.generate(
            case.prompt, attention_mask=torch.ones_like(case.prompt), do_sample=False, pad_token_id=0, **options
        )
    written = made.sequences[:, (0 if case.kind == "cross" else PROMPT) : -1]
    same(torch.stack(made.logits, 1), case.biased(answer=written)[:, -8:])


def test_a_padded_batch_equals_single_runs(case):
    field, cut = case.field, 3
    pad = (cut, 0) if case.kind == "causal" else (0, cut)
    short = BiasTensors(field.groups[:, cut:], field.table[..., cut:], field.gains)

    def both(long, axis=0):
        return torch.cat([long, torch.nn.functional.pad(long[..., cut:], pad)], axis)

    together = case.biased(
        BiasTensors(both(field.groups), both(field.table, 1), field.gains),
        prompt=both(case.prompt),
        answer=case.answer.repeat(2, 1),
        mask=both(torch.ones_like(case.prompt)),
    )
    real = {"causal": slice(cut, None), "encoder": slice(-cut), "cross": slice(None)}[case.kind]
    same(together[:1], case.biased())
    same(together[1:, real], case.biased(short, prompt=case.prompt[:, cut:]))


@pytest.mark.parametrize("family", [name for name in FAMILIES if name != "bert"])
def test_a_later_token_never_changes_an_earlier_logit(family):
    case = Case(family)
    loud = BiasTensors(case.field.groups, case.field.table.abs() * 50, case.field.gains)
    part, at = ("answer", 2) if case.kind == "cross" else ("prompt", 7)
    changed = getattr(case, part).clone()
    changed[0, at] = 1
    before, after = case.biased(loud), case.biased(loud, **{part: changed})
    assert torch.equal(before[:, :at], after[:, :at])
    assert not torch.allclose(before[:, at], after[:, at])


def test_the_model_is_restored_after_an_exception_and_other_threads_are_left_alone(case):
    stock, seen = case.logits(), []
    with pytest.raises(KeyboardInterrupt), attention_bias(case.model, case.sites, case.field):
        other = threading.Thread(target=lambda: seen.append(case.logits()))
        other.start()
        other.join()
        raise KeyboardInterrupt
    same(seen[0], stock)
    assert {part.config._attn_implementation for part in case.model.modules() if hasattr(part, "config")} == {"sdpa"}
    assert not case.model._forward_pre_hooks
    assert torch.equal(case.logits(), stock)


@pytest.mark.parametrize(
    ("family", "settings", "cause"),
    [
        ("gemma2", GROUPED, "softcap"),
        ("bloom", {"vocab_size": 50, "hidden_size": 32, "n_layer": 2, "n_head": 4}, "interface"),
    ],
)
def test_an_unsupported_model_raises(family, settings, cause):
    with pytest.raises(ModelError, match=f"a {family} model cannot take a bias.*{cause}"):
        find_attention_layers(tiny(family, **settings))


def test_a_static_cache_raises():
    case = Case("llama")
    with pytest.raises(ModelError, match="static cache"), attention_bias(case.model, case.sites, case.field):
        case.model(input_ids=case.prompt, cache=hf.StaticCache(case.model.config, 32))


def test_no_tensor_of_heads_by_tokens_by_tokens_is_built():
    class Largest(TorchDispatchMode):
        size = 0

        def __torch_dispatch__(self, function, _types, given=(), named=None):
            made = function(*given, **named or {})
            self.size = max(self.size, made.numel() if isinstance(made, torch.Tensor) else 0)
            return made

    case, length = Case("llama"), 2048
    field = BiasTensors(
        torch.ones(1, length, dtype=torch.long, device=DEVICE),
        torch.randn(2, 1, 4, GROUPS, length, device=DEVICE),
        case.field.gains,
    )
    with Largest() as largest, attention_bias(case.model, case.sites, field):
        case.model(input_ids=torch.ones_like(field.groups))
    assert largest.size <= 4 * 256 * length
