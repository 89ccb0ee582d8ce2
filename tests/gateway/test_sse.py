"""Resuming and cancelling streams."""

import openai
import pytest

from gateways import TOOLS, events, text_of
from redis_servers import until


@pytest.mark.parametrize("more", [{}, {"tools": TOOLS}], ids=["cached", "passed through"])
def test_a_stream_resumes_for_its_tenant_without_gap_or_repeat(gateway, upstream, more):
    upstream.held = True
    reply = gateway.post("Resume me", stream=True, **more)
    first = next(events(reply))
    reply.close()
    resume = {"last-event-id": first[0]}
    assert gateway.post("Resume me", resume, key="b-key", stream=True, **more).status_code == 404
    assert gateway.post("Resume me", resume, user="bob", stream=True, **more).status_code == 404
    again = gateway.post("Resume me", resume, stream=True, **more)
    upstream.held = False
    rest = list(events(again))
    assert (text_of([first, *rest]), rest[-1][1], len(upstream.asked)) == ("One two Resume me", "[DONE]", 1)
    assert list(events(gateway.post("Resume me", {"last-event-id": rest[0][0]}, stream=True, **more))) == rest[1:]


@pytest.mark.parametrize("more", [{}, {"tools": TOOLS}], ids=["cached", "passed through"])
def test_leaving_cancels_the_call_and_a_break_ends_in_an_error_event(gateway, upstream, more):
    upstream.held = True
    gateway.post("Leave me", stream=True, **more).close()
    until(lambda: upstream.open == 0, 20)
    upstream.held = False
    upstream.breaks = True
    received = []
    with pytest.raises(openai.APIError, match="before the answer was finished"):
        for chunk in gateway.client().chat.completions.create(
            model="m", messages=[{"role": "user", "content": "Break"}], stream=True, **more
        ):
            received.append(chunk.choices[0].delta.content)
    assert (received, len(upstream.asked)) == (["One "], 2)
