import asyncio
import sqlite3
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from helpers import python
from workbench import SemanticCache, chat_model
from workbench.cache.stores import faiss_index
from workbench.errors import ModelError, ModelUnavailable, StoreError, warn_once
from workbench.models.chat import ChatModel

ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"


class Scripted(ChatModel):
    """Each call plays the next script: text is said, a number is slept, and an error is raised."""

    def __init__(self, name, *scripts):
        self.name, self.scripts, self.calls = name, scripts, 0

    def stream(self, messages, params):
        self.calls += 1
        for step in self.scripts[min(self.calls, len(self.scripts)) - 1]:
            if isinstance(step, Exception):
                raise step
            time.sleep(step) if isinstance(step, float) else (yield step)


@pytest.fixture(autouse=True)
def every_warning():
    warn_once.cache_clear()


@pytest.mark.parametrize(
    ("limit", "script"),
    [("first_token", ["", 5.0, "a"]), ("silence", [0.5, "a", 5.0, "b"]), ("total", ["a", 0.1] * 50)],
)
def test_each_time_limit_names_itself(cache, limit, script):
    cache.configure(**{f"faults.{limit}": 0.3})
    for ask in (cache.ask, lambda *given: asyncio.run(cache.aask(*given))):
        with pytest.raises(ModelUnavailable, match=f"faults.{limit}"):
            ask(ASKED, Scripted("m", script))
    assert len(cache) == 0


def test_a_retry_comes_only_before_the_first_token(cache):
    cache.configure(**{"faults.retries": 2, "faults.first_token": 0.3})
    assert list(cache.stream("One", Scripted("m", [OSError()], [5.0], ["a", "b"]))) == ["a", "b"]
    for script, seen in ((["a", OSError()], ["a"]), ([ModelError("bad request")], [])):
        model, shown = Scripted("m", script, ["again"]), []
        with pytest.raises((OSError, ModelError)):
            shown.extend(cache.stream("Two", model, fallback=Scripted("spare", ["spare"])))
        assert (shown, model.calls) == (seen, 1)


def test_the_breaker_rests_a_model_probes_it_and_keeps_the_fallbacks_answers_apart(cache):
    cache.configure(**{"faults.failures": 2, "faults.rest": 3600})
    model, spare = Scripted("main", [OSError()], [OSError()], [OSError()], ["main"]), Scripted("spare", ["spare"])

    def ask(question):
        return cache.ask(question, model, fallback=spare)

    results = [ask(ASKED) for _ in range(4)]
    assert [(one.answer, one.model, one.hit) for one in results[:2]] == [("spare", "spare", hit) for hit in (0, 1)]
    assert (model.calls, spare.calls, "keeps failing" in results[3].reason) == (2, 1, True)
    assert (cache.get(ASKED, model="main").hit, [*cache.report().alerts.values()]) == (False, ["main keeps failing"])
    cache.configure(**{"faults.rest": 1e-6})
    assert [ask(ASKED).answer for _ in range(2)] == ["spare", "main"]
    assert (model.calls, cache.report().alerts) == (4, {})


def test_an_endpoint_is_retried_and_falls_back_by_default_settings_from_a_file(cache, endpoint):
    cache.configure(
        model="main", base_url=endpoint.url, **{"faults.fallback": {"model": "spare", "base_url": endpoint.url}}
    )
    endpoint.statuses = [429, 500, 503]
    result = cache.ask(ASKED)
    assert ([body["model"] for body in endpoint.asked], result.stored) == (["main"] * 3 + ["spare"], True)
    endpoint.statuses = [400]
    with pytest.raises(ModelError, match="400"):
        cache.ask("Hello")
    assert len(endpoint.asked) == 5


def test_an_endpoints_call_is_hung_up_when_its_asker_leaves(cache, endpoint):
    endpoint.endless = True
    for stream in (cache.stream("Hello", model := chat_model("m", base_url=endpoint.url)), model.stream([], {})):
        endpoint.hung_up.clear()
        next(stream)
        stream.close()
        assert endpoint.hung_up.wait(30)


@pytest.mark.parametrize("fault", ["slow", "failing"])
def test_three_bad_searches_leave_exact_matches_until_a_probe_works(cache, monkeypatch, fault):
    cache.configure(**{"faults.slow_search": 0.2, "faults.rest": 3600})
    cache.put(ASKED, "a")
    searches = []
    monkeypatch.setattr(
        cache.store,
        "nearest",
        lambda *_: searches.append(time.sleep(0.25) if fault == "slow" else 1) or ([] if fault == "slow" else 1 / 0),
    )
    assert [cache.get(REWORDED).cause for _ in range(5)][2:] == [
        "new" if fault == "slow" else "fault",
        *["degraded"] * 2,
    ]
    assert (len(searches), cache.get(ASKED).hit, cache.ask("Hello", str).stored) == (3, True, True)
    monkeypatch.undo()
    cache.configure(**{"faults.rest": 1e-6, "faults.slow_search": 60})
    assert (cache.get(REWORDED).hit, cache.report().alerts) == (True, {})


def test_a_broken_cache_never_stops_an_answer(cache, caplog):
    cache.close()
    for result in (cache.ask(ASKED, str.upper), asyncio.run(cache.aask(ASKED, str.upper))):
        assert (result.answer, result.stored, result.cause) == (ASKED.upper(), False, "fault")
    assert (cache.get(ASKED).hit, "the cache failed" in caplog.text) == (False, True)


def test_without_its_embedder_a_cache_still_stores_and_serves_repeats(cache, monkeypatch):
    monkeypatch.setattr(cache.decider.embedders, "of", lambda language: 1 / 0)
    assert [cache.ask(ASKED, str).hit for _ in range(2)] == [False, True]
    monkeypatch.undo()
    assert cache.get(REWORDED).hit


FULL = """import resource, signal, sys, workbench
cache = workbench.SemanticCache(sys.argv[1])
cache.put("How do I pay?", "By card."), cache.get("How can I pay?")
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (1_000_000, -1))
try:
    for count in range(10_000):
        cache.put(f"Question {count}", "x" * 3000)
except workbench.WorkbenchError as error:
    print(count, error, sep="\\n")
print(cache.ask("New", lambda q: q * 9999).stored, cache.get("Question 0").hit, cache.get("So how do I pay?").hit)"""


def test_a_disk_that_takes_no_more_loses_nothing_and_still_serves(tmp_path):
    count, message, served = python(FULL, tmp_path).splitlines()
    assert ("full" in message, served) == (True, "False True True")
    cache = SemanticCache(tmp_path)
    assert len(cache) == int(count) + 1 > 5
    with cache.store._database as connection:
        connection.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StoreError, match="disk is full; make room"):
        cache.put_many([(f"More {n}", "x" * 9000) for n in range(20)])
    assert all(cache.get(f"Question {n}").hit for n in range(int(count)))


READ_ONLY = """import os, sys, workbench
[workbench.SemanticCache(sys.argv[1] + "-warm") for _ in "ab"]  # all is imported before the user changes
os.chdir(sys.argv[1]), os.getuid() or os.setuid(65534)
try:
    workbench.SemanticCache(sys.argv[1])
except workbench.WorkbenchError as error:
    print(error)"""


def test_a_read_only_folder_says_so_and_loses_nothing():
    with TemporaryDirectory() as scratch:  # where another user can reach it
        folder = Path(scratch, "cache")
        with SemanticCache(folder) as cache:
            cache.put(ASKED, "a")
        folder.chmod(0o555), folder.parent.chmod(0o755)
        assert "read-only" in python(READ_ONLY, folder)
        folder.chmod(0o755)
        assert SemanticCache(folder).get(REWORDED).hit


@pytest.fixture
def clustered(tmp_path, monkeypatch):
    """A store that counts as large."""
    monkeypatch.setattr(faiss_index, "CLUSTER_FROM", 200)
    with SemanticCache(tmp_path) as cache:
        cache.put_many([(ASKED, "a"), *((f"What is {n} times {n % 7}?", n) for n in range(400))])
        cache.put(ASKED, "small", user="ann")
    (index,) = tmp_path.glob("*-index-*")
    return index


@pytest.mark.parametrize("huge", [False, True])
@pytest.mark.parametrize("harm", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[::-1])])
def test_a_deleted_or_corrupt_index_says_so_and_is_rebuilt(clustered, harm, huge, monkeypatch, caplog):
    monkeypatch.setattr(faiss_index, "MOST_EXHAUSTIVE", 300 if huge else 1000)
    harm(clustered)
    with SemanticCache(clustered.parent) as cache:
        assert cache.explain(REWORDED).cause == ("degraded" if huge else None)
        assert (cache.get(ASKED).hit, "No entry is lost" in caplog.text) == (True, True)
        cache.wait()
        assert cache.explain(REWORDED).hit
    caplog.clear(), warn_once.cache_clear()
    assert (SemanticCache(clustered.parent).explain(REWORDED).hit, caplog.text) == (True, "")


def test_a_saved_index_follows_later_puts_and_deletions(clustered):
    cache = SemanticCache(clustered.parent)
    assert [cache.get(REWORDED, user=user).answer for user in (None, "ann")] == ["a", "small"]
    cache.put("How do I pay?", "By card.")
    cache.invalidate(containing="Everest")
    for one in (cache, SemanticCache(clustered.parent)):
        assert [one.explain(text).hit for text in ("How can I pay?", REWORDED)] == [True, False]
    cache.clear()
    assert not list(clustered.parent.glob("*-index-*"))


def test_a_store_of_a_newer_format_is_left_as_it_is(tmp_path):
    cache = SemanticCache(tmp_path)
    cache.put(ASKED, "a"), cache.close()
    file = cache.folder / "cache.sqlite"
    sqlite3.connect(file).execute("PRAGMA user_version = 99").connection.close()
    before = file.read_bytes()
    with pytest.raises(StoreError, match="format 99, from a newer release"):
        SemanticCache(cache.folder)
    assert file.read_bytes() == before
