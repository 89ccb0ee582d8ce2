"""Erasing everything about a user."""

import sqlite3
from contextlib import closing

from helpers import ROOT
from workbench import Conversation, Memory, SemanticCache
from workbench.cache.stores.labels import Pair

PRIVATE, REWORDED = "How do I treat my psoriasis?", "How can I treat my psoriasis?"
COMMON = "How do I pay by card?"


def stored_bytes(cache):
    cache.store.flush()
    data = b"".join(file.read_bytes() for file in cache.folder.glob("*") if file.is_file())
    if cache.store.relay:
        connection = cache.store.connection
        connection.use(lambda client: client.config_set("rdbcompression", "no"))
        data += connection.use(lambda client: b"".join(map(client.dump, client.keys(f"{connection.prefix}*"))))
    return data


def test_nothing_of_an_erased_user_is_left_and_others_keep_theirs(here, cache):
    user, other_process = "annabel", SemanticCache(cache.place)
    cache.put(PRIVATE, "With a cream.", user=user)
    cache.feedback(cache.get(REWORDED, user=user), False)
    cache.feedback(cache.ask("What causes psoriasis?", lambda question: "Tea.", user=user), False)
    for asker in (user, "bob"):
        cache.ask(COMMON, lambda question: "At the till.", user=asker)
    cache.store.label(Pair(COMMON, "How can I pay by card?", True))
    chat = Conversation(cache.folder, user=user)
    chat.add("I'm allergic to peanuts.", "Noted.")
    assert chat.facts()
    other_process.get("Is psoriasis contagious?", user=user)
    assert all(text in stored_bytes(cache) for text in (b"psoriasis", b"annabel", b"peanuts"))

    assert cache.erase_user(user) == 2
    other_process.store.flush()
    assert not [text for text in (b"psoriasis", b"annabel", b"peanuts") if text in stored_bytes(cache)]
    assert (Memory(cache.folder).facts(user), cache.store.questions()) == ([], [COMMON])
    assert ([pair.a for pair in cache.labels()], cache.get(COMMON, user="bob").hit) == ([COMMON], True)


def test_a_tenant_narrows_an_erasure_and_an_invalidation_by_user_clears_the_history(cache):
    for tenant in ("acme", "brindle"):
        cache.ask(f"What does {tenant} sell?", lambda question: "Kettles.", ttl=600, user="ann", tenant=tenant)
    cache.erase_user("ann", tenant="acme")
    assert (cache.store.questions(), len(cache)) == (["What does brindle sell?"], 1)
    cache.invalidate(user="ann")
    assert (cache.store.questions(), len(cache)) == ([], 0)


def test_lookups_of_an_earlier_format_have_no_user_and_go_too(tmp_path):
    with closing(sqlite3.connect(tmp_path / "cache.sqlite")) as connection:
        connection.executescript((ROOT / "tests/formats/2/cache.sql").read_text(encoding="utf-8"))
    cache = SemanticCache(tmp_path)
    assert cache.store.questions()
    cache.erase_user("ann")
    assert (cache.store.questions(), cache.entries(user="ann")) == ([], [])
