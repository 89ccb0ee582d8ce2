"""Tuning the agent: over labelled questions, wrong verdicts against reviews."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from scipy.stats import beta

from workbench._core.progress import progress
from workbench._core.tables import read_records, text_of
from workbench.agent.agent import Agent
from workbench.agent.configuration import RuleSet
from workbench.agent.verdict import Verdict
from workbench.config.agent import AgentSettings, ArbiterSettings
from workbench.errors import InputError
from workbench.text.lexical_match import gives, numbers, states

_COLUMNS = {
    "question": ("question", "query", "q", "text", "问题"),
    "answer": ("answer", "expected", "expectedanswer", "gold", "a", "答案"),
    "user": ("user", "用户"),
    "source": ("source", "sources", "file", "relevant", "来源"),
}
THRESHOLDS = [step / 100 for step in range(40, 101, 2)]


class LabelledQuestion(NamedTuple):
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


def read_questions(source: Any) -> list[LabelledQuestion]:
    table, records = read_records(source, _COLUMNS, ("question", "answer"))
    labelled = []
    for number, cells in records:
        row = {
            role: "|".join(map(text_of, cell)) if isinstance(cell, list) else text_of(cell)
            for role, cell in cells.items()
        }
        if not row["question"]:
            raise table.error(number, "the question is empty")
        labelled.append(
            LabelledQuestion(row["question"], row["answer"], row.get("user") or None, row.get("source") or None)
        )
    return labelled


def reviewed_questions(agent: Agent) -> list[LabelledQuestion]:
    """Return the reviews as labels, the latest for each question and user. Raises `InputError` if there are none."""
    found = {}
    for verdict in agent.journal.reviewed():
        if review := verdict.review:
            answer = (verdict.answer or verdict.proposal) if review.accepted else review.answer
            found[verdict.question, verdict.user] = LabelledQuestion(verdict.question, answer or "", verdict.user)
    if not found:
        raise InputError("there are no labels: give a file with the columns question and answer, or review verdicts")
    return list(found.values())


def is_right(answer: str, label: str) -> bool:
    """It states the label, or is the part of it that has all its numbers. Bars separate several right answers."""
    parts = (wanted for wanted in label.split("|") if numbers(wanted) <= numbers(answer))
    return gives(answer, label) or any(states(wanted, answer) for wanted in parts)


def grade_verdict(label: LabelledQuestion, verdict: Verdict) -> str:
    return "reviews" if verdict.answer is None else "right" if is_right(verdict.answer, label.answer) else "wrong"


def _counted(labels: list[LabelledQuestion], verdicts: list[Verdict]) -> Counts:
    outcomes = list(map(grade_verdict, labels, verdicts))
    return Counts(*map(outcomes.count, Counts._fields))


@dataclass(frozen=True, repr=False)
class AgentTuning:
    """The verdicts that an agent gives to labelled questions under `settings`.

    `rules` holds the pack, tools and sources that the agent had when tuning began. Later changes to the agent do not
    reach a tuning, so it exports what it measured. Reviews do reach it: an overturned answer is never verified.
    """

    agent: Agent
    labels: list[LabelledQuestion]
    rules: RuleSet
    _verdicts: list[Verdict]

    @property
    def settings(self) -> AgentSettings:
        """The settings that the verdicts were reached under."""
        return self.rules.settings

    @property
    def verdicts(self) -> list[Verdict]:
        """One verdict for each label, in its present review state."""
        return list(map(self.agent.reviews(self.rules).applied_to, self._verdicts))

    @property
    def counts(self) -> Counts:
        """How many verdicts are right, wrong and sent to review."""
        return _counted(self.labels, self.verdicts)

    @property
    def agent_has_changed(self) -> bool:
        """Whether the agent now differs from this tuning in more than the settings that `apply` sets."""
        now = self.agent.configuration.rules()
        tuned = {"arbiter", "retrieval"}
        same_settings = now.settings.model_dump(exclude=tuned) == self.settings.model_dump(exclude=tuned)
        return not same_settings or now.pack.version != self.rules.pack.version

    def at(self, **changes: Any) -> "AgentTuning":
        """Return the tuning under other settings. For `threshold` and `margin` only the arbiter runs again."""
        rules = replace(self.rules, settings=self.settings.with_settings(changes))
        quick = {"arbiter": {"threshold", "margin"}}
        if rules.settings.model_dump(exclude=quick) != self.settings.model_dump(exclude=quick):
            return _run(self.agent, self.labels, rules)
        return replace(self, rules=rules, _verdicts=_judged(self._verdicts, rules.settings.arbiter))

    def curve(self) -> Mapping[float, Counts]:
        """Return the counts at each threshold from 0.4 to 1."""
        verdicts = self.verdicts
        arbiters = (self.settings.arbiter.model_copy(update={"threshold": threshold}) for threshold in THRESHOLDS)
        return {arbiter.threshold: _counted(self.labels, _judged(verdicts, arbiter)) for arbiter in arbiters}

    def apply(self) -> None:
        """Give the agent the arbiter's and the retrieval's settings."""
        self.agent.configure(arbiter=self.settings.arbiter.model_dump(), retrieval=self.settings.retrieval.model_dump())

    def export(self, file: str | os.PathLike[str]) -> Path:
        """Write the agent that this tuning measured, as `Agent.export` does, and return the path.

        Raises `InputError` if access to its sources has been restricted since, because the file would undo that.
        """
        if _access_has_changed(self.settings, self.agent.settings):
            raise InputError("the agent's permissions or groups have changed since tuning began: tune again first")
        return self.agent.export(file, self.rules)

    def __repr__(self) -> str:
        right, wrong, reviews = self.counts
        return f"<AgentTuning: {right} right, {wrong} wrong, {reviews} for review>"


def _access_has_changed(tuned: AgentSettings, now: AgentSettings) -> bool:
    """Whether a tuned source has gained a permission, or a tuned group has lost a member."""
    declared = [(source.path, source.permission) for source in tuned.sources]
    added = [
        Path(source.path)
        for source in now.sources
        if source.permission is not None and (source.path, source.permission) not in declared
    ]
    paths = [Path(source.path) for source in tuned.sources]
    if any(new.is_relative_to(old) or old.is_relative_to(new) for new in added for old in paths):
        return True
    return any(set(members) - set(now.groups.get(group, members)) for group, members in tuned.groups.items())


def _judged(verdicts: list[Verdict], arbiter: ArbiterSettings) -> list[Verdict]:
    """A verdict that never reached the arbiter, such as one whose tool is missing, stays as it is."""
    return [verdict.arbitrated(arbiter) if verdict.arbiter else verdict for verdict in verdicts]


def _run(agent: Agent, labels: list[LabelledQuestion], rules: RuleSet) -> AgentTuning:
    asked = (
        agent.pipeline(one.question, one.user, {"source": one.source}, rules) for one in progress(labels, "Asking")
    )
    return AgentTuning(agent, labels, rules, [asking.verdict() for asking in asked])


def tune_agent(agent: Agent, labels: Any = None) -> AgentTuning:
    """Ask labelled questions: a file, DataFrame or rows with `question` and `answer`; by default the reviews."""
    labelled = reviewed_questions(agent) if labels is None else read_questions(labels)
    return _run(agent, labelled, agent.configuration.rules())
