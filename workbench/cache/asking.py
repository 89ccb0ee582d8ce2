"""One asker's way to an answer: a hit, a call under way, a call of its own, or the fallback."""

import copy
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from workbench.cache.boarding import Departure
from workbench.cache.call import Call
from workbench.cache.desk import Desk
from workbench.cache.flight import Abandoned, is_answering
from workbench.cache.keeping import NOT_KEPT_LIVE, is_unversioned_live, lifetime_of
from workbench.cache.lookup import miss, unfailing
from workbench.cache.relaying import Listening, Lost, broadcast
from workbench.cache.request import Request, Setup
from workbench.cache.result import Result
from workbench.cache.scope import digest
from workbench.cache.sources import Source
from workbench.cache.store import Claim, Guard
from workbench.cache.wishes import Wishes
from workbench.conversation.context import Context
from workbench.errors import InputError, ModelError, StoreError, first_line
from workbench.inputs import check_question
from workbench.models.agreement import text_of
from workbench.models.choice import chat_model
from workbench.models.guard import is_outage
from workbench.tracing import Span


class Asker:
    """After `begin`, either `found` is a hit, or `departure` is the call to read and then to `leave`."""

    def __init__(self, desk: Desk, setup: Setup, question: str, source: Source, wishes: Wishes) -> None:
        self.desk, self.setup, self.question, self.source, self.wishes = desk, setup, question, source, wishes
        self.given = source
        self.departure: Departure | None = None
        self.first = self.listens = False
        self._seated = False
        self._similarity = 1.0
        self._instead = ""
        self._context: Context | None = None

    def worth_asking(self) -> bool:
        """Whether it would miss now, and its answer be stored. Sets `found`."""
        request = self._request()
        self.found = self.desk.finder.find(request, remember=False)
        return not (self.found.hit or request.barred or is_unversioned_live(request, self.wishes.terms))

    def _request(self) -> Request:
        trace = Span("lookup", {"input": check_question(self.question)})
        context = self._context = self._context or self._shaped(trace)
        request = self.request = Request.of(self.question, self.setup, self.source.scope, self.wishes.threshold, trace)
        if context.problem:
            request.barred = request.barred or ("version", context.problem)
        if self.wishes.terms.lifetime == "live" and is_unversioned_live(request, self.wishes.terms):
            request.barred = request.barred or ("live", f"not looked up or stored: {NOT_KEPT_LIVE}")
        if self.wishes.bypass:
            request.barred = "bypass", self.wishes.bypass
        request.verify = self.wishes.verify
        if self.wishes.aside:
            request.barred = "refresh", "a fresh answer was asked for"
        return request

    def begin(self) -> None:
        """It blocks."""
        self.departure, self.first, self.listens, request = None, False, False, self._request()
        found = unfailing(request, lambda: self._exact(again=False))
        if found is None and not self.wishes.refresh:
            with self.desk.board.gate(request):
                self._after_exact()
            return
        self.found = self.desk.finder.similar(request) if found is None else found
        if self.wishes.refresh and not request.barred:
            self.found = miss(request, "refresh", "a fresh answer was asked for", entry=self.found.entry)
        if not self.found.hit:
            self._depart()

    def _shaped(self, trace: Span) -> Context:
        """Live facts, the gate and memory change the prompt, and so the scope."""
        source, chat, contexts = self.source, self.wishes.chat, self.setup.contexts
        given = Context(source.scope.get("system"), source.scope.get("history"))
        if chat and not source.reads_context:
            raise InputError("a function of the question cannot see a conversation: give chat_model(function)")
        if self.wishes.shaped or not (chat or contexts.active):
            return given
        context = contexts.before(self.question, given if source.reads_context else Context(None, None), chat, trace)
        self.source = source.within(context if source.reads_context else given._replace(version=context.version))
        return context

    def _exact(self, again: bool) -> Result | None:
        if (model := self.source.model) and not again:
            self.desk.keeper.notice(self.source.name, model.version(), only=True)
        return self.desk.finder.exact(self.request, stale=not self.wishes.chore, again=again)

    def _after_exact(self) -> None:
        # A call is listed until its answer is stored, so whoever finds none here will find the entry.
        request, board = self.request, self.desk.board
        if self._join(board.same):
            return
        found = unfailing(request, lambda: self._exact(again=True))
        if found is None and self.wishes.load and self.wishes.load.hurried():
            found = miss(request, "degraded", "under this load only exact matches are served")
        before = board.beside(request)
        self.found = self.desk.finder.similar(request, stale=not self.wishes.chore) if found is None else found
        if self.found.hit:
            return
        if self.found.cause in ("degraded", "fault"):
            self._depart()
            return
        with board.deciding:
            if self._join(board.reworded):
                return
            if {*before} - {*board.beside(request)}:  # one has landed since the search
                self.found = self.desk.finder.similar(request, stale=not self.wishes.chore)
            if not self.found.hit:
                self._depart()

    def _join(self, how: Callable[..., tuple[Departure, float] | None]) -> bool:
        joined = None
        if self.desk.board.beside(self.request) and not is_unversioned_live(self.request, self.wishes.terms):
            with suppress(Exception):  # then it makes a call of its own
                joined = how(self.request, self.request.marks(self.wishes.terms.tags), self.wishes.loop is None)
        if joined:
            self.departure, self._similarity = joined
            self.departure.tags.update(self.wishes.terms.tags)
            self.found, self._seated = miss(self.request, "new", "it shares a call"), True
        return bool(joined)

    def _depart(self) -> None:
        request, terms, guard = self.request, self.wishes.terms, None
        live = not request.barred and is_unversioned_live(request, terms)
        if live:
            self.found = replace(self.found, cause="live")
        elif not request.barred:
            with suppress(StoreError):
                replaces = self.wishes.replaces or self.found.entry
                guard = Guard(self.desk.store.revision(), request.marks(terms.tags), replaces)
        claim = self._claim(guard)
        if claim and claim.own and (landed := unfailing(request, lambda: self._exact(again=True))):
            self.found = landed  # another process has just stored it
            self._give_up(claim)
            return
        self.listens = bool(claim and not claim.own)
        if self.wishes.load and not self.listens:
            try:
                self.wishes.load.check_room()
            except Exception:
                self._give_up(claim)
                raise
        departure = self.desk.board.departure(request, claim.guard if claim else guard, lifetime_of(request, terms)[1])
        self.departure, self.first, self._seated = departure, True, True
        call: Call | Listening
        if claim and self.listens:
            call, loop = Listening(self.desk.relay, claim, self.found), self.wishes.loop
        else:
            call = Call(self.desk, request, self._noted(self.found), self.source, terms, guard, departure.tags)
            loop = self.source.loop(self.setup.config.faults, self.wishes.loop)
        if loop is None:
            departure.flight.pull(call.pulled(), self.wishes.whole)
        if claim and claim.own:
            broadcast(self.desk.relay, claim, departure.flight)
        if not (request.barred or live):
            self.desk.board.list(departure)
        if loop is not None:
            departure.flight.push(call.pushed, loop)

    def _give_up(self, claim: Claim | None) -> None:
        if claim:
            with suppress(StoreError):
                self.desk.relay.publish(claim, [], True)

    def _claim(self, guard: Guard | None) -> Claim | None:
        """None for a call that no other process can share."""
        request, store = self.request, self.desk.store
        if store.relay is None or guard is None or self.wishes.refresh or is_answering():
            return None
        with suppress(StoreError):
            claim = store.relay.claim(
                digest(f"{(request.scope.digest + request.wording).hex()}{request.state}").hex(), guard
            )
            if claim.own or not store.invalidated(claim.guard._replace(marks=claim.guard.marks + guard.marks)):
                return claim
        return None

    def _noted(self, found: Result) -> Result:
        return found if self.wishes.chore else self.desk.finder.note(self.request, found)

    def leave(self) -> None:
        seated, self._seated = self._seated, False
        if seated and self.departure:
            self.departure.flight.leave()

    def result(self) -> Result:
        """Once the call has ended. Raises what it raised."""
        if self.departure is None:
            result = self._noted(self.found)
        else:
            result = self.departure.flight.result()
            result = result if self.first and not self.listens else self._noted(self._shared(result))
        if self._instead:
            result = replace(result, reason=f"{result.reason}; {result.model} stood in: {self._instead}")
        if not self.wishes.chore:
            if self.wishes.chat and result.answer and not result.cut:
                self.wishes.chat.add(self.question, text_of(result.answer), private=result.cause == "policy")
            self.desk.served(self, result)
        return result

    def _shared(self, theirs: Result) -> Result:
        answer, trace = theirs.answer, self.request.trace
        with suppress(Exception):  # what cannot be copied is no JSON, and is shared as it is
            answer = copy.deepcopy(answer)
        trace.attributes["output"] = theirs.trace.attributes["output"]
        trace.end()
        own = {"question": self.question, "answer": answer, "trace": trace, "similarity": self._similarity}
        reason = "it shared a call that was under way" + (f"; {theirs.cut}" if theirs.cut else "")
        shared = {"hit": True, "tier": "joined", "matched": theirs.question, "cause": None, "stored": False}
        return replace(theirs, **own, **shared, reason=reason, reviews=())  # type: ignore[arg-type]

    def recovers(self, error: Exception, shown: bool) -> bool:
        """Whether to `begin` again. Never once the asker has been `shown` any text."""
        if self._instead and isinstance(error, ModelError) and "; and the fallback: " not in str(error):
            error.args = (f"{self._instead}; and the fallback: {error}",)
        if shown or self.departure is None:
            return False
        if isinstance(error, Abandoned):
            return not self.first or isinstance(error, Lost)
        fallback = self.wishes.fallback or self.setup.config.faults.fallback
        if not (fallback and self.source.model and is_outage(error)) or self._instead or self.departure.flight.pieces:
            return False
        self.source = Source.of(chat_model(fallback), self.source.scope, self.setup.config.chat)
        self._instead = first_line(error)
        self.desk.store.count({"fallback": 1})
        return True
