"""The decorator `cached`."""

import asyncio

from gateways import ASKED, REWORDED
from workbench import cached


def test_the_decorator_keeps_arguments_users_and_code_apart(cache):
    calls = []

    def define(unit):
        @cached(cache, ttl=60, ignore=["calls"])
        def answer(question, style="short", *, user=None):
            calls.append(question)
            return {"unit": unit, "style": style}

        return answer

    metres = define("m")
    assert [metres(ASKED), metres(REWORDED, style="short"), metres(question=ASKED)] == [
        {"unit": "m", "style": "short"}
    ] * 3
    assert len(calls) == 1
    assert (metres(ASKED, "long")["style"], define("ft")(ASKED)["unit"], metres(ASKED, user="ann")["unit"]) == (
        "long",
        "ft",
        "m",
    )
    assert (len(calls), len(cache.invalidate(user="ann")), len(cache.invalidate(model="answer"))) == (4, 1, 3)


def test_the_decorator_takes_methods_coroutines_and_generators(cache):
    class Assistant:
        def __init__(self, name):
            self.name = name

        @cached(cache)
        async def answer(self, question):
            return self.name

    @cached(cache, "text")
    def steps(count, text):
        yield from ({"step": index} for index in range(count))

    @cached(cache)
    async def words(question):
        for word in ("a ", "b"):
            yield word

    async def main():
        return [await Assistant(name).answer(ASKED) for name in "aab"], [
            [word async for word in words(ASKED)] for _ in range(2)
        ]

    assert asyncio.run(main()) == (["a", "a", "b"], [["a ", "b"], ["a b"]])
    assert [list(steps(count, ASKED)) for count in (1, 1, 2, 2)] == [[{"step": 0}]] * 2 + [
        [{"step": 0}, {"step": 1}]
    ] * 2
    assert cache.stats().exact_hits == 4
