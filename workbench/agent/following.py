"""A follow-up as a whole question. Memory only ever completes the question: it is never evidence."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from workbench.agent.evidence import Value
from workbench.agent.intents import Intents
from workbench.conversation.chat import Conversation
from workbench.conversation.gate import needs_history
from workbench.text.normal import has_chinese
from workbench.tracing import Span

_PRONOUN = re.compile(
    r"\b(?:(its|their|his)|it|they|them|he|she|him|(?:that|this) one)\b"
    r"|(?<![其吉])[它他她]们?|[这那]个(?=[的是有多要能])",
    re.I,
)
_NAME = re.compile(r"(?<=\w )(?!I\b)[A-Z][\w&-]*(?: [A-Z][\w&-]*)*(?: (?!\w+ed\b)[a-z]+(?=\W*$))?")
_THING = re.compile(
    r"\b(?:does|do|is|are|for|of|on|about) ((?:the |an? |my )?(?:[\w-]+ ){0,2}?[\w-]+)"
    r"(?: (?:cost|take|last|weigh|made|mean))?\W*$",
    re.I,
)
_SUBJECT_ZH = re.compile(r"^(?:请问)?(\w{2,12}?)(?:的|是|有|要|需要|多少|多久|在哪|什么)")
_ELLIPSIS = re.compile(r"^\W*(?:and|what about|how about|那|还有)?\W*(?:\w+\W+){0,2}?[#\w-]*\d[\w-]*\W*呢?\W*$", re.I)
_TURNS = 6


class Completed(NamedTuple):
    """`earlier` are texts in which to look for missing slots, newest first."""

    question: str
    earlier: tuple[str, ...] = ()
    unclear: str | None = None


def completed(question: str, chat: Conversation, intents: Intents, known: Mapping[str, Value], span: Span) -> Completed:
    facts = [fact.text for fact in chat.recalled(question, span)]
    earlier = (*(turn.question for turn in chat.turns[: -_TURNS - 1 : -1]), *facts[::-1])
    if not chat.turns or intents.anchor(question, known).intent:
        return Completed(question, earlier)
    last = chat.turns[-1]
    before = intents.anchor(last.question, known, earlier[1:])
    if before.intent and (before.unclear or _ELLIPSIS.match(question)):
        merged = intents.with_slots_of(last.question, question, before.intent)
        if merged:
            return Completed(merged, earlier)
    pronoun = _PRONOUN.search(question)
    if not pronoun or not needs_history(question, last.messages):
        return Completed(question, earlier)
    subjects = (
        _SUBJECT_ZH.findall(last.question)
        if has_chinese(last.question)
        else _NAME.findall(last.question) or _THING.findall(last.question)
    )
    personal = re.fullmatch(r"he|she|him|his|[他她]", pronoun[0], re.I) and re.match(
        r"\W*who\b|.*谁", last.question, re.I
    )
    if len(set(subjects)) != 1 or personal:  # after "who", he or she is more likely the answer
        ask = (
            "“{}”指的是什么？请写出完整的问题。"
            if has_chinese(question)
            else "What does “{}” refer to? Please ask in full."
        )
        return Completed(question, earlier, ask.format(pronoun[0]))
    return Completed(
        question[: pronoun.start()] + subjects[0] + "'s" * bool(pronoun[1]) + question[pronoun.end() :], earlier
    )
