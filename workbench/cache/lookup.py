"""A lookup: the exact tier, then the nearest candidates, then the decision. A fault is a miss."""

import json
import os
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from threading import Semaphore
from typing import Any, TypeVar

from workbench.breaker import Breaker
from workbench.cache.decision import LONGEST_COMPARED, Candidate, compare
from workbench.cache.history import Cost, Lookup
from workbench.cache.labels import Pair
from workbench.cache.request import Request
from workbench.cache.result import Result, Tier
from workbench.cache.review import Decision
from workbench.cache.store import Entry, Rebuilding, Search, Store
from workbench.errors import StoreError, first_line, warn_once
from workbench.text.normal import language_of
from workbench.tracing import Span
from workbench.vectors import Vectors, cosines

T = TypeVar("T")

_FAILED_SEARCHES = 3
_NEIGHBOURLY = 0.85  # a question this similar to one in a match that was marked wrong is stopped with it
_FREE = Cost()
_EXPIRED = "expired", "the stored answer has expired"
_CHANGED = "changed", "the state has changed since the answer was stored"
_TOO_OLD = "expired", "the question is about now, and the nearest answer may be older than that allows"


def miss(request: Request, cause: str, reason: str, **more: Any) -> Result:
    request.trace.end()
    keys, model = request.keys.keys, request.scope.model
    return Result(request.question, False, reason, request.trace, cause=cause, keys=keys, model=model, **more)


def unfailing(request: Request, look: Callable[[], T]) -> T | Result:
    try:
        return look()
    except Exception as error:  # the store, a model or a library: none of them may stand between user and answer
        warn_once(problem := f"the cache failed: {first_line(error)}")
        return miss(request, "fault", problem)


class Finder:
    """With `stale`, an answer within `stale_for` of its end is served. Without `remember`, nothing is written."""

    def __init__(self, store: Store) -> None:
        self._store, self.searches = store, Breaker()
        self._cores = Semaphore(os.cpu_count() or 1)  # more searches at a time would only slow the exact hits down

    def find(self, request: Request, remember: bool = True) -> Result:
        found = unfailing(request, lambda: self.exact(request, remember=remember))
        return self.similar(request, remember=remember) if found is None else found

    def note(self, request: Request, found: Result) -> Result:
        private = found.cause == "policy" or len(found.question) > LONGEST_COMPARED
        entry, saved = (found.entry, found.cost) if found.hit else (None, _FREE)
        stages, text = tuple(found.trace.children), "" if private else found.question
        lookup = Lookup(time.time(), text, found.tier, found.cause, entry, found.seconds, saved, stages)
        if found.stale:
            self._store.count({"stale": 1})
        self._store.record(lookup, request.setup.config.cache.history)
        return found

    def exact(
        self, request: Request, *, remember: bool = True, stale: bool = False, again: bool = False
    ) -> Result | None:
        """None if the search has to go on."""
        if request.barred:
            return miss(request, *request.barred)
        setup = request.setup
        with Span("exact") if again else request.trace.child("exact"):
            known = self._store.exact(request.scope, request.wording, setup.digest if remember else b"")
        least = setup.config.cache.threshold if request.threshold is None else request.threshold
        for entry, similarity in known:
            same = similarity is None
            if (similarity is None or similarity >= least) and self._holds(request, entry, same, remember, stale):
                reason = "the same question" if same else "a rewording that was accepted before"
                return _hit(request, entry, reason, "exact", similarity or 1.0)
        return None

    def similar(self, request: Request, *, remember: bool = True, stale: bool = False) -> Result:
        with nullcontext() if request.setup.config.cache.judge else self._cores:
            return unfailing(request, lambda: self._similar(request, remember, stale))

    def _similar(self, request: Request, remember: bool, stale: bool) -> Result:
        if (text := request.embedded) is None:
            reason = "a prompt this long has to repeat exactly, and this one is new"
            return miss(request, *request.lapsed or ("long", reason))
        if self.searches.wait(request.setup.config.faults.rest):
            return miss(request, "degraded", "vector searches were slow or failed, so only exact matches are served")
        try:
            vector = self._search(request, text, remember, stale)
        except Rebuilding as pause:
            return miss(request, "degraded", str(pause))
        with request.trace.child("decide") as span:
            decision = request.setup.decider.decide(request.question, vector, candidates_of(request), request.threshold)
            span.attributes["output"] = decision.reason
        if not (match := decision.match):
            return miss(request, *request.lapsed or (_cause(decision), decision.reason), **_seen(decision))
        entry = request.near[match.place].entry
        refusals = self.refusals(request, entry.question)
        if is_refused(request, vector, entry.question, match.similarity, refusals):
            return miss(request, "refused", "a match like this one was marked wrong", **_seen(decision))
        if not self._holds(request, entry, False, remember, stale):
            return miss(request, *request.lapsed or _EXPIRED, **_seen(decision))
        if remember:
            with suppress(StoreError):  # on a full disk the wording is only reviewed again
                self._store.accept(request.scope, request.wording, request.setup.digest, entry.id, match.similarity)
                for late in {*self.refusals(request, entry.question)} - {*refusals}:  # it must undo this one too
                    self._store.label(Pair(*late, same=False, drawn="feedback"))
        return _hit(request, entry, decision.reason, "semantic", match.similarity, decision)

    def _search(self, request: Request, text: str, remember: bool, stale: bool) -> Vectors:
        """Sets `request.near`."""
        config, embedders, language = request.setup.config, request.setup.decider.embedders, language_of(text)
        grace = config.cache.stale_for or 0
        try:
            with request.trace.child("embed"):
                space, vector = embedders.of(language).space, embedders.one(text)
            search = Search(request.keys.subject, language, space, vector, config.cache.candidates, embedders.many)
            with request.trace.child("search") as span:
                near = self._store.nearest(request.scope, search, time.time() - grace)
                if any(self._retired(request, entry, remember) for entry, _ in near):
                    near = self._store.nearest(request.scope, search, time.time() - grace)
                now = time.time()
                request.near = [one for one in near if _end(request, one.entry, now) > now - grace * stale]
                span.attributes["output"] = [entry.question for entry, _ in request.near]
        except Rebuilding:
            raise
        except Exception:
            self.searches.failed(_FAILED_SEARCHES)
            raise
        slow = span.seconds > config.faults.slow_search
        self.searches.failed(_FAILED_SEARCHES) if slow else self.searches.succeeded()
        return vector

    def _retired(self, request: Request, entry: Entry, remember: bool) -> bool:
        """An entry of another state ends when that is first seen, and does not come back if the state does."""
        if entry.state == request.state:
            return False
        request.lapsed, now = _CHANGED, time.time()
        if remember and (entry.expires is None or entry.expires > now):
            self._store.retire(request.scope, request.keys.subject, request.state, now)
            return True
        return False

    def _holds(self, request: Request, entry: Entry, same: bool, remember: bool, stale: bool) -> bool:
        if request.keys.subject not in ("", entry.subject):
            return False  # filed under other rules, so an invalidation by key would not have found it
        self._retired(request, entry, remember)
        now, settings = time.time(), request.setup.config.cache
        if _end(request, entry, now) <= now - (settings.stale_for or 0) * stale:
            request.lapsed = request.lapsed or _EXPIRED
            return False
        if _outlived_its_class(request, entry, now):
            request.lapsed = _EXPIRED
            return False
        if not same and not is_recent_enough(request, entry.question, now - entry.created):
            request.lapsed = _TOO_OLD
            return False
        return True

    def refusals(self, request: Request, stored: str) -> list[tuple[str, str]]:
        return self._store.refusals([stored, *(entry.question for entry, _ in request.near)])


def is_refused(
    request: Request, vector: Vectors, stored: str, similarity: float, refusals: list[tuple[str, str]]
) -> bool:
    """Whether this match, or one near it on both sides, was marked wrong."""
    decider = request.setup.decider

    def vector_of(text: str) -> Vectors:
        return decider.embedders.one(decider.kinds.keys(text, request.scope.key).template or text)

    for marked, asked in refusals:
        if (marked, asked) == (stored, request.question):
            return True
        if language_of(asked) != language_of(stored):
            continue
        beside = cosines(vector_of(marked)[None], vector_of(stored))[0] >= _NEIGHBOURLY
        closeness = cosines(vector_of(asked)[None], vector)[0]
        plain = compare(request.question, stored).is_plain
        if beside and (closeness >= similarity or (closeness >= _NEIGHBOURLY and not plain)):
            return True
    return False


def _outlived_its_class(request: Request, entry: Entry, now: float) -> bool:
    """An entry that was stored with no class obeys a policy that came later."""
    kinds, ttl = request.setup.decider.kinds, request.setup.config.cache.ttl
    if not kinds.has_own_lifetimes or request.versioned:
        return False
    classless = entry.expires is None if ttl is None else 0 <= (entry.expires or 0) - entry.created - ttl < 600
    if not classless or (lifetime := kinds.lifetime(entry.question)) in (None, "static"):
        return False
    seconds = kinds.seconds(lifetime)
    return seconds != ttl and (lifetime == "live" or now - entry.created >= (seconds or 0))


def is_recent_enough(request: Request, stored: str, age: float) -> bool:
    """A question about now must not inherit the long life of a rewording that was not."""
    kinds = request.setup.decider.kinds
    asked = kinds.lifetime(request.question)
    if asked not in ("live", "fast") or asked == kinds.lifetime(stored):
        return True
    return request.versioned if asked == "live" else age < (kinds.seconds(asked) or 0)


def candidates_of(request: Request) -> list[Candidate]:
    now = time.time()
    return [Candidate(entry.question, vector, entry.answer, entry.weight(now)) for entry, vector in request.near]


def _end(request: Request, entry: Entry, now: float) -> float:
    end = float("inf") if entry.expires is None else entry.expires
    return end if entry.state == request.state else min(end, now)


def _cause(decision: Decision) -> str:
    return "differs" if any(len(review.steps) > 1 for review in decision.reviews) else "new"


def _seen(decision: Decision) -> dict[str, Any]:
    return {"reviews": decision.reviews, "similarity": decision.reviews[0].similarity if decision.reviews else None}


def _hit(
    request: Request, entry: Entry, reason: str, tier: Tier, similarity: float, decision: Decision | None = None
) -> Result:
    answer = request.trace.attributes["output"] = json.loads(entry.answer)
    now = time.time()
    stale = bool(request.setup.config.cache.stale_for) and _end(request, entry, now) <= now
    request.trace.end()
    return Result(
        request.question,
        True,
        f"stale, and being refreshed: {reason}" if stale else reason,
        request.trace,
        answer,
        entry.question,
        similarity,
        tier,
        decision.reviews if decision else (),
        entry.cost,
        entry=entry.id,
        stale=stale,
        expires=entry.expires,
        keys=request.keys.keys,
        model=request.scope.model,
    )
