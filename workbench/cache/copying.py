"""Copying a cache from one store to another."""

import os
import time
from contextlib import closing
from itertools import groupby, islice
from typing import Any

from workbench._core.progress import progress
from workbench.cache.decision import Decider
from workbench.cache.scope import Scope, narrowed, tenant_tag
from workbench.cache.stores.base import EntryFilter, NewEntry, Store, marks_of
from workbench.cache.stores.factory import open_store
from workbench.cache.write import eviction_limits
from workbench.errors import InputError

_PAGE = 50_000


def copy_entries(source: Store, place: str | os.PathLike[str], decider: Decider, tenant: Any) -> int:
    """Copy the live entries and the labels, and return the number of entries. See `SemanticCache.copy_to`."""
    tag = tenant_tag(tenant)
    tenant_marks = marks_of((), [tag] if tag else [])
    copied = 0
    with closing(open_store(place)) as target:
        if target.place == source.place:
            raise InputError("that is where this cache is")
        languages = {record.language for record in source.entries(EntryFilter(), time.time())}
        spaces: dict[str, str] = {
            name: decider.embedders.of(name).space for name in ("english", "multilingual") if name in languages
        }
        records = iter(progress(source.entries(EntryFilter(), time.time(), spaces), "Copying"))
        while page := sorted(islice(records, _PAGE), key=lambda record: (record.scope.digest, record.entry.id)):
            for source_scope, group in groupby(page, lambda record: record.scope):
                scope = narrowed(source_scope, tag)
                entries = [record.as_new_entry(spaces.get(record.language, "")) for record in group]
                entries = [
                    new._replace(marks=new.marks + tenant_marks)
                    for new in entries
                    if not _has_newer(target, scope, new)
                ]
                target.put(scope, entries, eviction_limits(decider.settings))
            copied += len(page)
        for pair in source.labels():
            target.label(pair)
            # A pair that the tuner drew keeps that origin in its label, even if feedback has blocked the match.
            if not pair.refuses and (pair.a, pair.b) in source.blocked_matches([pair.a]):
                target.label(pair._replace(drawn="feedback"))
    return copied


def _has_newer(target: Store, scope: Scope, new: NewEntry) -> bool:
    return any(entry.created > new.created for entry, _ in target.exact(scope, new.question_digest, b""))
