"""`wrap_openai`."""

import asyncio

import openai
import pytest

from gateways import ASKED, REWORDED
from helpers import SMALL_MODEL
from workbench import chat_model, wrap_openai


def test_the_wrapped_client_shares_answers_with_the_notebook_on_a_real_server(cache, real_server):
    client = wrap_openai(openai.OpenAI(base_url=real_server, api_key="none"), cache)
    request = {
        "model": SMALL_MODEL,
        "messages": [{"role": "user", "content": "Say only the word yes."}],
        "max_tokens": 90,
    }
    first, second = (client.chat.completions.create(**request) for _ in range(2))
    with client.with_options(timeout=60).chat.completions.create(**request, stream=True) as chunks:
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

            async def streamed_text(text, **more):
                stream = await client.chat.completions.create(
                    model="m", messages=[{"role": "user", "content": text}], stream=True, **more
                )
                return "".join([chunk.choices[0].delta.content or "" async for chunk in stream])

            assert [
                await streamed_text(ASKED),
                await streamed_text(REWORDED),
                await streamed_text(REWORDED, user="ann"),
            ] == [f"One two {text}" for text in (ASKED, ASKED, REWORDED)]
            await streamed_text(ASKED, tools=[{"type": "function", "function": {"name": "f"}}])
            await streamed_text(ASKED, semcache={"version": 2})
            upstream.errors = [(400, {"message": "no"})]
            with pytest.raises(openai.BadRequestError):
                await streamed_text("Refuse this")

    asyncio.run(main())
    assert (len(upstream.asked), len(cache)) == (5, 3)


def test_callers_who_are_told_apart_are_still_invalidated_by_tenant_and_user(cache, upstream):
    client = wrap_openai(openai.OpenAI(base_url=upstream.url, api_key="x"), cache, tenant="shop")
    request = {"model": "m", "messages": [{"role": "user", "content": ASKED}], "stream": True, "user": "ann"}
    for identifier in "aab":
        list(client.chat.completions.create(**request, safety_identifier=identifier))
    assert [(body["user"], body["safety_identifier"]) for body in upstream.asked] == [("ann", "a"), ("ann", "b")]
    assert len(cache.invalidate(tenant="shop", user="ann", model="m")) == 2


def test_an_answer_that_ends_for_an_unknown_reason_is_passed_on_and_not_stored(cache, endpoint):
    endpoint.script = [({"content": "Half an"}, "abort")]
    client = wrap_openai(openai.OpenAI(base_url=endpoint.url, api_key="none"), cache)
    *_, last = client.chat.completions.create(model="m", messages=[{"role": "user", "content": ASKED}], stream=True)
    result = cache.ask(ASKED, chat_model("openai:m", base_url=endpoint.url))
    assert (last.choices[0].finish_reason, "abort" in result.cut, len(cache)) == ("abort", True, 0)
