"""Two configurations on one golden set, compared question by question."""

from dataclasses import dataclass, field
from pathlib import PurePath
from statistics import fmean
from typing import Any, NamedTuple

from workbench.config.agent import AgentSettings
from workbench.gaps.judging import Judged
from workbench.gaps.result import WORST, Example
from workbench.gaps.subject import Prompt, Reply, Retrieved, Subject
from workbench.gaps.traffic import Traffic
from workbench.intervals import chance_of_losing, of_mean
from workbench.models.agreement import similarity
from workbench.progress import progress
from workbench.retrieval.search import relevance
from workbench.text.restating import admits_ignorance, claims, gives, is_supported
from workbench.tuning.agent import Labelled

STAGES = {
    "retrieval": ("recall", "hit rate", "context relevance"),
    "generation": ("correctness", "faithfulness", "relevance"),
    "running": ("seconds", "dollars"),
}
_GATED = ("recall", "hit rate", "correctness", "faithfulness")


class Metric(NamedTuple):
    """Means over the `pairs` questions that both sides have a value for. The interval is of `new - old`."""

    stage: str
    name: str
    pairs: int
    old: float
    new: float
    low: float
    high: float
    won: int
    lost: int


@dataclass(frozen=True, repr=False)
class Comparison:
    names: tuple[str, str]
    k: int
    metrics: list[Metric]
    worst: list[Example]
    alerts: list[str]
    judged: Judged | None = None
    traffic: Traffic | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)

    def __repr__(self) -> str:
        changes = ", ".join(f"{one.name} {one.old:.3g} → {one.new:.3g}" for one in self.metrics)
        return f"golden set, {self.names[0]} → {self.names[1]}: {changes}"


def _is(passage: Retrieved, source: str) -> bool:
    path = PurePath(passage.source.casefold())
    return source.casefold() in (str(path), path.name, path.stem) or str(path).endswith(f"/{source.casefold()}")


def _scores(one: Labelled, reply: Reply, subject: Subject, k: int) -> dict[str, float]:
    """A measure that does not apply is left out."""
    right = gives(reply.text, one.answer) if one.answer else admits_ignorance(reply.text)
    scores = {"correctness": float(right), "seconds": reply.seconds, "dollars": reply.dollars}
    if reply.text:
        scores["relevance"] = similarity(one.question, reply.text, subject.embedders)
    if reply.passages is None:
        return scores
    passages = reply.passages[:k]
    sources = [name.strip() for name in (one.source or "").split("|") if name.strip()]
    if sources or one.answer:
        wanted = [any(_is(passage, source) for passage in passages) for source in sources]
        found = wanted or [any(gives(passage.text, one.answer) for passage in passages)]
        scores |= {"recall": fmean(found), "hit rate": float(any(found))}
        rated = [relevance(one.question, passage.text, AgentSettings()) > 0 for passage in passages]
        scores["context relevance"] = fmean(rated or [0])
    if not admits_ignorance(reply.text) and (said := claims(reply.text)):
        context = " ".join([one.question, reply.reasoning, *(passage.text for passage in reply.passages)])
        scores["faithfulness"] = fmean(is_supported(claim, context) for claim in said)
    return scores


def answered(subject: Subject, golden: list[Labelled], k: int) -> list[Reply]:
    """One at a time, so that the times mean something, and after one that loads the models."""
    if subject.agent:
        subject.together([Prompt(golden[0].question, user=golden[0].user)], k)
    asked = progress(golden, f"Asking {subject.name}")
    return [subject.together([Prompt(one.question, user=one.user)], k)[0] for one in asked]


def compared(golden: list[Labelled], sides: list[tuple[Subject, list[Reply]]], k: int, drop: float) -> Comparison:
    (old, old_replies), (new, new_replies) = sides
    rows: list[dict[str, Any]] = [
        {
            "question": one.question,
            "expected": one.answer,
            "answers": [a.text, b.text],
            "scores": [_scores(one, a, old, k), _scores(one, b, new, k)],
        }
        for one, a, b in progress(list(zip(golden, old_replies, new_replies, strict=True)), "Scoring")
    ]
    metrics, alerts = [], []
    for stage, name in ((stage, name) for stage, names in STAGES.items() for name in names):
        if pairs := [(a[name], b[name]) for a, b in (row["scores"] for row in rows) if name in a and name in b]:
            gains, sign = [b - a for a, b in pairs], -1 if stage == "running" else 1
            noise = 0.001 if name == "seconds" else 0
            won, lost = sum(sign * gain > noise for gain in gains), sum(sign * gain < -noise for gain in gains)
            before, after = map(fmean, zip(*pairs, strict=True))
            metrics.append(Metric(stage, name, len(pairs), before, after, *of_mean(gains), won, lost))
            if name in _GATED and is_regression(lost, won, -fmean(gains), drop):
                alerts.append(f"{name} fell from {before:.1%} to {after:.1%} ({lost} worse, {won} better)")
    worst = [
        Example(
            row["question"],
            row["answers"][1] or "(no answer)",
            f"{', '.join(worse)} fell; before: {row['answers'][0] or '(no answer)':.160}",
        )
        for row in rows
        if (worse := [name for name in _GATED if row["scores"][1].get(name, 1) < row["scores"][0].get(name, 0)])
    ]
    return Comparison((old.name, new.name), k, metrics, worst[: 2 * WORST], alerts, rows=rows)


def is_regression(lost: int, won: int, fall: float, drop: float) -> bool:
    return fall > 0 and (chance_of_losing(lost, won) < 0.05 or fall > drop + 1e-9)
