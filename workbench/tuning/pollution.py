"""The pollution test. It makes look-alikes of real questions, and reports those that would get a wrong answer.

A look-alike has nearly the same words as a question but another meaning, so every hit on one is wrong.
"""

import random
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import wordfreq

from workbench._core.progress import progress
from workbench.cache.decision import Decider
from workbench.cache.request import LONGEST_COMPARED
from workbench.config.root import Config
from workbench.errors import InputError
from workbench.text import english
from workbench.text.normalize import has_chinese
from workbench.text.opposites import opposites_of
from workbench.text.terms import Term
from workbench.text.tokenize import tokenize
from workbench.tuning.replay import EmbeddedQuestions, replay_pairs

_KINDS = ("number", "name", "direction", "negation", "opposite")
_MAX_PER_KIND = 200
_MAX_QUESTIONS = 20_000
_SPARE_NAMES = ("Lisbon", "Toronto", "杭州", "成都")
_MIN_ZIPF_FREQUENCY = 3.0  # A rarer opposite may not be a real word.
_CHINESE_MODALS = ("可以", "能", "想", "会", "需要", "应该")
_ENGLISH_NEGATIONS = (
    (r"\bwith\b", "without"),
    (r"\bI (want|need)\b", r"I don't \1"),
    (r"(?<=\w )(is|are|was|were)\b", r"\1 not"),
)


class LookalikeResult(NamedTuple):
    """What happened to one look-alike.

    Attributes:
        kind: What was changed: "number", "name", "direction", "negation" or "opposite".
        question: The stored question.
        lookalike: The changed question that was asked.
        hit: Whether it got the stored question's answer, which would be wrong.
        reason: Why it was a hit or a miss.
    """

    kind: str
    question: str
    lookalike: str
    hit: bool
    reason: str


@dataclass(frozen=True, repr=False)
class Pollution:
    """The result of the pollution test. `probes` holds every look-alike that was tried."""

    probes: tuple[LookalikeResult, ...]

    @property
    def hits(self) -> list[LookalikeResult]:
        """The look-alikes that would get a wrong answer."""
        return [probe for probe in self.probes if probe.hit]

    @property
    def counts(self) -> dict[str, tuple[int, int]]:
        """For each kind of change, how many look-alikes hit and how many were tried."""
        counts = {}
        for kind in _KINDS:
            hits = [probe.hit for probe in self.probes if probe.kind == kind]
            counts[kind] = (sum(hits), len(hits))
        return counts

    def __repr__(self) -> str:
        by_kind = ", ".join(f"{kind} {hits}/{tried}" for kind, (hits, tried) in self.counts.items())
        return f"{len(self.hits)} of {len(self.probes)} look-alikes would get a wrong answer ({by_kind})"


def pollution(questions: Iterable[str], config: Config | None = None) -> Pollution:
    """Store each question in an empty cache, and ask look-alikes of it.

    Args:
        questions: Real questions.
        config: The settings to test, such as `cache.config`. The default is the default settings.

    Returns:
        The result. Its `hits` should be empty.

    Raises:
        InputError: No look-alike can be made from these questions.
    """
    cases = lookalikes(questions)
    decider = Decider((config or Config()).cache)
    texts = [text for _, question, lookalike in cases for text in (question, lookalike)]
    embedded = EmbeddedQuestions(texts, decider.embedders, decider.settings)
    outcomes = replay_pairs(decider, [(question, lookalike, False) for _, question, lookalike in cases], embedded)
    results = [LookalikeResult(*case, row.hit, row.reason) for case, row in zip(cases, outcomes.rows, strict=True)]
    return Pollution(tuple(results))


def lookalikes(questions: Iterable[str]) -> list[tuple[str, str, str]]:
    """Return up to 200 look-alikes of each kind, as `(kind, question, look-alike)`. The sample is seeded.

    Raises:
        InputError: No look-alike can be made from these questions.
    """
    if isinstance(questions, str):
        questions = [questions]
    texts = sorted({text for text in questions if len(text) <= LONGEST_COMPARED})
    random.Random(0).shuffle(texts)
    terms_by_text = {}
    names = []
    for text in progress(texts[:_MAX_QUESTIONS], "Reading questions"):
        terms_by_text[text] = sorted(tokenize(text).terms, key=lambda term: term.start)
        names += [term.text for term in terms_by_text[text] if _is_name(term)]

    # Each function returns a look-alike, or None if the question has nothing of that kind to change.
    changes: dict[str, Callable[[str, list[Term]], str | None]] = {
        "number": _change_number,
        "name": partial(_change_name, names=[*names, *_SPARE_NAMES]),
        "direction": _reverse_direction,
        "negation": _toggle_negation,
        "opposite": _use_opposite,
    }
    cases = []
    for kind, change in changes.items():
        cases_of_kind = []
        for text, terms in terms_by_text.items():
            if lookalike := change(text, terms):
                cases_of_kind.append((kind, text, lookalike))
            if len(cases_of_kind) == _MAX_PER_KIND:
                break
        cases += cases_of_kind
    if not cases:
        raise InputError(
            "no look-alike can be made: these questions hold no number, name, direction, negation or opposite"
        )
    return cases


def _replace_term(text: str, term: Term, replacement: str) -> str:
    return text[: term.start] + replacement + text[term.end :]


def _is_name(term: Term) -> bool:
    return term.kind == "name" and len(term.text) > 1


def _change_number(text: str, terms: list[Term]) -> str | None:
    for term in terms:
        if term.kind in ("number", "id") and (digits := list(re.finditer(r"[0-9]", term.text))):
            position = digits[-1].start()
            other_digit = int(term.text[position]) % 8 + 2
            return _replace_term(text, term, f"{term.text[:position]}{other_digit}{term.text[position + 1 :]}")
        if term.kind == "number" and term.key.isdecimal():  # The number is written in words.
            return _replace_term(text, term, str(int(term.key) + 2))
    return None


def _change_name(text: str, terms: list[Term], names: list[str]) -> str | None:
    term = next(filter(_is_name, terms), None)
    if term is None:
        return None
    for name in names:
        if has_chinese(name) == has_chinese(term.text) and name.lower() not in text.lower():
            return _replace_term(text, term, name)
    return None


def _reverse_direction(text: str, terms: list[Term]) -> str | None:
    """Turn "from A to B" into "from B to A"."""
    for index in range(len(terms) - 2):
        origin, preposition, destination = terms[index : index + 3]
        if preposition.key not in ("to", "into", "到") or origin.key == destination.key:
            continue
        kinds = {origin.kind, destination.kind}
        follows_from = index > 0 and terms[index - 1].key in ("from", "从")
        # Ordinary words also stand around "to" in phrases such as "want to pay", so they need a "from".
        if kinds <= {"word", "name", "rare", "unit"} and (follows_from or "word" not in kinds):
            text = _replace_term(text, destination, origin.text)
            return _replace_term(text, origin, destination.text)
    return None


def _toggle_negation(text: str, terms: list[Term]) -> str | None:
    if any(term.kind == "negation" for term in terms):
        affirmed = re.sub(r" not\b|(?<!ca)(?<!wo)n't\b|[不没](?=[能会想到有])", "", text, count=1)
        return affirmed if affirmed != text else None
    if has_chinese(text):
        for term in terms:
            if term.text in _CHINESE_MODALS:
                return _replace_term(text, term, f"不{term.text}")
        return None
    for pattern, replacement in _ENGLISH_NEGATIONS:
        negated = re.sub(pattern, replacement, text, count=1)
        if negated != text:
            return negated
    return None


def _use_opposite(text: str, terms: list[Term]) -> str | None:
    for term in terms:
        if term.kind in ("word", "rare") and not english.is_past(term) and (opposite := _best_opposite(term.key)):
            return _replace_term(text, term, opposite)
    return None


def _best_opposite(word: str) -> str | None:
    """Return a Chinese opposite of the same length, or the commonest English one."""
    opposites = opposites_of(word)
    if has_chinese(word):
        return min((opposite for opposite in opposites if len(opposite) == len(word)), default=None)
    ranked = [(wordfreq.zipf_frequency(opposite, "en", wordlist="small"), opposite) for opposite in opposites]
    frequency, commonest = max(ranked, default=(0.0, ""))
    return commonest if frequency >= _MIN_ZIPF_FREQUENCY else None
