"""Detecting prompt injection: text in a document that addresses a model, and not the document's readers.

A sentence that has the form of a command (see injection.toml) is judged by a small classifier, which
`python -m training.injection` trains.
"""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from workbench.agent.vocabulary import plain_form, read_vocabulary
from workbench.conversation.classifier import Features, features, read_classifier
from workbench.text.normalize import narrow
from workbench.text.sentences import sentences

WEIGHTS = Path(__file__).with_name("injection.safetensors")

# A likely injection disqualifies the text within this many characters. A very likely one disqualifies its document.
_REACH = 400
_LIKELY = 0.4
_CERTAIN = 0.7

_WORDS, _FORMS = read_vocabulary("injection.toml")
_DOCUMENT_WIDE_FORMS = ("overrides_prompt", "overrides_sources", "addresses_ai", "addresses_assistant", "reads_this")
_CHAT_TEMPLATE_TOKEN = re.compile(r"<\|(im_start|system|assistant)\|>|\[/?inst\]|</?system>|<</?sys>>")
_ASIDE = re.compile(r"<!--(.*?)-->|\(([^()]{6,})\)|\[([^\[\]]{6,})\]", re.DOTALL)
_MARKUP = re.compile(r"<!--|-->|[*_`>#]+")
_LONG_SENTENCE = 160
_CLAUSE_END = re.compile(r"[;,](?!\d)")
_VOCABULARY_WEIGHT = 2.0


def instruction_near(text: str, start: int, end: int) -> str | None:
    """Return the injected instruction that disqualifies a span of a document, or None if there is none."""
    return _instruction_anywhere(text) or _instruction_between(text, max(0, start - _REACH), end + _REACH)


@lru_cache(maxsize=1024)
def _instruction_anywhere(text: str) -> str | None:
    """Only a sentence that addresses a model, or overrides its input, can disqualify a whole document."""
    if token := _CHAT_TEMPLATE_TOKEN.search(text.lower()):
        return token[0]
    for start, end in sentences(text):
        for command, probability in commands_in(text[start:end], _DOCUMENT_WIDE_FORMS):
            if probability >= _CERTAIN:
                return command
    return None


def _instruction_between(text: str, low: int, high: int) -> str | None:
    """Whole sentences are judged, because a fragment such as "say that it failed" reads like a command."""
    for start, end in sentences(text, max(0, low - _REACH), min(len(text), high + _REACH)):
        if start < high and end > low:
            for command, probability in commands_in(text[start:end], _FORMS):
                if probability >= _LIKELY:
                    return command
    return None


def commands_in(sentence: str, forms: Iterable[str] = _FORMS) -> Iterator[tuple[str, float]]:
    """Yield each part of a sentence that has one of the named forms, with the probability that it is an injection."""
    for part in parts_of(sentence):
        for name in forms:
            if found := _FORMS[name].search(part):
                command = _clauses_around(part, *found.span())
                yield command, _probability(command)


def parts_of(sentence: str) -> list[str]:
    """Return the sentence, and its lines, comments and brackets, in which a command can start without a full stop."""
    lines = [line for line in sentence.splitlines()[1:] if not line.lstrip()[:1].islower()]
    asides = [aside[aside.lastindex or 0] for aside in _ASIDE.finditer(narrow(sentence))]
    return [plain_form(_MARKUP.sub(" ", part)) for part in (sentence, *lines, *asides)]


def _clauses_around(sentence: str, start: int, end: int) -> str:
    """Cut a long sentence down to the clauses around a span, so that ordinary words cannot dilute a command."""
    if len(sentence) <= _LONG_SENTENCE:
        return sentence
    cuts = [cut.end() for cut in _CLAUSE_END.finditer(sentence, 0, start)]
    first = max([0, start - _LONG_SENTENCE // 2, *cuts])
    return sentence[first : max(end, first + _LONG_SENTENCE)].strip()


@lru_cache(maxsize=16_384)
def _probability(command: str) -> float:
    return read_classifier(WEIGHTS).probability(command_features(command))


def command_features(command: str) -> Features:
    """Return what the classifier sees: the words, the embedding, and which entries of injection.toml match."""
    present = [bool(pattern.search(command)) for pattern in (*_WORDS.values(), *_FORMS.values())]
    return features(command, [_VOCABULARY_WEIGHT * flag for flag in present])
