"""What a served answer sets off in the background: a refresh if it was stale, an audit, and a prefetch."""

import random
import time
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from threading import Lock, Thread
from typing import Any

from workbench.cache.asking import Asker
from workbench.cache.history import HOUR
from workbench.cache.request import Terms
from workbench.cache.result import Result
from workbench.cache.sources import Source
from workbench.cache.streams import Stream
from workbench.cache.wishes import Wishes
from workbench.errors import first_line, warn_once
from workbench.models.agreement import agree, text_of
from workbench.text.normal import normalise

_MOST_AT_ONCE = {"refresh": 32, "audit": 2, "prefetch": 4}


class Chores:
    def __init__(self) -> None:
        self._running: dict[tuple[str, object], Thread] = {}
        self._lock = Lock()
        self._prefetched = deque[float]()
        self._follows: tuple[object, dict[str, str]] = (None, {})

    def __call__(self, asker: Asker, result: Result) -> None:
        settings = asker.setup.config.cache
        if result.stale:
            self._start("refresh", result.entry, lambda: _again(asker, replaces=result.entry))
        elif settings.audit and result.tier in ("exact", "semantic") and random.random() < settings.audit:
            self._start("audit", result.entry, lambda: _audit(asker, result))
        # A plain function may be a closure that answers only the question that it came with.
        if settings.prefetch.follows and asker.source.reads_context and not asker.wishes.chat:
            if self._follows[0] is not settings.prefetch:
                self._follows = settings.prefetch, {normalise(a): b for a, b in settings.prefetch.follows.items()}
            known = (self._follows[1].get(normalise(text)) for text in (result.question, result.matched) if text)
            if following := next(filter(None, known), None):
                key = asker.request.scope.digest, following
                self._start("prefetch", key, lambda: self._prefetch(asker, result, following))

    def wait(self) -> None:
        for thread in list(self._running.values()):
            thread.join()

    def _start(self, kind: str, about: object, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:  # nobody is waiting for it
                warn_once(f"a background {kind} failed: {first_line(error)}")
            finally:
                with self._lock:
                    del self._running[kind, about]

        with self._lock:
            if (kind, about) not in self._running and sum(k == kind for k, _ in self._running) < _MOST_AT_ONCE[kind]:
                self._running[kind, about] = Thread(target=copy_context().run, args=(run,), daemon=True)
                self._running[kind, about].start()

    def _prefetch(self, asker: Asker, result: Result, question: str) -> None:
        source = asker.given
        if (history := source.scope.get("history")) is not None:
            turn = [("user", result.question), ("assistant", text_of(result.answer))]
            history = [*history, *({"role": role, "content": text} for role, text in turn)]
            source = Source(source.origin, {**source.scope, "history": history})
        wishes = Wishes(Terms(tags=asker.wishes.terms.tags), loop=asker.wishes.loop, chore=True)
        ahead = Asker(asker.desk, asker.setup, question, source, wishes)
        if not ahead.worth_asking():
            return
        with self._lock:
            while self._prefetched and self._prefetched[0] < time.time() - HOUR:
                self._prefetched.popleft()
            if len(self._prefetched) >= asker.setup.config.cache.prefetch.calls_per_hour:
                return
            self._prefetched.append(time.time())
        asker.desk.store.count({"prefetched": Stream(ahead).result.stored})


def _again(asker: Asker, **changes: Any) -> Result:
    wishes = asker.wishes._replace(whole=True, chore=True, shaped=True, **changes)
    return Stream(Asker(asker.desk, asker.setup, asker.question, asker.source, wishes)).result


def _audit(asker: Asker, served: Result) -> None:
    """The fresh answer is not stored, so an audit never extends a life. An entry that has drifted is dropped."""
    fresh = _again(asker, aside=True)
    if fresh.cut or fresh.model != served.model or not fresh.answer:
        return
    drifted = not agree(served.answer, fresh.answer, asker.setup.decider.embedders)
    asker.desk.store.count({"audit:drifted" if drifted else "audit:agreed": 1})
    if drifted and served.entry:
        asker.desk.store.remove([served.entry])
