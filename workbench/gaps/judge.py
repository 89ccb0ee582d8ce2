"""LLM-as-a-judge: which of two answers a chat model prefers, and its position bias and length bias."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from workbench._core.progress import progress
from workbench.models.chat import ChatModel, complete

_PROMPT = """Question: {0}
Reference answer: {1}

Answer A: {2}

Answer B: {3}

Which answer is better? Reply with one letter, A or B."""
_MAX_REPLY_TOKENS = 4


class JudgeCase(NamedTuple):
    """A question with its reference answer, and the two answers to compare."""

    question: str
    reference: str
    old: str
    new: str


class JudgeResult(NamedTuple):
    """The preferences of a judge. Each case is shown in both orders, and an answer has to win in both.

    Attributes:
        judge: The name of the judge's model.
        old_wins: The number of cases that the old answer won.
        new_wins: The number of cases that the new answer won.
        undecided: The number of other cases.
        first: The share of votes for the answer shown first, which is 0.5 without bias. None if there are no votes.
        longer: The share of votes for the longer answer. None if no vote was between answers of different lengths.
    """

    judge: str
    old_wins: int
    new_wins: int
    undecided: int
    first: float | None
    longer: float | None


def judge_answers(judge: ChatModel, cases: Sequence[JudgeCase]) -> JudgeResult:
    """Ask the judge about each case in both orders. Cases whose two answers are equal are skipped."""
    winners = Counter[str]()
    chose_first: list[bool] = []
    chose_longer: list[bool] = []
    for case in progress([case for case in cases if case.old != case.new], "Judging"):
        votes = []
        for first, second in ((case.old, case.new), (case.new, case.old)):
            letter = _ask_judge(judge, case, first, second)
            if letter is None:
                continue
            chosen = first if letter == "A" else second
            votes.append(chosen)
            chose_first.append(letter == "A")
            if len(first) != len(second):
                chose_longer.append(len(chosen) == max(len(first), len(second)))
        if votes == [case.old, case.old]:
            winners["old"] += 1
        elif votes == [case.new, case.new]:
            winners["new"] += 1
        else:
            winners["neither"] += 1
    return JudgeResult(
        judge.name, winners["old"], winners["new"], winners["neither"], _share(chose_first), _share(chose_longer)
    )


def _ask_judge(judge: ChatModel, case: JudgeCase, first: str, second: str) -> str | None:
    """Return "A" or "B", or None if the judge's reply has neither."""
    texts = [text or "(none)" for text in (case.question, case.reference, first, second)]
    reply = complete(judge, _PROMPT.format(*texts), _MAX_REPLY_TOKENS)[0]
    letter = re.search(r"\b[AB]\b", reply)
    return letter[0] if letter else None


def _share(votes: list[bool]) -> float | None:
    return sum(votes) / len(votes) if votes else None
