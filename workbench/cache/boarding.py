"""The calls under way, and which of them a new asker may join."""

import time
from dataclasses import dataclass, field
from threading import Lock, RLock
from weakref import WeakValueDictionary

import numpy as np

from workbench.cache.decision import Candidate
from workbench.cache.flight import Flight
from workbench.cache.lookup import Finder, candidates_of, is_recent_enough, is_refused
from workbench.cache.request import Request
from workbench.cache.store import Guard, Store
from workbench.text.normal import language_of
from workbench.vectors import Vectors

_OLDEST = 600.0

Group = tuple[bytes, str, str]


@dataclass(eq=False)
class Departure:
    """`guard` is None if the answer will not be stored. `wordings` are those found to match, with their similarity."""

    request: Request
    guard: Guard | None
    closes: float
    tags: set[str] = field(default_factory=set)  # those of the askers who joined
    vector: Vectors | None = None
    wordings: dict[tuple[bytes, float | None], float] = field(default_factory=dict)
    flight: Flight = field(init=False)


def _group(request: Request) -> Group:
    return request.scope.digest, request.keys.subject, request.state


class Board:
    def __init__(self, store: Store, finder: Finder) -> None:
        self._store, self._finder = store, finder
        self._groups: dict[Group, dict[Departure, None]] = {}
        self._lock = RLock()  # a dropped stream may leave its call from the garbage collector
        self._gates: WeakValueDictionary[bytes, Lock] = WeakValueDictionary()
        self.deciding = Lock()  # held from the comparison with the calls under way until a new one is listed

    def gate(self, request: Request) -> Lock:
        """Askers of one wording take turns, so only the first of a crowd searches."""
        with self._lock:
            return self._gates.setdefault(request.scope.digest + request.wording, Lock())

    def departure(self, request: Request, guard: Guard | None, seconds: float | None) -> Departure:
        made = Departure(request, guard, time.time() + min(seconds or _OLDEST, _OLDEST))
        made.flight = Flight(lambda: self._strike(made))
        if request.embedded and any(span.name == "decide" for span in request.trace.children):
            made.vector = request.setup.decider.embedders.one(request.embedded)
        return made

    def list(self, departure: Departure) -> None:
        """Before its call starts."""
        with self._lock:
            self._groups.setdefault(_group(departure.request), {})[departure] = None

    def _strike(self, departure: Departure) -> None:
        with self._lock:
            group = self._groups.get(key := _group(departure.request), {})
            group.pop(departure, None)
            if not group:
                self._groups.pop(key, None)

    def beside(self, request: Request) -> tuple[Departure, ...]:
        """Newest first."""
        with self._lock:
            return tuple(reversed(self._groups.get(_group(request), {})))

    def same(self, request: Request, marks: tuple[str, ...], blocking: bool) -> tuple[Departure, float] | None:
        """Join the call for this wording."""
        for departure in self.beside(request):
            own = departure.request.wording == request.wording
            similarity = 1.0 if own else departure.wordings.get((request.wording, request.threshold))
            if similarity and self._joined(departure, marks, blocking):
                return departure, similarity
        return None

    def reworded(self, request: Request, marks: tuple[str, ...], blocking: bool) -> tuple[Departure, float] | None:
        """Join the call whose answer this question would hit, were it stored. A judge would have to read that first."""
        decider, text = request.setup.decider, request.embedded
        if not text or decider.settings.judge:
            return None
        others = [
            (one, one.vector)
            for one in self.beside(request)
            if one.vector is not None and language_of(one.request.question) == language_of(text)
            if one.request.setup is request.setup
        ]
        if not others:
            return None
        vector = decider.embedders.one(text)
        if len(others) > decider.settings.candidates:
            similarities = np.array([row[1] for row in others], np.float32) @ vector
            others = [others[at] for at in np.argsort(-similarities)[: decider.settings.candidates]]
        rivals = [Candidate(one.request.question, theirs) for one, theirs in others] + candidates_of(request)
        match = decider.decide(request.question, vector, rivals, request.threshold).match
        if not match or match.place >= len(others) or not is_recent_enough(request, match.question, 0):
            return None
        departure = others[match.place][0]
        if is_refused(
            request, vector, match.question, match.similarity, self._finder.refusals(request, match.question)
        ):
            return None
        if not self._joined(departure, marks, blocking):
            return None
        departure.wordings[request.wording, request.threshold] = match.similarity
        return departure, match.similarity

    def _joined(self, departure: Departure, marks: tuple[str, ...], blocking: bool) -> bool:
        guard = departure.guard
        if time.time() > departure.closes or (
            guard and self._store.invalidated(guard._replace(marks=guard.marks + marks))
        ):
            return False
        return departure.flight.join(blocking)
