import random
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from workbench import SemanticCache
from workbench.cache.stores import sqlite_schema
from workbench.cache.stores.labels import LabelBook, Pair
from workbench.errors import StoreError

WRITER = """import sys, workbench
cache = workbench.SemanticCache(sys.argv[1])
for number in range(int(sys.argv[3])):
    cache.put(f"Where is order {sys.argv[2]}-{number}?", f"{sys.argv[2]}-{number}")
    print(f"{sys.argv[2]}-{number}", flush=True)"""


def writer(folder, name, count):
    return subprocess.Popen([sys.executable, "-c", WRITER, folder, name, str(count)], stdout=subprocess.PIPE, text=True)


def test_kill_9_loses_no_acknowledged_put(tmp_path):
    chance, acknowledged = random.Random(0), []
    for turn in range(10):
        with writer(tmp_path, f"K{turn}", 10**6) as process:
            if turn > 2:  # the first ones die while starting, perhaps while creating the store
                acknowledged.append(process.stdout.readline().strip())
            time.sleep(chance.uniform(0.1, 0.5))
            process.kill()
            acknowledged += [line.strip() for line in process.stdout if line.endswith("\n")]
    cache = SemanticCache(tmp_path)
    assert len(acknowledged) > 100
    assert [name for name in acknowledged if cache.get(f"Where is order {name}?").answer != name] == []
    with sqlite3.connect(tmp_path / sqlite_schema.FILE) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchone() == ("ok",)
        whole = "SELECT count(*) FROM entries JOIN shared USING (template) JOIN marks ON entry = id"
        assert connection.execute(whole).fetchone() == (len(cache),)


def test_processes_that_create_and_write_one_store_lose_nothing_and_see_each_other(tmp_path):
    writers = [writer(tmp_path, name, 300) for name in ("AB", "CD", "EF")]
    cache = SemanticCache(tmp_path)
    cache.get("Please, where is order AB-0?")  # loads the index while it is still being filled
    assert [len(process.communicate()[0].split()) for process in writers] == [300] * 3
    assert len(cache) == 900
    for name in ("AB-299", "CD-150", "EF-0"):
        found = cache.get(f"Where is the order {name}?")
        assert (found.tier, found.answer) == ("semantic", name)


def test_threads_share_one_cache(cache):
    def work(number):
        cache.put(f"What does item {number} cost?", number)
        return cache.get(f"What does the item {number} cost?").answer

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(100))) == list(range(100))


def test_a_clear_by_another_kernel_is_seen_and_keeps_labels(tmp_path):
    one, other = SemanticCache(tmp_path), SemanticCache(tmp_path)
    LabelBook(tmp_path).add(Pair("a", "b", True))
    one.put("How do I pay?", "By card.")
    assert one.get("How can I pay?").hit
    assert other.clear() == 1
    assert not one.get("How can I pay?").hit
    assert LabelBook(tmp_path).pairs() == [Pair("a", "b", True)]


def test_two_embedders_share_entries_but_never_vectors(tmp_path):
    one, other = SemanticCache(tmp_path), SemanticCache(tmp_path, embedder="sentence-transformers/all-MiniLM-L12-v2")
    one.put("How do I pay?", "By card.")
    other.put("How do I log in?", "With a code.")
    asked = [cache.get(question) for cache in (one, other) for question in ("How can I pay?", "How can I log in?")]
    assert [found.answer for found in asked] == ["By card.", "With a code."] * 2
    assert asked[0].similarity != asked[2].similarity
    assert len(other.config.cache.embedders.english.revision) == 40
    with sqlite3.connect(tmp_path / sqlite_schema.FILE) as connection:
        assert connection.execute("SELECT count(*), count(DISTINCT space) FROM vectors").fetchone() == (4, 2)


def test_migrations_run_in_order_whole_or_not_at_all(tmp_path, monkeypatch):
    SemanticCache(tmp_path).put("q", "a")
    released, added = sqlite_schema.MIGRATIONS, ("a table", ["CREATE TABLE later (x)"])
    monkeypatch.setattr(sqlite_schema, "MIGRATIONS", [*released, added, ("broken", ["NOT SQL"])])
    with pytest.raises(StoreError):
        SemanticCache(tmp_path)
    monkeypatch.setattr(sqlite_schema, "MIGRATIONS", [*released, added, ("a row", ["INSERT INTO later VALUES (1)"])])
    assert SemanticCache(tmp_path).get("q").hit
    monkeypatch.setattr(sqlite_schema, "MIGRATIONS", released)
    with pytest.raises(StoreError, match="newer release"):
        SemanticCache(tmp_path)


def test_a_file_that_is_no_store_is_left_alone(tmp_path):
    (tmp_path / sqlite_schema.FILE).write_text("my notes " * 100)
    with pytest.raises(StoreError, match="not a database"):
        SemanticCache(tmp_path)
    assert (tmp_path / sqlite_schema.FILE).read_text() == "my notes " * 100


def test_git_ignores_the_cache_but_not_what_shares_its_folder(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    (tmp_path / "app.py").touch()
    for folder in (tmp_path, tmp_path / "own"):
        SemanticCache(folder).put("q", "a")
    listed = subprocess.check_output(["git", "-C", tmp_path, "status", "--short", "-uall"], text=True)
    assert listed.split() == ["??", ".gitignore", "??", "app.py"]
