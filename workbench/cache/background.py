"""Background work that a served answer starts: a refresh if it was stale, an audit, and a prefetch."""

import random
import time
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from threading import Lock, Thread
from typing import Any

from workbench._core.fork import reset_in_child
from workbench.cache.ask import AskPipeline, Attempt, Question
from workbench.cache.request import AskOptions, WriteOptions
from workbench.cache.result import Result
from workbench.cache.stores.counters import HOUR
from workbench.config.cache import PrefetchSettings
from workbench.errors import first_line, warn_once
from workbench.models.answer_similarity import agree, text_of
from workbench.text.normalize import normalise

_MAX_CONCURRENT = {"refresh": 32, "audit": 2, "prefetch": 4}


def preview(pipeline: AskPipeline, question: Question) -> tuple[Result, bool]:
    """Look a question up without writing anything. Return the result, and whether a new answer would be stored."""
    _, request = pipeline.classify(question)
    found = pipeline.lookup.find(request, read_only=True)
    return found, not (found.hit or request.uncacheable or pipeline.policy.retention(request).not_stored)


class BackgroundTasks:
    """Runs the background work of one store, each task in a thread of its own."""

    def __init__(self) -> None:
        self._prefetch_times = deque[float]()
        self._follow_ups: tuple[PrefetchSettings | None, dict[str, str]] = (None, {})
        self.reset_after_fork()
        reset_in_child(self)

    def reset_after_fork(self) -> None:
        """Forget the tasks of the parent's threads."""
        self._running: dict[tuple[str, object], Thread] = {}
        self._lock = Lock()

    def after_answer(self, pipeline: AskPipeline, attempt: Attempt, result: Result) -> None:
        """Start the work that this answer calls for."""
        settings = pipeline.config.cache
        question = attempt.question
        if result.stale:
            self._start("refresh", result.entry, lambda: _ask_again(pipeline, question, replaces=result.entry))
        elif settings.audit and result.tier in ("exact", "semantic") and random.random() < settings.audit:
            self._start("audit", result.entry, lambda: _audit(pipeline, question, result))
        # A plain function may be a closure that answers only the question that it came with.
        can_prefetch = settings.prefetch.follows and question.upstream.reads_context and not question.options.chat
        if can_prefetch and (follow_up := self._follow_up(settings.prefetch, result)):
            subject = (attempt.request.scope.digest, follow_up)
            self._start("prefetch", subject, lambda: self._prefetch(pipeline, question, result, follow_up))

    def wait(self) -> None:
        """Wait for the tasks that are running."""
        for thread in list(self._running.values()):
            thread.join()

    def _start(self, kind: str, subject: object, work: Callable[[], object]) -> None:
        def run() -> None:
            try:
                work()
            except Exception as error:  # Nobody is waiting for it.
                warn_once(f"a background {kind} failed: {first_line(error)}")
            finally:
                with self._lock:
                    del self._running[kind, subject]

        with self._lock:
            running = sum(other == kind for other, _ in self._running)
            if (kind, subject) not in self._running and running < _MAX_CONCURRENT[kind]:
                self._running[kind, subject] = Thread(target=copy_context().run, args=(run,), daemon=True)
                self._running[kind, subject].start()

    def _follow_up(self, settings: PrefetchSettings, result: Result) -> str | None:
        if self._follow_ups[0] is not settings:
            self._follow_ups = (settings, {normalise(first): then for first, then in settings.follows.items()})
        follow_ups = self._follow_ups[1]
        known = (follow_ups.get(normalise(text)) for text in (result.question, result.matched) if text)
        return next(filter(None, known), None)

    def _prefetch(self, pipeline: AskPipeline, asked: Question, result: Result, follow_up: str) -> None:
        upstream = asked.original_upstream or asked.upstream
        if (history := upstream.scope.get("history")) is not None:
            turn = [
                {"role": "user", "content": result.question},
                {"role": "assistant", "content": text_of(result.answer)},
            ]
            upstream = upstream._replace(scope={**upstream.scope, "history": [*history, *turn]})
        options = AskOptions(
            WriteOptions(tags=asked.options.write.tags),
            bypass=asked.options.bypass,
            verify=asked.options.verify,
            loop=asked.options.loop,
            background=True,
        )
        question = Question(follow_up, upstream, options)
        _, would_store = preview(pipeline, question)
        if would_store and self._take_from_budget(pipeline.config.cache.prefetch.calls_per_hour):
            pipeline.store.count({"prefetched": pipeline.ask(question).stored})

    def _take_from_budget(self, calls_per_hour: int) -> bool:
        with self._lock:
            while self._prefetch_times and self._prefetch_times[0] < time.time() - HOUR:
                self._prefetch_times.popleft()
            if len(self._prefetch_times) >= calls_per_hour:
                return False
            self._prefetch_times.append(time.time())
            return True


def _ask_again(pipeline: AskPipeline, question: Question, **changes: Any) -> Result:
    options = question.options._replace(streaming=False, background=True, **changes)
    return pipeline.ask(question._replace(options=options))


def _audit(pipeline: AskPipeline, question: Question, served: Result) -> None:
    """Delete an entry that has drifted from a fresh answer. That answer is not stored, so no life is extended."""
    fresh = _ask_again(pipeline, question, bypass="an audit needs a fresh answer")
    if fresh.cut or fresh.model != served.model or not fresh.answer:
        return
    drifted = not agree(served.answer, fresh.answer, pipeline.decider.embedders)
    pipeline.store.count({"audit:drifted" if drifted else "audit:agreed": 1})
    if drifted and served.entry:
        pipeline.store.remove([served.entry])
