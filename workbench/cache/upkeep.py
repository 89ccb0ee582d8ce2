"""Listing and invalidating entries."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypedDict

import numpy as np

from workbench.cache.keeping import room_of
from workbench.cache.request import Request, Setup, check_share, scope_mark, texts_of
from workbench.cache.scope import digest, tenancy
from workbench.cache.store import EVERYTHING, Filed, Selection, Store, marks_of
from workbench.errors import InputError
from workbench.inputs import id_text
from workbench.progress import progress
from workbench.text.normal import language_of, normalise
from workbench.vectors import cosines

_LIKE = 0.8


class Which(TypedDict, total=False):
    """Entries that meet all of these."""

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
class Stored:
    """An entry as users see it. Times are Unix times. `similarity` is to `like`, if that was given."""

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
    def of(cls, filed: Filed, similarity: float | None = None) -> "Stored":
        entry, scope = filed.entry, filed.scope
        keys, tags = (tuple(sorted(m[4:] for m in filed.marks if m.startswith(kind))) for kind in ("key:", "tag:"))
        facts = entry.created, entry.expires, entry.confidence, keys, tags, scope.model, scope.user
        return cls(entry.id, entry.question, json.loads(entry.answer), *facts, similarity)

    def __repr__(self) -> str:
        return f"<Entry {self.id}: {self.question:.80}>"


def _selection(which: Which) -> Selection:
    if unknown := which.keys() - Which.__optional_keys__:
        raise InputError(f"unknown argument {min(unknown)!r}; entries are chosen by {', '.join(Which.__annotations__)}")
    if empty := [name for name, value in which.items() if value is None or value == ""]:
        raise InputError(f"{empty[0]} is empty")  # leaving it out would choose more than was meant
    one = {name: id_text(name, which.get(name)) for name in ("key", "tag", "model", "user", "containing")}
    if several := [name for name in one if isinstance(which.get(name), list | tuple | set)]:
        raise InputError(f"{several[0]} takes one value: make one call for each")
    numbers = texts_of("entry", which.get("entry"))
    if not all(number.isdecimal() for number in numbers):
        raise InputError("entry should be an entry's id, or a list of ids")
    marks = marks_of(texts_of("key", one["key"]), texts_of("tag", (one["tag"], tenancy(which.get("tenant")))))
    ids = tuple(map(int, numbers)) if "entry" in which else None
    return Selection(marks, one["model"] and one["model"].removeprefix("openai:"), one["user"], ids, one["containing"])


def select(store: Store, setup: Setup, which: Which, horizon: float) -> Iterator[tuple[Filed, float | None]]:
    only = _selection(which)
    if "like" not in which:
        return ((filed, None) for filed in store.entries(only, horizon))
    request = Request.of(which["like"], setup, {})
    only = only._replace(marks=only.marks + marks_of(request.keys.keys, ()))
    least = check_share("similarity", which.get("similarity", _LIKE)) or 0.0
    return iter(sorted(_alike(store, request, only, least, horizon), key=lambda row: -row[1]))


def _alike(store: Store, like: Request, only: Selection, least: float, horizon: float) -> Iterator[tuple[Filed, float]]:
    """In every scope."""
    if like.embedded is None:
        same = (one for one in store.entries(only, horizon) if digest(normalise(one.entry.question)) == like.wording)
        yield from ((one, 1.0) for one in same)
        return
    embedders, language = like.setup.decider.embedders, language_of(like.question)
    filed = store.entries(only, horizon, {language: embedders.of(language).space})
    comparable = (one for one in progress(filed, "Comparing") if one.language == language)
    while page := list(islice(comparable, 4096)):
        vectors = [
            embedders.one(one.template or one.entry.question) if one.vector is None else one.vector for one in page
        ]
        similarities = cosines(np.array(vectors), embedders.one(like.embedded))
        yield from (row for row in zip(page, similarities, strict=True) if row[1] >= least - 1e-9)


def invalidate(store: Store, setup: Setup, which: Which, dry_run: bool) -> list[Stored]:
    """Answers that are being computed hear of it first, so none slips in between the listing and the removal."""
    if not which.keys() - {"similarity"}:
        raise InputError(
            "say which entries: by key, tag, like, entry, model, user, tenant or containing; clear() deletes all"
        )
    found, key = _invalidate(store, setup, which, dry_run), id_text("key", which.get("key")) or ""
    if ":" not in key and any(map(str.isdigit, key)):  # a bare id: a rule may have filed it under its kind
        for kind in sorted(setup.decider.kinds.key_kinds):
            found += _invalidate(store, setup, {**which, "key": f"{kind}:{key}"}, dry_run)
    return list({one.id: one for one in found}.values())


def _invalidate(store: Store, setup: Setup, which: Which, dry_run: bool) -> list[Stored]:
    only = _selection(which)
    if not dry_run:
        if only.ids is None:
            named = [f"user:{only.user}"] if only.user else []
            store.announce([*only.marks, *named, EVERYTHING][:1])
        else:
            store.announce(list({scope_mark(filed.scope) for filed in store.entries(only, 0)}))
    found, horizon = list(select(store, setup, which, 0)), room_of(setup).horizon
    if not dry_run:
        store.remove([filed.entry.id for filed, _ in found])
        store.count({"invalidated": len(found)})
    return [Stored.of(*row) for row in found if (row[0].entry.expires or float("inf")) > horizon]
