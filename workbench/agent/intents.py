"""Intent anchoring: which rule a question falls under, and the values in it."""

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


class Anchor(NamedTuple):
    """With `unclear` set, that is what the user has to be asked first."""

    intent: Intent | None
    slots: dict[str, Value]
    unclear: str | None = None


class Intents:
    def __init__(self, intents: Sequence[Intent], embed: Callable[[str], Vectors]) -> None:
        self.intents = sorted(intents, key=lambda intent: -intent.priority)
        self._embed = embed
        self._matchers: dict[int, Matcher] = {}

    def _matcher(self, rule: MatchRule) -> Matcher:
        if id(rule) not in self._matchers:
            self._matchers[id(rule)] = Matcher(rule, self._embed)
        return self._matchers[id(rule)]

    def anchor(self, question: str, known: Mapping[str, Value], earlier: Sequence[str] = ()) -> Anchor:
        """The highest priority wins. A tie is not guessed at. A missing slot comes from the first of the `earlier`
        texts that has it."""
        fitting: list[Anchor] = []
        for intent in self.intents:
            if fitting and fitting[0].intent and intent.priority < fitting[0].intent.priority:
                break
            if self._matcher(intent.when).matches(question) and not (
                intent.unless and self._matcher(intent.unless).matches(question)
            ):
                anchor = self._filled(intent, question, earlier)
                if _holds(intent, {**known, **anchor.slots}) and self._understands(intent, question):
                    fitting.append(anchor)
        if len(fitting) > 1:
            names = [anchor.intent.name.replace("_", " ") for anchor in fitting if anchor.intent]
            if has_chinese(question):
                return Anchor(None, {}, f"请一次只问一件事：{'，还是 '.join(names)}？")
            return Anchor(None, {}, f"Please ask about one thing at a time: {' or '.join(names)}?")
        return fitting[0] if fitting else Anchor(None, {})

    def _understands(self, intent: Intent, question: str) -> bool:
        """One word more can make another question: "Can M-1's wife draw a pension?" is not about M-1."""
        if intent.vocabulary is None:
            return True
        captured = (text for slot in intent.slots.values() for text in self._matcher(slot).captures(question))
        return not other_terms(question, " ".join([intent.vocabulary, *captured]))

    def with_slots_of(self, question: str, reply: str, intent: Intent) -> str | None:
        """The question with the values that a reply gives, in place of its own or added. None if it gives none."""
        merged = simplified(narrow(question))
        for rule in map(self._matcher, intent.slots.values()):
            old, new = rule.captures(question), rule.captures(reply)
            if len(old) == 1:  # a bare value counts if it fits where the old one stood
                tried = (
                    merged.replace(old[0], value) for value in new or re.findall(r"[A-Za-z-]*\d[A-Za-z\d-]*", reply)
                )
                merged = next((text for text in tried if len(rule.captures(text)) == 1), merged)
            elif not old and rule.captures(joined := f"{merged.rstrip('?. ')} {reply}"):
                merged = joined
        return None if merged == simplified(narrow(question)) else merged

    def _filled(self, intent: Intent, question: str, earlier: Sequence[str]) -> Anchor:
        slots, asks = dict[str, Value](), []
        for name, slot in intent.slots.items():
            texts = (question, *(() if slot.optional else earlier))
            found = next(filter(None, map(self._matcher(slot).captures, texts)), list[str]())
            try:
                values = {parse_value(text, slot.kind) for text in found}
            except InputError:
                values = set()
            if len(values) == 1 or (slot.optional and not found):
                slots[name] = values.pop() if values else None
            elif has_chinese(question):
                asks.append(slot.ask_zh or slot.ask or f"请给出一个 {name}。")
            else:
                asks.append(slot.ask or f"Please give one {name.replace('_', ' ')}.")
        return Anchor(intent, slots, " ".join(asks) or None)


def _holds(intent: Intent, values: Mapping[str, Value]) -> bool:
    """A condition on a slot that is still unclear may yet hold."""
    if intent.condition is None or not names_in(intent.condition) <= values.keys():
        return True
    try:
        return bool(evaluate(intent.condition, values))
    except InputError as error:
        raise InputError(f"the condition of the intent {intent.name}: {error}") from None
