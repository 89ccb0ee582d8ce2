"""All that goes before a question: live facts, and the history that the gate and memory leave."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from workbench._core.vectors import Vectors
from workbench.config.conversation import ConversationSettings
from workbench.conversation.conversation import Conversation
from workbench.conversation.fact_extraction import extract, in_force
from workbench.conversation.gate import needs_history
from workbench.conversation.live_facts import Lookup, look_up
from workbench.conversation.token_budget import count_message_tokens, preamble
from workbench.errors import InputError, first_line
from workbench.models.chat import Message
from workbench.rules import Matcher
from workbench.text.normalize import has_chinese
from workbench.tracing import Span

_FACTS = "These facts are current. Prefer them to what you remember."


class PromptContext(NamedTuple):
    """`version` is that of the live facts. With a `problem`, the answer should not be cached."""

    system: str | None
    history: Sequence[Message] | None
    version: str | None = None
    problem: str | None = None


class ContextBuilder:
    """`lookups` are the live facts' functions by name."""

    def __init__(
        self, settings: ConversationSettings, lookups: Mapping[str, Lookup], embed: Callable[[str], Vectors]
    ) -> None:
        self._settings, self._lookups = settings, lookups
        self._facts = [(fact, Matcher(fact.when, embed)) for fact in settings.facts]
        self.active = bool(settings.gate or settings.facts)

    def build(self, question: str, given: PromptContext, chat: Conversation | None, trace: Span) -> PromptContext:
        if chat and given.history:
            raise InputError("give either chat or history: a conversation keeps its own")
        history = [one for turn in chat.turns[-1:] for one in turn.messages] if chat else given.history or []
        alone = bool(history) and self._stands_alone(question, history, trace)
        asked = [
            one["content"]
            for one in history
            if isinstance(one, Mapping) and one.get("role") == "user" and isinstance(one.get("content"), str)
        ]
        context = self._with_facts(question, "" if alone or not asked else asked[-1], given, trace)
        if chat:
            fixed = [{"content": text} for text in (context.system, question) if text]
            with trace.child("memory") as span:
                room = self._settings.budget - count_message_tokens(fixed, chat.count)
                return context._replace(history=chat.history(question, room, span, alone=alone))
        return context._replace(history=_lasting(question, history)) if alone else context

    def triggers(self, text: str) -> bool:
        return any(rule.matches(text) for _, rule in self._facts)

    def _with_facts(self, question: str, before: str, given: PromptContext, trace: Span) -> PromptContext:
        """A follow-up has the facts of the question `before` it too, and their lookups get both."""
        texts = ((question, question), (before, f"{before} {question}"))
        matched = (
            (fact, next((asked for text, asked in texts if text and rule.matches(text)), ""))
            for fact, rule in self._facts
        )
        if not (triggered := [(fact, asked) for fact, asked in matched if asked]):
            return given
        with trace.child("live facts") as span:
            found = [look_up(fact, self._lookups.get(fact.name), asked) for fact, asked in triggered]
            lines = span.attributes["output"] = "\n".join(one.line for one in found if one.line)
        if problem := next((one.problem for one in found if one.problem), None):
            span.fail(problem)
        system = "\n\n".join(filter(None, [given.system, f"{_FACTS}\n{lines}"]))
        return PromptContext(system, given.history, lines, problem) if lines else given

    def _stands_alone(self, question: str, history: Sequence[Message], trace: Span) -> bool:
        if self._settings.gate is None:
            return False
        with trace.child("gate") as span:
            try:
                passed = needs_history(question, history, self._settings.gate)
            except Exception as error:  # a doubt like any other
                span.attributes["error"] = first_line(error)
                return False
            kept = "kept" if passed.needed else "left out"
            span.attributes.update(output=f"history {kept}: {passed.reason}", probability=round(passed.probability, 3))
        return not passed.needed


def _lasting(question: str, history: Sequence[Message]) -> list[Message]:
    """What stays of a history that is left out: the application's instructions, and what the user has stated."""
    said = [one for message in history if message.get("role") == "user" for one in extract(message["content"])]
    instructions = [message for message in history if message.get("role") in ("system", "developer")]
    return [*instructions, *preamble([one.text for one in in_force(said)], (), has_chinese(question))]
