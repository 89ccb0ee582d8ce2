"""The default fact extractor. It finds the statements in a user's message that still hold in later turns."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from workbench.conversation.classifier import features, read_classifier
from workbench.conversation.cues import cues, normalise_for_cues
from workbench.text.sentences import search_terms, sentences

WEIGHTS = Path(__file__).with_name("fact_extraction.safetensors")
MIN_CONFIDENCE_TO_SAVE = 0.5  # A less certain statement is kept for its own conversation only.
_PATTERN_CONFIDENCE = 0.9
_MAX_SENTENCE_CHARACTERS = 400
_SHORT_MESSAGE_CHARACTERS = 200
# In a long message, only this many sentences at either end are the user's own. The rest is pasted material.
_EDGE_SENTENCES = 12
_CLAUSE_BREAK = re.compile(r"(?<!\d)[,;，；](?: and| but)?|[,;，；](?!\d)| (?:and|but) |并且|而且")
_SENTENCE_END = re.compile(r"(?<=[a-z]{3}[.!?])\s+(?=[a-z])|\n+")


class UserStatement(NamedTuple):
    """Something that a user said which matters in later turns.

    Attributes:
        text: The statement in the user's words.
        slot: Its kind, such as "name" or "allergy". In a slot with a single value, a newer statement replaces an older.
        value: The slot's value, such as "nuts".
        confidence: How sure the extractor is, from 0 to 1.
        constraint: Whether answers have to obey it. Constraints are the last thing to be cut from a prompt.
    """

    text: str
    slot: str = "constraint"
    value: str = ""
    confidence: float = 1.0
    constraint: bool = True


Extractor = Callable[[str], Iterable[UserStatement]]


def extract(message: str) -> tuple[UserStatement, ...]:
    """Return the lasting statements in one message, in their order."""
    parts = []
    for start, end in sentences(message):
        parts += [part.strip() for part in _SENTENCE_END.split(message[start:end])]
    if len(parts) > 2 * _EDGE_SENTENCES:
        parts = parts[:_EDGE_SENTENCES] + parts[-_EDGE_SENTENCES:]
    parts = [part for part in parts if part]

    statements: list[UserStatement] = []
    for part in parts:
        statements += _sentence_statements(part[:_MAX_SENTENCE_CHARACTERS])
    constraints = [statement for statement in statements if statement.slot == "constraint"]
    is_short = len(message) <= _SHORT_MESSAGE_CHARACTERS
    fills_slot = any(statement.value for statement in statements)
    if constraints and len(parts) > 1 and is_short and not fills_slot:
        # "I get migraines. Nothing with red wine." would lose its meaning if it were split.
        surest = max(constraints, key=lambda statement: statement.confidence)
        return (surest._replace(text=message.strip()),)
    return tuple(statements)


@lru_cache(maxsize=8192)
def _sentence_statements(sentence: str) -> list[UserStatement]:
    """The patterns decide first, and the classifier decides the rest."""
    text = normalise_for_cues(sentence)
    rules = cues("memory")
    slot_values = _slot_values(text)
    if any(slot in rules["single"] for slot in slot_values):
        clauses = _CLAUSE_BREAK.split(sentence)
        if len(clauses) > 1:
            return _clause_statements(clauses, sentence)

    classifier = read_classifier(WEIGHTS)
    sample = features(sentence)
    probability = round(classifier.probability(sample), 2)
    pattern_confidence = max(probability, _PATTERN_CONFIDENCE)
    is_personal = rules["personal"].search(text)
    is_retraction = rules["retraction"].search(text)
    if slot_values and not is_retraction:
        return [
            UserStatement(sentence, slot, value, pattern_confidence, constraint=slot not in rules["facts"])
            for slot, value in slot_values.items()
        ]
    if slot_values or (is_personal and is_retraction):
        return [UserStatement(sentence, confidence=pattern_confidence)]
    threshold = MIN_CONFIDENCE_TO_SAVE if rules["impersonal"].search(text) else classifier.threshold(sample.language)
    if probability >= threshold:
        return [UserStatement(sentence, confidence=probability)]
    if is_personal or is_retraction:
        return [UserStatement(sentence, "about", confidence=probability, constraint=False)]
    return []


def _slot_values(text: str) -> dict[str, str]:
    """Return the value of each slot that a sentence fills. A hypothetical sentence fills none."""
    if cues("memory")["supposed"].search(text):
        return {}
    values = {}
    for slot, pattern in cues("slots").items():
        if match := pattern.search(text):
            values[slot] = next(filter(None, match.groups()), "").strip()
    return values


def _clause_statements(clauses: list[str], sentence: str) -> list[UserStatement]:
    """Treat each clause separately, so that replacing one later does not remove the rest of its sentence."""
    is_question = sentence.rstrip().endswith(("?", "？"))
    statements = []
    for clause in filter(None, map(str.strip, clauses)):
        for statement in _sentence_statements(clause):
            confidence = statement.confidence
            if statement.constraint and not is_question:
                confidence = max(confidence, MIN_CONFIDENCE_TO_SAVE)
            statements.append(statement._replace(confidence=confidence))
    return statements


class _SlottedText(Protocol):
    """What a `UserStatement` and a stored `Fact` have in common."""

    @property
    def text(self) -> str: ...
    @property
    def slot(self) -> str: ...


_StatementT = TypeVar("_StatementT", bound=_SlottedText)


def current_statements(statements: Sequence[_StatementT]) -> list[_StatementT]:
    """Return the statements that no later one repeats, replaces or retracts. Both lists are oldest first."""
    current: list[_StatementT] = []
    overriding: list[_StatementT] = []
    seen: set[tuple[str, str]] = set()
    for statement in reversed(statements):
        key = (statement.text, statement.slot)
        if key not in seen and not any(_replaces(newer, statement) for newer in overriding):
            current.append(statement)
            if _has_single_value(statement) or _is_retraction(statement):
                overriding.append(statement)
        seen.add(key)
    return current[::-1]


def _replaces(newer: _SlottedText, older: _SlottedText) -> bool:
    if newer.slot == older.slot and _has_single_value(newer):
        # A user may have one budget for the hotel and another for the gift.
        return newer.slot != "budget" or _terms(older.text) <= _terms(newer.text)
    return _is_retraction(newer) and bool(_terms(older.text)) and _terms(older.text) <= _terms(newer.text)


def _has_single_value(statement: _SlottedText) -> bool:
    return statement.slot in cues("memory")["single"]


def _is_retraction(statement: _SlottedText) -> bool:
    return bool(cues("memory")["retraction"].search(normalise_for_cues(statement.text)))


@lru_cache(maxsize=16_384)
def _terms(text: str) -> frozenset[str]:
    return frozenset(term for term in search_terms(text) if not term[0].isdigit())
