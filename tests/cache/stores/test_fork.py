"""A cache in forked processes, as under gunicorn with --preload, Celery and multiprocessing."""

from helpers import python
from workbench import SemanticCache

PARENT_CLOSES_FIRST = """
import os, sys, workbench
place = sys.argv[1]
cache = workbench.SemanticCache(place)
cache.put("What is the old price list?", "Old", tags="old")
cache.get("What was the old price list?")
closed, tell = os.pipe()
children = []
for own_cache in (False, True):
    if child := os.fork():
        children.append(child)
        continue
    used = workbench.SemanticCache(place) if own_cache else cache
    len(used)
    os.read(closed, 1)
    for number in range(50):
        assert used.put(f"What is item {number}?", "An item", user=own_cache)
    used.invalidate(tag="old")
    used.store.flush()
    os._exit(0)
cache.close()
os.write(tell, b"..")
assert [os.waitpid(child, 0)[1] for child in children] == [0, 0]
"""

PARENT_IS_BUSY = """
import multiprocessing, sys, threading, workbench
cache = workbench.SemanticCache(sys.argv[1], model="openai:m", base_url=sys.argv[2])
cache.put_many([(f"What is item {number}?", "An item") for number in range(100)])
chat = workbench.Conversation(user="ann")

async def answer(question):
    return "Async"

def work(number):
    asked = [cache.ask(f"Who wrote book {number}?", chat=chat), cache.ask(f"Who drew map {number}?", answer)]
    chat.wait()
    return [result.answer for result in asked], cache.get("what's item 7").hit

def slow(question):
    return "Parent" if multiprocessing.parent_process() is None and (running.set() or release.wait()) else "Child"

def ask_the_same(_):
    return cache.ask("Who is slow?", slow).answer

def write_until_released():
    while not release.is_set():
        cache.put("What is busy?", "This")

expected = work(0)
running, release = threading.Event(), threading.Event()
threads = [threading.Thread(target=ask_the_same, args=(0,)), threading.Thread(target=write_until_released)]
for thread in threads:
    thread.start()
running.wait()
try:
    with multiprocessing.get_context("fork").Pool(2) as pool:
        assert pool.map_async(work, [1, 2]).get(120) == [expected] * 2 == [(["a", "Async"], True)] * 2
        assert pool.map_async(ask_the_same, [0]).get(120) == ["Child"]
finally:
    release.set()
"""


def test_what_a_child_writes_after_its_parent_has_closed_is_kept(new_place):
    place = new_place()
    python(PARENT_CLOSES_FIRST, place)
    with SemanticCache(place) as cache:
        assert (len(cache), cache.entries(tag="old"), cache.stats().lookups) == (100, [], 1)


def test_a_child_answers_while_its_parents_threads_loops_and_calls_are_busy(tmp_path, endpoint):
    python(PARENT_IS_BUSY, tmp_path, endpoint.url)
    assert len(endpoint.asked) == 3
