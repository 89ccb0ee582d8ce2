"""Where a cache lives: a folder or Redis, and copying from one place to another."""

import os
import re
import time
from contextlib import closing
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from workbench.cache.keeping import room_of
from workbench.cache.request import Setup
from workbench.cache.scope import Scope, narrowed, tenancy
from workbench.cache.sqlite import SqliteStore
from workbench.cache.store import Filed, Selection, Store, marks_of
from workbench.errors import InputError
from workbench.progress import progress

_PAGE = 50_000


def open_store(place: str | os.PathLike[str]) -> Store:
    if isinstance(place, str) and (url := re.match(r"([\w+]+)://", place)):
        if url[1] not in ("redis", "rediss"):
            raise InputError(f"a cache lives in a folder, or at a redis:// or rediss:// URL, not at {url[0]}")
        from workbench.cache.redis.store import RedisStore

        return RedisStore(place)
    if isinstance(place, str) and re.fullmatch(r"[\w.-]{2,}:\d+", place):
        raise InputError(f"{place} looks like a server: write redis://{place}")
    return SqliteStore(Path(place).expanduser().absolute())


def _has_newer(target: Store, scope: Scope, filed: Filed) -> bool:
    known = target.exact(scope, filed.anew().wording, b"")
    return any(entry.created > filed.entry.created for entry, _ in known)


def copy_entries(source: Store, place: str | os.PathLike[str], setup: Setup, tenant: Any) -> int:
    """Entries keep their scope and their end, and take the place of those with the same wording that are older."""
    embedders, copied, owner = setup.decider.embedders, 0, tenancy(tenant)
    with closing(open_store(place)) as target:
        if target.place == source.place:
            raise InputError("that is where this cache is")
        languages = {filed.language for filed in source.entries(Selection(), time.time())}
        spaces: dict[str, str] = {
            name: embedders.of(name).space for name in ("english", "multilingual") if name in languages
        }
        listed = iter(progress(source.entries(Selection(), time.time(), spaces), "Copying"))
        while page := sorted(islice(listed, _PAGE), key=lambda filed: (filed.scope.digest, filed.entry.id)):
            for scope, own in groupby(page, lambda filed: filed.scope):
                entries = [
                    filed.anew(spaces.get(filed.language, ""))._replace(
                        marks=filed.marks + marks_of((), [owner] if owner else [])
                    )
                    for filed in own
                    if not _has_newer(target, narrowed(scope, owner), filed)
                ]
                target.put(narrowed(scope, owner), entries, room_of(setup))
            copied += len(page)
        for pair in source.labels():
            refused = pair[:2] in source.refusals([pair.a])  # a pair that the tuner drew stays in its sample
            target.label(pair)
            if refused and not pair.refuses:
                target.label(pair._replace(drawn="feedback"))
    return copied
