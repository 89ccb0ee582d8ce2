import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from helpers import python, rows_of
from redis_servers import Server, until
from workbench import SemanticCache
from workbench.cli import main
from workbench.errors import InputError, StoreError

ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"


@pytest.fixture(params=["redis", "cluster"])
def pair(request):
    """Two caches that share nothing but the server, as two processes do."""
    url = f"{request.getfixturevalue(f'{request.param}_server').url}?name={request.node.originalname}"
    with SemanticCache(url) as one, SemanticCache(url) as other:
        yield one, other


def test_the_local_tier_spares_redis_and_never_outlives_a_change(pair, monkeypatch):
    one, other = pair
    changes = [
        lambda: other.invalidate(tag="t"),
        lambda: other.put(ASKED, "new"),
        lambda: other.put(REWORDED, "new"),
        lambda: other.feedback(other.get(REWORDED), False),
    ]
    for change in changes:
        other.clear(), other.put(ASKED, "old", tags="t")
        busy = threading.Thread(target=change)
        assert one.get(REWORDED).hit
        busy.start()
        while busy.is_alive():
            one.get(REWORDED)
        assert one.get(REWORDED).answer != "old"
    calls, run = [], one.store._run
    monkeypatch.setattr(one.store, "_run", lambda *given, **named: calls.append(1) or run(*given, **named))
    assert all(one.get(ASKED).hit for _ in range(200))
    assert len(calls) < 200


def test_the_vector_set_finds_what_the_folder_does_and_leaves_nothing_behind(pair, tmp_path):
    texts = [row["text"] for row in rows_of("support_log.csv")]
    local, (one, other) = SemanticCache(tmp_path), pair
    for cache in (local, one):
        cache.put_many([(text, text) for text in texts[::2]])
    assert [other.get(text).answer for text in texts[1:200:2]] == [local.get(text).answer for text in texts[1:200:2]]

    def kinds():
        found = one.store.connection.use(lambda client: list(client.scan_iter(one.store.connection.prefix + "*")))
        return {name.decode().split(":")[2] for name in found}

    assert "vs" in kinds()
    other.store.flush(), one.clear(history=True)
    assert kinds() <= {"meta", "spaces", "invalidated"}


def test_processes_share_a_call_which_outlasts_its_first_asker(pair):
    (one, other), go, calls = pair, threading.Event(), []

    def answer(question):
        calls.append(question)
        yield "a"
        assert go.wait(60)
        yield "b"

    first, second = one.stream(ASKED, answer), other.stream(ASKED, answer)
    assert (next(first), next(second)) == ("a", "a")
    first.close()
    threading.Timer(0.8, go.set).start()
    assert (list(second), second.result.tier, calls, one.get(ASKED).answer) == (["b"], "joined", [ASKED], "ab")


def test_a_call_that_nobody_wants_ends_and_a_failed_one_is_made_again(pair):
    (one, other), ended = pair, threading.Event()

    def endless(question):
        try:
            while not ended.wait(0.02):
                yield "."
        finally:
            ended.set()

    for stream in [one.stream("Hello", endless), other.stream("Hello", endless)]:
        next(stream), stream.close()
    assert ended.wait(30)
    began, go = threading.Event(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        failing = pool.submit(one.ask, ASKED, lambda question: began.set() or (go.wait() and 1 / 0), model="m")
        began.wait()
        waiting = other.stream(ASKED, lambda question: "own", model="m")
        go.set()
        assert (list(waiting), type(failing.exception())) == (["own"], ZeroDivisionError)


def test_the_call_of_a_dead_process_is_taken_over(redis_server):
    url = f"{redis_server.url}?name=dead"
    python(
        "import os, sys, workbench\nworkbench.SemanticCache(sys.argv[1]).ask('Hi', lambda q: os._exit(0), model='m')",
        url,
    )
    assert SemanticCache(url).ask("Hi", lambda question: "Hello", model="m").stored


def test_a_notebooks_cache_is_copied_whole(pair, tmp_path, capsys):
    with SemanticCache(tmp_path, knowledge_version="7") as local:
        local.put(ASKED, "a", user="ann", tags="peaks", ttl=99)
        local.put_many([("Cancel order 123", {"done": True}), ("如何退款", "b")])
        local.feedback(local.get(REWORDED, user="ann"), False)
        with pytest.raises(SystemExit):
            main(["copy", str(tmp_path), pair[0].place])
        copied = SemanticCache(pair[0].place, knowledge_version="7")
        facts = [
            {
                (*[getattr(one, name) for name in ("question", "expires", "tags", "keys", "user", "confidence")],)
                for one in own.entries()
            }
            for own in (local, copied)
        ]
        assert (facts[0], local.labels(), "Copied 3 entries" in capsys.readouterr().out) == (
            facts[1],
            copied.labels(),
            True,
        )
        assert [copied.get(text).hit for text in ("Please cancel order #123", "怎么退款")] == [True, True]
        assert copied.get(REWORDED, user="ann").cause == "refused"
        copied.put("如何退款", "newer"), local.copy_to(copied.place)
        assert copied.get("如何退款").answer == "newer"
        local.copy_to(copied.place, tenant="acme")
        assert len(copied.entries(tenant="acme")) == 3
        assert [copied.get("如何退款", tenant=name).hit for name in ("acme", "other")] == [True, False]


def test_answers_go_on_without_redis_and_caching_resumes(tmp_path):
    with Server(tmp_path) as server:
        cache = SemanticCache(server.url)

        def restart(question):
            server.kill(), server.start()
            return "computed across a restart"

        cache.put(ASKED, "a")
        assert not cache.ask("Hello", restart).stored  # an invalidation may have been lost with the data
        server.kill()
        assert (cache.ask(ASKED, str).cause, SemanticCache(server.url).get(ASKED).cause) == ("fault", "fault")
        with pytest.raises(StoreError, match="cannot reach"):
            cache.invalidate(tag="any")
        server.start()
        assert until(lambda: cache.ask(ASKED, str).hit)


def test_what_cannot_be_used_says_why_and_shows_no_password(tmp_path):
    with Server(tmp_path, "--requirepass", "sesame") as server:
        with pytest.raises(StoreError, match="cannot open") as refused:
            SemanticCache(server.url.replace("//", "//:wrong-secret@"))
        cache = SemanticCache(url := server.url.replace("//", "//:sesame@"))
        assert "secret" not in str(refused.value) and "sesame" not in repr(cache)
        cache.store.connection.use(lambda client: client.hset("semcache:{default}:meta", "format", 9))
        with pytest.raises(StoreError, match="format 9, from a newer release"):
            SemanticCache(url)
    with pytest.raises(InputError, match="not at postgres://"):
        SemanticCache("postgres://localhost")
