"""Evaluation on a golden set (questions with known answers): of one subject, or of two question by question."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import PurePath
from statistics import fmean
from typing import Any, NamedTuple

from workbench._core.html import shortened
from workbench._core.progress import progress
from workbench._core.stats import bootstrap_mean_interval
from workbench.config.agent import AgentSettings
from workbench.config.gaps import GapSettings
from workbench.gaps.alerts import is_regression
from workbench.gaps.judge import JudgeResult
from workbench.gaps.probe import MAX_WORST_CASES, CaseResult, ProbeResult
from workbench.gaps.subject import RetrievedPassage, Subject, SubjectPrompt, SubjectReply
from workbench.gaps.traffic import TrafficComparison
from workbench.models.answer_similarity import similarity
from workbench.retrieval.search import relevance
from workbench.text.lexical_match import admits_ignorance, claims, gives, is_supported
from workbench.tuning.agent import LabelledQuestion

# The metrics of each stage of a retrieval-augmented pipeline.
_STAGES = {
    "retrieval": ("recall", "hit rate", "context relevance"),
    "generation": ("correctness", "wrong", "unsure", "faithfulness", "relevance"),
    "running": ("seconds", "dollars"),
}
# A regression in one of these metrics raises an alert.
_ALERTING_METRICS = ("recall", "hit rate", "correctness", "faithfulness")
_LOWER_IS_BETTER = ("wrong", "unsure", "seconds", "dollars")
_MIN_IDENTICAL_ANSWERS = 3
_TIMING_NOISE_SECONDS = 0.001
_REMEDY = (
    "Read the failed questions. If an answer is right but worded differently, add that wording to the expected "
    "answer after a “|”."
)


class MetricChange(NamedTuple):
    """One metric of an old and a new subject.

    Attributes:
        stage: "retrieval", "generation" or "running".
        name: The name of the metric, such as "recall".
        pairs: The number of questions for which both subjects have a value.
        old: The old subject's mean over those questions.
        new: The new subject's mean.
        low: The lower end of the 95% interval of `new - old`.
        high: The upper end of that interval.
        won: The number of questions on which the new subject is better.
        lost: The number on which it is worse.
    """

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

    Attributes:
        names: The names of the old and the new subject.
        k: How many retrieved passages counted.
        metrics: Each metric that applies to both subjects.
        worst: Some questions on which the new subject is worse.
        alerts: The regressions, and the limits that the new subject breaks.
        judged: The preferences of the judge model, if there was one.
        traffic: How the set differs from real traffic, if there was a log.
        rows: The answers, outcomes and scores for each question, as they are saved.
        failed: All questions that the new subject did not answer correctly.
    """

    names: tuple[str, str]
    k: int
    metrics: list[MetricChange]
    worst: list[CaseResult]
    alerts: list[str]
    judged: JudgeResult | None = None
    traffic: TrafficComparison | None = None
    rows: list[dict[str, Any]] = field(default_factory=list)
    failed: list[CaseResult] = field(default_factory=list)

    def __repr__(self) -> str:
        changes = ", ".join(f"{metric.name} {metric.old:.3g} → {metric.new:.3g}" for metric in self.metrics)
        return f"golden set, {self.names[0]} → {self.names[1]}: {changes}"


class ScoredAnswer(NamedTuple):
    """One question of a golden set, with the reply and its measures. `outcome` is right, wrong, unsure or error."""

    labelled: LabelledQuestion
    reply: SubjectReply
    outcome: str
    reason: str
    scores: dict[str, float]


def score_golden_set(subject: Subject, golden: list[LabelledQuestion], k: int) -> list[ScoredAnswer]:
    """Ask and score each question. They are asked one at a time, so that the times can be compared."""
    prompts = [SubjectPrompt(labelled.question, user=labelled.user) for labelled in golden]
    if subject.agent:  # The first question loads the models, which must not count as its time.
        subject.ask_batch(prompts[:1], k)
        subject.errors.clear()
    replies = [subject.ask_batch([prompt], k)[0] for prompt in progress(prompts, f"Asking {subject.name}")]
    subject.raise_if_broken()
    pairs = progress(list(zip(golden, replies, strict=True)), "Scoring")
    return [_score(labelled, reply, subject, k) for labelled, reply in pairs]


def _score(labelled: LabelledQuestion, reply: SubjectReply, subject: Subject, k: int) -> ScoredAnswer:
    """Score one reply. A metric that does not apply to it is left out."""
    if reply.error:
        return ScoredAnswer(labelled, reply, "error", reply.error, {"correctness": 0.0, "wrong": 0.0, "unsure": 0.0})
    match = subject.matcher.match_any(reply.text, labelled.answer, labelled.question)
    scores = {
        "correctness": float(match.outcome == "right"),
        "wrong": float(match.outcome == "wrong"),
        "unsure": float(match.outcome == "unsure"),
        "seconds": reply.seconds,
        "dollars": reply.dollars,
    }
    if reply.text:
        scores["relevance"] = similarity(labelled.question, reply.text, subject.embedders)
    if reply.passages is not None:
        scores |= _retrieval_scores(labelled, reply.passages[:k])
        if not admits_ignorance(reply.text) and (statements := claims(reply.text)):
            context = " ".join([labelled.question, reply.reasoning, *(passage.text for passage in reply.passages)])
            scores["faithfulness"] = fmean(is_supported(statement, context) for statement in statements)
    return ScoredAnswer(labelled, reply, match.outcome, match.reason, scores)


def _retrieval_scores(labelled: LabelledQuestion, passages: list[RetrievedPassage]) -> dict[str, float]:
    """Score the passages by the expected sources or, without those, by whether one of them states the answer."""
    sources = [name.strip() for name in (labelled.source or "").split("|") if name.strip()]
    if sources:
        hits = [any(_is_from(passage, source) for passage in passages) for source in sources]
    elif labelled.answer:
        hits = [any(gives(passage.text, labelled.answer) for passage in passages)]
    else:
        return {}
    relevant = [relevance(labelled.question, passage.text, AgentSettings()) > 0 for passage in passages]
    return {
        "recall": fmean(hits),
        "hit rate": float(any(hits)),
        "context relevance": fmean(relevant) if relevant else 0.0,
    }


def _is_from(passage: RetrievedPassage, source: str) -> bool:
    """Whether `source` names the passage's file: by its path, the end of its path, or its name."""
    path = PurePath(passage.source.casefold())
    source = source.casefold()
    return source in (str(path), path.name, path.stem) or str(path).endswith(f"/{source}")


def summarise_results(results: list[ScoredAnswer], k: int, limits: GapSettings) -> ProbeResult:
    """Summarise one subject's results. The score is the share of right answers."""
    outcomes = Counter(result.outcome for result in results)
    figures = {f"{outcome} answers": outcomes[outcome] / len(results) for outcome in ("wrong", "unsure")}
    for name in (*_STAGES["retrieval"], "faithfulness"):
        if values := [result.scores[name] for result in results if name in result.scores]:
            figures[f"recall@{k}" if name == "recall" else name] = fmean(values)
    failed = _failed_cases(results)
    return ProbeResult.from_counts(
        "golden",
        "of answers right",
        outcomes["right"],
        len(results),
        figures=figures,
        worst=failed[:MAX_WORST_CASES],
        failed=failed,
        remedy=_REMEDY,
        good={result.labelled.question: result.scores["correctness"] for result in results},
        alert="; ".join(_limit_alerts(results, limits)) or None,
    )


def _failed_cases(results: list[ScoredAnswer]) -> list[CaseResult]:
    """Return the questions that were not answered correctly, with the wrong answers first."""
    failures = [result for result in results if result.outcome != "right"]
    failures.sort(key=lambda result: result.outcome != "wrong")
    cases = []
    for result in failures:
        expected = f"“{result.labelled.answer}”" if result.labelled.answer else "no answer"
        finding = f"{result.outcome}: {result.reason}; expected {expected}"
        cases.append(CaseResult(result.labelled.question, result.reply.text, finding))
    return cases


def _limit_alerts(results: list[ScoredAnswer], limits: GapSettings) -> list[str]:
    """Return the alerts that need no comparison with another subject."""
    alerts = []
    outcomes = Counter(result.outcome for result in results)
    correctness = outcomes["right"] / len(results)
    if correctness < limits.correctness:
        counts = ", ".join(f"{outcomes[name]} {name}" for name in ("wrong", "unsure", "error") if outcomes[name])
        alerts.append(f"correctness is {correctness:.1%}, under the limit of {limits.correctness:.0%} ({counts})")
    answers = [result.reply.text for result in results if not result.reply.error]
    if outcomes["wrong"] and len(answers) >= _MIN_IDENTICAL_ANSWERS and len(set(answers)) == 1:
        alerts.append(f"every question got the same answer, “{shortened(answers[0], 60)}”")
    return alerts


def compare_results(
    names: tuple[str, str], old: list[ScoredAnswer], new: list[ScoredAnswer], k: int, limits: GapSettings
) -> GoldenComparison:
    """Compare the results of an old and a new subject on the same questions."""
    pairs = list(zip(old, new, strict=True))
    metrics = []
    for stage, metric_names in _STAGES.items():
        for name in metric_names:
            if metric := _compare_metric(stage, name, pairs):
                metrics.append(metric)
    alerts = [
        f"{metric.name} fell from {metric.old:.1%} to {metric.new:.1%} ({metric.lost} worse, {metric.won} better)"
        for metric in metrics
        if metric.name in _ALERTING_METRICS
        and is_regression(metric.lost, metric.won, metric.old - metric.new, limits.drop)
    ]
    alerts += _limit_alerts(new, limits)
    rows = [
        {
            "question": before.labelled.question,
            "expected": before.labelled.answer,
            "answers": [before.reply.text, after.reply.text],
            "outcomes": [before.outcome, after.outcome],
            "scores": [before.scores, after.scores],
        }
        for before, after in pairs
    ]
    worst = _worse_cases(pairs)[: 2 * MAX_WORST_CASES]
    return GoldenComparison(names, k, metrics, worst, alerts, rows=rows, failed=_failed_cases(new))


def _compare_metric(stage: str, name: str, pairs: list[tuple[ScoredAnswer, ScoredAnswer]]) -> MetricChange | None:
    """Compare one metric on the questions for which both subjects have it. Return None if there are none."""
    pairs = [(before, after) for before, after in pairs if name in before.scores and name in after.scores]
    if not pairs:
        return None
    changes = [after.scores[name] - before.scores[name] for before, after in pairs]
    gains = [-change for change in changes] if name in _LOWER_IS_BETTER else changes
    noise = _TIMING_NOISE_SECONDS if name == "seconds" else 0
    low, high = bootstrap_mean_interval(changes)
    return MetricChange(
        stage,
        name,
        pairs=len(pairs),
        old=fmean(before.scores[name] for before, _ in pairs),
        new=fmean(after.scores[name] for _, after in pairs),
        low=low,
        high=high,
        won=sum(gain > noise for gain in gains),
        lost=sum(gain < -noise for gain in gains),
    )


def _worse_cases(pairs: list[tuple[ScoredAnswer, ScoredAnswer]]) -> list[CaseResult]:
    cases = []
    for before, after in pairs:
        worse = [name for name in _ALERTING_METRICS if after.scores.get(name, 1) < before.scores.get(name, 0)]
        if worse:
            finding = f"{', '.join(worse)} fell; the old answer was: {before.reply.text or '(no answer)':.160}"
            cases.append(CaseResult(before.labelled.question, after.reply.text or "(no answer)", finding))
    return cases
