"""Looking a request up: first by its exact text, then by meaning. Any fault in here is a miss."""

import json
import os
import time
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from threading import Semaphore
from typing import Any, NamedTuple

from workbench._core.circuit_breaker import Breaker
from workbench._core.fork import reset_in_child
from workbench._core.vectors import Vectors, cosines
from workbench.cache.decision import CHECKS_VERSION, Candidate, Decider, compare
from workbench.cache.decision_record import CandidateReview, Decision
from workbench.cache.policy import EXPIRED, OTHER_FUNCTION
from workbench.cache.request import LONGEST_COMPARED, MissCause, Request
from workbench.cache.result import Result, Tier
from workbench.cache.scope import digest
from workbench.cache.stores.base import Entry, IndexRebuilding, Neighbour, Store, VectorQuery
from workbench.cache.stores.counters import Cost, LookupRecord
from workbench.cache.stores.labels import Pair
from workbench.config.root import Config
from workbench.errors import StoreError, first_line, warn_once
from workbench.text.normalize import language_of
from workbench.tracing import Span

_FAILED_SEARCHES = 3
_BLOCKED_SIMILARITY = 0.85  # A question this similar to one in a match that was marked wrong is blocked with it.
_NO_COST = Cost()
_CHANGED = MissCause("changed", "the state has changed since the answer was stored")
_TOO_LONG = MissCause("long", "a prompt this long has to repeat exactly, and this one is new")
_SEARCH_PAUSED = MissCause("degraded", "vector searches were slow or failed, so only exact matches are served")
_MARKED_WRONG = MissCause("refused", "a match like this one was marked wrong")


class LookupOutcome(NamedTuple):
    """What one stage of a lookup found.

    Attributes:
        result: A hit or a final miss, or None if the next stage has to decide.
        rejection: Why an entry that matched could not be served.
        neighbours: The nearest entries that could have been served.
    """

    result: Result | None
    rejection: MissCause | None = None
    neighbours: Sequence[Neighbour] = ()


class SearchLimiter:
    """Limits the vector searches of one store: one for each core at a time, and none while they keep failing."""

    def __init__(self) -> None:
        self.breaker = Breaker()
        self.reset_after_fork()
        reset_in_child(self)

    def reset_after_fork(self) -> None:
        """Make all cores available."""
        self.cores = Semaphore(os.cpu_count() or 1)  # More searches at a time would only slow the exact hits down.


def miss(request: Request, cause: MissCause, **fields: Any) -> Result:
    """Return the result of a miss, and end the request's trace."""
    request.trace.end()
    return Result(
        request.question,
        False,
        cause.reason,
        request.trace,
        cause=cause.cause,
        keys=request.keys.keys,
        model=request.scope.model,
        scope=request.scope,
        owner=request.owner,
        **fields,
    )


class CacheLookup:
    """Finds the entry that answers a request, under one set of settings.

    With `stale`, the methods serve an answer that ended less than `stale_for` seconds ago. With `read_only`, they
    write nothing, and decide a rewording again even if it was accepted before.
    """

    def __init__(self, store: Store, config: Config, decider: Decider, limiter: SearchLimiter) -> None:
        self._store = store
        self._settings = config.cache
        self._faults = config.faults
        self._decider = decider
        self._policy = decider.policy
        self._limiter = limiter
        self._settings_digest = digest(f"{CHECKS_VERSION} {config.cache.decision()}")

    def find(self, request: Request, read_only: bool = False) -> Result:
        """Run both stages, and return a hit or a miss."""
        exact = self.exact(request, read_only=read_only)
        if exact.result is not None:
            return exact.result
        return self.semantic(request, exact.rejection, read_only=read_only)[0]

    def record(self, request: Request, result: Result) -> Result:
        """Add a lookup to the history and the counters, and return its result."""
        private = result.cause == "policy" or len(result.question) > LONGEST_COMPARED
        record = LookupRecord(
            time=time.time(),
            question="" if private else result.question,
            tier=result.tier,
            cause=result.cause,
            entry=result.entry if result.hit else None,
            seconds=result.trace.seconds,
            saved=result.cost if result.hit else _NO_COST,
            stages=tuple(result.trace.children),
            owner=request.owner,
        )
        if result.stale:
            self._store.count({"stale": 1})
        self._store.record(record, self._settings.history)
        return result

    def exact(
        self, request: Request, *, read_only: bool = False, stale: bool = False, traced: bool = True
    ) -> LookupOutcome:
        """Look for the same question, or for a rewording that was accepted before."""
        if request.uncacheable:
            return LookupOutcome(miss(request, request.uncacheable))
        threshold = self._settings.threshold if request.threshold is None else request.threshold
        settings_digest = b"" if read_only else self._settings_digest
        rejection = None
        try:
            with request.trace.child("exact") if traced else Span("exact"):
                matches = self._store.exact(request.scope, request.question_digest, settings_digest)
            for entry, similarity in matches:
                # An entry that was stored under other key rules would be missed by an invalidation by key.
                if request.keys.subject not in ("", entry.subject) or (similarity or 1.0) < threshold:
                    continue
                answer = json.loads(entry.answer)
                same = similarity is None
                if not (rejection := self._check(request, entry, answer, same, read_only, stale)):
                    reason = "the same question" if same else "a rewording that was accepted before"
                    return LookupOutcome(self._hit(request, entry, answer, reason, "exact", similarity or 1.0))
        except Exception as error:
            return LookupOutcome(fault(request, error))
        return LookupOutcome(None, rejection)

    def semantic(
        self, request: Request, rejection: MissCause | None, *, read_only: bool = False, stale: bool = False
    ) -> tuple[Result, Sequence[Neighbour]]:
        """Search by meaning, and return the result and the candidates. `rejection` is that of the exact stage."""
        if (text := request.embedded_text) is None:
            return miss(request, rejection or _TOO_LONG), ()
        if self._limiter.breaker.wait(self._faults.rest):
            return miss(request, _SEARCH_PAUSED), ()
        try:
            with nullcontext() if self._settings.judge else self._limiter.cores:
                vector, search = self._search(request, text, read_only, stale)
                search = search._replace(rejection=search.rejection or rejection)
                return self._decide(request, vector, search, read_only, stale), search.neighbours
        except IndexRebuilding as error:
            return miss(request, MissCause("degraded", str(error))), ()
        except Exception as error:
            return fault(request, error), ()

    def _search(self, request: Request, text: str, read_only: bool, stale: bool) -> tuple[Vectors, LookupOutcome]:
        embedders = self._decider.embedders
        language = language_of(text)
        grace = self._settings.stale_for or 0
        try:
            with request.trace.child("embed"):
                space = embedders.of(language).space
                vector = embedders.one(text)
            query = VectorQuery(
                request.keys.subject, language, space, vector, self._settings.candidates, embedders.many
            )
            with request.trace.child("search") as span:
                found = self._store.nearest(request.scope, query, time.time() - grace)
                changed = [neighbour.entry for neighbour in found if neighbour.entry.state != request.state]
                if changed and not read_only and any(self._expire_old_state(request, entry) for entry in changed):
                    found = self._store.nearest(request.scope, query, time.time() - grace)
                now = time.time()
                horizon = now - grace if stale else now
                usable = [neighbour for neighbour in found if _end(request, neighbour.entry, now) > horizon]
                span.attributes["output"] = [neighbour.entry.question for neighbour in usable]
        except IndexRebuilding:
            raise
        except Exception:
            self._limiter.breaker.failed(_FAILED_SEARCHES)
            raise
        if span.seconds > self._faults.slow_search:
            self._limiter.breaker.failed(_FAILED_SEARCHES)
        else:
            self._limiter.breaker.succeeded()
        return vector, LookupOutcome(None, _CHANGED if changed else None, usable)

    def _decide(self, request: Request, vector: Vectors, search: LookupOutcome, read_only: bool, stale: bool) -> Result:
        neighbours = search.neighbours
        with request.trace.child("decide") as span:
            decision = self._decider.decide(request.question, vector, candidates_of(neighbours), request.threshold)
            span.attributes["output"] = decision.reason
        seen = {"reviews": decision.reviews, "similarity": decision.reviews[0].similarity if decision.reviews else None}
        if not (match := decision.match):
            return miss(request, search.rejection or _cause_of(decision), **seen)
        entry = neighbours[match.place].entry
        blocked = self.blocked_matches(entry.question, neighbours)
        if self.is_blocked(request, vector, match, blocked):
            return miss(request, _MARKED_WRONG, **seen)
        answer = json.loads(entry.answer)
        if rejection := self._check(request, entry, answer, False, read_only, stale):
            others = [neighbour for neighbour in neighbours if neighbour.entry.function in (None, request.function)]
            if rejection is OTHER_FUNCTION and others:
                return self._decide(request, vector, LookupOutcome(None, rejection, others), read_only, stale)
            return miss(request, rejection, **seen)
        if not read_only:
            with suppress(StoreError):  # If the store is full, the rewording is decided again next time.
                self._store.accept(
                    request.scope, request.question_digest, self._settings_digest, entry.id, match.similarity
                )
                # A match that was marked wrong in the meantime has to remove this acceptance too.
                for late in {*self.blocked_matches(entry.question, neighbours)} - {*blocked}:
                    self._store.label(Pair(*late, same=False, drawn="feedback"))
        return self._hit(request, entry, answer, decision.reason, "semantic", match.similarity, decision.reviews)

    def _check(
        self, request: Request, entry: Entry, answer: Any, same_question: bool, read_only: bool, stale: bool
    ) -> MissCause | None:
        """Return why an entry that matches may not be served, or None if it may."""
        now = time.time()
        changed = entry.state != request.state
        if changed and not read_only:
            self._expire_old_state(request, entry)
        grace = (self._settings.stale_for or 0) if stale else 0
        if _end(request, entry, now) <= now - grace:
            return _CHANGED if changed else EXPIRED
        return self._policy.check_entry(request, entry, answer, same_question, now)

    def _expire_old_state(self, request: Request, entry: Entry) -> bool:
        """An entry ends when its state is first seen to have changed, and does not return if the state does."""
        now = time.time()
        if entry.expires is not None and entry.expires <= now:
            return False
        self._store.expire_other_states(request.scope, request.keys.subject, request.state, now)
        return True

    def blocked_matches(self, stored_question: str, neighbours: Sequence[Neighbour]) -> list[tuple[str, str]]:
        """Return the matches that were marked wrong for a stored question or for its neighbours."""
        return self._store.blocked_matches([stored_question, *(neighbour.entry.question for neighbour in neighbours)])

    def is_blocked(
        self, request: Request, vector: Vectors, match: CandidateReview, blocked: list[tuple[str, str]]
    ) -> bool:
        """Return whether this match was marked wrong, or one that is similar to it in both questions."""

        def vector_of(text: str) -> Vectors:
            return self._decider.embedders.one(self._policy.keys(text, request.scope.key).template or text)

        for blocked_stored, blocked_asked in blocked:
            if (blocked_stored, blocked_asked) == (match.question, request.question):
                return True
            if language_of(blocked_asked) != language_of(match.question):
                continue
            if cosines(vector_of(blocked_stored)[None], vector_of(match.question))[0] < _BLOCKED_SIMILARITY:
                continue
            similarity = cosines(vector_of(blocked_asked)[None], vector)[0]
            if similarity >= match.similarity:
                return True
            if similarity >= _BLOCKED_SIMILARITY and not compare(request.question, match.question).is_plain:
                return True
        return False

    def _hit(
        self,
        request: Request,
        entry: Entry,
        answer: Any,
        reason: str,
        tier: Tier,
        similarity: float,
        reviews: tuple[CandidateReview, ...] = (),
    ) -> Result:
        now = time.time()
        stale = bool(self._settings.stale_for) and _end(request, entry, now) <= now
        request.trace.attributes["output"] = answer
        request.trace.end()
        return Result(
            question=request.question,
            hit=True,
            reason=f"stale, and being refreshed: {reason}" if stale else reason,
            trace=request.trace,
            answer=answer,
            matched=entry.question,
            similarity=similarity,
            tier=tier,
            reviews=reviews,
            cost=entry.cost,
            entry=entry.id,
            stale=stale,
            expires=entry.expires,
            keys=request.keys.keys,
            model=request.scope.model,
            scope=request.scope,
            owner=request.owner,
        )


def fault(request: Request, error: Exception) -> Result:
    """Log a failure of the store, a model or a library, and return it as a miss. It must never stop an answer."""
    reason = f"the cache failed: {first_line(error)}"
    warn_once(reason)
    return miss(request, MissCause("fault", reason))


def candidates_of(neighbours: Sequence[Neighbour]) -> list[Candidate]:
    """Return entries in the form that the decision takes."""
    now = time.time()
    return [Candidate(entry.question, vector, entry.answer, entry.weight(now)) for entry, vector in neighbours]


def _end(request: Request, entry: Entry, now: float) -> float:
    """Return when an entry ends for this request: when it expires, or now if its state has changed."""
    end = float("inf") if entry.expires is None else entry.expires
    return end if entry.state == request.state else min(end, now)


def _cause_of(decision: Decision) -> MissCause:
    reached_checks = any(len(review.steps) > 1 for review in decision.reviews)
    return MissCause("differs" if reached_checks else "new", decision.reason)
