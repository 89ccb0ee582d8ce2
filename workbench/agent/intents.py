"""Intent matching and slot filling: which rule a question falls under, and which values it names."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from workbench._core.expressions import evaluate, names_in
from workbench._core.vectors import Vectors
from workbench.agent.evidence import Value
from workbench.agent.verification import parse_value
from workbench.config.agent import Intent
from workbench.config.rules import MatchRule
from workbench.errors import InputError
from workbench.rules import Matcher
from workbench.text.normalize import has_chinese, narrow, simplified
from workbench.text.sentences import other_terms

_IDENTIFIER = re.compile(r"[A-Za-z-]*\d[A-Za-z\d-]*")


class IntentMatch(NamedTuple):
    """The intent of a question and the values of its slots.

    Attributes:
        intent: The intent, or None if none fits or several do.
        clarification: What the user has to be asked before the question can be answered, if anything.
    """

    intent: Intent | None
    slots: dict[str, Value]
    clarification: str | None = None


class IntentMatcher:
    """Matches questions against the intents of a rule set. `embed` serves the rules that compare by meaning."""

    def __init__(self, intents: Sequence[Intent], embed: Callable[[str], Vectors]) -> None:
        self.intents = sorted(intents, key=lambda intent: -intent.priority)
        self._embed = embed
        self._matchers: dict[int, Matcher] = {}

    def match(self, question: str, known: Mapping[str, Value], earlier_texts: Sequence[str] = ()) -> IntentMatch:
        """Return the fitting intent with the highest priority. In a tie, the user is asked to choose.

        Args:
            question: The question.
            known: The values that an intent's condition may use besides the slots.
            earlier_texts: Texts of the conversation. A missing slot comes from the first one that has it.

        Raises:
            InputError: An intent's condition cannot be evaluated.
        """
        matches: list[IntentMatch] = []
        fitting: list[Intent] = []
        for intent in self.intents:
            if fitting and intent.priority < fitting[0].priority:
                break
            if not self._is_triggered(intent, question):
                continue
            match = self._fill_slots(intent, question, earlier_texts)
            if _condition_holds(intent, {**known, **match.slots}) and self._knows_all_words(intent, question):
                matches.append(match)
                fitting.append(intent)
        if not matches:
            return IntentMatch(None, {})
        if len(matches) == 1:
            return matches[0]
        names = [intent.name.replace("_", " ") for intent in fitting]
        if has_chinese(question):
            return IntentMatch(None, {}, f"请一次只问一件事：{'，还是 '.join(names)}？")
        return IntentMatch(None, {}, f"Please ask about one thing at a time: {' or '.join(names)}?")

    def merge_reply(self, question: str, reply: str, intent: Intent) -> str | None:
        """Return the question with the slot values that a reply gives, or None if the reply gives none.

        A value replaces the question's own value for that slot, or is appended if the question has none.
        """
        original = simplified(narrow(question))
        merged = original
        for slot in intent.slots.values():
            matcher = self._matcher(slot)
            old_values = matcher.captures(question)
            if len(old_values) == 1:
                # A bare identifier counts as a value if it fits where the old value stood.
                for value in matcher.captures(reply) or _IDENTIFIER.findall(reply):
                    replaced = merged.replace(old_values[0], value)
                    if len(matcher.captures(replaced)) == 1:
                        merged = replaced
                        break
            elif not old_values:
                appended = f"{merged.rstrip('?. ')} {reply}"
                if matcher.captures(appended):
                    merged = appended
        return None if merged == original else merged

    def _matcher(self, rule: MatchRule) -> Matcher:
        if id(rule) not in self._matchers:
            self._matchers[id(rule)] = Matcher(rule, self._embed)
        return self._matchers[id(rule)]

    def _is_triggered(self, intent: Intent, question: str) -> bool:
        if not self._matcher(intent.when).matches(question):
            return False
        return not (intent.unless and self._matcher(intent.unless).matches(question))

    def _knows_all_words(self, intent: Intent, question: str) -> bool:
        """Check the intent's vocabulary. "Can M-1's wife draw a pension?" has one word more, and is not about M-1."""
        if intent.vocabulary is None:
            return True
        known_words = [intent.vocabulary]
        for slot in intent.slots.values():
            known_words += self._matcher(slot).captures(question)
        return not other_terms(question, " ".join(known_words))

    def _fill_slots(self, intent: Intent, question: str, earlier_texts: Sequence[str]) -> IntentMatch:
        slots: dict[str, Value] = {}
        requests = []
        for name, slot in intent.slots.items():
            texts = [question] if slot.optional else [question, *earlier_texts]
            captured = self._first_captures(slot, texts)
            try:
                values = {parse_value(text, slot.kind) for text in captured}
            except InputError:
                values = set()
            if len(values) == 1:
                slots[name] = values.pop()
            elif slot.optional and not captured:
                slots[name] = None
            elif has_chinese(question):
                requests.append(slot.ask_zh or slot.ask or f"请给出一个 {name}。")
            else:
                requests.append(slot.ask or f"Please give one {name.replace('_', ' ')}.")
        return IntentMatch(intent, slots, " ".join(requests) or None)

    def _first_captures(self, rule: MatchRule, texts: Sequence[str]) -> list[str]:
        """Return what a rule captures in the first text in which it captures anything."""
        for text in texts:
            if captured := self._matcher(rule).captures(text):
                return captured
        return []


def _condition_holds(intent: Intent, values: Mapping[str, Value]) -> bool:
    """Evaluate an intent's condition. One that needs a slot which is still unclear may yet hold, so it passes."""
    if intent.condition is None or not names_in(intent.condition) <= values.keys():
        return True
    try:
        return bool(evaluate(intent.condition, values))
    except InputError as error:
        raise InputError(f"the condition of the intent {intent.name}: {error}") from None
