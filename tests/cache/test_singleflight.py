"""One call for many askers."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from redis_servers import until
from workbench import SemanticCache

ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"


class Upstream:
    """Says "a", waits to be let go, and says "b"."""

    def __init__(self):
        self.calls, self.go, self.began, self.ended = [], threading.Event(), threading.Event(), threading.Event()

    def __call__(self, question):
        self.calls.append(question)
        self.began.set()
        try:
            yield "a"
            assert self.go.wait(60)
            yield "b"
        finally:
            self.ended.set()


@pytest.fixture(params=[{}, {"faults.total": 120}], ids=["in the asker's thread", "under a time limit"])
def cache(cache, request):
    cache.configure(**request.param)
    return cache


@pytest.fixture
def upstream():
    made = Upstream()
    yield made
    made.go.set()


def test_ten_thousand_tasks_make_one_call(tmp_path):
    cache, calls, seated = SemanticCache(tmp_path), [], []

    async def answer(question):
        calls.append(question)
        while len(seated) < 10_000:
            yield "."
            await asyncio.sleep(0.5)

    async def asker(number):
        stream = cache.astream(REWORDED if number % 10 == 9 else ASKED, answer)
        first = await anext(stream)
        seated.append(number)
        return first + "".join([piece async for piece in stream])

    async def crowd():
        return await asyncio.gather(*map(asker, range(10_000)))

    assert (len(set(asyncio.run(crowd()))), len(calls), cache.report().hits["joined"]) == (1, 1, 9999)


def test_a_crowd_of_threads_makes_one_call_for_each_scope(cache, upstream):
    ready = threading.Barrier(500, upstream.go.set)

    def asker(number):
        stream = cache.stream(ASKED, upstream, user=number % 2)
        ready.wait()
        return "".join(stream)

    with ThreadPoolExecutor(500) as pool:
        assert set(pool.map(asker, range(500))) == {"ab"}
    assert (len(upstream.calls), len(cache)) == (2, 2)


def test_a_late_joiner_gets_all_and_outlasts_the_first_asker(cache, upstream):
    first = cache.stream(ASKED, upstream)
    assert next(first) == "a"
    late = cache.stream(REWORDED, upstream)
    first.close()
    assert next(late) == "a"
    upstream.go.set()
    assert (list(late), late.result.tier, late.result.matched, upstream.calls) == (["b"], "joined", ASKED, [ASKED])
    assert cache.get(ASKED).answer == "ab"


def test_the_last_to_leave_cancels_the_call(cache, upstream):
    streams = [cache.stream(ASKED, upstream) for _ in range(2)]
    for stream in streams:
        next(stream)
    streams.pop().close()
    assert not upstream.ended.is_set()
    del stream, streams  # dropped, not closed
    until(lambda: not cache._shared.in_flight._groups)
    upstream.go.set()
    assert (upstream.ended.wait(60), len(cache)) == (True, 0)


def test_a_cancelled_task_ends_the_call_only_if_it_is_the_last(cache):
    async def main():
        cancelled = asyncio.Event()

        async def answer(question):
            try:
                yield "a"
                await asyncio.sleep(600)
            finally:
                cancelled.set()

        streams = [cache.astream(ASKED, answer) for _ in range(2)]
        assert [await anext(stream) for stream in streams] == ["a", "a"]
        for stream, last in zip(streams, (False, True), strict=True):
            task = asyncio.ensure_future(anext(stream))
            await asyncio.sleep(0.05)
            task.cancel()
            await asyncio.sleep(0.3)
            assert cancelled.is_set() == last

    asyncio.run(main())


@pytest.mark.parametrize(
    ("first", "then", "options"),
    [
        (ASKED, "How tall is Mount Fuji?", {}),
        (ASKED, ASKED, {"user": "bob"}),
        (ASKED, ASKED, {"refresh": True}),
        ("Where is order 48213?", "Where is order 48213?", {}),
    ],
)
def test_who_would_not_hit_does_not_join(cache, upstream, first, then, options):
    stream = cache.stream(first, upstream)
    next(stream)
    assert cache.ask(then, lambda question: "own", **options).answer == "own"


def test_nobody_joins_a_call_from_before_an_invalidation(cache, upstream):
    stream = cache.stream(ASKED, upstream, tags="peaks")
    next(stream)
    cache.invalidate(tag="peaks")
    assert cache.ask(ASKED, lambda question: "new").answer == "new"
    upstream.go.set()
    assert (stream.result.stored, cache.get(ASKED).answer) == (False, "new")


@pytest.mark.parametrize("failure", [KeyError, KeyboardInterrupt])
def test_joiners_share_a_failure_but_not_an_interrupt(cache, upstream, failure):
    def broken(question):
        list(upstream(question))
        raise failure

    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(cache.ask, ASKED, broken, model="m")
        upstream.began.wait()
        joiner = cache.stream(ASKED, lambda question: "own", model="m")
        upstream.go.set()
        if failure is KeyError:
            with pytest.raises(KeyError):
                list(joiner)
        else:
            assert list(joiner) == ["own"]
        assert first.exception() is not None


def test_a_function_may_ask_its_own_question(cache):
    assert cache.ask(ASKED, lambda question: cache.ask(question, str.upper).answer).answer == ASKED.upper()


def test_by_default_a_function_runs_in_the_askers_thread(cache):
    here = cache.ask(ASKED, lambda question: threading.get_ident()).answer == threading.get_ident()
    assert here == (cache.config.faults.total is None)


@pytest.mark.parametrize("faults", [{}, {"total": 30}])
def test_an_async_function_may_ask_the_cache_in_turn(tmp_path, faults):
    cache, found = SemanticCache(tmp_path, faults=faults), []

    async def version(order):
        return 1

    async def outer(question):
        return cache.ask("Where is order 48213?", lambda _: cache.get("Cancel order 48213").cause).answer

    cache.track("order", version)
    threading.Thread(target=lambda: found.append(cache.ask(ASKED, outer).answer), daemon=True).start()
    until(lambda: found)
    assert found == ["new"]
