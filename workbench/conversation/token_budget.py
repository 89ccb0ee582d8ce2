"""Fitting a conversation's turns and facts into a budget of tokens."""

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

TokenCounter = Callable[[str], int]

_TOKENS_PER_MESSAGE = 5
_MIN_TURN_TOKENS = 10
_SUMMARY_SHARE = 0.2
_MAX_TOPICS = 25
_LETTERS_AND_SPACE = f"{string.ascii_letters} ".encode()

# The heading of the facts, the heading of the summary, and the assistant's reply to both.
_ENGLISH_PHRASES = (
    "What I have told you so far (where they conflict, the later one holds):",
    "Earlier we talked about:",
    "Noted.",
)
_CHINESE_PHRASES = ("我之前告诉过你（如有冲突，以较新的为准）：", "之前聊过：", "好的。")


class Turn(NamedTuple):
    """One question and its answer."""

    question: str
    answer: str

    @property
    def messages(self) -> list[Message]:
        """The turn as two chat messages."""
        return [{"role": "user", "content": self.question}, {"role": "assistant", "content": self.answer}]


class _PromptFact(Protocol):
    """What a `UserStatement` and a stored `Fact` have in common."""

    @property
    def text(self) -> str: ...
    @property
    def confidence(self) -> float: ...
    @property
    def constraint(self) -> bool: ...


def overestimate_tokens(text: str) -> int:
    """Estimate on the high side: one token for three letters or one symbol, and 1.5 for a Chinese character."""
    ascii_text = text.encode("ascii", "ignore")
    symbols = len(ascii_text.translate(None, _LETTERS_AND_SPACE))
    letters = len(ascii_text) - symbols
    others = len(text) - len(ascii_text)
    return math.ceil(letters / 3 + symbols + 1.5 * others)


def count_message_tokens(messages: Sequence[Message], count: TokenCounter = overestimate_tokens) -> int:
    """Return the tokens that messages take in a prompt, including the markup around each."""
    return sum(count(str(message["content"])) + _TOKENS_PER_MESSAGE for message in messages)


def preamble(facts: Sequence[str], summary: Sequence[str], chinese: bool) -> list[Message]:
    """Return a turn that states the facts and the summary, or no messages if both are empty.

    The user's words stay in a user message, because in the system prompt they would gain its authority.
    """
    facts_heading, summary_heading, reply = _CHINESE_PHRASES if chinese else _ENGLISH_PHRASES
    lines = []
    if facts:
        lines.append(facts_heading)
        lines += [f"- {fact}" for fact in dict.fromkeys(facts)]
    if summary:
        lines.append(summary_heading)
        lines += [f"- {line}" for line in summary]
    return Turn("\n".join(lines), reply).messages if lines else []


def fit_history(
    question: str,
    turns: Sequence[Turn],
    facts: Sequence[_PromptFact],
    budget: int,
    count: TokenCounter = overestimate_tokens,
) -> tuple[list[Message], int]:
    """Build the messages that go before a question, within `budget` tokens.

    If not everything fits, the budget goes first to the constraints, then to the last turn, to the other facts, to
    the recent turns, and finally to a summary of the older turns.

    Args:
        question: The new question. It decides the language of the headings.
        turns: The earlier turns, oldest first.
        facts: What the user has stated, oldest first.
        budget: The maximum number of tokens.
        count: Counts the tokens of a text.

    Returns:
        The messages, and the number of constraints that did not fit.
    """
    chinese = has_chinese(question)
    facts_not_in_turns = [fact.text for fact in facts if not any(fact.text in turn.question for turn in turns)]
    complete = preamble(facts_not_in_turns, (), chinese) + _messages_of_turns(turns)
    if count_message_tokens(complete, count) <= budget:
        return complete, 0
    budget -= count_message_tokens(preamble([""], [""], chinese), count)

    chosen: set[str] = set()
    constraints = [fact for fact in facts if fact.constraint]
    budget -= _choose_facts(constraints, chosen, budget, count)
    dropped_constraints = len({fact.text for fact in constraints} - chosen)

    recent: list[Turn] = []
    budget_for_text = budget - 2 * _TOKENS_PER_MESSAGE
    if turns and budget_for_text >= _MIN_TURN_TOKENS:
        recent.append(_truncate_turn(turns[-1], budget_for_text, count))
        budget -= count_message_tokens(recent[0].messages, count)

    other_facts = [fact for fact in facts if not fact.constraint]
    budget -= _choose_facts(other_facts, chosen, budget // 2, count)

    if recent:
        reserved_for_summary = int(budget * _SUMMARY_SHARE)
        for turn in reversed(turns[:-1]):
            cost = count_message_tokens(turn.messages, count)
            if cost > budget - reserved_for_summary:
                break
            recent.insert(0, turn)
            budget -= cost

    summary = _summarise(turns[: len(turns) - len(recent)], budget, count)
    chosen_in_order = [fact.text for fact in facts if fact.text in chosen]
    return preamble(chosen_in_order, summary, chinese) + _messages_of_turns(recent), dropped_constraints


def _messages_of_turns(turns: Sequence[Turn]) -> list[Message]:
    return [message for turn in turns for message in turn.messages]


def _choose_facts(facts: list[_PromptFact], chosen: set[str], budget: int, count: TokenCounter) -> int:
    """Add the texts that fit to `chosen`, the surest first and then the newest. Return the tokens that they take."""
    used = 0
    newest_first = facts[::-1]
    for fact in sorted(newest_first, key=lambda fact: -fact.confidence):
        if fact.text in chosen:
            continue
        cost = count(f"\n- {fact.text}")
        if used + cost <= budget:
            chosen.add(fact.text)
            used += cost
    return used


def _truncate_turn(turn: Turn, budget: int, count: TokenCounter) -> Turn:
    """The question gets half of the budget, or more if the answer is short."""
    question = _truncate(turn.question, max(budget // 2, budget - count(turn.answer)), count)
    answer = _truncate(turn.answer, budget - count(question), count)
    return Turn(question, answer)


def _truncate(text: str, budget: int, count: TokenCounter) -> str:
    while text and count(text) > budget:
        proportional_length = int(len(text) * budget / count(text)) - 1
        length = min(proportional_length, len(text) - 2)
        text = f"{text[:length]}…" if length > 0 else ""
    return text


def _summarise(turns: Sequence[Turn], budget: int, count: TokenCounter) -> list[str]:
    """Return a line for each of the latest turns, after one line with the commonest topics of the older ones."""
    lines: list[str] = []
    for turn in reversed(turns):
        line = _summary_line(turn)
        cost = count(f"\n- {line}")
        if cost > budget * 0.7:
            break
        lines.insert(0, line)
        budget -= cost
    older_turns = turns[: len(turns) - len(lines)]
    topic_counts = Counter(topic for turn in older_turns[-1000:] for topic in _topics(turn.question))
    topics = ", ".join(topic for topic, _ in topic_counts.most_common(_MAX_TOPICS))
    topics = _truncate(topics, budget - 3, count)
    return [topics, *lines] if topics else lines


@lru_cache(maxsize=4096)
def _summary_line(turn: Turn) -> str:
    first_sentence = next((turn.answer[start:end] for start, end in sentences(turn.answer[:400])), "")
    question = _truncate(" ".join(turn.question[:400].split()), 30, overestimate_tokens)
    answer = _truncate(" ".join(first_sentence.split()), 30, overestimate_tokens)
    return f"{question} → {answer}"


@lru_cache(maxsize=4096)
def _topics(question: str) -> tuple[str, ...]:
    topics = []
    for term in tokenize(question[:200]).terms:
        if term.kind in ("name", "rare", "word") and len(term.text) > 1 and term.key not in stop_words():
            topics.append(term.text)
    return tuple(dict.fromkeys(topics))
