"""Fitting a learned bias with the model frozen, and ranking heads by their gradients."""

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
from workbench.attention.prompts import Prompt
from workbench.attention.runner import BatchRun, Runner
from workbench.errors import InputError

_BATCH = 4
_FEWEST_STEPS = 40
_RATE = 0.15
_SMALL_GRAPH = 200
_SCORER_EPOCHS = 8


def _schedule(count: int, epochs: int, size: int, draw: random.Random) -> list[list[int]]:
    order = [at for _ in range(epochs) for at in draw.sample(range(count), count)]
    return [order[at : at + size] for at in range(0, len(order), size)]


def _with_dead_ends(example: GraphExample, relations: list[str], draw: random.Random) -> GraphExample:
    """In a small graph a path often has nowhere to go past its answer, so nothing would teach the scorer to stop."""
    graph = example.graph
    if len(graph.triples) > _SMALL_GRAPH:
        return example
    offered = (
        (entity, relation) for entity in graph.network for relation in draw.sample(relations, min(2, len(relations)))
    )
    taken = {triple[:2] for triple in graph.triples}
    return example.with_graph(
        [*graph.triples, *((*edge, f"deadend{at}") for at, edge in enumerate(offered) if edge not in taken)]
    )


def fit_scorer(examples: Sequence[GraphExample], seed: int) -> PathScorer:
    """Raises the odds of all paths that end at the answer. Which of them is the intended one, it is never told."""
    draw, relations = random.Random(seed), sorted({triple.relation for one in examples for triple in one.graph.triples})
    wordings = [
        parse_question(_with_dead_ends(one, relations, draw)) for one in progress(examples, "Reading the questions")
    ]
    language = Counter(wording.language for wording in wordings).most_common(1)[0][0]
    scorer = PathScorer(relations, language)
    groups = [
        {"params": [scorer.gain, scorer.costs], "lr": 0.05, "weight_decay": 0.0},
        {"params": [scorer.from_phrase], "lr": 0.002, "weight_decay": 1.0},
        {"params": [scorer.own, scorer.follows], "lr": 0.005, "weight_decay": 1.0},
    ]
    optimiser, taught = torch.optim.AdamW(groups), 0
    for batch in progress(_schedule(len(examples), _SCORER_EPOCHS, 8, draw), "Relating questions to relations"):
        losses = []
        for at in batch:
            (paths, odds), answers = scorer(wordings[at]), examples[at].graph.named(examples[at].answer)
            if ends := [place for place, path in enumerate(paths) if path[-1].end in answers]:
                losses.append(-odds[ends].logsumexp(0))
        if losses:
            scorer.zero_grad()
            (torch.stack(losses).sum() / len(batch)).backward()
            optimiser.step()
            taught += 1
    if not taught:
        raise InputError("in no example does a path lead from an entity in the question to the answer")
    return scorer.requires_grad_(False)


def _log_probabilities(runner: Runner, prompts: Sequence[Prompt], bias: Bias, gains: Tensor | None = None) -> Tensor:
    field = runner.field(prompts, bias, gains)
    run = BatchRun(runner, prompts, field, reuse=True)
    with runner.steering(field):
        return runner.log_probabilities(run, [runner.target(prompt, prompt.example.answer) for prompt in prompts])


def fit_bias(
    runner: Runner, examples: Sequence[GraphExample], name: str, *, blind: bool, epochs: int | None, seed: int
) -> Bias:
    draw = random.Random(seed)
    varied = (
        one if one.prose or at % 3 else replace(one, text=render_triples(one.graph.triples, draw))
        for at, one in enumerate(examples)
    )
    prompts = sorted(map(runner.prompt, varied), key=lambda prompt: len(prompt.ids))
    weights = LearnedWeights(*runner.shape, None if blind else fit_scorer(examples, seed))
    bias = Bias("learned", weights=weights, model=name)
    batches = [prompts[at : at + _BATCH] for at in range(0, len(prompts), _BATCH)]
    steps = [
        batches[at] for (at,) in _schedule(len(batches), epochs or max(2, -(-_FEWEST_STEPS // len(batches))), 1, draw)
    ]
    optimiser = torch.optim.Adam([weights.projection], _RATE, betas=(0.8, 0.95))
    slowing = torch.optim.lr_scheduler.LinearLR(optimiser, 1.0, 0.05, len(steps))
    for batch in progress(steps, f"Fitting the {'blind ' * blind}bias"):
        optimiser.zero_grad()
        (-_log_probabilities(runner, batch, bias).mean()).backward()
        torch.nn.utils.clip_grad_norm_([weights.projection], 1.0)
        optimiser.step()
        slowing.step()
    weights.requires_grad_(False)
    return bias


def head_gradients(runner: Runner, examples: Sequence[GraphExample], bias: Bias) -> Tensor:
    """[layer, head]: how fast the answer's log-probability rises as the bias is turned on in that head alone."""
    gains, prompts = torch.zeros(runner.shape, requires_grad=True), list(map(runner.prompt, examples))
    for at in progress(range(0, len(prompts), _BATCH), "Ranking heads"):
        _log_probabilities(runner, prompts[at : at + _BATCH], bias, gains).sum().backward()
    return torch.zeros(runner.shape) if gains.grad is None else gains.grad * bias.settings.strength / len(prompts)
