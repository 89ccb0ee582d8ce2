"""Determinism: the same prompt many times, alone and in different batches."""

import os
import platform
import random
import sys
from collections import Counter
from importlib.metadata import version
from itertools import combinations
from statistics import fmean

from workbench._core.progress import progress
from workbench.errors import ModelError
from workbench.gaps.cases import built_in
from workbench.gaps.probe import WORST, CaseResult, ProbeResult
from workbench.gaps.subject import BATCH, Subject, SubjectPrompt
from workbench.models.answer_similarity import agree, similarity
from workbench.models.local import LocalModel

_REMEDY = (
    "For a local model, the parameter deterministic=true. For any model, the cache: a repeat gets the stored answer."
)


def environment(subject: Subject) -> dict[str, str]:
    facts = {
        "machine": f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores",
        "python": platform.python_version(),
    }
    facts |= {name: version(name) for name in ("semcache-workbench", "torch", "transformers", "onnxruntime", "openai")}
    if isinstance(subject.model, LocalModel) and (torch := sys.modules.get("torch")):
        gpu = torch.cuda.is_available() and f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}"
        facts["device"] = (
            gpu or f"CPU with {torch.backends.cpu.get_cpu_capability()}, {torch.get_num_threads()} threads"
        )
        facts["weights"] = subject.model.version() or "unknown"
    return facts | {"parameters": ", ".join(f"{name}={value}" for name, value in subject.params.items()) or "none set"}


def _rounds(prompts: list[str], runs: int) -> list[tuple[bool, list[str]]]:
    """Half of the runs are alone. For the others the prompts are shuffled into batches of changing size."""
    chance, rounds = random.Random(0), [(True, [prompt]) for _ in range(runs - runs // 2) for prompt in prompts]
    for _ in range(runs // 2):
        left = chance.sample(prompts, len(prompts))
        while left:
            size = chance.randint(2, BATCH)
            batch, left = left[:size], left[size:]
            mates = [text for text in built_in()["prompts"] if text not in prompts] or ["Say hello."]
            rounds.append((False, batch if len(batch) > 1 else [*batch, chance.choice(mates)]))
    return rounds


def _meanings(answers: Counter[str], subject: Subject) -> list[str]:
    heads: list[str] = []
    for answer, _ in answers.most_common():
        if not any(answer and head and agree(head, answer, subject.embedders) for head in heads):
            heads.append(answer)
    return heads


def _mean_similarity(answers: Counter[str], subject: Subject) -> float:
    same = sum(count * (count - 1) / 2 for count in answers.values())
    rest = sum(
        answers[a] * answers[b] * similarity(a, b, subject.embedders) for a, b in combinations(answers, 2) if a and b
    )
    return (same + rest) / (answers.total() * (answers.total() - 1) / 2)


def determinism(subject: Subject, prompts: list[str], runs: int) -> ProbeResult:
    """An answer counts as identical if it is its prompt's commonest."""
    seen = {prompt: {True: Counter[str](), False: Counter[str]()} for prompt in prompts}
    for alone, batch in progress(_rounds(prompts, runs), "Repeating prompts"):
        for prompt, reply in zip(batch, subject.together([SubjectPrompt(text) for text in batch]), strict=True):
            if prompt in seen and not reply.error:
                seen[prompt][alone][reply.text] += 1
    subject.raise_if_broken()
    answers = {prompt: ways[True] + ways[False] for prompt, ways in seen.items()}
    answers = {prompt: own for prompt, own in answers.items() if own.total() > 1}
    if not answers:
        raise ModelError(f"{subject.name} answered no prompt twice; its first {subject.errors[0].finding}")
    usual = {prompt: own.most_common(1)[0] for prompt, own in answers.items()}
    meanings = {prompt: _meanings(own, subject) for prompt, own in answers.items()}

    def share(alone: bool) -> float:
        counts = [(seen[prompt][alone], answer) for prompt, (answer, _) in usual.items()]
        return fmean([own[answer] / own.total() for own, answer in counts if own] or [0.0])

    worst = [
        CaseResult(
            prompt,
            " ‖ ".join((meanings[prompt] if len(meanings[prompt]) > 1 else list(answers[prompt]))[:2]),
            f"{len(answers[prompt])} wordings and {len(meanings[prompt])} meanings in {answers[prompt].total()} runs",
        )
        for prompt in sorted(answers, key=lambda prompt: (-len(meanings[prompt]), usual[prompt][1]))
        if len(answers[prompt]) > 1
    ]
    figures = {
        "identical alone": share(True),
        "identical in batches": share(False),
        "mean similarity": fmean(_mean_similarity(own, subject) for own in answers.values()),
        "meanings for each prompt": fmean(map(len, meanings.values())),
    }
    return ProbeResult.of(
        "determinism",
        "of answers identical",
        sum(count for _, count in usual.values()),
        sum(own.total() for own in answers.values()),
        figures=figures,
        worst=worst[:WORST],
        remedy=_REMEDY,
        good={prompt: count / answers[prompt].total() for prompt, (_, count) in usual.items()},
        facts=environment(subject),
    )
