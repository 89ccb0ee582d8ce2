"""Classifiers that tell which questions and answers must not be reused for long.

Questions are classified by a small neural network, and answers by a logistic regression over hashed n-grams.
`python -m training` makes the weights from the examples in `training/`. Run it again after any change to the features.
"""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

from workbench._core.vectors import Vectors
from workbench.cache.question_network import QuestionNetwork
from workbench.models.linear import hash_features, ngrams, tokenize
from workbench.text.normalize import Language, language_of

QuestionKind = Literal["ordinary", "live", "recent", "personal", "action", "random"]
AnswerKind = Literal["answer", "failure", "refusal"]

# The order of the models' scores. The kind that may be reused comes first.
QUESTION_KINDS: tuple[QuestionKind, ...] = get_args(QuestionKind)
ANSWER_KINDS: tuple[AnswerKind, ...] = get_args(AnswerKind)
WEIGHTS = Path(__file__).with_name("classifiers.safetensors")
ANSWER_BUCKETS = 2**15

_MOST_RESTRICTIVE_FIRST: tuple[QuestionKind, ...] = ("action", "random", "live", "personal", "recent", "ordinary")

# A text counts as reusable if the probability of that is at least the threshold. One sentence of a longer message
# needs stronger evidence against it, because each further sentence is another chance of a false alarm.
_QUESTION_THRESHOLDS: dict[Language, float] = {"english": 0.5, "multilingual": 0.75}
_SENTENCE_THRESHOLD = 0.15
_ANSWER_THRESHOLD = 0.3
# A question that seems live counts as recent if the probability that it is ordinary is at least this.
_UNSURE_THRESHOLD = 0.15

# A long prompt asks at its start or its end. What stands between is material to work on.
_END_CHARACTERS = 300
_END_SENTENCES = 2
_ANSWER_CHARACTERS = 200
_ANSWER_TOKENS = 32
_ANSWER_OPENING_TOKENS = 8
_JSON_CHARACTERS = 20_000
_JSON_FIELDS = 12
_JSON_DEPTH = 3

_SENTENCE_BREAK = re.compile(r"(?<=[.?!;])\s+|[。？！；\n]")
_CAMEL_CASE = re.compile(r"(?<=[a-z])(?=[A-Z])")
_ERROR_STATUS = re.compile(r"(?<![\d.,])[45][0-2]\d(?![\d.,]\d|\d)")


def classify_question(question: str, embed: Callable[[str], Vectors] | None = None) -> QuestionKind:
    """Tell whether the answer to an English or Chinese question can be reused.

    A message with several sentences takes the most restrictive kind among them. Only the start and the end of a
    long message are read, so the time is bounded.

    Args:
        question: The text of the question.
        embed: Returns a text's vector from the default embedder of its language. It is called at most once, with
            the unchanged `question`, and not for a long one. Without it, the classifier is less accurate.

    Returns:
        "live" if the answer changes within minutes, as a price, a balance or the status of an order does; "recent"
        if it changes within days, or if the question may be either live or ordinary; "personal" if it is other data
        of the asker's own; "action" if something is to be done; "random" if a new result is wanted each time; and
        otherwise "ordinary".
    """
    sentences = _outer_sentences(question)
    if len(question) <= _END_CHARACTERS:
        kinds = {_question_kind(question, embed(question) if embed else None)}
    else:
        # The first and the last sentence stand in for a message that is too long to read whole.
        kinds = {_question_kind(end) for end in {*sentences[:1], *sentences[-1:]}}
    if len(sentences) > 1:
        kinds.update(_question_kind(sentence, threshold=_SENTENCE_THRESHOLD) for sentence in sentences)
    return min(kinds, key=_MOST_RESTRICTIVE_FIRST.index, default="ordinary")


def classify_answer(answer: Any) -> AnswerKind:
    """Tell whether a function's result is a real answer. Only its start is read, so the time is bounded.

    Args:
        answer: A text in English or Chinese, a JSON value, or a JSON object written as text.

    Returns:
        "failure" for an error message or an error object, "refusal" for a refusal or "I don't know", and otherwise
        "answer". A text that explains an error is an answer, and so is a list of the errors found in a user's text.
    """
    value = _parsed(answer)
    error = value.get("error") if isinstance(value, Mapping) else None
    if error and not isinstance(error, float):  # A float is a measurement, such as the error of an estimate.
        return "failure"
    weights = _answer_weights()
    scores = weights.take(answer_features(value), axis=0).sum(axis=0) + weights[-1]
    return ANSWER_KINDS[_choose(scores, _ANSWER_THRESHOLD)]


def answer_features(answer: Any) -> list[int]:
    """Return the hashed features of the start of an answer, which is a text or a JSON value."""
    value = _parsed(answer)
    text = " , ".join(islice(_fields(value, _JSON_DEPTH), _JSON_FIELDS))[:_ANSWER_CHARACTERS]
    tokens = tokenize(_ERROR_STATUS.sub(" errorstatus ", _CAMEL_CASE.sub(" ", text)))
    names = ngrams(tokens[:_ANSWER_TOKENS])
    # An error or a refusal says so at once. An answer may mention one later.
    names += [f"opening {name}" for name in ngrams(tokens[:_ANSWER_OPENING_TOKENS])]
    names.append(f"length {len(tokens).bit_length()}")
    return hash_features(names, ANSWER_BUCKETS)


def _outer_sentences(text: str) -> list[str]:
    """Return the first and the last sentences of a text."""
    if len(text) > 2 * _END_CHARACTERS:
        text = f"{text[:_END_CHARACTERS]}\n{text[-_END_CHARACTERS:]}"
    sentences = [part for part in _SENTENCE_BREAK.split(text) if part.strip()]
    if len(sentences) > 2 * _END_SENTENCES:
        return sentences[:_END_SENTENCES] + sentences[-_END_SENTENCES:]
    return sentences


def _question_kind(text: str, vector: Vectors | None = None, threshold: float | None = None) -> QuestionKind:
    """Classify a text as a whole. The threshold defaults to that of the text's language."""
    language = language_of(text)
    scores = _question_network(language).scores(text, vector)
    kind = QUESTION_KINDS[_choose(scores, threshold or _QUESTION_THRESHOLDS[language])]
    if kind == "live" and _choose(scores, _UNSURE_THRESHOLD) == 0:
        return "recent"
    return kind


def _parsed(answer: Any) -> Any:
    """Return the object that a text holds as JSON, or else the answer unchanged."""
    if isinstance(answer, str) and len(answer) <= _JSON_CHARACTERS and answer.lstrip().startswith(("{", "[")):
        try:
            return json.loads(answer)
        except (ValueError, RecursionError):
            return answer
    return answer


def _fields(value: Any, depth: int, name: str = "") -> Iterator[str]:
    """Yield the outer fields of a JSON value as "name: value". Empty fields, as in `"error": null`, are left out."""
    if isinstance(value, Mapping) and depth:
        for key, field in islice(value.items(), _JSON_FIELDS):
            yield from _fields(field, depth - 1, f"{name}{str(key)[:_ANSWER_CHARACTERS]}: ")
    elif isinstance(value, list | tuple) and value and depth:
        yield from _fields(value[0], depth - 1, name)
    elif isinstance(value, str) and value:
        yield name + value[:_ANSWER_CHARACTERS]
    elif isinstance(value, int | float) and 0 < abs(value) < 1e9:
        yield f"{name}{value}"
    elif value is False and not name.lower().rstrip(": ").endswith("error"):
        yield f"{name}false"


def _choose(scores: NDArray[np.float32], threshold: float) -> int:
    """Return 0 if the first kind has a probability of at least `threshold`, or else the likeliest other kind."""
    odds = np.exp(scores - scores.max()).tolist()
    if odds[0] >= threshold * sum(odds):
        return 0
    return 1 + int(scores[1:].argmax())


@cache
def _answer_weights() -> NDArray[np.float32]:
    """Load the weights for answers: a row for each bucket, then the bias."""
    return load_file(WEIGHTS)["answers"].astype(np.float32)


@cache
def _question_network(language: Language) -> QuestionNetwork:
    prefix = f"{language}."
    tensors = load_file(WEIGHTS)
    return QuestionNetwork({name.removeprefix(prefix): tensors[name] for name in tensors if name.startswith(prefix)})
