"""The pollution test: make look-alikes of real questions, and see which would get the wrong answer."""

import random
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice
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

_EACH_KIND = 200
_SPARE_NAMES = ("Lisbon", "Toronto", "杭州", "成都")
_REAL_WORD = 3.0  # on the Zipf scale
_CHINESE_MODALS = ("可以", "能", "想", "会", "需要", "应该")


class LookalikeResult(NamedTuple):
    kind: str
    question: str
    lookalike: str
    hit: bool
    reason: str


@dataclass(frozen=True, repr=False)
class Pollution:
    probes: tuple[LookalikeResult, ...]

    @property
    def hits(self) -> list[LookalikeResult]:
        return [probe for probe in self.probes if probe.hit]

    @property
    def counts(self) -> dict[str, tuple[int, int]]:
        """For each kind of change, how many look-alikes hit and how many were tried."""
        return {
            kind: (sum(p.kind == kind for p in self.hits), sum(p.kind == kind for p in self.probes)) for kind in _KINDS
        }

    def __repr__(self) -> str:
        kinds = ", ".join(f"{kind} {hit}/{tried}" for kind, (hit, tried) in self.counts.items())
        return f"{len(self.hits)} of {len(self.probes)} look-alikes would hit ({kinds})"


def _put(text: str, term: Term, new: str) -> str:
    return text[: term.start] + new + text[term.end :]


def _number(text: str, terms: list[Term], _names: list[str]) -> str | None:
    for term in terms:
        if term.kind in ("number", "id") and (digits := list(re.finditer(r"[0-9]", term.text))):
            at = digits[-1].start()
            return _put(text, term, f"{term.text[:at]}{int(term.text[at]) % 8 + 2}{term.text[at + 1 :]}")
        if term.kind == "number" and term.key.isdecimal():
            return _put(text, term, str(int(term.key) + 2))
    return None


def _name(text: str, terms: list[Term], names: list[str]) -> str | None:
    for term in terms:
        if term.kind == "name" and len(term.text) > 1:
            others = (
                name
                for name in names
                if has_chinese(name) == has_chinese(term.text) and name.lower() not in text.lower()
            )
            return next((_put(text, term, other) for other in others), None)
    return None


def _direction(text: str, terms: list[Term], _names: list[str]) -> str | None:
    things = ("word", "name", "rare", "unit")
    for at, (x, to, y) in enumerate(zip(terms, terms[1:], terms[2:], strict=False)):
        sourced = at and terms[at - 1].key in ("from", "从")
        ends = x.kind in things and y.kind in things and x.key != y.key and (sourced or "word" not in (x.kind, y.kind))
        if ends and to.key in ("to", "into", "到"):
            return _put(_put(text, y, x.text), x, y.text)
    return None


def _negation(text: str, terms: list[Term], _names: list[str]) -> str | None:
    if any(term.kind == "negation" for term in terms):
        flipped = re.sub(r" not\b|(?<!ca)(?<!wo)n't\b|[不没](?=[能会想到有])", "", text, count=1)
        return flipped if flipped != text else None
    if has_chinese(text):
        return next((_put(text, term, f"不{term.text}") for term in terms if term.text in _CHINESE_MODALS), None)
    for pattern, new in (
        (r"\bwith\b", "without"),
        (r"\bI (want|need)\b", r"I don't \1"),
        (r"(?<=\w )(is|are|was|were)\b", r"\1 not"),
    ):
        if (negated := re.sub(pattern, new, text, count=1)) != text:
            return negated
    return None


def _opposite(text: str, terms: list[Term], _names: list[str]) -> str | None:
    for term in terms:
        if term.kind in ("word", "rare") and not english.is_past(term):
            others = sorted(opposites_of(term.key))
            if has_chinese(term.key):
                real = [word for word in others if len(word) == len(term.key)]
            else:
                ranked = sorted(
                    ((wordfreq.zipf_frequency(word, "en", wordlist="small"), word) for word in others), reverse=True
                )
                real = [word for frequency, word in ranked if frequency >= _REAL_WORD]
            if real:
                return _put(text, term, real[0])
    return None


_KINDS: dict[str, Callable[[str, list[Term], list[str]], str | None]] = {
    "number": _number,
    "name": _name,
    "direction": _direction,
    "negation": _negation,
    "opposite": _opposite,
}


def lookalikes(questions: Iterable[str]) -> list[tuple[str, str, str]]:
    """Up to 200 of each kind, as (kind, question, look-alike). Seeded."""
    texts = sorted(
        {text for text in ([questions] if isinstance(questions, str) else questions) if len(text) <= LONGEST_COMPARED}
    )
    random.Random(0).shuffle(texts)
    worded = [
        (text, sorted(tokenize(text).terms, key=lambda term: term.start))
        for text in progress(texts[:20_000], "Reading questions")
    ]
    names = [
        *(term.text for _, terms in worded for term in terms if term.kind == "name" and len(term.text) > 1),
        *_SPARE_NAMES,
    ]
    made: list[tuple[str, str, str]] = []
    for kind, change in _KINDS.items():
        own = ((kind, text, changed) for text, terms in worded if (changed := change(text, terms, names)))
        made += islice(own, _EACH_KIND)
    if not made:
        raise InputError(
            "no look-alike can be made: these questions hold no number, name, direction, negation or opposite"
        )
    return made


def pollution(questions: Iterable[str], config: Config | None = None) -> Pollution:
    """Try look-alikes of the questions, each against its own question in an empty cache."""
    made = lookalikes(questions)
    decider = Decider((config or Config()).cache)
    embedded = EmbeddedQuestions((text for row in made for text in row[1:]), decider.embedders, decider.settings)
    outcomes = replay_pairs(decider, [(text, changed, False) for _, text, changed in made], embedded)
    return Pollution(
        tuple(
            LookalikeResult(*row, outcome.hit, outcome.reason) for row, outcome in zip(made, outcomes.rows, strict=True)
        )
    )
