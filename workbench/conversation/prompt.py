"""Builds the part of a prompt that comes before the question, by applying the gate, live facts and memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from workbench._core.vectors import Vectors
from workbench.config.conversation import ConversationSettings
from workbench.conversation.conversation import Conversation
from workbench.conversation.fact_extraction import UserStatement, current_statements, extract
from workbench.conversation.gate import needs_history
from workbench.conversation.live_facts import Lookup, look_up
from workbench.conversation.token_budget import count_message_tokens, preamble
from workbench.errors import InputError, first_line
from workbench.models.chat import Message
from workbench.rules import Matcher
from workbench.text.normalize import has_chinese
from workbench.tracing import Span

_LIVE_FACTS_HEADING = "These facts are current. Prefer them to what you remember."


class PromptContext(NamedTuple):
    """The part of a prompt that comes before the question.

    Attributes:
        system: The system prompt.
        history: The earlier messages.
        version: The text of the live facts in the prompt. A cached answer ends when it changes.
        problem: Why the context cannot be trusted. The answer must then not be cached.
    """

    system: str | None
    history: Sequence[Message] | None
    version: str | None = None
    problem: str | None = None


class ContextBuilder:
    """Applies the conversation settings to the context of each question.

    Args:
        settings: The gate, the token budget and the live facts.
        lookups: The function of each live fact, by name.
        embed: Embeds a text, for live facts that are triggered by example questions.

    Attributes:
        active: Whether the settings can change the context of a question that has no `Conversation`.
    """

    def __init__(
        self, settings: ConversationSettings, lookups: Mapping[str, Lookup], embed: Callable[[str], Vectors]
    ) -> None:
        self._settings = settings
        self._lookups = lookups
        self._facts = [(fact, Matcher(fact.when, embed)) for fact in settings.facts]
        self.active = bool(settings.gate or settings.facts)

    def build(self, question: str, context: PromptContext, chat: Conversation | None, trace: Span) -> PromptContext:
        """Return the caller's `context` after the gate, live facts and the memory of `chat` have been applied.

        Raises:
            InputError: There is both a `chat` and a history.
        """
        if chat and context.history:
            raise InputError("give either chat or history: a conversation keeps its own")
        history = context.history or []
        if chat and chat.turns:
            history = chat.turns[-1].messages
        stands_alone = bool(history) and self._stands_alone(question, history, trace)
        previous_question = "" if stands_alone else _last_user_text(history)
        context = self._add_live_facts(question, previous_question, context, trace)
        if chat:
            uncut_messages = [{"content": text} for text in (context.system, question) if text]
            with trace.child("memory") as span:
                budget = self._settings.budget - count_message_tokens(uncut_messages, chat.count)
                return context._replace(history=chat.history(question, budget, span, alone=stands_alone))
        if stands_alone:
            return context._replace(history=_instructions_and_statements(question, history))
        return context

    def triggers(self, text: str) -> bool:
        """Return whether a text triggers any live fact."""
        return any(matcher.matches(text) for _, matcher in self._facts)

    def _stands_alone(self, question: str, history: Sequence[Message], trace: Span) -> bool:
        if self._settings.gate is None:
            return False
        with trace.child("gate") as span:
            try:
                decision = needs_history(question, history, self._settings.gate)
            except Exception as error:  # As in any other doubt, the history is kept.
                span.attributes["error"] = first_line(error)
                return False
            action = "kept" if decision.needed else "left out"
            span.attributes["output"] = f"history {action}: {decision.reason}"
            span.attributes["probability"] = round(decision.probability, 3)
        return not decision.needed

    def _add_live_facts(
        self, question: str, previous_question: str, context: PromptContext, trace: Span
    ) -> PromptContext:
        """A follow-up also gets the facts that the previous question triggers. Their lookups see both questions."""
        triggered = []
        for fact, matcher in self._facts:
            if question and matcher.matches(question):
                triggered.append((fact, question))
            elif previous_question and matcher.matches(previous_question):
                triggered.append((fact, f"{previous_question} {question}"))
        if not triggered:
            return context

        with trace.child("live facts") as span:
            results = [look_up(fact, self._lookups.get(fact.name), text) for fact, text in triggered]
            lines = "\n".join(result.line for result in results if result.line)
            span.attributes["output"] = lines
        problem = next((result.problem for result in results if result.problem), None)
        if problem:
            span.fail(problem)
        if not lines:
            return context
        system = f"{_LIVE_FACTS_HEADING}\n{lines}"
        if context.system:
            system = f"{context.system}\n\n{system}"
        return PromptContext(system, context.history, lines, problem)


def _last_user_text(history: Sequence[Message]) -> str:
    for message in reversed(history):
        if isinstance(message, Mapping) and message.get("role") == "user" and isinstance(message.get("content"), str):
            return str(message["content"])
    return ""


def _instructions_and_statements(question: str, history: Sequence[Message]) -> list[Message]:
    """Return what remains of a history that the gate leaves out: system messages, and what the user has stated."""
    instructions = [message for message in history if message.get("role") in ("system", "developer")]
    statements: list[UserStatement] = []
    for message in history:
        if message.get("role") == "user":
            statements += extract(message["content"])
    texts = [statement.text for statement in current_statements(statements)]
    return instructions + preamble(texts, (), has_chinese(question))
