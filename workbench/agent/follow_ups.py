"""A follow-up as a whole question. Memory only ever completes the question: it is never evidence."""

import re
from collections.abc import Mapping
from itertools import islice
from typing import NamedTuple

from workbench.agent.evidence import Value
from workbench.agent.intents import Intents
from workbench.conversation.conversation import Conversation
from workbench.conversation.gate import needs_history
from workbench.text.normalize import has_chinese
from workbench.tracing import Span

_PRONOUN = re.compile(
    r"\b(?:(its|their|his)|it|they|them|he|she|him|(?:that|this) one)\b"
    r"|(?<![其吉])[它他她]们?|[这那]个(?=[的是有多要能])",
    re.I,
)
_NAME = re.compile(r"(?<=\w )(?!I\b)[A-Z][\w&-]*(?: [A-Z][\w&-]*)*")
_THING = re.compile(
    r"\b(?:does|do|is|are|for|of|on|about) ((?:the |an? |my )?(?:[\w-]+ ){0,2}?[\w-]+)"
    r"(?: (?:cost|take|last|weigh|made|mean))?\W*$",
    re.I,
)
_SUBJECT_ZH = re.compile(r"^(?:请问)?(\w{2,12}?)(?:的|是|有|要|需要|多少|多久|在哪|什么)")
_ID = r"[#A-Za-z-]*\d[A-Za-z\d-]*"
# A value, and nothing that could ask for something else: "Cancel 48214" is no follow-up.
_BARE = re.compile(
    rf"\W*(?:(?:and|what about|how about|it's|it is|its|the|number|那|还有|是|号)\W*)*(\w*?)\W*{_ID}\W*呢?\W*", re.I
)
_SPEAKER = re.compile(r"\b(?:i|me|my)\b|我", re.I)
_POINTS_BACK = re.compile(r"\b(?:it|that|this|the (?:same )?order)\b|[它这那该]", re.I)
_OWN = re.compile(
    rf"\b(?:i am|i'm|my (?:\w+ )?(?:number|id|order|account)(?: is)?) +{_ID}|我(?:是|的(?:订单|\w{{0,3}}号)是?) ?{_ID}",
    re.I,
)
_DENIAL = re.compile(r"\bnot\b|n't\b|不是", re.I)
_TURNS = 6


class Completed(NamedTuple):
    """`earlier` are texts in which to look for missing slots, newest first."""

    question: str
    earlier: tuple[str, ...] = ()
    unclear: str | None = None


def _earlier(question: str, chat: Conversation, facts: list[str]) -> tuple[str, ...]:
    """Only the last turn that named anything, so that an older value never passes for it. "Can I retire?" takes only
    what the user called their own, and so does anything from an earlier conversation."""
    named = (turn.question for turn in chat.turns[: -_TURNS - 1 : -1] if re.search(r"\d", turn.question))
    last, own = list(islice(named, 1)), [text for text in facts[::-1] if _OWN.search(text)][:1]
    if _SPEAKER.search(question) and not _POINTS_BACK.search(question):
        last = [text for text in last if _OWN.search(text)]
    return tuple(text for text in last or own if not _DENIAL.search(text))


def completed(question: str, chat: Conversation, intents: Intents, known: Mapping[str, Value], span: Span) -> Completed:
    facts = [fact.text for fact in chat.recalled(question, span)]
    earlier = _earlier(question, chat, facts)
    if not chat.turns or intents.anchor(question, known).intent:
        return Completed(question, earlier)
    last = chat.turns[-1]
    before, bare = intents.anchor(last.question, known), _BARE.fullmatch(question)
    if before.intent and bare and bare[1].casefold() in last.question.casefold():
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
