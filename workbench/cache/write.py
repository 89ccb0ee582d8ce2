"""Writing answers to the store."""

import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench._core import limits
from workbench._core.vectors import Vectors, cosines
from workbench.cache.decision import Decider
from workbench.cache.policy import Retention
from workbench.cache.request import Request
from workbench.cache.result import Result
from workbench.cache.scope import digest
from workbench.cache.stores.base import (
    EntryFilter,
    EvictionLimits,
    NewEntry,
    PreconditionFailed,
    Store,
    WritePrecondition,
    marks_of,
)
from workbench.cache.stores.counters import Cost, latency_bucket
from workbench.cache.upstream import AnswerCollector, ComputedAnswer
from workbench.config.cache import CacheSettings
from workbench.config.root import Config
from workbench.errors import InputError, StoreError, first_line, warn_once
from workbench.text.normalize import language_of, normalise


def encode_answer(answer: Any) -> str:
    """Return an answer as JSON.

    Raises:
        InputError: The answer is empty or too large, or would not come back from JSON as it went in.
    """
    if answer is None or (isinstance(answer, str) and not answer.strip()):
        raise InputError("the answer is empty")
    if not isinstance(answer, str):
        limits.check_shape("the answer", answer)
    try:
        text = json.dumps(answer, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        hint = "return the message's .content" if hasattr(answer, "content") else error
        raise InputError(f"the answer is neither text nor a JSON value ({hint})") from None
    limits.check_size("the answer", len(text), limits.ANSWER, "characters as JSON")
    if not isinstance(answer, str) and json.loads(text) != answer:
        raise InputError("the answer would come back changed: JSON has no tuples, and its keys are text")
    return text


def answer_digest(answer: Any) -> bytes:
    """Return what identifies a rejected answer. Case, spacing, a closing mark and key order do not count."""
    text = answer if isinstance(answer, str) else json.dumps(answer, sort_keys=True, default=repr)
    return digest(" ".join(text.casefold().split()).rstrip(".!。！"))


def eviction_limits(settings: CacheSettings) -> EvictionLimits:
    """Return what a write may delete now."""
    now = time.time()
    return EvictionLimits(settings.capacity, now, now - (settings.stale_for or 0))


class CacheWriter:
    """Stores answers under one set of settings."""

    def __init__(self, store: Store, config: Config, decider: Decider) -> None:
        self._store = store
        self._config = config
        self._embedders = decider.embedders
        self._policy = decider.policy
        self._model_versions: dict[str, str] = {}

    def put(self, rows: Sequence[tuple[Request, Any]]) -> int:
        """Store answers that the caller gave, all or none, and return their number. The requests have one scope."""
        cacheable: list[tuple[Request, str]] = []
        for number, (request, answer) in enumerate(rows, 1):
            try:
                encoded = encode_answer(answer)
            except InputError as error:
                raise InputError(f"row {number}: {error}" if len(rows) > 1 else str(error)) from None
            if not request.uncacheable:
                cacheable.append((request, encoded))
        if not cacheable:
            return 0
        texts = list({text: None for request, _ in cacheable if (text := request.embedded_text)})
        vectors: dict[str | None, Vectors] = dict(zip(texts, self._embedders.many(texts), strict=True))
        now = time.time()
        entries = []
        for request, encoded in cacheable:
            vector = vectors.get(request.embedded_text)
            entries.append(self._new_entry(request, encoded, vector, self._policy.retention(request, vector), now))
        self._store.put(cacheable[0][0].scope, entries, eviction_limits(self._config.cache))
        return len(entries)

    def precondition(self, request: Request, replaces: int | None = None) -> WritePrecondition | None:
        """Return the condition for storing an answer whose computation starts now, or None if it cannot be stored."""
        if not request.uncacheable:
            with suppress(StoreError):
                return WritePrecondition(self._store.revision(), request.marks, replaces)
        return None

    def store_computed(
        self,
        request: Request,
        miss: Result,
        computed: ComputedAnswer,
        precondition: WritePrecondition | None,
        checks: Sequence[Callable[[], bool]] = (),
    ) -> Result:
        """Store the answer to a miss if everything allows it, and return the result. A failure to store is not raised.

        Args:
            request: The request that missed.
            miss: Its result so far.
            computed: The upstream's answer.
            precondition: What must still hold. Without it, the answer is not stored.
            checks: Functions that return False, or raise `InputError`, if the answer's inputs have changed.
        """
        result = replace(
            miss,
            answer=computed.answer,
            cost=computed.cost,
            cut=computed.usage.cut,
            finish_reason=computed.usage.finish_reason,
            not_stored=computed.usage.cut,
            entry=None,
        )
        if not request.uncacheable and not result.cut:
            result = self._try_to_store(request, result, computed, precondition, checks, outdated=miss.entry)
        computed.span.attributes["dollars"] = self._config.chat.price(*computed.cost[1:])
        request.trace.attributes["output"] = (
            computed.answer if isinstance(computed.answer, str) else repr(computed.answer)
        )
        request.trace.end()
        self._store.count({latency_bucket("answer", computed.span.seconds): 1})
        if result.not_stored and result.not_stored != result.reason:
            return replace(result, reason=f"{result.reason}; not stored: {result.not_stored}")
        return result

    def _try_to_store(
        self,
        request: Request,
        result: Result,
        computed: ComputedAnswer,
        precondition: WritePrecondition | None,
        checks: Sequence[Callable[[], bool]],
        outdated: int | None,
    ) -> Result:
        try:
            with request.trace.child("store"):
                retention = self._policy.retention(request)
                if retention.not_stored:
                    self._remove_outdated(outdated if computed.answer else None)
                    return replace(result, not_stored=retention.not_stored.reason, lifetime=retention.lifetime)
                encoded = encode_answer(computed.answer)
                retention = self._policy.retention_of_answer(retention, computed.answer)
                if retention.not_stored:
                    return replace(result, not_stored=retention.not_stored.reason)
                if precondition is None:
                    return result
                self._check_still_valid(request, computed.answer, checks)
                precondition = self._after_version_change(request, computed.usage.version, precondition)
                entry = self._new_entry(
                    request, encoded, self._vector(request), retention, computed.started, computed.cost
                )
                entry_id = self._store.put(request.scope, [entry], eviction_limits(self._config.cache), precondition)
        except (InputError, PreconditionFailed) as error:
            return replace(result, not_stored=first_line(error))
        except Exception as error:  # A broken cache never stops an answer.
            warn_once(f"an answer was not stored: {first_line(error)}")
            self._remove_outdated(outdated)
            return replace(result, not_stored=first_line(error))
        reason = (
            f"{result.reason}; stored for a short time, because {retention.note}" if retention.note else result.reason
        )
        return replace(
            result, reason=reason, stored=True, entry=entry_id, expires=entry.expires, lifetime=retention.lifetime
        )

    def _remove_outdated(self, entry: int | None) -> None:
        """A refresh has shown this entry to be out of date, even though the new answer is not stored."""
        if entry:
            with suppress(StoreError):
                self._store.remove([entry])

    def _check_still_valid(self, request: Request, answer: Any, checks: Sequence[Callable[[], bool]]) -> None:
        if self._policy.versions_changed(request) or not all(check() for check in checks):
            raise PreconditionFailed("its state changed while it was computed")
        for rejected_question in self._store.rejections(request.scope, answer_digest(answer)):
            if self._could_answer(request, rejected_question):
                raise PreconditionFailed("this answer was marked wrong before")

    def _could_answer(self, request: Request, question: str) -> bool:
        """Return whether an entry for the request would be a candidate for `question`."""
        if digest(normalise(question)) == request.question_digest:
            return True
        keys = self._policy.keys(question, request.scope.key)
        text = request.embedded_text
        if text is None or keys.subject != request.keys.subject or language_of(question) != language_of(text):
            return False
        similarity = cosines(self._embedders.one(keys.template or question)[None], self._embedders.one(text))[0]
        return similarity >= self._config.cache.threshold

    def _after_version_change(
        self, request: Request, version: str | None, precondition: WritePrecondition
    ) -> WritePrecondition:
        """The first answer from a new model version invalidates the model's other answers, but not itself."""
        model = request.scope.model or ""
        if not version or self._model_versions.get(model) == version or self._store.invalidated(precondition):
            return precondition
        if self.note_model_version(model, version, only=False):
            return precondition._replace(since=self._store.revision())
        return precondition

    def note_model_version(self, model: str, version: str | None, *, only: bool) -> bool:
        """Delete a model's answers if this version of it is new, and return whether it is.

        An endpoint behind a load balancer may alternate between versions that it has shown before. With `only`, any
        change counts.
        """
        if not version or self._model_versions.get(model) == version:
            return False
        if is_new := self._store.is_new_version(model, version, only):
            self._store.log_invalidation([f"model:{model}"])
            records = self._store.entries(EntryFilter(model=model), 0)
            self._store.remove([record.entry.id for record in records if record.scope.model == model])
        self._model_versions[model] = version
        return is_new

    def _vector(self, request: Request) -> Vectors | None:
        """Without a vector the entry is matched exactly, and the next search that works embeds it."""
        if text := request.embedded_text:
            with suppress(Exception):
                return self._embedders.one(text)
        return None

    def _new_entry(
        self,
        request: Request,
        encoded_answer: str,
        vector: Vectors | None,
        retention: Retention,
        created: float,
        cost: Cost = Cost(),  # noqa: B008 - a tuple
    ) -> NewEntry:
        text = request.embedded_text
        language = language_of(text) if text else None
        return NewEntry(
            question_digest=request.question_digest,
            question=request.question,
            answer=encoded_answer,
            language=language or "",
            space=self._embedders.of(language).space if language and vector is not None else "",
            vector=vector,
            created=created,
            expires=retention.seconds and time.time() + retention.seconds,
            cost=cost,
            subject=request.keys.subject,
            state=request.state,
            template=request.keys.template if language else None,
            marks=marks_of(request.keys.keys, request.write.tags),
            confidence=request.write.confidence,
            lifetime=retention.entry_class,
            function=request.function,
        )


class PendingAnswer:
    """A lookup by a framework that calls the model itself, and hands the answer over later.

    Attributes:
        result: The result of the lookup.
        started: When the lookup ended, as a Unix time.
    """

    def __init__(self, writer: CacheWriter, request: Request, result: Result) -> None:
        self.result = result
        self.started = time.time()
        self._writer = writer
        self._request = request
        self._precondition = None if result.hit else writer.precondition(request)

    def store(self, answer: Any, seconds: float) -> Result:
        """Store the answer, which took `seconds` to compute, under the same conditions as `SemanticCache.ask`."""
        collector = AnswerCollector(self._request.question, self._request.trace.child("answer"))
        collector.add(answer)
        computed = collector.finish()
        computed.span.seconds = seconds
        computed = computed._replace(started=self.started, cost=computed.cost._replace(seconds=seconds))
        return self._writer.store_computed(self._request, self.result, computed, self._precondition)
