import asyncio
from contextvars import ContextVar

import openai
import pytest
from langchain_core.language_models import FakeListChatModel, FakeListLLM
from langchain_core.outputs import Generation

from helpers import SMALL_MODEL
from workbench import LangChainCache, cached, chat_model, wrap_openai

ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"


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
    class Desk:
        def __init__(self, name):
            self.name = name

        @cached(cache)
        async def answer(self, question):
            return self.name

    @cached(cache, "text")
    def steps(count, text):
        yield from ({"step": at} for at in range(count))

    @cached(cache)
    async def words(question):
        for word in ("a ", "b"):
            yield word

    async def main():
        return [await Desk(name).answer(ASKED) for name in "aab"], [
            [word async for word in words(ASKED)] for _ in range(2)
        ]

    assert asyncio.run(main()) == (["a", "a", "b"], [["a ", "b"], ["a b"]])
    assert [list(steps(count, ASKED)) for count in (1, 1, 2, 2)] == [[{"step": 0}]] * 2 + [
        [{"step": 0}, {"step": 1}]
    ] * 2
    assert cache.stats().exact_hits == 4


def test_the_wrapped_client_shares_answers_with_the_notebook_on_a_real_server(cache, real_server):
    client = wrap_openai(openai.OpenAI(base_url=real_server, api_key="none"), cache)
    given = {
        "model": SMALL_MODEL,
        "messages": [{"role": "user", "content": "Say only the word yes."}],
        "max_tokens": 90,
    }
    first, second = (client.chat.completions.create(**given) for _ in range(2))
    with client.with_options(timeout=60).chat.completions.create(**given, stream=True) as chunks:
        streamed = "".join(chunk.choices[0].delta.content or "" for chunk in chunks)
    assert (second.choices[0].message.content, streamed, second.usage) == (first.choices[0].message.content,) * 2 + (
        first.usage,
    )
    assert cache.ask(
        "Say only the word yes.", chat_model(SMALL_MODEL, base_url=real_server), params={"max_tokens": 90}
    ).hit
    assert (cache.stats().exact_hits, str(client.base_url).rstrip("/")) == (3, real_server)


def test_the_wrapped_async_client_streams_passes_tools_on_and_raises_as_ever(cache, upstream):
    async def main():
        async with wrap_openai(openai.AsyncOpenAI(base_url=upstream.url, api_key="k", max_retries=0), cache) as client:

            async def said(text, **more):
                stream = await client.chat.completions.create(
                    model="m", messages=[{"role": "user", "content": text}], stream=True, **more
                )
                return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

            assert [await said(ASKED), await said(REWORDED), await said(REWORDED, user="ann")] == [
                f"One two {text}" for text in (ASKED, ASKED, REWORDED)
            ]
            await said(ASKED, tools=[{"type": "function", "function": {"name": "f"}}])
            await said(ASKED, semcache={"version": 2})
            upstream.refusals = [(400, {"message": "no"})]
            with pytest.raises(openai.BadRequestError):
                await said("Refuse this")

    asyncio.run(main())
    assert (len(upstream.asked), len(cache)) == (5, 3)


def test_langchain_hits_rewordings_within_one_model_and_history(cache):
    store = LangChainCache(cache)
    chat = FakeListChatModel(responses=list("abcdefgh"), cache=store)
    asked = [
        ASKED,
        REWORDED,
        [("system", "Be brief."), ("human", ASKED)],
        "Where is order 48213?",
        "Where is order 48213?",
    ]
    assert [chat.invoke(one).content for one in asked] == list("aabcd")
    assert [chat.invoke(ASKED, tools=[{"name": "f"}]).content for _ in range(2)] == list("ef")
    assert asyncio.run(chat.ainvoke(REWORDED)).content == "a"
    plain = FakeListLLM(responses=["x", "y"], cache=store)
    assert [plain.invoke(text) for text in (ASKED, REWORDED)] == ["x", "x"]
    cache.put("Mine", "kept"), store.clear()
    assert len(cache) == 1


CURRENT = ContextVar("user")


def test_no_way_of_telling_users_apart_is_lost(cache, upstream):
    class User:
        def __init__(self, number):
            self.number = number

        def __str__(self):
            return "Alex"

    @cached(cache)
    def whose(question, user=None, client=None):
        return [user and user.number, CURRENT.get("nobody"), client and client.api_key]

    assert [whose(ASKED, User(number))[0] for number in (1, 2)] == [1, 2]
    assert [CURRENT.set(name) and whose(ASKED)[1] for name in "ab"] == ["a", "b"]
    clients = [openai.OpenAI(base_url=upstream.url, api_key=key) for key in "xy"]
    assert [whose(ASKED, client=client)[2] for client in clients] == ["x", "y"]
    for client, more in [(clients[0], {}), (clients[1], {}), *((clients[0], {"x-user": name}) for name in "aab")]:
        given = {"model": "m", "messages": [{"role": "user", "content": ASKED}], "stream": True, "extra_headers": more}
        list(wrap_openai(client, cache).chat.completions.create(**given))
    assert len(upstream.asked) == 4


def test_callers_who_are_told_apart_are_still_invalidated_by_tenant_and_user(cache, upstream):
    client = wrap_openai(openai.OpenAI(base_url=upstream.url, api_key="x"), cache, tenant="shop")
    given = {"model": "m", "messages": [{"role": "user", "content": ASKED}], "stream": True, "user": "ann"}
    for identifier in "aab":
        list(client.chat.completions.create(**given, safety_identifier=identifier))
    assert [(one["user"], one["safety_identifier"]) for one in upstream.asked] == [("ann", "a"), ("ann", "b")]
    assert len(cache.invalidate(tenant="shop", user="ann", model="m")) == 2


def test_an_answer_that_ends_for_an_unknown_reason_is_passed_on_and_not_stored(cache, endpoint):
    endpoint.script = [({"content": "Half an"}, "abort")]
    client = wrap_openai(openai.OpenAI(base_url=endpoint.url, api_key="none"), cache)
    *_, last = client.chat.completions.create(model="m", messages=[{"role": "user", "content": ASKED}], stream=True)
    result = cache.ask(ASKED, chat_model("openai:m", base_url=endpoint.url))
    assert (last.choices[0].finish_reason, "abort" in result.cut, len(cache)) == ("abort", True, 0)


def test_langchain_stores_no_answer_from_before_an_invalidation(cache):
    store = LangChainCache(cache)
    store.lookup(ASKED, "m"), store.clear()
    store.lookup(ASKED, "m"), store.update(ASKED, "m", [Generation(text="new")])
    store.lookup(ASKED, "m"), store.update(ASKED, "m", [Generation(text="old")])
    store.update(ASKED, "m", [Generation(text="new")])
    assert store.lookup(ASKED, "m") is None
    store.update(ASKED, "m", [Generation(text="newest")])
    assert store.lookup(ASKED, "m")[0].text == "newest"
