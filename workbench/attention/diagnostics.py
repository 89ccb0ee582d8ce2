"""Checks of the attention lab on this computer's hardware. They use tiny random models, so nothing is downloaded."""

import copy
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import tokenizers
import torch
import transformers
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from workbench.attention.bias import Bias
from workbench.attention.examples import read_examples
from workbench.attention.lab import AttentionLab
from workbench.attention.runner import BatchRun, Runner
from workbench.errors import first_line
from workbench.models.chat import build_messages, generate_answer
from workbench.models.local import LocalModel

_SIZES = {"vocab_size": 256, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
_DENSE = _SIZES | {"initializer_range": 0.1}
_GROUPED = _DENSE | {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 16}
FAMILIES: dict[str, dict[str, Any]] = {
    "llama": _GROUPED,
    "qwen2": _GROUPED,
    "qwen3": _GROUPED,
    "mistral": _GROUPED | {"sliding_window": 96},
    "gemma4_text": _GROUPED
    | {
        "num_hidden_layers": 4,
        "num_kv_shared_layers": 2,
        "global_head_dim": 32,
        "sliding_window": 96,
        "layer_types": ["sliding_attention", "full_attention"] * 2,
        "vocab_size_per_layer_input": 256,
        "hidden_size_per_layer_input": 8,
    },
    "gpt2": _DENSE | {"bos_token_id": 1, "eos_token_id": 1},
    "t5": _SIZES | {"d_kv": 16, "d_ff": 64, "decoder_start_token_id": 0},
    "bert": _DENSE | {"intermediate_size": 64},
}
_MODEL_CLASSES = {"t5": transformers.AutoModelForSeq2SeqLM, "bert": transformers.AutoModelForMaskedLM}
_TRIPLES = [("Ann", "boss", "Bo"), ("Bo", "city", "Rio"), ("Cy", "boss", "Ann")]
# The prompts differ in length, so that the batch is padded.
_EXAMPLES = [
    {"question": "Who is the boss of Ann?", "triples": _TRIPLES, "answer": "Bo"},
    {"question": "What is the city of Bo?", "triples": _TRIPLES[:2], "answer": "Rio"},
]
# The largest relative error of the logits that rounding explains.
_TOLERANCES = {torch.float32: 0.001, torch.float16: 0.01, torch.bfloat16: 0.06}


@dataclass(frozen=True, slots=True)
class HardwareCheck:
    """The outcome of one check. `detail` gives what was measured, or the error."""

    name: str
    passed: bool
    detail: str


def run_checks(device: torch.device, dtype: torch.dtype) -> Iterator[HardwareCheck]:
    """Check parity and fitting for each family of models, and then generation. An error fails only its own check."""
    checks: dict[str, Callable[[], tuple[bool, str]]] = {}
    for family in FAMILIES:
        checks[f"parity, {family}"] = partial(_check_parity, family, device, dtype)
        checks[f"fitting, {family}"] = partial(_check_fitting, family, device, dtype)
    checks["generation"] = _check_generation
    for name, check in checks.items():
        try:
            yield HardwareCheck(name, *check())
        except Exception as error:  # Finding such errors is the purpose.
            yield HardwareCheck(name, False, f"{type(error).__name__}: {first_line(error)}")


def byte_tokenizer() -> Any:
    """Return a tokeniser that has one token for each byte."""
    alphabet = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    vocabulary = {letter: index for index, letter in enumerate(alphabet)}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = tokenizers.decoders.ByteLevel()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, mask_token="~")


def tiny_model(family: str) -> Any:
    """Return a random model of one of the `FAMILIES` on the CPU. Its weights are the same on every call."""
    config = transformers.AutoConfig.for_model(family, **FAMILIES[family])
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        return _MODEL_CLASSES.get(family, transformers.AutoModelForCausalLM).from_config(config)


@torch.no_grad()
def _logits(runner: Runner, bias: Bias | None, use_prefix_cache: bool) -> Tensor:
    """Return the logits after the example prompts, and after one further token if the model can generate."""
    prompts = [runner.prompt(example) for example in read_examples(_EXAMPLES)]
    tensors = runner.bias_tensors(prompts, bias)
    run = BatchRun(runner, prompts, tensors, use_prefix_cache)
    with runner.applying(tensors):
        steps = [run.feed()]
        if runner.kind != "encoder":
            steps.append(run.feed(torch.full((len(prompts), 1), 5, device=runner.device)))
    return torch.cat(steps, 1).float().cpu()


def _check_parity(family: str, device: torch.device, dtype: torch.dtype) -> tuple[bool, str]:
    """Compare the device's fused attention with plain float32 attention on the CPU, with and without a bias."""
    model = tiny_model(family).to(dtype)
    reference = Runner(byte_tokenizer(), copy.deepcopy(model).float())
    runner = Runner(byte_tokenizer(), model.to(device))
    biases = (None, Bias("hop_decay", strength=12))
    with sdpa_kernel(SDPBackend.MATH):
        expected = [_logits(reference, bias, use_prefix_cache=False) for bias in biases]
    actual = [_logits(runner, bias, use_prefix_cache=True) for bias in biases]
    error = max(float(logits.dist(exact) / exact.norm()) for logits, exact in zip(actual, expected, strict=True))
    effect = float(expected[1].dist(expected[0]) / expected[0].norm())
    return error <= _TOLERANCES[dtype], f"the logits are off by {error:.2%}, and the bias moves them by {effect:.0%}"


def _check_fitting(family: str, device: torch.device, dtype: torch.dtype) -> tuple[bool, str]:
    """Fit a bias to one example, which must make its answer more likely."""
    lab = AttentionLab(tiny_model(family).to(device, dtype), byte_tokenizer())
    bias = lab.fit([_EXAMPLES[0] | {"text": "Ann reports to Bo."}], blind=True, epochs=8)
    question = str(_EXAMPLES[0]["question"])
    attention_map = lab.look(question, _TRIPLES, bias=bias, text="Ann reports to Bo.", answer="Bo")
    gain = attention_map.after.probability / attention_map.before.probability
    return gain > 1.1, f"the answer became {gain:.1f} times as likely"


def _check_generation() -> tuple[bool, str]:
    """Load a saved model as any local chat model is loaded, and generate twice."""
    tokenizer = byte_tokenizer()
    tokenizer.chat_template = "{% for message in messages %}{{ message.content }}{% endfor %}"
    params = {"max_tokens": 16, "temperature": 0.8, "deterministic": True}
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        transformers.logging.disable_progress_bar()
        tiny_model("llama").save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        model = LocalModel(folder)
        first, usage = generate_answer(model, build_messages("Hello", None, None), params)
        second, _ = generate_answer(model, build_messages("Hello", None, None), params)
    verdict = "the same" if first == second else "different"
    return bool(first) and first == second, f"{usage.output_tokens} tokens, {verdict} in two seeded runs"
