"""Tuning the agent: over labelled questions, wrong verdicts against reviews."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import beta

from workbench.agent.agent import Agent
from workbench.agent.packs import write_pack
from workbench.agent.verdict import Verdict
from workbench.config.agent import AgentSettings
from workbench.errors import InputError
from workbench.progress import progress
from workbench.tables import read_records, text_of
from workbench.text.restating import gives, numbers, states

_COLUMNS = {
    "question": ("question", "query", "q", "text", "问题"),
    "answer": ("answer", "expected", "expectedanswer", "gold", "a", "答案"),
    "user": ("user", "用户"),
    "source": ("source", "sources", "file", "relevant", "来源"),
}
THRESHOLDS = [step / 100 for step in range(40, 101, 2)]


class Labelled(NamedTuple):
    """An empty `answer` means that no answer should be verified. `source` narrows the question to one file."""

    question: str
    answer: str
    user: str | None = None
    source: str | None = None


class Counts(NamedTuple):
    right: int
    wrong: int
    reviews: int  # and requests for clarification

    @property
    def wrong_at_most(self) -> float | None:
        """The share of verified answers that are wrong, with 95% confidence, if these labels chose nothing."""
        return float(beta.ppf(0.95, self.wrong + 1, self.right)) if self.right else None


def read_questions(source: Any) -> list[Labelled]:
    table, records = read_records(source, _COLUMNS, ("question", "answer"))
    labelled = []
    for number, cells in records:
        row = {
            role: "|".join(map(text_of, cell)) if isinstance(cell, list) else text_of(cell)
            for role, cell in cells.items()
        }
        if not row["question"]:
            raise table.error(number, "the question is empty")
        labelled.append(Labelled(row["question"], row["answer"], row.get("user") or None, row.get("source") or None))
    return labelled


def reviewed_questions(agent: Agent) -> list[Labelled]:
    """What reviewers accepted or corrected, the latest word on each question."""
    found = {}
    for verdict in agent.journal.reviewed():
        if review := verdict.review:
            answer = (verdict.answer or verdict.proposal) if review.accepted else review.answer
            found[verdict.question, verdict.user] = Labelled(verdict.question, answer or "", verdict.user)
    if not found:
        raise InputError("there are no labels: give a file with the columns question and answer, or review verdicts")
    return list(found.values())


def is_right(answer: str, label: str) -> bool:
    """It states the label, or is the part of it that has all its numbers. Bars separate several right answers."""
    parts = (wanted for wanted in label.split("|") if numbers(wanted) <= numbers(answer))
    return gives(answer, label) or any(states(wanted, answer) for wanted in parts)


def outcome(label: Labelled, verdict: Verdict) -> str:
    return "reviews" if verdict.answer is None else "right" if is_right(verdict.answer, label.answer) else "wrong"


@dataclass(frozen=True, repr=False)
class AgentTuning:
    """The verdicts that the agent gives under `settings`, before any reviewer's word."""

    agent: Agent
    labels: list[Labelled]
    settings: AgentSettings
    verdicts: list[Verdict]

    @property
    def counts(self) -> Counts:
        found = list(map(outcome, self.labels, self.verdicts))
        return Counts(*map(found.count, Counts._fields))

    def at(self, **changes: Any) -> "AgentTuning":
        """Under other settings. For `threshold` and `margin` only the arbiter runs again."""
        settings = self.settings.with_settings(changes)
        quick = {"arbiter": {"threshold", "margin"}}
        if settings.model_dump(exclude=quick) != self.settings.model_dump(exclude=quick):
            return _run(self.agent, self.labels, settings)
        return replace(
            self, settings=settings, verdicts=[verdict.judged(settings.arbiter) for verdict in self.verdicts]
        )

    def curve(self) -> Mapping[float, Counts]:
        rules = (self.settings.arbiter.model_copy(update={"threshold": threshold}) for threshold in THRESHOLDS)
        return {one.threshold: replace(self, verdicts=[v.judged(one) for v in self.verdicts]).counts for one in rules}

    def apply(self) -> None:
        """Give the agent the arbiter's and the retrieval's settings."""
        self.agent.configure(arbiter=self.settings.arbiter.model_dump(), retrieval=self.settings.retrieval.model_dump())

    def export(self, file: str | os.PathLike[str]) -> Path:
        tuned = {"arbiter": self.settings.arbiter, "retrieval": self.settings.retrieval}
        return write_pack(self.agent.settings.model_copy(update=tuned), file)

    def __repr__(self) -> str:
        right, wrong, reviews = self.counts
        return f"<AgentTuning: {right} right, {wrong} wrong, {reviews} for review>"


def _run(agent: Agent, labels: list[Labelled], settings: AgentSettings) -> AgentTuning:
    rules = replace(agent.setup.rules(), settings=settings)
    asked = (agent.asking(one.question, one.user, {"source": one.source}, rules) for one in progress(labels, "Asking"))
    return AgentTuning(agent, labels, settings, [asking.verdict() for asking in asked])


def tune_agent(agent: Agent, labels: Any = None) -> AgentTuning:
    """Ask labelled questions: a file, DataFrame or rows with `question` and `answer`; by default the reviews."""
    return _run(agent, reviewed_questions(agent) if labels is None else read_questions(labels), agent.settings)
