"""Fitting a conversation into a budget of tokens."""

import math
import string
from collections import Counter
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, Protocol

from workbench.models.chat import Message
from workbench.text.normalize import has_chinese
from workbench.text.sentences import sentences, stop_words
from workbench.text.tokenize import tokenize

Counting = Callable[[str], int]

_PER_MESSAGE = 5
_SUMMARY_SHARE = 0.2
_TOPICS = 25
_WORDS = {
    False: (
        "What I have told you so far (where they conflict, the later one holds):",
        "Earlier we talked about:",
        "Noted.",
    ),
    True: ("我之前告诉过你（如有冲突，以较新的为准）：", "之前聊过：", "好的。"),
}


class Turn(NamedTuple):
    question: str
    answer: str

    @property
    def messages(self) -> list[Message]:
        return [{"role": "user", "content": self.question}, {"role": "assistant", "content": self.answer}]


class Note(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def confidence(self) -> float: ...
    @property
    def constraint(self) -> bool: ...


def tokens(text: str) -> int:
    """On the high side for prose: three letters a token, one for each digit or sign, one and a half for Chinese."""
    plain = text.encode("ascii", "ignore")
    signs = len(plain.translate(None, f"{string.ascii_letters} ".encode()))
    return math.ceil((len(plain) - signs) / 3 + signs + 1.5 * (len(text) - len(plain)))


def count_message_tokens(messages: Sequence[Message], count: Counting = tokens) -> int:
    return sum(count(str(message["content"])) + _PER_MESSAGE for message in messages)


def preamble(notes: Sequence[str], summary: Sequence[str], chinese: bool) -> list[Message]:
    """The user's words stay in a user's message: in the system prompt they would gain its authority."""
    told, earlier, noted = _WORDS[chinese]
    parts = [(told, list(dict.fromkeys(notes))), (earlier, summary)]
    text = "\n".join(line for head, lines in parts if lines for line in (head, *(f"- {one}" for one in lines)))
    return Turn(text, noted).messages if text else []


def _clipped(text: str, most: int, count: Counting) -> str:
    while text and count(text) > most:
        text = text[: max(0, min(len(text) - 2, int(len(text) * most / count(text)) - 1))]
        text += "…" * bool(text)
    return text


@lru_cache(maxsize=4096)
def _folded(turn: Turn) -> str:
    first = next((turn.answer[start:end] for start, end in sentences(turn.answer[:400])), "")
    return " → ".join(_clipped(" ".join(text.split()), 30, tokens) for text in (turn.question[:400], first))


@lru_cache(maxsize=4096)
def _topics(question: str) -> tuple[str, ...]:
    terms = (term for term in tokenize(question[:200]).terms if term.kind in ("name", "rare", "word"))
    return tuple({term.text: None for term in terms if len(term.text) > 1 and term.key not in stop_words()})


def _summary(turns: Sequence[Turn], room: int, count: Counting) -> list[str]:
    """A line for each of the latest turns. Those before them fold into one line of their commonest topics."""
    lines: list[str] = []
    while len(lines) < len(turns) and (cost := count(f"\n- {_folded(turns[-1 - len(lines)])}")) <= room * 0.7:
        lines.insert(0, _folded(turns[-1 - len(lines)]))
        room -= cost
    oldest = Counter(word for turn in turns[: len(turns) - len(lines)][-1000:] for word in _topics(turn.question))
    topics = _clipped(", ".join(word for word, _ in oldest.most_common(_TOPICS)), room - 3, count)
    return [topics] * bool(topics) + lines


def fit_history(
    question: str, turns: Sequence[Turn], notes: Sequence[Note], room: int, count: Counting = tokens
) -> tuple[list[Message], int]:
    """The history, and how many constraints did not fit. `notes` are oldest first.

    What goes first is the summary, then older turns, other facts, the last turn, and last of all constraints.
    """
    chinese = has_chinese(question)
    unsaid = [note.text for note in notes if not any(note.text in turn.question for turn in turns)]
    whole = [*preamble(unsaid, (), chinese), *(message for turn in turns for message in turn.messages)]
    if count_message_tokens(whole, count) <= room:
        return whole, 0
    room -= count_message_tokens(preamble([""], [""], chinese), count)
    chosen: set[str] = set()

    def choose(candidates: list[Note], left: int) -> int:
        """The surest first, and of those the newest. Returns the tokens that they took."""
        before = left
        for note in sorted(candidates, key=lambda note: note.confidence)[::-1]:
            if note.text not in chosen and (cost := count(f"\n- {note.text}")) <= left:
                chosen.add(note.text)
                left -= cost
        return before - left

    room -= choose([note for note in notes if note.constraint], room)
    lost = len({note.text for note in notes if note.constraint} - chosen)
    recent: list[Turn] = []
    if turns and (left := room - 2 * _PER_MESSAGE) >= 10:
        asked = _clipped(turns[-1].question, max(left // 2, left - count(turns[-1].answer)), count)
        recent = [Turn(asked, _clipped(turns[-1].answer, left - count(asked), count))]
        room -= count_message_tokens(recent[0].messages, count)
    room -= choose([note for note in notes if not note.constraint], room // 2)
    spare = int(room * _SUMMARY_SHARE)
    while (
        recent
        and len(recent) < len(turns)
        and (cost := count_message_tokens(turns[-1 - len(recent)].messages, count)) <= room - spare
    ):
        recent.insert(0, turns[-1 - len(recent)])
        room -= cost
    summary = _summary(turns[: len(turns) - len(recent)], room, count)
    told = [note.text for note in notes if note.text in chosen]
    return [*preamble(told, summary, chinese), *(message for turn in recent for message in turn.messages)], lost
