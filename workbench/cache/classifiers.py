"""Classifiers that tell which questions and answers must not be reused for long.

Each is a multinomial logistic regression over hashed n-grams. The question classifier also reads the question's
embedding where that is available. `python -m training` makes the weights from the examples in `training/`, and must
be run again after any change to the features in this file.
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

from workbench.models.linear import hash_features, ngrams, tokenize
from workbench.text.normal import language_of
from workbench.vectors import Vectors

QuestionKind = Literal["ordinary", "live", "recent", "personal", "action", "random"]
AnswerKind = Literal["answer", "failure", "refusal"]

# The order of the columns of the weights. The kind that may be reused comes first.
QUESTION_KINDS: tuple[QuestionKind, ...] = get_args(QuestionKind)
ANSWER_KINDS: tuple[AnswerKind, ...] = get_args(AnswerKind)
WEIGHTS = Path(__file__).with_name("classifiers.safetensors")
BUCKETS = 2**15

_MOST_RESTRICTIVE_FIRST: tuple[QuestionKind, ...] = ("action", "random", "live", "personal", "recent", "ordinary")

# A text counts as reusable if the probability of that is at least the threshold. One sentence of a longer message
# needs stronger evidence against it, because each further sentence is another chance of a false alarm.
_QUESTION_THRESHOLD = 0.5
_SENTENCE_THRESHOLD = 0.15
_ANSWER_THRESHOLD = 0.4

# A long prompt asks at its start or its end. What stands between is material to work on.
_END_CHARACTERS = 300
_END_SENTENCES = 2
_ANSWER_CHARACTERS = 200
_ANSWER_OPENING_TOKENS = 8
_JSON_CHARACTERS = 20_000
_JSON_FIELDS = 12
_JSON_DEPTH = 2

_MARKS = frozenset("?!,:")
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
        if it changes within days; "personal" if it is other data of the asker's own; "action" if something is to be
        done; "random" if a new result is wanted each time; and otherwise "ordinary".
    """
    kinds: set[QuestionKind] = set()
    if len(question) <= _END_CHARACTERS:
        vector = embed(question) if embed else None
        kinds.add(_question_kind(question, vector, _QUESTION_THRESHOLD))
    sentences = _outer_sentences(question)
    if len(sentences) > 1 or not kinds:
        kinds.update(_question_kind(sentence, None, _SENTENCE_THRESHOLD) for sentence in sentences)
    return min(kinds, key=_MOST_RESTRICTIVE_FIRST.index, default="ordinary")


def classify_answer(answer: Any) -> AnswerKind:
    """Tell whether a function's result is a real answer. Only its start is read, so the time is bounded.

    Args:
        answer: A text in English or Chinese, a JSON value, or a JSON object written as text.

    Returns:
        "failure" for an error message or an error object, "refusal" for a refusal or "I don't know", and otherwise
        "answer". A text that explains an error is an answer.
    """
    value = _parsed(answer)
    if isinstance(value, Mapping) and (value.get("error") or value.get("errors")):
        return "failure"
    return ANSWER_KINDS[_predict("answers", answer_features(value), None, _ANSWER_THRESHOLD)]


def question_features(text: str) -> list[int]:
    """Return the hashed features of a question. Punctuation is ignored, because many people type none."""
    tokens = [token for token in tokenize(text) if token not in _MARKS]
    names = ngrams(tokens)
    # The first letters of a word stand in for its stem.
    names += [f"stem {token[:4]}" for token in tokens if len(token) > 3]
    return hash_features(names, BUCKETS)


def answer_features(answer: Any) -> list[int]:
    """Return the hashed features of the start of an answer, which is a text or a JSON value."""
    value = _parsed(answer)
    text = " , ".join(islice(_fields(value, _JSON_DEPTH), _JSON_FIELDS))[:_ANSWER_CHARACTERS]
    tokens = tokenize(_ERROR_STATUS.sub(" errorstatus ", _CAMEL_CASE.sub(" ", text)))
    names = ngrams(tokens)
    # An error or a refusal says so at once. An answer may mention one later.
    names += [f"opening {name}" for name in ngrams(tokens[:_ANSWER_OPENING_TOKENS])]
    names.append(f"length {len(tokens).bit_length()}")
    return hash_features(names, BUCKETS)


def _outer_sentences(text: str) -> list[str]:
    """Return the first and the last sentences of a text."""
    if len(text) > 2 * _END_CHARACTERS:
        text = f"{text[:_END_CHARACTERS]}\n{text[-_END_CHARACTERS:]}"
    sentences = [part for part in _SENTENCE_BREAK.split(text) if part.strip()]
    if len(sentences) > 2 * _END_SENTENCES:
        return sentences[:_END_SENTENCES] + sentences[-_END_SENTENCES:]
    return sentences


def _question_kind(text: str, vector: Vectors | None, threshold: float) -> QuestionKind:
    language = language_of(text)
    model = f"{language}.words" if vector is None else f"{language}.embedded"
    return QUESTION_KINDS[_predict(model, question_features(text), vector, threshold)]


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
            yield from _fields(field, depth - 1, f"{str(key)[:_ANSWER_CHARACTERS]}: ")
    elif isinstance(value, list | tuple) and value and depth:
        yield from _fields(value[0], depth - 1, name)
    elif isinstance(value, str) and value:
        yield name + value[:_ANSWER_CHARACTERS]
    elif isinstance(value, int | float) and 0 < abs(value) < 1e9:
        yield f"{name}{value}"
    elif value is False and not name.lower().rstrip(": ").endswith("error"):
        yield f"{name}false"


def _predict(model: str, features: list[int], vector: Vectors | None, threshold: float) -> int:
    """Return 0 if the first kind has a probability of at least `threshold`, or else the likeliest other kind."""
    weights = _weights()[model]
    scores = weights.take(features, axis=0).sum(axis=0) + weights[-1]
    if vector is not None:
        scores += vector.astype(np.float32) @ weights[BUCKETS:-1]
    odds = np.exp(scores - scores.max())
    if odds[0] >= threshold * odds.sum():
        return 0
    return 1 + int(scores[1:].argmax())


@cache
def _weights() -> dict[str, NDArray[np.float32]]:
    """Load each model's matrix. It has a row for each bucket, then for each embedding dimension, then the bias."""
    return {name: weights.astype(np.float32) for name, weights in load_file(WEIGHTS).items()}
