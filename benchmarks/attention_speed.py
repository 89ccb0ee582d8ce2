"""What a bias adds to the time of generating. With --random, parity, time and memory on a random model of 1.2B
parameters at 8,192 tokens, which needs a GPU and no network."""

import argparse
import json
import random
import statistics
import time
from pathlib import Path

import torch
import transformers

from common import header, row
from workbench import AttentionLab, Bias
from workbench.attention.backend import BiasTensors
from workbench.attention.diagnostics import byte_tokenizer
from workbench.attention.examples import GraphExample
from workbench.attention.learned_bias import LearnedWeights
from workbench.attention.runner import BatchRun

NEW_TOKENS = 16
FIXED = ("hop_decay", "span", "edge")


def random_lab(layers: int) -> AttentionLab:
    """Return a lab on a random model of Llama 3.2 1B's shape, with a tokeniser that has one token for each byte."""
    sizes = {"hidden_size": 2048, "intermediate_size": 8192, "num_attention_heads": 32, "num_key_value_heads": 8}
    config = transformers.LlamaConfig(
        **sizes, num_hidden_layers=layers, vocab_size=128_256, max_position_embeddings=16_384, tie_word_embeddings=True
    )
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    return AttentionLab(model, byte_tokenizer())


def example_of(lab: AttentionLab, tokens: int, seed: int) -> GraphExample:
    """Return an example whose graph is a tree of facts, cut down until the prompt has about `tokens` tokens."""
    rng = random.Random(seed)
    relations = ["owner", "supplier", "rival", "founder", "partner", "auditor"]
    triples = [(f"Firm {index // 3}", rng.choice(relations), f"Firm {index + 1}") for index in range(tokens // 8)]
    question = f"Who is the {triples[3][1]} of the {triples[0][1]} of Firm 0?"
    while (length := len(lab.runner.tokenizer(GraphExample.of(question, triples).text).input_ids) + 60) > tokens:
        del triples[min(len(triples) - 1, len(triples) * tokens // length) :]
    return GraphExample.of(question, triples)


@torch.no_grad()
def generate(lab: AttentionLab, example: GraphExample, bias: Bias | None) -> float:
    """Return the seconds from the text to the last token, including entity linking and building the bias."""
    started = time.perf_counter()
    runner = lab.runner
    prompts = [runner.prompt(example)]
    tensors = runner.bias_tensors(prompts, bias)
    run = BatchRun(runner, prompts, tensors, use_prefix_cache=False)
    token = None
    with runner.applying(tensors):
        for _ in range(NEW_TOKENS):
            token = run.feed(token)[:, -1:].argmax(-1)
    token.item()
    return time.perf_counter() - started


@torch.no_grad()
def parity(lab: AttentionLab, example: GraphExample) -> None:
    """Print how far a zero bias and a real bias move the logits."""
    runner = lab.runner
    logits = []
    prompts = [runner.prompt(example)]
    tensors = runner.bias_tensors(prompts, Bias("edge"))
    for variant in (None, BiasTensors(tensors.groups, tensors.table * 0, tensors.gains), tensors):
        run = BatchRun(runner, prompts, variant, use_prefix_cache=False)
        with runner.applying(variant):
            logits.append(run.feed().float())
    zero, real = (float((other - logits[0]).abs().max()) for other in logits[1:])
    print(f"Largest change of a logit: {zero:.3f} under a zero bias, and {real:.3f} under the edge bias.")


def main() -> None:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--random", action="store_true")
    arguments.add_argument("--layers", type=int, default=16, help="of the random model")
    arguments.add_argument("--tokens", type=int, nargs="+")
    arguments.add_argument("--repeats", type=int, default=5)
    options = arguments.parse_args()
    lengths = options.tokens or ([8192] if options.random else [256, 2048])
    if options.random:
        lab = random_lab(options.layers)
        # Scoring paths needs the embedder's download, so this one is blind. Its part in attention is the same.
        learned = Bias("learned", weights=LearnedWeights(*lab.runner.shape, None).requires_grad_(False))
        parity(lab, example_of(lab, lengths[0], 0))
    else:
        lab = AttentionLab()
        lines = (Path(__file__).parents[1] / "data" / "chains.jsonl").read_text().splitlines()
        learned = lab.fit([json.loads(line) for line in lines[:8]], epochs=1)
    biases = {"no bias": None, "learned": learned, **{kind: Bias(kind) for kind in FIXED}}
    header("tokens", *biases)
    for tokens in lengths:
        times = {name: [] for name in biases}
        peaks = {}
        for repeat in range(options.repeats + 1):
            for name, bias in biases.items():
                if not lab.runner.on_cpu:
                    torch.cuda.reset_peak_memory_stats()
                times[name].append(generate(lab, example_of(lab, tokens, repeat), bias))
                peaks[name] = "" if lab.runner.on_cpu else f", {torch.cuda.max_memory_allocated() / 2**30:.1f} GB"
        medians = {name: statistics.median(durations[1:]) for name, durations in times.items()}
        baseline = medians["no bias"]
        row(tokens, *(f"{seconds:.2f} s ({seconds / baseline:.2f}x){peaks[name]}" for name, seconds in medians.items()))


if __name__ == "__main__":
    main()
