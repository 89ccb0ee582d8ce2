"""Single-flight: requests that arrive while an equivalent upstream call is running join it, and make no new one."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from threading import Lock, RLock
from weakref import WeakValueDictionary

import numpy as np

from workbench._core.fork import reset_in_child
from workbench._core.vectors import Vectors
from workbench.cache.decision import Candidate, Decider
from workbench.cache.lookup import CacheLookup, candidates_of
from workbench.cache.request import Request
from workbench.cache.shared_call import SharedCall, Subscription
from workbench.cache.stores.base import Neighbour, Store, WritePrecondition
from workbench.text.normalize import language_of

_MAX_JOINABLE_SECONDS = 600.0

# Only requests of one group can share a call: they have the same scope, subject, state and function.
_Group = tuple[bytes, str, str, str | None]


def _group(request: Request) -> _Group:
    return request.scope.digest, request.keys.subject, request.state, request.function


@dataclass(eq=False)
class InFlightCall:
    """An upstream call that is running.

    Attributes:
        request: The request that started it.
        decider: The settings that it was made under.
        precondition: What must hold for its answer to be stored, or None if it will not be.
        joinable_until: The Unix time after which its answer would be too old for a new request.
        vector: The embedding of its question, if it was searched for by meaning.
        tags: The tags of the requests that joined it.
        rewordings: The similarity of each (question digest, threshold) that was found to match it.
    """

    request: Request
    decider: Decider
    precondition: WritePrecondition | None
    joinable_until: float
    vector: Vectors | None
    tags: set[str] = field(default_factory=set)
    rewordings: dict[tuple[bytes, float | None], float] = field(default_factory=dict)
    shared: SharedCall = field(init=False)


class SingleFlight:
    """The registry of the calls that are running in this process for one store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self.reset_after_fork()
        reset_in_child(self)

    def reset_after_fork(self) -> None:
        """Start empty. The parent's calls would never end in a child."""
        self._groups: dict[_Group, dict[InFlightCall, None]] = {}
        self._named_locks: WeakValueDictionary[object, Lock] = WeakValueDictionary()
        self._lock = RLock()  # The garbage collector may end a dropped stream's call while this is held.

    def question_lock(self, request: Request) -> Lock:
        """Return the lock under which requests with the same question take turns, so that only the first searches."""
        with self._lock:
            return self._named_locks.setdefault((request.scope.digest, request.question_digest), Lock())

    def group_lock(self, request: Request) -> Lock:
        """Return the lock to hold from comparing a request with the running calls until its own is registered."""
        with self._lock:
            return self._named_locks.setdefault(_group(request), Lock())

    def create(
        self, request: Request, decider: Decider, precondition: WritePrecondition | None, seconds: float | None
    ) -> InFlightCall:
        """Return a new call whose answer will live for `seconds`. Others can join it once it is registered."""
        searched = any(span.name == "decide" for span in request.trace.children)
        text = request.embedded_text
        vector = decider.embedders.one(text) if text and searched else None
        joinable_until = time.time() + min(seconds or _MAX_JOINABLE_SECONDS, _MAX_JOINABLE_SECONDS)
        call = InFlightCall(request, decider, precondition, joinable_until, vector)
        call.shared = SharedCall(on_end=lambda: self._unregister(call))
        return call

    def register(self, call: InFlightCall) -> None:
        """Let others join a call. It stays registered until its answer is stored."""
        with self._lock:
            self._groups.setdefault(_group(call.request), {})[call] = None

    def _unregister(self, call: InFlightCall) -> None:
        group = _group(call.request)
        with self._lock:
            calls = self._groups.get(group, {})
            calls.pop(call, None)
            if not calls:
                self._groups.pop(group, None)

    def running(self, request: Request) -> tuple[InFlightCall, ...]:
        """Return the calls in the request's group, newest first."""
        with self._lock:
            return tuple(reversed(self._groups.get(_group(request), {})))

    def join_same(self, request: Request, decider: Decider, blocking: bool) -> Subscription | None:
        """Join a call for the same question, or for a rewording that has joined it before."""
        for call in self.running(request):
            same = call.request.question_digest == request.question_digest
            similarity = 1.0 if same else call.rewordings.get((request.question_digest, request.threshold))
            if similarity and (subscription := self._join(call, request, decider, similarity, blocking)):
                return subscription
        return None

    def join_similar(
        self, request: Request, decider: Decider, lookup: CacheLookup, neighbours: Sequence[Neighbour], blocking: bool
    ) -> Subscription | None:
        """Join the call whose answer the request would hit if it were stored beside the `neighbours`."""
        text = request.embedded_text
        if not text or decider.settings.judge:  # A judge would have to read the answer first.
            return None
        calls = [
            (call, call.vector)
            for call in self.running(request)
            if call.vector is not None and call.decider is decider
            if language_of(call.request.question) == language_of(text)
        ]
        if not calls:
            return None
        vector = decider.embedders.one(text)
        if len(calls) > decider.settings.candidates:
            similarities = np.array([call_vector for _, call_vector in calls], np.float32) @ vector
            calls = [calls[index] for index in np.argsort(-similarities)[: decider.settings.candidates]]
        candidates = [Candidate(call.request.question, call_vector) for call, call_vector in calls]
        match = decider.decide(
            request.question, vector, candidates + candidates_of(neighbours), request.threshold
        ).match
        if not match or match.place >= len(calls) or decider.policy.check_rewording(request, match.question, age=0):
            return None
        if lookup.is_blocked(request, vector, match, lookup.blocked_matches(match.question, neighbours)):
            return None
        call = calls[match.place][0]
        if subscription := self._join(call, request, decider, match.similarity, blocking):
            call.rewordings[request.question_digest, request.threshold] = match.similarity
        return subscription

    def _join(
        self, call: InFlightCall, request: Request, decider: Decider, similarity: float, blocking: bool
    ) -> Subscription | None:
        if time.time() > call.joinable_until or decider.policy.retention(request).not_stored:
            return None
        precondition = call.precondition
        if precondition and self._store.invalidated(precondition._replace(marks=precondition.marks + request.marks)):
            return None
        if not call.shared.join(blocking):
            return None
        call.tags.update(request.write.tags)
        return Subscription(call.shared, first=False, own=False, similarity=similarity)
