"""The request pipeline behind `SemanticCache.ask`. It reads from top to bottom:

1. classify: add the context, and find the scope, the business keys and the versions;
2. exact lookup;
3. semantic lookup;
4. join an equivalent call that is running, or call the upstream;
5. store the answer, and return the result.
"""

import asyncio
import copy
from collections.abc import Callable, Generator, Sequence
from contextlib import aclosing, closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, cast

from workbench._core.circuit_breaker import Breaker, BreakerRegistry
from workbench.cache.decision import Decider
from workbench.cache.lookup import CacheLookup, SearchLimiter, fault, miss
from workbench.cache.policy import LIVE
from workbench.cache.relay import RemoteCall, RemoteCallLost, publish_call
from workbench.cache.request import AskOptions, MissCause, Request
from workbench.cache.result import Result
from workbench.cache.scope import digest
from workbench.cache.shared_call import CallCancelled, Subscription, inside_answer_function
from workbench.cache.singleflight import SingleFlight
from workbench.cache.stores.base import Lease, Neighbour, Store, WritePrecondition
from workbench.cache.upstream import AnswerCollector, Upstream
from workbench.cache.write import CacheWriter
from workbench.config.root import Config
from workbench.conversation.prompt import ContextBuilder, PromptContext
from workbench.errors import InputError, ModelError, StoreError, first_line
from workbench.models.answer_similarity import text_of
from workbench.models.resolve import chat_model
from workbench.models.retry import is_outage
from workbench.models.streaming import pieces_of
from workbench.tracing import Span

_REFRESH = MissCause("refresh", "a fresh answer was asked for")
_OVERLOADED = MissCause("degraded", "under this load only exact matches are served")
_JOINED = MissCause("new", "it shares a call")


class Question(NamedTuple):
    """What a caller asked.

    Attributes:
        upstream: The source of a new answer. Once the context is added, its scope holds that context.
        original_upstream: The upstream before the context was added, or None until then.
        context_problem: Why the context cannot be trusted, such as a live fact that failed.
        primary_error: How the first model failed, if `upstream` is now the fallback.
    """

    text: str
    upstream: Upstream
    options: AskOptions
    original_upstream: Upstream | None = None
    context_problem: str | None = None
    primary_error: str | None = None


class Attempt(NamedTuple):
    """A question that has been looked up. Either `found` is a hit, or `subscription` is the call to read."""

    question: Question
    request: Request
    found: Result
    subscription: Subscription | None = None

    def cancel(self) -> None:
        """Leave the call, if there is one."""
        if self.subscription:
            self.subscription.cancel()


@dataclass(slots=True)
class AskProgress:
    """How far a caller has come: the present attempt, and at the end the result."""

    attempt: Attempt
    result: Result | None = None


@dataclass
class SharedState:
    """What all pipelines of one store share, whatever their settings are."""

    store: Store
    in_flight: SingleFlight
    searches: SearchLimiter = field(default_factory=SearchLimiter)
    breakers: BreakerRegistry = field(default_factory=BreakerRegistry)


class AskPipeline:
    """Answers questions under one set of settings. A change of settings makes a new pipeline.

    Args:
        after_answer: Starts background work for an answer that was served.
    """

    def __init__(
        self,
        shared: SharedState,
        config: Config,
        decider: Decider,
        contexts: ContextBuilder,
        after_answer: Callable[["AskPipeline", Attempt, Result], None],
    ) -> None:
        self.config = config
        self.decider = decider
        self.policy = decider.policy
        self.store = shared.store
        self.lookup = CacheLookup(shared.store, config, decider, shared.searches)
        self.writer = CacheWriter(shared.store, config, decider)
        self._in_flight = shared.in_flight
        self._breakers = shared.breakers
        self._contexts = contexts
        self._after_answer = after_answer

    def ask(self, question: Question) -> Result:
        """Answer a question from the cache or from its upstream. Blocks the calling thread."""
        attempt = self.start(question)
        if attempt.subscription is None:
            return self.finish(attempt)
        progress = AskProgress(attempt)
        for _ in self.pieces(progress):
            pass
        return cast("Result", progress.result)

    def start(self, question: Question) -> Attempt:
        """Look a question up, and on a miss start or join an upstream call. Blocks the calling thread."""
        question, request = self.classify(question)
        options = question.options
        found = self._exact(question, request)
        if options.refresh and not request.uncacheable:
            found = self.lookup.semantic(request, None)[0] if found is None else found
            found = miss(request, _REFRESH, entry=found.entry)
        if found is None:
            with self._in_flight.question_lock(request):
                return self._search_then_join_or_call(question, request)
        return Attempt(question, request, found) if found.hit else self._call(question, request, found)

    # Step 1: classify.

    def classify(self, question: Question) -> tuple[Question, Request]:
        """Return the question with its context added, and the request that describes it."""
        trace = Span("lookup", {"input": question.text})
        options = question.options
        if question.original_upstream is None and (options.chat or self._contexts.active):
            question = self._add_context(question, trace)
        upstream = question.upstream
        request = self.policy.classify(
            question.text,
            upstream.scope,
            options.write,
            options.threshold,
            upstream.answered_by,
            upstream.function,
            trace,
        )
        uncacheable = request.uncacheable
        if not uncacheable and (bypass := options.bypass or upstream.bypass):
            uncacheable = MissCause("bypass", bypass)
        if not uncacheable and question.context_problem:
            uncacheable = MissCause("version", question.context_problem)
        if not uncacheable and options.write.lifetime == "live" and self.policy.retention(request).not_stored:
            uncacheable = LIVE._replace(reason=f"not looked up or stored: {LIVE.reason}")
        return question, request._replace(uncacheable=uncacheable) if uncacheable else request

    def _add_context(self, question: Question, trace: Span) -> Question:
        """Live facts, the context gate and memory change the prompt, and therefore the scope."""
        upstream = question.upstream
        chat = question.options.chat
        if chat and not upstream.reads_context:
            raise InputError("a function of the question cannot see a conversation: give chat_model(function)")
        given = PromptContext(upstream.scope.get("system"), upstream.scope.get("history"))
        if upstream.reads_context:
            context = self._contexts.build(question.text, given, chat, trace)
        else:
            context = self._contexts.build(question.text, PromptContext(None, None), chat, trace)
            context = context._replace(system=given.system, history=given.history)
        return question._replace(
            upstream=upstream.with_context(context), original_upstream=upstream, context_problem=context.problem
        )

    # Step 2: exact lookup.

    def _exact(self, question: Question, request: Request) -> Result | None:
        if question.upstream.answered_by == "model" and (model := question.upstream.model):
            try:
                self.writer.note_model_version(question.upstream.name, model.version(), only=True)
            except Exception as error:
                return fault(request, error)
        return self.lookup.exact(request, stale=not question.options.background).result

    # Steps 3 and 4: semantic lookup, then join or call.

    def _search_then_join_or_call(self, question: Question, request: Request) -> Attempt:
        options = question.options
        stale = not options.background
        blocking = options.loop is None
        with suppress(Exception):  # If joining fails, the request makes a call of its own.
            if subscription := self._in_flight.join_same(request, self.decider, blocking):
                return Attempt(question, request, miss(request, _JOINED), subscription)

        # A call stays registered until its answer is stored, so a request that found no call finds the entry here.
        found, rejection, _ = self.lookup.exact(request, stale=stale, traced=False)
        if found is None and options.load and options.load.exact_only():
            found = miss(request, _OVERLOADED)
        running_before = self._in_flight.running(request)
        neighbours: Sequence[Neighbour] = ()
        if found is None:
            found, neighbours = self.lookup.semantic(request, rejection, stale=stale)
        if found.hit:
            return Attempt(question, request, found)
        if found.cause in ("degraded", "fault"):
            return self._call(question, request, found)

        with self._in_flight.group_lock(request):
            with suppress(Exception):
                if subscription := self._in_flight.join_similar(
                    request, self.decider, self.lookup, neighbours, blocking
                ):
                    return Attempt(question, request, miss(request, _JOINED), subscription)
            if {*running_before} - {*self._in_flight.running(request)}:  # A call has ended since the search.
                found, _ = self.lookup.semantic(request, rejection, stale=stale)
            return Attempt(question, request, found) if found.hit else self._call(question, request, found)

    def _call(self, question: Question, request: Request, found: Result) -> Attempt:
        """Start an upstream call, or follow the one that another process is making for the same question."""
        options = question.options
        retention = self.policy.retention(request, quick=found.cause == "degraded" or bool(request.uncacheable))
        shareable = not (request.uncacheable or retention.not_stored)
        if retention.not_stored and not request.uncacheable:
            found = replace(found, cause=retention.not_stored.cause)
        precondition = self.writer.precondition(request, options.replaces or found.entry) if shareable else None

        lease = self._acquire_lease(request, precondition) if precondition and not options.refresh else None
        follows = bool(lease and not lease.own)
        if lease and lease.own:
            stored = self.lookup.exact(request, stale=not options.background, traced=False).result
            if stored is not None and stored.hit:  # Another process has just stored the answer.
                self._release(lease)
                return Attempt(question, request, stored)
        if options.load and not follows:
            try:
                options.load.check_capacity()
            except Exception:
                self._release(lease)
                raise

        call = self._in_flight.create(
            request, self.decider, lease.precondition if lease else precondition, retention.seconds
        )
        relay = self.store.relay
        source: UpstreamCall | RemoteCall
        if relay and lease and follows:
            source = RemoteCall(relay, lease, found)
            loop = options.loop
        else:
            source = UpstreamCall(
                self, question, request, self._record(question, request, found), precondition, call.tags
            )
            loop = question.upstream.event_loop(self.config.faults, options.loop)
        if loop is None:
            call.shared.run_as_generator(source.as_generator(), read_to_end=not options.streaming)
        if relay and lease and lease.own:
            publish_call(relay, lease, call.shared)
        if shareable:
            self._in_flight.register(call)
        if loop is not None:
            call.shared.run_as_task(source.as_task, loop)
        return Attempt(question, request, found, Subscription(call.shared, first=True, own=not follows))

    def _acquire_lease(self, request: Request, precondition: WritePrecondition) -> Lease | None:
        """Return this process's lease or another's, or None if the call cannot be shared between processes."""
        if self.store.relay is None or inside_answer_function():
            return None
        name = f"{(request.scope.digest + request.question_digest).hex()}{request.state}{request.function or ''}"
        with suppress(StoreError):
            lease = self.store.relay.acquire(digest(name).hex(), precondition)
            both = lease.precondition._replace(marks=lease.precondition.marks + precondition.marks)
            if lease.own or not self.store.invalidated(both):
                return lease
        return None

    def _release(self, lease: Lease | None) -> None:
        if lease and self.store.relay:
            with suppress(StoreError):
                self.store.relay.publish(lease, [], last=True)

    # Step 5: read the call, which stores its answer, and return the result.

    def pieces(self, progress: AskProgress) -> Generator[Any, None, None]:
        """Yield the pieces of the answer, and set `progress.result`. A hit is one piece."""
        while True:
            attempt = progress.attempt
            delivered = False
            try:
                if subscription := attempt.subscription:
                    for piece in subscription.call.read(subscription.first, attempt.question.options.streaming):
                        delivered = True
                        yield piece
                progress.result = self.finish(attempt)
                break
            except Exception as error:
                question = self.retry_or_raise(attempt, error, delivered)
            finally:
                attempt.cancel()
            progress.attempt = self.start(question)
        if attempt.subscription is None:
            yield progress.result.answer

    def finish(self, attempt: Attempt) -> Result:
        """Return the result of a hit or of a call that has ended, or raise what the call raised."""
        question, request, result, subscription = attempt
        if subscription is None:
            self._record(question, request, result)
        elif subscription.own:
            result = subscription.call.result()
        else:
            result = self._record(question, request, _as_joined(request, subscription))
        if question.primary_error:
            result = replace(
                result, reason=f"{result.reason}; {result.model} answered as the fallback: {question.primary_error}"
            )
        if not question.options.background:
            if question.options.chat and result.answer and not result.cut:
                question.options.chat.add(question.text, text_of(result.answer), private=result.cause == "policy")
            settings = self.config.cache
            if result.stale or settings.audit or settings.prefetch.follows:
                self._after_answer(self, attempt, result)
        return result

    def retry_or_raise(self, attempt: Attempt, error: Exception, delivered: bool) -> Question:
        """Return the question to start again after a call has failed: as it was, or with the fallback model.

        Nothing is retried once a piece has been `delivered` to the caller, so no text is ever repeated.
        """
        question = attempt.question
        subscription = attempt.subscription
        try:
            if subscription and not delivered:
                if isinstance(error, CallCancelled):
                    if not subscription.first or isinstance(error, RemoteCallLost):
                        return question
                elif self._may_fall_back(question, error) and not subscription.call.pieces:
                    fallback = chat_model(question.options.fallback or self.config.faults.fallback or "")
                    self.store.count({"fallback": 1})
                    upstream = Upstream.of(fallback, question.upstream.scope, self.config.chat)
                    return question._replace(upstream=upstream, primary_error=first_line(error))
            if question.primary_error and isinstance(error, ModelError):
                raise error.with_message(f"{question.primary_error}; and the fallback: {error}") from None
            raise error
        finally:
            del error  # Its traceback refers to this frame, and a cycle would delay freeing both.

    def _may_fall_back(self, question: Question, error: Exception) -> bool:
        has_fallback = question.options.fallback or self.config.faults.fallback
        return bool(has_fallback and question.upstream.model and is_outage(error) and not question.primary_error)

    def _record(self, question: Question, request: Request, result: Result) -> Result:
        return result if question.options.background else self.lookup.record(request, result)

    def breaker_for(self, upstream: Upstream) -> Breaker:
        """Return the circuit breaker of an upstream."""
        return self._breakers.get(upstream.breaker_name)


class UpstreamCall(NamedTuple):
    """Calls the upstream, and stores its answer. It may outlive the caller who started it.

    `joined_tags` fills with the tags of the requests that join the call.
    """

    pipeline: AskPipeline
    question: Question
    request: Request
    miss: Result
    precondition: WritePrecondition | None
    joined_tags: set[str]

    def as_generator(self) -> Generator[Any, None, Result]:
        """Yield the pieces, and return the result."""
        with self.request.trace.child("answer") as span:
            collector = AnswerCollector(self.question.text, span)
            with closing(pieces_of(self.question.upstream.call(self.question.text))) as pieces:
                yield from filter(collector.add, pieces)
        return self._store(collector)

    async def as_task(self, emit: Callable[[Any], None]) -> Result:
        """Hand each piece to `emit`, and return the result."""
        upstream = self.question.upstream
        with self.request.trace.child("answer") as span:
            collector = AnswerCollector(self.question.text, span)
            pieces = await upstream.pieces(
                self.question.text, self.pipeline.config.faults, self.pipeline.breaker_for(upstream)
            )
            async with aclosing(pieces):
                async for piece in pieces:
                    if collector.add(piece):
                        emit(piece)
        return await asyncio.to_thread(self._store, collector)

    def _store(self, collector: AnswerCollector) -> Result:
        write = self.request.write
        request = self.request._replace(write=write._replace(tags=(*write.tags, *self.joined_tags)))
        precondition = self.precondition and self.precondition._replace(marks=request.marks)
        checks = [check for check in (self.question.options.verify, self.question.upstream.verify) if check]
        return self.pipeline.writer.store_computed(request, self.miss, collector.finish(), precondition, checks)


def _as_joined(request: Request, subscription: Subscription) -> Result:
    """Return the result of another caller's call as a hit for this request."""
    theirs = subscription.call.result()
    answer = theirs.answer
    with suppress(Exception):  # What cannot be copied is not JSON, and is shared as it is.
        answer = copy.deepcopy(answer)
    request.trace.attributes["output"] = theirs.trace.attributes["output"]
    request.trace.end()
    return replace(
        theirs,
        question=request.question,
        hit=True,
        reason="the same question was being answered already, so one model call served both"
        + (f"; {theirs.cut}" if theirs.cut else ""),
        trace=request.trace,
        answer=answer,
        matched=theirs.question,
        similarity=subscription.similarity,
        tier="joined",
        reviews=(),
        stored=False,
        cause=None,
    )
