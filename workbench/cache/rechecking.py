"""Entries held against an agent's sources as they are now."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from workbench.cache.answers import encode
from workbench.cache.keeping import room_of
from workbench.cache.request import Setup, scope_marks
from workbench.cache.store import Filed, Guard, Store, Superseded
from workbench.cache.upkeep import Stored, Which, select
from workbench.errors import InputError
from workbench.models.agreement import text_of
from workbench.progress import progress


class Support(NamedTuple):
    """What the sources now say to a question, if anything, and whether a given answer says that too."""

    answer: str | None
    agrees: bool


class Sources(Protocol):
    def supports(self, question: str, answer: str, user: Any = None) -> Support: ...


@dataclass(repr=False)
class Recheck:
    """`unknown` entries stay: the sources say nothing of them, and never did."""

    held: list[Stored] = field(default_factory=list)
    dropped: list[Stored] = field(default_factory=list)
    renewed: list[Stored] = field(default_factory=list)
    unknown: list[Stored] = field(default_factory=list)

    def __repr__(self) -> str:
        held, dropped, renewed, unknown = (len(part) for part in vars(self).values())
        return f"{held:,} hold, {dropped:,} dropped, {renewed:,} answered afresh, {unknown:,} not in the sources"


def recheck(store: Store, setup: Setup, sources: Sources, renew: bool | Callable[[str], Any], which: Which) -> Recheck:
    if not hasattr(sources, "supports"):
        raise InputError(f"entries are checked against an Agent, not a {type(sources).__name__}")
    report = Recheck()
    for filed, _ in progress(list(select(store, setup, which, time.time())), "Checking entries"):
        entry, shown, since = filed.entry, Stored.of(filed), store.revision()
        now = sources.supports(entry.question, text_of(shown.answer), filed.scope.user)
        if now.agrees:
            store.rate(entry.id, supported=True)
            report.held.append(shown)
        elif now.answer is None and not filed.supported:
            report.unknown.append(shown)
        else:
            store.remove([entry.id])
            fresh = renew(entry.question) if callable(renew) else now.answer if renew else None
            holds = bool(fresh) and (
                not callable(renew) or sources.supports(entry.question, text_of(fresh), shown.user).agrees
            )
            renewed = holds and _renewed(store, setup, filed, fresh, since)
            (report.renewed if renewed else report.dropped).append(shown)
    store.count({"invalidated": len(report.dropped) + len(report.renewed)})
    return report


def _renewed(store: Store, setup: Setup, old: Filed, answer: Any, since: int) -> bool:
    """It is filed as the old one was, and lives as long. The next search gives it its vector."""
    entry, scope, now = old.entry, old.scope, time.time()
    expires = entry.expires and now + entry.expires - entry.created
    new = old.anew()._replace(answer=encode(answer), vector=None, created=now, expires=expires, confidence=None)
    marks = (*old.marks, *scope_marks(scope))
    try:
        store.rate(store.put(scope, [new], room_of(setup), Guard(since, marks)) or 0, supported=True)
    except Superseded:
        return False
    return True
