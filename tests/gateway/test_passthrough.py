"""Requests that are forwarded unchanged."""

import pytest

from gateways import ASKED, TOOLS


@pytest.mark.parametrize(
    "more",
    [
        {"tools": TOOLS},
        {"n": 2},
        {"logprobs": True},
        {"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}]},
        {"messages": [{"role": "tool", "content": "42", "tool_call_id": "1"}, {"role": "user", "content": "So?"}]},
    ],
)
def test_what_cannot_be_cached_passes_through_whole(gateway, upstream, more):
    for _ in range(2):
        reply = gateway.post(ASKED, **more)
        assert (reply.headers["x-cache"], reply.json()["echo"]) == (
            "BYPASS",
            {"model": "m", "messages": [{"role": "user", "content": ASKED}], **more},
        )
