"""Checking cached answers against an agent's sources as they are now."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from workbench._core.progress import progress
from workbench.cache.decision import Decider
from workbench.cache.invalidation import EntryCriteria, StoredEntry, select
from workbench.cache.scope import scope_marks
from workbench.cache.stores.base import EntryRecord, PreconditionFailed, Store, WritePrecondition
from workbench.cache.write import encode_answer, eviction_limits
from workbench.errors import InputError
from workbench.models.answer_similarity import text_of


class Support(NamedTuple):
    """The answer that the sources now give to a question, if any, and whether a given answer agrees with it."""

    answer: str | None
    agrees: bool


class AnswerChecker(Protocol):
    """What a recheck needs from an agent."""

    def supports(self, question: str, answer: str, user: Any = None) -> Support:
        """Check an answer against the sources that `user` may read."""


@dataclass(repr=False)
class RecheckReport:
    """The entries by outcome. The `unknown` ones stay: the sources say nothing about them, and never did."""

    held: list[StoredEntry] = field(default_factory=list)
    dropped: list[StoredEntry] = field(default_factory=list)
    renewed: list[StoredEntry] = field(default_factory=list)
    unknown: list[StoredEntry] = field(default_factory=list)

    def __repr__(self) -> str:
        return (
            f"{len(self.held):,} hold, {len(self.dropped):,} dropped, {len(self.renewed):,} answered afresh, "
            f"{len(self.unknown):,} not in the sources"
        )


def recheck_entries(
    store: Store, decider: Decider, checker: AnswerChecker, renew: bool | Callable[[str], Any], criteria: EntryCriteria
) -> RecheckReport:
    """Delete or renew the selected entries that the sources no longer support. See `SemanticCache.recheck`."""
    if not hasattr(checker, "supports"):
        raise InputError(f"entries are checked against an Agent, not a {type(checker).__name__}")
    report = RecheckReport()
    for record, _ in progress(list(select(store, decider, criteria, time.time())), "Checking entries"):
        entry = StoredEntry.of(record)
        revision = store.revision()
        support = checker.supports(entry.question, text_of(entry.answer), entry.user)
        if support.agrees:
            store.rate(entry.id, supported=True)
            report.held.append(entry)
        elif support.answer is None and not record.supported:
            report.unknown.append(entry)
        else:
            store.remove([entry.id])
            answer = _new_answer(checker, entry, support, renew)
            renewed = answer and _store_renewed(store, decider, record, answer, revision)
            (report.renewed if renewed else report.dropped).append(entry)
    store.count({"invalidated": len(report.dropped) + len(report.renewed)})
    return report


def _new_answer(
    checker: AnswerChecker, entry: StoredEntry, support: Support, renew: bool | Callable[[str], Any]
) -> Any:
    if not callable(renew):
        return support.answer if renew else None
    answer = renew(entry.question)
    return answer if answer and checker.supports(entry.question, text_of(answer), entry.user).agrees else None


def _store_renewed(store: Store, decider: Decider, old: EntryRecord, answer: Any, revision: int) -> bool:
    """The new entry is indexed as the old one was, and lives as long. The next search gives it a vector."""
    now = time.time()
    expires = old.entry.expires and now + old.entry.expires - old.entry.created
    new = old.as_new_entry()._replace(
        answer=encode_answer(answer), vector=None, created=now, expires=expires, confidence=None
    )
    precondition = WritePrecondition(revision, (*old.marks, *scope_marks(old.scope)))
    try:
        entry_id = store.put(old.scope, [new], eviction_limits(decider.settings), precondition)
    except PreconditionFailed:
        return False
    store.rate(entry_id or 0, supported=True)
    return True
