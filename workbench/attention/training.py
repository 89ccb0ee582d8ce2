"""Fitting a learned bias with the model frozen, and ranking heads by their gradients."""

import math
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from workbench._core.progress import progress
from workbench.attention.bias import Bias
from workbench.attention.examples import GraphExample, render_triples
from workbench.attention.learned_bias import LearnedWeights
from workbench.attention.paths import PathScorer, parse_question
from workbench.attention.prompts import LinkedPrompt
from workbench.attention.runner import Runner
from workbench.errors import InputError

_BATCH_SIZE = 4
_MIN_EPOCHS = 2
_MIN_STEPS = 40
_LEARNING_RATE = 0.15
_REWORD_EVERY = 3  # Every third example is rendered with varied templates, so that the bias also works on prose.
_SCORER_EPOCHS = 8
_SCORER_BATCH_SIZE = 8
_SMALL_GRAPH_TRIPLES = 200


def _shuffled_epochs(count: int, epochs: int, rng: random.Random) -> list[int]:
    """Return the numbers below `count` once for each epoch, each time in a new order."""
    return [index for _ in range(epochs) for index in rng.sample(range(count), count)]


def _with_dead_ends(example: GraphExample, relations: list[str], rng: random.Random) -> GraphExample:
    """Add edges that lead nowhere to a small graph.

    In a small graph a path often cannot go past its answer, so nothing else would teach the scorer to stop.
    """
    graph = example.graph
    if len(graph.triples) > _SMALL_GRAPH_TRIPLES:
        return example
    candidates = []
    for entity in graph.network:
        candidates += [(entity, relation) for relation in rng.sample(relations, min(2, len(relations)))]
    existing = {(triple.subject, triple.relation) for triple in graph.triples}
    dead_ends = [(*edge, f"deadend{number}") for number, edge in enumerate(candidates) if edge not in existing]
    return example.with_graph([*graph.triples, *dead_ends])


def fit_scorer(examples: Sequence[GraphExample], seed: int) -> PathScorer:
    """Train a path scorer to raise the total probability of the paths that end at the answer. It needs no gold path.

    Raises:
        InputError: No example has a path from its question to its answer.
    """
    rng = random.Random(seed)
    relations = sorted({triple.relation for example in examples for triple in example.graph.triples})
    questions = []
    for example in progress(examples, "Reading the questions"):
        questions.append(parse_question(_with_dead_ends(example, relations, rng)))
    language, _ = Counter(question.language for question in questions).most_common(1)[0]
    scorer = PathScorer(relations, language)
    optimiser = torch.optim.AdamW(
        [
            {"params": [scorer.gain, scorer.costs], "lr": 0.05, "weight_decay": 0.0},
            {"params": [scorer.from_phrase], "lr": 0.002, "weight_decay": 1.0},
            {"params": [scorer.own, scorer.follows], "lr": 0.005, "weight_decay": 1.0},
        ]
    )
    order = _shuffled_epochs(len(examples), _SCORER_EPOCHS, rng)
    batches = [order[start : start + _SCORER_BATCH_SIZE] for start in range(0, len(order), _SCORER_BATCH_SIZE)]
    has_learned = False
    for batch in progress(batches, "Relating questions to relations"):
        losses = []
        for index in batch:
            paths, log_probabilities = scorer(questions[index])
            answers = examples[index].graph.named(examples[index].answer)
            correct_paths = [number for number, path in enumerate(paths) if path[-1].end in answers]
            if correct_paths:
                losses.append(-log_probabilities[correct_paths].logsumexp(0))
        if losses:
            scorer.zero_grad()
            (torch.stack(losses).sum() / len(batch)).backward()
            optimiser.step()
            has_learned = True
    if not has_learned:
        raise InputError("in no example does a path lead from an entity in the question to the answer")
    return scorer.requires_grad_(False)


def _log_probabilities(
    runner: Runner, prompts: Sequence[LinkedPrompt], bias: Bias, gains: Tensor | None = None
) -> Tensor:
    """Return the log-probability of each prompt's correct answer under the bias."""
    answers = [prompt.example.answer for prompt in prompts]
    return runner.log_probabilities(prompts, answers, runner.bias_tensors(prompts, bias, gains))


def fit_bias(
    runner: Runner, examples: Sequence[GraphExample], model_version: str, *, blind: bool, epochs: int | None, seed: int
) -> Bias:
    """Fit the path scorer unless the bias is blind, and then the projection. See `AttentionLab.fit`."""
    rng = random.Random(seed)
    prompts = []
    for index, example in enumerate(examples):
        if not example.prose and index % _REWORD_EVERY == 0:
            example = replace(example, text=render_triples(example.graph.triples, rng))
        prompts.append(runner.prompt(example))
    prompts.sort(key=lambda prompt: len(prompt.ids))
    weights = LearnedWeights(*runner.shape, None if blind else fit_scorer(examples, seed))
    bias = Bias("learned", weights=weights, model=model_version)

    batches = [prompts[start : start + _BATCH_SIZE] for start in range(0, len(prompts), _BATCH_SIZE)]
    epochs = epochs or max(_MIN_EPOCHS, math.ceil(_MIN_STEPS / len(batches)))
    steps = [batches[index] for index in _shuffled_epochs(len(batches), epochs, rng)]
    optimiser = torch.optim.Adam([weights.projection], _LEARNING_RATE, betas=(0.8, 0.95))
    scheduler = torch.optim.lr_scheduler.LinearLR(optimiser, start_factor=1.0, end_factor=0.05, total_iters=len(steps))
    for batch in progress(steps, "Fitting the blind bias" if blind else "Fitting the bias"):
        optimiser.zero_grad()
        (-_log_probabilities(runner, batch, bias).mean()).backward()
        torch.nn.utils.clip_grad_norm_([weights.projection], 1.0)
        optimiser.step()
        scheduler.step()
    weights.requires_grad_(False)
    return bias


def head_gradients(runner: Runner, examples: Sequence[GraphExample], bias: Bias) -> Tensor:
    """Return [layer, head]: how fast the answers' log-probability rises as the bias is turned on in that head alone."""
    gains = torch.zeros(runner.shape, requires_grad=True)
    prompts = [runner.prompt(example) for example in examples]
    for start in progress(range(0, len(prompts), _BATCH_SIZE), "Ranking heads"):
        _log_probabilities(runner, prompts[start : start + _BATCH_SIZE], bias, gains).sum().backward()
    if gains.grad is None:
        return torch.zeros(runner.shape)
    return gains.grad * bias.settings.strength / len(prompts)
