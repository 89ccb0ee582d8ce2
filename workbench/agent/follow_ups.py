"""Rewrites a follow-up into a complete question. The conversation and the memory are never used as evidence."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from workbench.agent.evidence import Value
from workbench.agent.intents import IntentMatcher
from workbench.conversation.conversation import Conversation
from workbench.conversation.gate import needs_history
from workbench.text.normalize import has_chinese
from workbench.tracing import Span

_PRONOUN = re.compile(
    r"\b(?:(?P<possessive>its|their|his)|it|they|them|he|she|him|(?:that|this) one)\b"
    r"|(?<![其吉])[它他她]们?|[这那]个(?=[的是有多要能])",
    re.I,
)
_PERSONAL_PRONOUN = re.compile(r"he|she|him|his|[他她]", re.I)
_ASKS_WHO = re.compile(r"\W*who\b|.*谁", re.I)
_PROPER_NAME = re.compile(r"(?<=\w )(?!I\b)[A-Z][\w&-]*(?: [A-Z][\w&-]*)*")
_LAST_NOUN_PHRASE = re.compile(
    r"\b(?:does|do|is|are|for|of|on|about) ((?:the |an? |my )?(?:[\w-]+ ){0,2}?[\w-]+)"
    r"(?: (?:cost|take|last|weigh|made|mean))?\W*$",
    re.I,
)
_CHINESE_SUBJECT = re.compile(r"^(?:请问)?(\w{2,12}?)(?:的|是|有|要|需要|多少|多久|在哪|什么)")
_ID = r"[#A-Za-z-]*\d[A-Za-z\d-]*"
# This matches a value with at most one word before it. That word has to come from the previous question, so that
# "Cancel 48214" is not taken for a follow-up.
_BARE_VALUE = re.compile(
    rf"\W*(?:(?:and|what about|how about|it's|it is|its|the|number|那|还有|是|号)\W*)*(?P<word>\w*?)\W*{_ID}\W*呢?\W*",
    re.I,
)
_FIRST_PERSON = re.compile(r"\b(?:i|me|my)\b|我", re.I)
_REFERS_BACK = re.compile(r"\b(?:it|that|this|the (?:same )?order)\b|[它这那该]", re.I)
_STATES_OWN_ID = re.compile(
    rf"\b(?:i am|i'm|my (?:\w+ )?(?:number|id|order|account)(?: is)?) +{_ID}|我(?:是|的(?:订单|\w{{0,3}}号)是?) ?{_ID}",
    re.I,
)
_NEGATION = re.compile(r"\bnot\b|n't\b|不是", re.I)
_RECENT_TURNS = 6


class ResolvedQuestion(NamedTuple):
    """A question that can be understood without the conversation.

    Attributes:
        earlier_texts: Texts of the conversation in which to look for missing slots.
        clarification: What the user has to be asked, if the follow-up is ambiguous.
    """

    question: str
    earlier_texts: tuple[str, ...] = ()
    clarification: str | None = None


def resolve_follow_up(
    question: str, chat: Conversation, intents: IntentMatcher, known: Mapping[str, Value], span: Span
) -> ResolvedQuestion:
    """Complete a bare value or a pronoun from the previous turn. Any other question is returned as it is."""
    memories = [fact.text for fact in chat.recalled(question, span)]
    earlier_texts = _texts_for_slots(question, chat, memories)
    if not chat.turns or intents.match(question, known).intent:
        return ResolvedQuestion(question, earlier_texts)

    previous = chat.turns[-1]
    previous_intent = intents.match(previous.question, known).intent
    bare_value = _BARE_VALUE.fullmatch(question)
    if previous_intent and bare_value and bare_value["word"].casefold() in previous.question.casefold():
        merged = intents.merge_reply(previous.question, question, previous_intent)
        if merged:
            return ResolvedQuestion(merged, earlier_texts)

    pronoun = _PRONOUN.search(question)
    if not pronoun or not needs_history(question, previous.messages):
        return ResolvedQuestion(question, earlier_texts)
    antecedent = _antecedent(pronoun[0], previous.question)
    if antecedent is None:
        if has_chinese(question):
            clarification = f"“{pronoun[0]}”指的是什么？请写出完整的问题。"
        else:
            clarification = f"What does “{pronoun[0]}” refer to? Please ask in full."
        return ResolvedQuestion(question, earlier_texts, clarification)
    if pronoun["possessive"]:
        antecedent += "'s"
    return ResolvedQuestion(question[: pronoun.start()] + antecedent + question[pronoun.end() :], earlier_texts)


def _antecedent(pronoun: str, previous_question: str) -> str | None:
    """Return the one thing in the previous question that a pronoun can refer to, or None if that is unclear."""
    if _PERSONAL_PRONOUN.fullmatch(pronoun) and _ASKS_WHO.match(previous_question):
        return None  # After "who", "he" or "she" more likely refers to the answer.
    if has_chinese(previous_question):
        subjects = _CHINESE_SUBJECT.findall(previous_question)
    else:
        subjects = _PROPER_NAME.findall(previous_question) or _LAST_NOUN_PHRASE.findall(previous_question)
    return subjects[0] if len(set(subjects)) == 1 else None


def _texts_for_slots(question: str, chat: Conversation, memories: list[str]) -> tuple[str, ...]:
    """Return the one earlier text that a missing slot may come from, if there is one.

    Only the last turn with a number counts, so that an older value is never taken for the current one. A question
    such as "Can I retire?" takes only an id that the user called their own. So does any question from the memory.
    """
    recent_questions = [turn.question for turn in chat.turns[-_RECENT_TURNS:]]
    text = next((text for text in reversed(recent_questions) if re.search(r"\d", text)), None)
    is_about_the_user = _FIRST_PERSON.search(question) and not _REFERS_BACK.search(question)
    if text is None or (is_about_the_user and not _STATES_OWN_ID.search(text)):
        text = next((memory for memory in reversed(memories) if _STATES_OWN_ID.search(memory)), None)
    if text is None or _NEGATION.search(text):
        return ()
    return (text,)
