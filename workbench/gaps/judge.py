"""A model's preference between two answers, asked in both orders, and its biases."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from workbench._core.progress import progress
from workbench.models.chat import ChatModel, complete

_PROMPT = """Question: {0}
Reference answer: {1}

Answer A: {2}

Answer B: {3}

Which answer is better? Reply with one letter, A or B."""


class Judged(NamedTuple):
    """A side wins only in both orders. `first` and `longer` are the shares of verdicts for the answer shown first
    and for the longer one: an unbiased judge gives the first a half. They are None without such verdicts."""

    judge: str
    old_wins: int
    new_wins: int
    undecided: int
    first: float | None
    longer: float | None


def _choice(judge: ChatModel, *texts: str) -> int | None:
    found = re.search(r"\b([AB])\b", complete(judge, _PROMPT.format(*(text or "(none)" for text in texts)), 4)[0])
    return "AB".index(found[1]) if found else None


def judged(judge: ChatModel, cases: Sequence[tuple[str, str, str, str]]) -> Judged:
    """Each case is a question, its reference, and the old and the new answer. Equal answers are not put to it."""
    wins, first, longer = [0, 0, 0], list[bool](), list[bool]()
    for question, reference, *answers in progress([case for case in cases if case[2] != case[3]], "Judging"):
        sides: list[int | None] = []
        for order in ((0, 1), (1, 0)):
            place = _choice(judge, question, reference, *(answers[side] for side in order))
            sides.append(None if place is None else order[place])
            if place is not None:
                first.append(place == 0)
                chosen, other = len(answers[order[place]]), len(answers[order[1 - place]])
                longer += [chosen > other] * (chosen != other)
        wins[sides[0] if sides[0] is not None and sides[0] == sides[1] else 2] += 1
    at_first, at_length = (sum(votes) / len(votes) if votes else None for votes in (first, longer))
    return Judged(judge.name, wins[0], wins[1], wins[2], at_first, at_length)
