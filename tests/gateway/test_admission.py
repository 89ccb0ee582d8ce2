"""Overload, and the upstream server's 429s."""

from gateways import ASKED, TOOLS, events, run_gateway, text_of
from redis_servers import until


def test_upstream_limits_are_handled_by_kind(gateway, upstream):
    upstream.errors = [(429, {"message": "slow down", "type": "requests"})]
    assert (gateway.post("Rate", model="r").status_code, len(upstream.asked)) == (200, 2)
    upstream.errors = [(429, {"message": "tokens per min", "type": "tokens"})]
    assert gateway.post("Large", model="t", tools=TOOLS, max_tokens=900).status_code == 429
    assert gateway.post("Small", model="t", tools=TOOLS, max_tokens=9).status_code == 200
    upstream.asked = []
    upstream.errors = [(429, {"message": "pay", "type": "insufficient_quota", "code": "insufficient_quota"})]
    replies = [gateway.post(text, model="q") for text in ("Spent", "Still spent")]
    assert [reply.json()["error"]["code"] for reply in replies] == ["insufficient_quota"] * 2
    assert len(upstream.asked) == 1
    assert all(f'throttled_total{{kind="{kind}"}} 1' in gateway.metrics() for kind in ("requests", "tokens", "quota"))


def test_when_full_it_refuses_quickly_or_takes_the_smaller_model_and_still_serves_hits(tmp_path, upstream):
    with run_gateway(tmp_path, upstream.url, "gateway: {in_flight: 1, queue: 0}") as gateway:
        gateway.post(ASKED)
        upstream.held = True
        held = gateway.post("Hold the slot", stream=True)
        full = gateway.post("No room")
        assert (full.status_code, full.headers["retry-after"], gateway.post(ASKED).headers["x-cache"]) == (
            503,
            "1",
            "HIT",
        )
        gateway.config.write_text("gateway: {in_flight: 1, queue: 0, overflow_model: small}")
        smaller = until(lambda: (reply := gateway.post("No room", stream=True)).status_code == 200 and reply)
        upstream.held = False
        assert (next(events(smaller))[1]["model"], text_of(events(held))) == ("small", "One two Hold the slot")
