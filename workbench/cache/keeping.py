"""Storing answers: for how long, and whether at all."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from workbench.cache.answers import Draft, encode
from workbench.cache.history import Cost, timing
from workbench.cache.request import Request, Setup, Terms
from workbench.cache.result import Result
from workbench.cache.store import Guard, NewEntry, Room, Selection, Store, Superseded, marks_of
from workbench.config.state import Lifetime
from workbench.errors import InputError, StoreError, first_line, warn_once
from workbench.text.normal import language_of
from workbench.vectors import Vectors

NOT_KEPT_LIVE = "it is about live state, and has neither a state version nor a ttl"


def is_unversioned_live(request: Request, terms: Terms) -> bool:
    return not (terms.ttl or request.versioned) and (terms.lifetime or request.lifetime()) == "live"


def lifetime_of(request: Request, terms: Terms) -> tuple[Lifetime | None, float | None]:
    """The class and the seconds. A live answer lasts until its version changes, unless that is only
    tracked for a key which the question does not name."""
    kinds = request.setup.decider.kinds
    if terms.ttl:
        return terms.lifetime, terms.ttl
    lifetime = terms.lifetime or request.lifetime()
    own = request.scope.version is not None or request.keys.keys != (request.scope.key,)
    versioned = lifetime == "live" and request.versioned and own
    return lifetime, kinds.seconds(None if versioned else lifetime)


def room_of(setup: Setup) -> Room:
    now, settings = time.time(), setup.config.cache
    return Room(settings.capacity, now, now - (settings.stale_for or 0))


def _entry(request: Request, answer: str, vector: Vectors | None, terms: Terms, began: float) -> NewEntry:
    language = language_of(request.embedded) if request.embedded else None
    seconds = lifetime_of(request, terms)[1]
    return NewEntry(
        request.wording,
        request.question,
        answer,
        language or "",
        request.setup.decider.embedders.of(language).space if language and vector is not None else "",
        vector,
        began,
        seconds and time.time() + seconds,
        subject=request.keys.subject,
        state=request.state,
        template=request.keys.template if language else None,
        marks=marks_of(request.keys.keys, terms.tags),
        confidence=terms.confidence,
    )


def put(store: Store, rows: Sequence[tuple[Request, Any]], terms: Terms) -> int:
    """The user's own word. All the requests have one scope."""
    encoded: list[tuple[Request, str]] = []
    try:
        encoded.extend((request, encode(answer)) for request, answer in rows)
    except InputError as error:
        raise InputError(f"row {len(encoded) + 1}: {error}" if len(rows) > 1 else str(error)) from None
    if not (kept := [row for row in encoded if not row[0].barred]):
        return 0
    first = kept[0][0]
    texts = list({text: None for request, _ in kept if (text := request.embedded)})
    vectors: dict[str | None, Vectors] = dict(zip(texts, first.setup.decider.embedders.many(texts), strict=True))
    now = time.time()
    entries = [_entry(request, answer, vectors.get(request.embedded), terms, now) for request, answer in kept]
    store.put(first.scope, entries, room_of(first.setup))
    return len(entries)


class Keeper:
    """Stores computed answers, unless what they rest on changed meanwhile."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._versions: dict[str, str] = {}

    def notice(self, model: str, version: str | None, *, only: bool) -> bool:
        """Drop a model's answers if this version of it is new. An endpoint may go to and fro among those it has
        shown, as a balancer does; with `only`, any change counts."""
        if not version or self._versions.get(model) == version:
            return False
        if new := self._store.is_new_version(model, version, only):
            self._store.announce([f"model:{model}"])
            self._store.remove(
                [
                    filed.entry.id
                    for filed in self._store.entries(Selection(model=model), 0)
                    if filed.scope.model == model
                ]
            )
        self._versions[model] = version
        return new

    def keep(self, request: Request, miss: Result, draft: Draft, terms: Terms, guard: Guard | None) -> Result:
        """The caller gets the answer whether or not it is stored. Without a guard it is not."""
        answer, cost, usage = draft.finish()
        kept: dict[str, Any] = {"entry": None}
        problem = usage.cut
        if is_unversioned_live(request, terms) and not request.barred:
            problem, kept["lifetime"] = NOT_KEPT_LIVE, "live"
            if miss.entry and answer and not usage.cut:  # a refresh has shown it to be out of date
                with suppress(StoreError):
                    self._store.remove([miss.entry])
        elif guard and not problem:
            try:
                with request.trace.child("store"):
                    if not self._store.invalidated(guard) and self.notice(miss.model or "", usage.version, only=False):
                        guard = guard._replace(since=self._store.revision())
                    kept = self._stored(request, encode(answer), cost, terms, guard, draft.began)
            except Exception as error:  # a broken cache never stops an answer
                problem = first_line(error)
                if not isinstance(error, InputError | Superseded):
                    warn_once(f"an answer was not stored: {problem}")
        draft.span.attributes["dollars"] = request.setup.config.chat.price(cost.input_tokens, cost.output_tokens)
        request.trace.attributes["output"] = answer if isinstance(answer, str) else repr(answer)
        request.trace.end()
        self._store.count({timing("answer", draft.span.seconds): 1})
        reason = f"{miss.reason}; not stored: {problem}" if problem else miss.reason
        return replace(miss, answer=answer, cost=cost, reason=reason, cut=usage.cut, **kept)

    def _stored(
        self, request: Request, answer: str, cost: Cost, terms: Terms, guard: Guard, began: float
    ) -> dict[str, Any]:
        if request.versions_now() != (request.general, request.state) or (request.verify and not request.verify()):
            raise Superseded("its state changed while it was computed")
        try:
            vector = request.setup.decider.embedders.one(request.embedded) if request.embedded else None
        except Exception:  # it can be matched exactly, and the next search that works embeds it
            vector = None
        new = _entry(request, answer, vector, terms, began)._replace(cost=cost)
        entry = self._store.put(request.scope, [new], room_of(request.setup), guard)
        return {"stored": True, "entry": entry, "expires": new.expires, "lifetime": lifetime_of(request, terms)[0]}
