"""The probe for determinism: does the same prompt get the same answer, alone and in different batches?"""

import os
import platform
import random
import sys
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import version
from itertools import combinations
from math import comb
from statistics import fmean

from workbench._core.progress import progress
from workbench.errors import ModelError
from workbench.gaps.cases import built_in_cases
from workbench.gaps.probe import MAX_WORST_CASES, CaseResult, ProbeResult
from workbench.gaps.subject import BATCH_SIZE, Subject, SubjectPrompt
from workbench.models.answer_similarity import agree, similarity
from workbench.models.local import LocalModel

_REMEDY = (
    "For a local model, set the parameter deterministic=true. For any model, use the cache, so that a repeated prompt "
    "gets the stored answer."
)


@dataclass(frozen=True)
class _RepeatedPrompt:
    """A prompt and how often it got each answer: in all runs, when it was asked alone, and in a batch."""

    prompt: str
    answers: Counter[str]
    alone: Counter[str]
    batched: Counter[str]
    meanings: list[str]  # It has one answer for each distinct meaning.

    @property
    def usual_answer(self) -> str:
        return self.answers.most_common(1)[0][0]

    @property
    def usual_count(self) -> int:
        return self.answers[self.usual_answer]


def measure_determinism(subject: Subject, prompts: list[str], runs: int) -> ProbeResult:
    """Ask each prompt `runs` times, and measure the share of answers that equal their prompt's most common answer.

    Raises:
        ModelError: If no prompt was answered twice.
    """
    repeated = _repeat(subject, prompts, runs)
    if not repeated:
        raise ModelError(f"{subject.name} answered no prompt twice; its first {subject.errors[0].finding}")
    varying = [result for result in repeated if len(result.answers) > 1]
    varying.sort(key=lambda result: (-len(result.meanings), result.usual_count))
    figures = {
        "identical alone": _mean_share([(result.usual_answer, result.alone) for result in repeated]),
        "identical in batches": _mean_share([(result.usual_answer, result.batched) for result in repeated]),
        "mean similarity": fmean(_mean_similarity(result.answers, subject) for result in repeated),
        "meanings for each prompt": fmean(len(result.meanings) for result in repeated),
    }
    return ProbeResult.from_counts(
        "determinism",
        "of answers identical",
        sum(result.usual_count for result in repeated),
        sum(result.answers.total() for result in repeated),
        figures=figures,
        worst=[_describe(result) for result in varying[:MAX_WORST_CASES]],
        remedy=_REMEDY,
        good={result.prompt: result.usual_count / result.answers.total() for result in repeated},
        facts=_environment(subject),
    )


def _repeat(subject: Subject, prompts: list[str], runs: int) -> list[_RepeatedPrompt]:
    """Run all batches, and return the prompts that were answered at least twice."""
    alone = {prompt: Counter[str]() for prompt in prompts}
    batched = {prompt: Counter[str]() for prompt in prompts}
    for batch in progress(_plan_batches(prompts, runs), "Repeating prompts"):
        counters = alone if len(batch) == 1 else batched
        replies = subject.ask_batch([SubjectPrompt(prompt) for prompt in batch])
        for prompt, reply in zip(batch, replies, strict=True):
            if prompt in counters and not reply.error:
                counters[prompt][reply.text] += 1
    subject.raise_if_broken()

    repeated = []
    for prompt in prompts:
        answers = alone[prompt] + batched[prompt]
        if answers.total() > 1:
            meanings = _distinct_meanings(answers, subject)
            repeated.append(_RepeatedPrompt(prompt, answers, alone[prompt], batched[prompt], meanings))
    return repeated


def _plan_batches(prompts: list[str], runs: int) -> list[list[str]]:
    """In half of the runs each prompt is alone. For the others, the prompts are shuffled into batches of any size."""
    rng = random.Random(0)
    batched_runs = runs // 2
    batches = [[prompt] for _ in range(runs - batched_runs) for prompt in prompts]
    padding = [prompt for prompt in built_in_cases()["prompts"] if prompt not in prompts] or ["Say hello."]
    for _ in range(batched_runs):
        remaining = rng.sample(prompts, len(prompts))
        while remaining:
            size = rng.randint(2, BATCH_SIZE)
            batch = remaining[:size]
            remaining = remaining[size:]
            if len(batch) == 1:
                batch.append(rng.choice(padding))
            batches.append(batch)
    return batches


def _distinct_meanings(answers: Counter[str], subject: Subject) -> list[str]:
    """Return the most common answer for each meaning."""
    meanings: list[str] = []
    for answer, _ in answers.most_common():
        if not any(answer and other and agree(other, answer, subject.embedders) for other in meanings):
            meanings.append(answer)
    return meanings


def _mean_share(samples: list[tuple[str, Counter[str]]]) -> float:
    """Average, over pairs of an answer and a counter, the share that the answer has in the counter."""
    shares = [counts[answer] / counts.total() for answer, counts in samples if counts]
    return fmean(shares) if shares else 0.0


def _mean_similarity(answers: Counter[str], subject: Subject) -> float:
    """Return the mean similarity over all pairs of runs. Two identical answers have a similarity of 1."""
    identical = sum(comb(count, 2) for count in answers.values())
    different = sum(
        answers[first] * answers[second] * similarity(first, second, subject.embedders)
        for first, second in combinations(answers, 2)
        if first and second
    )
    return (identical + different) / comb(answers.total(), 2)


def _describe(result: _RepeatedPrompt) -> CaseResult:
    examples = result.meanings if len(result.meanings) > 1 else list(result.answers)
    finding = f"{len(result.answers)} wordings and {len(result.meanings)} meanings in {result.answers.total()} runs"
    return CaseResult(result.prompt, " ‖ ".join(examples[:2]), finding)


def _environment(subject: Subject) -> dict[str, str]:
    """Describe the hardware, libraries and parameters, because determinism depends on them."""
    facts = {
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
    }
    for package in ("semcache-workbench", "torch", "transformers", "onnxruntime", "openai"):
        facts[package] = version(package)
    if isinstance(subject.model, LocalModel) and (torch := sys.modules.get("torch")):
        if torch.cuda.is_available():
            facts["device"] = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
        else:
            facts["device"] = f"CPU with {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
        facts["weights"] = subject.model.version() or "unknown"
    facts["parameters"] = ", ".join(f"{name}={value}" for name, value in subject.params.items()) or "none set"
    return facts
