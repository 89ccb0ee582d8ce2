"""Golden sets: one subject scored alone, or two compared question by question."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePath
from statistics import fmean
from typing import Any, NamedTuple

from workbench._core.html import shortened
from workbench._core.progress import progress
from workbench._core.stats import bootstrap_mean_interval, sign_test
from workbench.config.agent import AgentSettings
from workbench.config.gaps import GapSettings
from workbench.gaps.judge import Judged
from workbench.gaps.probe import WORST, CaseResult, ProbeResult
from workbench.gaps.subject import Reply, Retrieved, Subject, SubjectPrompt
from workbench.gaps.traffic import Traffic
from workbench.models.answer_similarity import similarity
from workbench.retrieval.search import relevance
from workbench.text.lexical_match import admits_ignorance, claims, gives, is_supported
from workbench.tuning.agent import LabelledQuestion

STAGES = {
    "retrieval": ("recall", "hit rate", "context relevance"),
    "generation": ("correctness", "wrong", "unsure", "faithfulness", "relevance"),
    "running": ("seconds", "dollars"),
}
_GATED = ("recall", "hit rate", "correctness", "faithfulness")
_LOWER_IS_BETTER = ("wrong", "unsure", "seconds", "dollars")
_FEWEST_FOR_CONSTANT = 3
_REMEDY = "Read the failed questions. Where the answer is right in other words, add those words after a “|”."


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
class GoldenComparison:
    """An old and a new subject on one golden set.

    `worst` has questions that got worse, and `failed` has all that the new subject did not answer rightly.
    """

    names: tuple[str, str]
    k: int
    metrics: list[Metric]
    worst: list[CaseResult]
    alerts: list[str]
    judged: Judged | None = None
    traffic: Traffic | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)
    failed: list[CaseResult] = field(default_factory=list)

    def __repr__(self) -> str:
        changes = ", ".join(f"{one.name} {one.old:.3g} → {one.new:.3g}" for one in self.metrics)
        return f"golden set, {self.names[0]} → {self.names[1]}: {changes}"


def _is(passage: Retrieved, source: str) -> bool:
    path = PurePath(passage.source.casefold())
    return source.casefold() in (str(path), path.name, path.stem) or str(path).endswith(f"/{source.casefold()}")


class ScoredAnswer(NamedTuple):
    """One question of a golden set, with the reply and its measures. `outcome` is right, wrong, unsure or error."""

    labelled: LabelledQuestion
    reply: Reply
    outcome: str
    reason: str
    scores: dict[str, float]


def _scored(one: LabelledQuestion, reply: Reply, subject: Subject, k: int) -> ScoredAnswer:
    if reply.error:
        return ScoredAnswer(one, reply, "error", reply.error, {"correctness": 0.0, "wrong": 0.0, "unsure": 0.0})
    match = subject.matcher.match_any(reply.text, one.answer, one.question)
    outcomes = {"correctness": "right", "wrong": "wrong", "unsure": "unsure"}
    scores = {name: float(match.outcome == outcome) for name, outcome in outcomes.items()}
    return ScoredAnswer(one, reply, match.outcome, match.reason, scores | _other_scores(one, reply, subject, k))


def _other_scores(one: LabelledQuestion, reply: Reply, subject: Subject, k: int) -> dict[str, float]:
    """A measure that does not apply is left out."""
    scores = {"seconds": reply.seconds, "dollars": reply.dollars}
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


def scored(subject: Subject, golden: list[LabelledQuestion], k: int) -> list[ScoredAnswer]:
    """Ask and score each question. They are asked one at a time, so that the times can be compared."""
    if subject.agent:  # The first question loads the models.
        subject.together([SubjectPrompt(golden[0].question, user=golden[0].user)], k)
        subject.errors.clear()
    asked = progress(golden, f"Asking {subject.name}")
    replies = [subject.together([SubjectPrompt(one.question, user=one.user)], k)[0] for one in asked]
    subject.raise_if_broken()
    pairs = progress(list(zip(golden, replies, strict=True)), "Scoring")
    return [_scored(one, reply, subject, k) for one, reply in pairs]


def _failed(results: list[ScoredAnswer]) -> list[CaseResult]:
    """Return the questions that were not answered rightly, the wrong answers first."""
    failures = sorted((one for one in results if one.outcome != "right"), key=lambda one: one.outcome != "wrong")
    examples = []
    for one in failures:
        expected = f"“{one.labelled.answer}”" if one.labelled.answer else "no answer"
        finding = f"{one.outcome}: {one.reason}; expected {expected}"
        examples.append(CaseResult(one.labelled.question, one.reply.text, finding))
    return examples


def _alerts(results: list[ScoredAnswer], limits: GapSettings) -> list[str]:
    """Return the alerts that one subject earns without any comparison."""
    alerts = []
    outcomes = Counter(one.outcome for one in results)
    right = outcomes["right"] / len(results)
    if right < limits.correctness:
        counts = ", ".join(f"{outcomes[name]} {name}" for name in ("wrong", "unsure", "error") if outcomes[name])
        alerts.append(f"correctness is {right:.1%}, under the limit of {limits.correctness:.0%} ({counts})")
    answers = [one.reply.text for one in results if not one.reply.error]
    if outcomes["wrong"] and len(answers) >= _FEWEST_FOR_CONSTANT and len(set(answers)) == 1:
        alerts.append(f"every question got the same answer, “{shortened(answers[0], 60)}”")
    return alerts


def alone(results: list[ScoredAnswer], k: int, limits: GapSettings) -> ProbeResult:
    """Summarise one subject's results as a probe, whose score is the share of right answers."""
    outcomes = Counter(one.outcome for one in results)
    figures = {f"{outcome} answers": outcomes[outcome] / len(results) for outcome in ("wrong", "unsure")}
    for name in (*STAGES["retrieval"], "faithfulness"):
        if values := [one.scores[name] for one in results if name in one.scores]:
            figures[f"recall@{k}" if name == "recall" else name] = fmean(values)
    failed = _failed(results)
    return ProbeResult.of(
        "golden",
        "of answers right",
        outcomes["right"],
        len(results),
        figures=figures,
        worst=failed[:WORST],
        failed=failed,
        remedy=_REMEDY,
        good={one.labelled.question: one.scores["correctness"] for one in results},
        alert="; ".join(_alerts(results, limits)) or None,
    )


def compared(
    names: tuple[str, str], old: list[ScoredAnswer], new: list[ScoredAnswer], k: int, limits: GapSettings
) -> GoldenComparison:
    """Compare two subjects' results. The alerts are the regressions, and those that the new subject earns alone."""
    rows: list[dict[str, Any]] = [
        {
            "question": before.labelled.question,
            "expected": before.labelled.answer,
            "answers": [before.reply.text, after.reply.text],
            "outcomes": [before.outcome, after.outcome],
            "scores": [before.scores, after.scores],
        }
        for before, after in zip(old, new, strict=True)
    ]
    metrics, alerts = [], []
    for stage, name in ((stage, name) for stage, names in STAGES.items() for name in names):
        if pairs := [(a[name], b[name]) for a, b in (row["scores"] for row in rows) if name in a and name in b]:
            gains, sign = [b - a for a, b in pairs], -1 if name in _LOWER_IS_BETTER else 1
            noise = 0.001 if name == "seconds" else 0
            won, lost = sum(sign * gain > noise for gain in gains), sum(sign * gain < -noise for gain in gains)
            before, after = map(fmean, zip(*pairs, strict=True))
            metrics.append(Metric(stage, name, len(pairs), before, after, *bootstrap_mean_interval(gains), won, lost))
            if name in _GATED and is_regression(lost, won, -fmean(gains), limits.drop):
                alerts.append(f"{name} fell from {before:.1%} to {after:.1%} ({lost} worse, {won} better)")
    worst = [
        CaseResult(
            row["question"],
            row["answers"][1] or "(no answer)",
            f"{', '.join(worse)} fell; before: {row['answers'][0] or '(no answer)':.160}",
        )
        for row in rows
        if (worse := [name for name in _GATED if row["scores"][1].get(name, 1) < row["scores"][0].get(name, 0)])
    ]
    alerts += _alerts(new, limits)
    return GoldenComparison(names, k, metrics, worst[: 2 * WORST], alerts, rows=rows, failed=_failed(new))


def is_regression(lost: int, won: int, fall: float, drop: float) -> bool:
    return fall > 0 and (sign_test(lost, won) < 0.05 or fall > drop + 1e-9)
