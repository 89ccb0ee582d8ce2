"""A person's word on an answer."""

import numpy as np

from workbench.cache.labels import Pair
from workbench.cache.request import Setup
from workbench.cache.result import Result
from workbench.cache.store import UNRATED, Selection, Store
from workbench.cache.upkeep import invalidate
from workbench.errors import InputError
from workbench.text.normal import normalise

_DISTRUSTED = 0.25  # an entry whose confidence falls below this is dropped: at two wrongs in a row


def feedback(store: Store, setup: Setup, result: Result, right: bool) -> str:
    """Returns what was done, in words."""
    if not isinstance(result, Result) or not isinstance(right, bool | np.bool_):
        raise InputError("feedback takes a result, and True for right or False for wrong")
    if result.answer is None:
        raise InputError("this result is a miss with no answer, so there is nothing to rate")
    reworded = result.matched is not None and normalise(result.matched) != normalise(result.question)
    if result.matched and reworded:
        if not right and (result.matched, result.question) in store.refusals([result.matched]):
            return "This match was marked wrong already."
        store.label(Pair(result.matched, result.question, bool(right), drawn="feedback"))
    if result.hit:
        store.count({"rated:right" if right else "rated:wrong": 1})
        store.flush()
    label = " The pair is a label for the next tuning." if reworded else ""
    for filed in store.entries(Selection(ids=(result.entry or 0,)), 0):
        if filed.entry.question != (result.matched or result.question):
            break  # a result of another cache
        before = UNRATED if filed.entry.confidence is None else filed.entry.confidence
        confidence = (1 + before) / 2 if right else before / 2
        if not right and (not reworded or confidence < _DISTRUSTED):
            invalidate(store, setup, {"entry": filed.entry.id}, dry_run=False)
            return f"The answer is deleted.{label}"
        store.rate(filed.entry.id, confidence)
    if right:
        return f"Noted.{label}"
    return f"This match and those near it are stopped.{label}" if reworded else "The answer is not in the cache."
