"""Listing entries, invalidating them, and erasing a user."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, TypedDict

import numpy as np

from workbench._core.inputs import id_text
from workbench._core.progress import progress
from workbench._core.vectors import cosines
from workbench.cache.decision import Decider
from workbench.cache.policy import check_share, id_texts
from workbench.cache.request import Request
from workbench.cache.scope import Owner, digest, scope_mark, tenant_tag
from workbench.cache.stores.base import EVERYTHING, EntryFilter, EntryRecord, Store, marks_of
from workbench.cache.stores.labels import LabelBook
from workbench.cache.stores.sqlite_schema import FILE
from workbench.cache.write import eviction_limits
from workbench.conversation.memory import erase_from_folder
from workbench.errors import InputError
from workbench.text.normalize import language_of, normalise

_DEFAULT_SIMILARITY = 0.8
_PAGE = 4096


class EntryCriteria(TypedDict, total=False):
    """The keywords that select entries. `SemanticCache.invalidate` describes them."""

    key: Any
    tag: Any
    model: str
    user: Any
    tenant: Any
    entry: int | Sequence[int]
    containing: str
    like: str
    similarity: float


@dataclass(frozen=True, slots=True, repr=False)
class StoredEntry:
    """An entry as users see it. Times are Unix times. `similarity` is to the question `like`, if that was given."""

    id: int
    question: str
    answer: Any
    created: float
    expires: float | None
    confidence: float | None
    keys: tuple[str, ...]
    tags: tuple[str, ...]
    model: str | None
    user: str | None
    similarity: float | None = None

    @classmethod
    def of(cls, record: EntryRecord, similarity: float | None = None) -> "StoredEntry":
        """Convert a store's record."""

        def marked(prefix: str) -> tuple[str, ...]:
            return tuple(sorted(mark.removeprefix(prefix) for mark in record.marks if mark.startswith(prefix)))

        entry = record.entry
        return cls(
            id=entry.id,
            question=entry.question,
            answer=json.loads(entry.answer),
            created=entry.created,
            expires=entry.expires,
            confidence=entry.confidence,
            keys=marked("key:"),
            tags=marked("tag:"),
            model=record.scope.model,
            user=record.scope.user,
            similarity=similarity,
        )

    def __repr__(self) -> str:
        return f"<Entry {self.id}: {self.question:.80}>"


def _entry_filter(criteria: EntryCriteria) -> EntryFilter:
    if unknown := criteria.keys() - EntryCriteria.__optional_keys__:
        known = ", ".join(EntryCriteria.__annotations__)
        raise InputError(f"unknown argument {min(unknown)!r}; entries are chosen by {known}")
    if empty := [name for name, value in criteria.items() if value is None or value == ""]:
        raise InputError(f"{empty[0]} is empty")  # Ignoring it would select more than was meant.
    texts = {name: id_text(name, criteria.get(name)) for name in ("key", "tag", "model", "user", "containing")}
    if several := [name for name in texts if isinstance(criteria.get(name), list | tuple | set)]:
        raise InputError(f"{several[0]} takes one value: make one call for each")
    ids = id_texts("entry", criteria.get("entry"))
    if not all(entry_id.isdecimal() for entry_id in ids):
        raise InputError("entry should be an entry's id, or a list of ids")
    tags = id_texts("tag", (texts["tag"], tenant_tag(criteria.get("tenant"))))
    return EntryFilter(
        marks=marks_of(id_texts("key", texts["key"]), tags),
        model=texts["model"] and texts["model"].removeprefix("openai:"),
        user=texts["user"],
        ids=tuple(map(int, ids)) if "entry" in criteria else None,
        text=texts["containing"],
    )


def select(
    store: Store, decider: Decider, criteria: EntryCriteria, horizon: float
) -> Iterator[tuple[EntryRecord, float | None]]:
    """Yield the entries of all scopes that meet the criteria, with their similarity if `like` is among them."""
    only = _entry_filter(criteria)
    if "like" not in criteria:
        return ((record, None) for record in store.entries(only, horizon))
    request = decider.policy.classify(criteria["like"], {})
    only = only._replace(marks=only.marks + marks_of(request.keys.keys, ()))
    least = check_share("similarity", criteria.get("similarity", _DEFAULT_SIMILARITY)) or 0.0
    similar = (row for row in _with_similarity(store, decider, request, only, horizon) if row[1] >= least - 1e-9)
    return iter(sorted(similar, key=lambda row: -row[1]))


def _with_similarity(
    store: Store, decider: Decider, like: Request, only: EntryFilter, horizon: float
) -> Iterator[tuple[EntryRecord, float]]:
    if like.embedded_text is None:
        for record in store.entries(only, horizon):
            if digest(normalise(record.entry.question)) == like.question_digest:
                yield record, 1.0
        return
    embed = decider.embedders.one
    language = language_of(like.question)
    records = store.entries(only, horizon, {language: decider.embedders.of(language).space})
    comparable = (record for record in progress(records, "Comparing") if record.language == language)
    while page := list(islice(comparable, _PAGE)):
        vectors = [
            embed(record.template or record.entry.question) if record.vector is None else record.vector
            for record in page
        ]
        yield from zip(page, cosines(np.array(vectors), embed(like.embedded_text)), strict=True)


def invalidate(store: Store, decider: Decider, criteria: EntryCriteria, dry_run: bool = False) -> list[StoredEntry]:
    """Delete the entries that meet the criteria, and return the live ones among them."""
    if not criteria.keys() - {"similarity"}:
        raise InputError(
            "say which entries: by key, tag, like, entry, model, user, tenant or containing; clear() deletes all"
        )
    found = _delete(store, decider, criteria, dry_run)
    key = id_text("key", criteria.get("key")) or ""
    if ":" not in key and any(map(str.isdigit, key)):  # It is a bare id, which a rule may have stored under a kind.
        for kind in sorted(decider.policy.key_kinds):
            found += _delete(store, decider, {**criteria, "key": f"{kind}:{key}"}, dry_run)
    if not dry_run and criteria.keys() - {"tenant"} == {"user"}:
        store.delete_history(_owner(criteria["user"], criteria.get("tenant")))
    horizon = eviction_limits(decider.settings).horizon
    return list({entry.id: entry for entry in found if (entry.expires or float("inf")) > horizon}.values())


def _delete(store: Store, decider: Decider, criteria: EntryCriteria, dry_run: bool) -> list[StoredEntry]:
    """The invalidation is logged first, so that no answer is stored between the listing and the deletion."""
    only = _entry_filter(criteria)
    if not dry_run:
        if only.ids is None:
            user_marks = [f"user:{only.user}"] if only.user else []
            store.log_invalidation([*only.marks, *user_marks, EVERYTHING][:1])
        else:
            store.log_invalidation(list({scope_mark(record.scope) for record in store.entries(only, 0)}))
    found = [StoredEntry.of(*row) for row in select(store, decider, criteria, 0)]
    if not dry_run:
        store.remove([entry.id for entry in found])
        store.count({"invalidated": len(found)})
    return found


def erase_user(store: Store, decider: Decider, folder: Path, user: Any, tenant: Any) -> int:
    """Delete everything about a user from the store and from the local `folder`. Return the number of entries."""
    criteria: EntryCriteria = {"user": user} if tenant is None else {"user": user, "tenant": tenant}
    entries = _delete(store, decider, criteria, dry_run=False)
    owner = _owner(user, tenant)
    private_questions = store.erase_user(owner, [entry.question for entry in entries])
    if store.relay and (folder / FILE).exists():  # The tuner's labels for a cache in Redis are local.
        LabelBook(folder).remove_questions(private_questions)
    erase_from_folder(folder, *owner)
    return len(entries)


def _owner(user: Any, tenant: Any) -> Owner:
    return Owner(id_text("user", user) or "", id_text("tenant", tenant))
