"""Tuning the agent on labelled questions, to trade wrong verdicts against questions that go to review."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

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
_THRESHOLDS = [step / 100 for step in range(40, 101, 2)]


class LabelledQuestion(NamedTuple):
    """A question and its right answer.

    Attributes:
        question: The question.
        answer: The right answer, or several separated by "|". If it is empty, no answer should be verified.
        user: Who asks, for permissions.
        source: The one file to answer from.
    """

    question: str
    answer: str
    user: str | None = None
    source: str | None = None


class VerdictCounts(NamedTuple):
    """How many verified answers are right and wrong, and how many questions need a review or a clarification."""

    right: int
    wrong: int
    reviews: int

    @property
    def wrong_at_most(self) -> float | None:
        """The 95% upper confidence bound (Clopper-Pearson) on the share of verified answers that are wrong.

        It holds only if the settings were not chosen on the same labels.
        """
        return float(beta.ppf(0.95, self.wrong + 1, self.right)) if self.right else None


def read_questions(source: Any) -> list[LabelledQuestion]:
    """Read a path, a DataFrame or rows with `question` and `answer`. Raises `InputError` if that fails."""
    table, records = read_records(source, _COLUMNS, ("question", "answer"))
    labelled = []
    for row_number, cells in records:
        row = {role: _cell_text(cell) for role, cell in cells.items()}
        if not row["question"]:
            raise table.error(row_number, "the question is empty")
        labelled.append(
            LabelledQuestion(row["question"], row["answer"], row.get("user") or None, row.get("source") or None)
        )
    return labelled


def _cell_text(cell: Any) -> str:
    if isinstance(cell, list):
        return "|".join(map(text_of, cell))
    return text_of(cell)


def reviewed_questions(agent: Agent) -> list[LabelledQuestion]:
    """Return the reviews as labels, the latest for each question and user. Raises `InputError` if there are none."""
    latest = {}
    for verdict in agent.journal.reviewed():
        if review := verdict.review:
            answer = (verdict.answer or verdict.proposal) if review.accepted else review.answer
            latest[verdict.question, verdict.user] = LabelledQuestion(verdict.question, answer or "", verdict.user)
    if not latest:
        raise InputError("there are no labels: give a file with the columns question and answer, or review verdicts")
    return list(latest.values())


def is_right(answer: str, label: str) -> bool:
    """Return whether the answer states the label, or is a part of the label that has all its numbers.

    In the label, "|" separates several right answers.
    """
    if gives(answer, label):
        return True
    return any(numbers(expected) <= numbers(answer) and states(expected, answer) for expected in label.split("|"))


def grade_verdict(label: LabelledQuestion, verdict: Verdict) -> Literal["right", "wrong", "reviews"]:
    """Return the field of `VerdictCounts` that a verdict counts in."""
    if verdict.answer is None:
        return "reviews"
    return "right" if is_right(verdict.answer, label.answer) else "wrong"


def _count_grades(labels: list[LabelledQuestion], verdicts: list[Verdict]) -> VerdictCounts:
    grades = list(map(grade_verdict, labels, verdicts))
    return VerdictCounts(right=grades.count("right"), wrong=grades.count("wrong"), reviews=grades.count("reviews"))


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
    def counts(self) -> VerdictCounts:
        """How many verdicts are right, wrong and sent to review."""
        return _count_grades(self.labels, self.verdicts)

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
        arbiter_only = {"arbiter": {"threshold", "margin"}}
        if rules.settings.model_dump(exclude=arbiter_only) != self.settings.model_dump(exclude=arbiter_only):
            return _ask_all(self.agent, self.labels, rules)
        return replace(self, rules=rules, _verdicts=_arbitrate_again(self._verdicts, rules.settings.arbiter))

    def curve(self) -> Mapping[float, VerdictCounts]:
        """Return the counts at each threshold from 0.4 to 1."""
        verdicts = self.verdicts
        counts = {}
        for threshold in _THRESHOLDS:
            arbiter = self.settings.arbiter.model_copy(update={"threshold": threshold})
            counts[threshold] = _count_grades(self.labels, _arbitrate_again(verdicts, arbiter))
        return counts

    def apply(self) -> None:
        """Give the agent the tuned settings for the arbiter and for retrieval."""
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


def _arbitrate_again(verdicts: list[Verdict], arbiter: ArbiterSettings) -> list[Verdict]:
    """A verdict that never reached the arbiter, such as one whose tool is missing, stays as it is."""
    return [verdict.arbitrated(arbiter) if verdict.arbiter else verdict for verdict in verdicts]


def _ask_all(agent: Agent, labels: list[LabelledQuestion], rules: RuleSet) -> AgentTuning:
    verdicts = []
    for label in progress(labels, "Asking"):
        pipeline = agent.pipeline(label.question, label.user, {"source": label.source}, rules)
        verdicts.append(pipeline.verdict())
    return AgentTuning(agent, labels, rules, verdicts)


def tune_agent(agent: Agent, labels: Any = None) -> AgentTuning:
    """Ask an agent labelled questions, so that its settings can be tuned on them.

    Args:
        agent: The agent. It does not change until the result's `apply` is called.
        labels: A path, a DataFrame or rows with `question` and `answer`, and optionally `user` and `source`.
            The default is the agent's reviewed verdicts.

    Returns:
        The verdicts under the present settings. Use its `at` to try others.

    Raises:
        InputError: The labels cannot be read, or there are none.
    """
    labelled = reviewed_questions(agent) if labels is None else read_questions(labels)
    return _ask_all(agent, labelled, agent.configuration.rules())
