"""Cacheable requests."""

import openai
import pytest

from gateways import ASKED, REWORDED, run_gateway
from helpers import SMALL_MODEL


def test_the_official_client_works_unchanged_against_a_real_server(tmp_path, real_server):
    def ask(client, text=ASKED, **more):
        request = {
            "model": SMALL_MODEL,
            "messages": [{"role": "user", "content": text}],
            "temperature": 0,
            "max_tokens": 90,
        }
        return client.chat.completions.with_raw_response.create(**request | more)

    with run_gateway(tmp_path, real_server) as gateway:
        client = gateway.client()
        direct = openai.OpenAI(base_url=real_server, api_key="none", max_retries=0)
        short = "Say only the word yes."
        first = ask(client, short)
        again = ask(client, short.lower(), stream=True, stream_options={"include_usage": True})
        chunks = list(again.parse())
        received = ask(direct, short).parse().choices[0].message.content
        assert (first.headers["x-cache"], again.headers["x-cache"]) == ("MISS", "HIT")
        assert first.parse().choices[0].message.content == received == chunks[0].choices[0].delta.content
        assert chunks[-1].usage == first.parse().usage
        cut = [list(ask(client, stream=True, max_tokens=5).parse()) for _ in range(2)]
        assert [(len(stream) > 2, stream[-1].choices[0].finish_reason) for stream in cut] == [(True, "length")] * 2
        with client.chat.completions.stream(
            model=SMALL_MODEL, messages=[{"role": "user", "content": short}], temperature=0, max_tokens=90
        ) as stream:
            assert stream.get_final_completion().choices[0].message.content == received
        statuses = []
        for caller in (direct, client):
            with pytest.raises(openai.APIStatusError) as refused:
                ask(caller, extra_body={"no_such_field": 1}, stream=True)
            statuses.append(type(refused.value))
        assert statuses[0] is statuses[1]


def test_the_tenant_the_user_and_the_headers_are_the_scope(gateway, upstream):
    def outcome(text=ASKED, headers=None, **more):
        return gateway.post(text, headers, **more).headers["x-cache"]

    assert [outcome(), outcome(REWORDED), outcome(key="b-key"), outcome(user="ann"), outcome(temperature=1)] == [
        "MISS",
        "HIT",
        "MISS",
        "MISS",
        "MISS",
    ]
    assert (upstream.asked[2]["user"], set(upstream.keys)) == ("ann", {"Bearer upstream-key"})
    order = "订单48213到哪了"
    versions = [{"x-cache-version": version} for version in "112"]
    assert [outcome(order, headers) for headers in ({}, {}, *versions)] == [
        "MISS",
        "MISS",
        "MISS",
        "HIT",
        "MISS",
    ]
    assert outcome(headers={"x-cache-refresh": "true"}) == "MISS"
    keyed = gateway.post(order, {"x-cache-key": "%E5%BA%97:1%0D%0A", "x-cache-version": "7"}).headers
    assert (keyed["x-cache-key"], keyed["x-cache-version"]) == ("%E5%BA%97:1%0D%0A,order:48213", "7")
