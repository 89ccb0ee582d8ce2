"""The default extractor: what in a user's message still holds in later turns."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple, Protocol, TypeVar

from workbench.conversation.classifier import features, read_classifier
from workbench.conversation.cues import cues, plain
from workbench.text.sentences import search_terms, sentences

WEIGHTS = Path(__file__).with_name("fact_extraction.safetensors")
SURE = 0.5  # a less certain statement is kept for its own conversation only
_LONGEST = 400
_ENDS = 12  # of a long message, this many sentences at either end are the user's own; the rest is pasted material
_CLAUSE = re.compile(r"(?<!\d)[,;，；](?: and| but)?|[,;，；](?!\d)| (?:and|but) |并且|而且")
_SENTENCE_END = re.compile(r"(?<=[a-z]{3}[.!?])\s+(?=[a-z])|\n+")


class UserStatement(NamedTuple):
    """`text` is in the user's words. Where a `slot` holds one thing only, a newer statement replaces an older one."""

    text: str
    slot: str = "constraint"
    value: str = ""
    confidence: float = 1.0
    constraint: bool = True


Extractor = Callable[[str], Iterable[UserStatement]]


def extract(message: str) -> tuple[UserStatement, ...]:
    parts = [part.strip() for start, end in sentences(message) for part in _SENTENCE_END.split(message[start:end])]
    parts = parts if len(parts) <= 2 * _ENDS else parts[:_ENDS] + parts[-_ENDS:]
    found = [_statements(part[:_LONGEST]) for part in parts if part]
    said = [one for own in found for one in own]
    binding = [one for one in said if one.slot == "constraint"]
    if binding and len(found) > 1 and len(message) <= _LONGEST // 2 and not any(one.value for one in said):
        # "I get migraines. Nothing with red wine." means less in pieces.
        return (max(binding, key=lambda one: one.confidence)._replace(text=message.strip()),)
    return tuple(said)


@lru_cache(maxsize=8192)
def _statements(sentence: str) -> list[UserStatement]:
    text, rules, classifier = plain(sentence), cues("memory"), read_classifier(WEIGHTS)
    seen = features(sentence)
    chance = round(classifier.probability(seen), 2)
    slots = [(slot, found) for slot, pattern in cues("slots").items() if (found := pattern.search(text))]
    slots = [] if rules["supposed"].search(text) else slots
    if any(slot in rules["single"] for slot, _ in slots) and len(clauses := _CLAUSE.split(sentence)) > 1:
        return [one for clause in clauses if clause.strip() for one in _of_clause(clause.strip(), sentence)]
    if slots and not rules["retraction"].search(text):
        return [
            UserStatement(
                sentence, slot, next(filter(None, found.groups())).strip(), max(chance, 0.9), slot not in rules["facts"]
            )
            for slot, found in slots
        ]
    personal, retracts = rules["personal"].search(text), rules["retraction"].search(text)
    if slots or (personal and retracts):
        return [UserStatement(sentence, confidence=max(chance, 0.9))]
    if chance >= (SURE if rules["impersonal"].search(text) else classifier.threshold(seen.language)):
        return [UserStatement(sentence, confidence=chance)]
    if personal or retracts:
        return [UserStatement(sentence, "about", confidence=chance, constraint=False)]
    return []


def _of_clause(clause: str, sentence: str) -> list[UserStatement]:
    """What a newer statement can replace stands apart, so that the rest of its sentence does not go with it."""
    found = _statements(clause)
    told = not sentence.rstrip().endswith(("?", "？"))
    return [one._replace(confidence=max(one.confidence, SURE)) if told and one.constraint else one for one in found]


class Said(Protocol):
    @property
    def text(self) -> str: ...
    @property
    def slot(self) -> str: ...


S = TypeVar("S", bound=Said)


@lru_cache(maxsize=16_384)
def _terms(text: str) -> frozenset[str]:
    return frozenset(term for term in search_terms(text) if not term[0].isdigit())


def _replaces(new: Said, old: Said) -> bool:
    if new.slot == old.slot and new.slot in cues("memory")["single"]:
        return new.slot != "budget" or _terms(old.text) <= _terms(new.text)  # one for the hotel, one for the gift
    taken_back = cues("memory")["retraction"].search(plain(new.text))
    return bool(taken_back and _terms(old.text) and _terms(old.text) <= _terms(new.text))


def in_force(said: Sequence[S]) -> list[S]:
    """Of statements from oldest to newest, those that no later one repeats or replaces."""
    kept: list[S] = []
    seen, replacing, single = set[tuple[str, str]](), list[S](), cues("memory")["single"]
    for one in reversed(said):
        if (one.text, one.slot) not in seen and not any(_replaces(new, one) for new in replacing):
            kept.append(one)
            if one.slot in single or cues("memory")["retraction"].search(plain(one.text)):
                replacing.append(one)
        seen.add((one.text, one.slot))
    return kept[::-1]
