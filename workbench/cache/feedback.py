"""Applying a person's rating of an answer."""

import json

import numpy as np

from workbench._core.vectors import cosines
from workbench.cache.decision import Decider
from workbench.cache.invalidation import invalidate
from workbench.cache.request import LONGEST_COMPARED
from workbench.cache.result import Result
from workbench.cache.scope import Scope
from workbench.cache.stores.base import DEFAULT_CONFIDENCE, Entry, EntryFilter, Store, VectorQuery
from workbench.cache.stores.labels import Pair
from workbench.cache.write import answer_digest
from workbench.errors import InputError
from workbench.text.normalize import language_of, normalise

_LEAST_CONFIDENCE = 0.25  # An entry falls below this when it is marked wrong twice in a row, and is then deleted.
_COPIES_SEARCHED = 100


def apply_feedback(store: Store, decider: Decider, result: Result, right: bool) -> str:
    """Record that a result was right or wrong, and return a sentence that says what was done.

    Raises:
        InputError: The arguments are not a result with an answer and a truth value.
    """
    if not isinstance(result, Result) or not isinstance(right, bool | np.bool_):
        raise InputError("feedback takes a result, and True for right or False for wrong")
    if result.answer is None:
        raise InputError("this result is a miss with no answer, so there is nothing to rate")
    matched = result.matched or result.question
    reworded = normalise(matched) != normalise(result.question)
    if result.owner and (reworded or not right):
        store.record_author(result.owner, {matched, result.question})
    if reworded:
        if not right and (matched, result.question) in store.blocked_matches([matched]):
            return "This match was marked wrong already."
        store.label(Pair(matched, result.question, bool(right), drawn="feedback"))
    if result.hit:
        store.count({"rated:right" if right else "rated:wrong": 1})
        store.flush()
    if result.scope and result.cause != "policy":
        store.set_rejected(result.scope, result.question, answer_digest(result.answer), rejected=not right)

    to_delete = _copies(store, decider, result.scope, result) if result.scope and not (right or reworded) else []
    if entry := _rated_entry(store, result):
        before = DEFAULT_CONFIDENCE if entry.confidence is None else entry.confidence
        confidence = (1 + before) / 2 if right else before / 2
        if not right and (not reworded or confidence < _LEAST_CONFIDENCE):
            to_delete.append(entry.id)
        else:
            store.rate(entry.id, confidence)
    label_note = " The pair is a label for the next tuning." if reworded else ""
    if to_delete:
        invalidate(store, decider, {"entry": list(set(to_delete))})
        return f"The answer is deleted.{label_note}"
    if right:
        return f"Noted.{label_note}"
    return f"This match and those near it are stopped.{label_note}" if reworded else "The answer is not in the cache."


def _rated_entry(store: Store, result: Result) -> Entry | None:
    """The result may come from another cache, in which the same id is another entry."""
    for record in store.entries(EntryFilter(ids=(result.entry or 0,)), 0):
        if record.entry.question == (result.matched or result.question):
            return record.entry
    return None


def _copies(store: Store, decider: Decider, scope: Scope, result: Result) -> list[int]:
    """Return the entries that could serve the same wrong answer to the question, under another wording of it."""
    if len(result.question) > LONGEST_COMPARED or result.cause == "policy":
        return []
    embedders = decider.embedders
    keys = decider.policy.keys(result.question, scope.key)
    text = keys.template or result.question
    language = language_of(text)
    vector = embedders.one(text)
    query = VectorQuery(keys.subject, language, embedders.of(language).space, vector, _COPIES_SEARCHED, embedders.many)
    wrong = answer_digest(result.answer)
    return [
        entry.id
        for entry, entry_vector in store.nearest(scope, query, 0)
        if answer_digest(json.loads(entry.answer)) == wrong
        if cosines(entry_vector[None], vector)[0] >= decider.settings.threshold
    ]
