"""One gateway process in front of a scripted upstream server."""

import re
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import openai
import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from ruamel.yaml import YAML

from gateways import events, gateway, text_of
from helpers import PACKS, SMALL_MODEL, free_port
from redis_servers import until
from workbench.cli import main

ASKED, REWORDED = "How tall is Mount Everest?", "What is the height of Mount Everest?"
SETTINGS = """gateway:
  resume_seconds: 1
  body_bytes: 100000
  keys:
    - {tenant: a, key_env: KEY_A}
    - {tenant: b, key_env: KEY_B}
    - {tenant: few, key_env: KEY_FEW, requests_per_minute: 2}
    - {tenant: small, key_env: KEY_SMALL, tokens_per_minute: 300}
"""
KEYS = {f"KEY_{name.upper()}": f"{name}-key" for name in ("a", "b", "few", "small")}
TOOLS = [{"type": "function", "function": {"name": "f"}}]


@pytest.fixture(scope="module")
def door(tmp_path_factory, running_upstream):
    with gateway(tmp_path_factory.mktemp("gateway"), running_upstream.url, SETTINGS, **KEYS) as opened:
        yield opened


def test_the_official_client_works_unchanged_against_a_real_server(tmp_path, real_server):
    def ask(client, text=ASKED, **more):
        given = {
            "model": SMALL_MODEL,
            "messages": [{"role": "user", "content": text}],
            "temperature": 0,
            "max_tokens": 90,
        }
        return client.chat.completions.with_raw_response.create(**given | more)

    with gateway(tmp_path, real_server) as door:
        client, direct = door.client(), openai.OpenAI(base_url=real_server, api_key="none", max_retries=0)
        short = "Say only the word yes."
        first, again = (
            ask(client, short),
            ask(client, short.lower(), stream=True, stream_options={"include_usage": True}),
        )
        chunks, said = list(again.parse()), ask(direct, short).parse().choices[0].message.content
        assert (first.headers["x-cache"], again.headers["x-cache"]) == ("MISS", "HIT")
        assert first.parse().choices[0].message.content == said == chunks[0].choices[0].delta.content
        assert chunks[-1].usage == first.parse().usage
        cut = [list(ask(client, stream=True, max_tokens=5).parse()) for _ in range(2)]
        assert [(len(one) > 2, one[-1].choices[0].finish_reason) for one in cut] == [(True, "length")] * 2
        with client.chat.completions.stream(
            model=SMALL_MODEL, messages=[{"role": "user", "content": short}], temperature=0, max_tokens=90
        ) as stream:
            assert stream.get_final_completion().choices[0].message.content == said
        statuses = []
        for one in (direct, client):
            with pytest.raises(openai.APIStatusError) as refused:
                ask(one, extra_body={"no_such_field": 1}, stream=True)
            statuses.append(type(refused.value))
        assert statuses[0] is statuses[1]


def test_the_tenant_the_user_and_the_headers_are_the_scope(door, upstream):
    def outcome(text=ASKED, headers=None, **more):
        return door.post(text, headers, **more).headers["x-cache"]

    assert [outcome(), outcome(REWORDED), outcome(key="b-key"), outcome(user="ann"), outcome(temperature=1)] == [
        "MISS",
        "HIT",
        "MISS",
        "MISS",
        "MISS",
    ]
    assert (upstream.asked[2]["user"], set(upstream.keys)) == ("ann", {"Bearer upstream-key"})
    order = "订单48213到哪了"
    assert [outcome(order, given) for given in ({}, {}, *[{"x-cache-version": version} for version in "112"])] == [
        "MISS",
        "MISS",
        "MISS",
        "HIT",
        "MISS",
    ]
    assert outcome(headers={"x-cache-refresh": "true"}) == "MISS"
    keyed = door.post(order, {"x-cache-key": "%E5%BA%97:1%0D%0A", "x-cache-version": "7"}).headers
    assert (keyed["x-cache-key"], keyed["x-cache-version"]) == ("%E5%BA%97:1%0D%0A,order:48213", "7")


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
def test_what_cannot_be_cached_passes_through_whole(door, upstream, more):
    for _ in range(2):
        reply = door.post(ASKED, **more)
        assert (reply.headers["x-cache"], reply.json()["echo"]) == (
            "BYPASS",
            {"model": "m", "messages": [{"role": "user", "content": ASKED}], **more},
        )


def test_bad_requests_get_clear_errors(door, upstream):
    replies = [
        door.post(ASKED, key="wrong"),
        door.http.post("/v1/chat/completions", content=b"[", headers={"authorization": "Bearer a-key"}),
        door.post("x" * 200_000),
        door.post(ASKED, {"x-cache-ttl": "soon"}),
        door.post(ASKED, {"x-cache-key": "%D5%C5"}),
        door.http.get("/v1/files", headers={"authorization": "Bearer a-key"}),
        door.http.get("/metrics"),
    ]
    assert [(reply.status_code, bool(reply.json()["error"]["message"])) for reply in replies] == [
        (status, True) for status in (401, 400, 413, 400, 400, 404, 401)
    ]
    upstream.refusals = [
        (400, {"message": "too long", "code": "context_length_exceeded"}),
        (401, {"message": "bad key upstream-key"}),
    ]
    assert door.post("Long").json()["error"]["code"] == "context_length_exceeded"
    reply = door.post("Keyless")
    assert (reply.status_code, "upstream-key" in reply.text) == (502, False)


@pytest.mark.parametrize("more", [{}, {"tools": TOOLS}], ids=["cached", "passed through"])
def test_a_stream_resumes_for_its_tenant_without_gap_or_repeat(door, upstream, more):
    upstream.held = True
    reply = door.post("Resume me", stream=True, **more)
    first = next(events(reply))
    reply.close()
    resume = {"last-event-id": first[0]}
    assert door.post("Resume me", resume, key="b-key", stream=True, **more).status_code == 404
    assert door.post("Resume me", resume, user="bob", stream=True, **more).status_code == 404
    again = door.post("Resume me", resume, stream=True, **more)
    upstream.held = False
    rest = list(events(again))
    assert (text_of([first, *rest]), rest[-1][1], len(upstream.asked)) == ("One two Resume me", "[DONE]", 1)
    assert list(events(door.post("Resume me", {"last-event-id": rest[0][0]}, stream=True, **more))) == rest[1:]


@pytest.mark.parametrize("more", [{}, {"tools": TOOLS}], ids=["cached", "passed through"])
def test_leaving_cancels_the_call_and_a_break_ends_in_an_error_event(door, upstream, more):
    upstream.held = True
    door.post("Leave me", stream=True, **more).close()
    until(lambda: upstream.open == 0, 20)
    upstream.held, upstream.breaks = False, True
    said = []
    with pytest.raises(openai.APIError, match="before the answer was finished"):
        for chunk in door.client().chat.completions.create(
            model="m", messages=[{"role": "user", "content": "Break"}], stream=True, **more
        ):
            said.append(chunk.choices[0].delta.content)
    assert (said, len(upstream.asked)) == (["One "], 2)


def test_a_conversation_has_one_answer_at_a_time_and_refuses_an_old_revision(door, upstream):
    def turn(revision, text, **more):
        return door.post(text, {"x-conversation-id": "c", "x-conversation-revision": str(revision)}, **more)

    upstream.held = True
    first = turn(0, "First turn", stream=True)
    assert turn(0, "Meanwhile").json()["error"]["code"] == "conversation_busy"
    upstream.held = False
    first.read()
    late = turn(0, "Late")
    assert (first.headers["x-conversation-revision"], late.json()["error"]["code"]) == ("1", "old_revision")
    upstream.refusals = [(400, {"message": "no"})]
    assert [turn(1, "Second turn").headers.get("x-conversation-revision") for _ in range(2)] == [None, "2"]
    assert turn(0, "Another tenant's", key="b-key").status_code == 200


def test_quotas_are_reserved_before_a_call_and_settled_after_it(door, upstream):
    replies = [door.post("Hi", key="few-key") for _ in range(3)]
    assert ([one.status_code for one in replies], int(replies[2].headers["retry-after"]) > 1) == ([200, 200, 429], True)
    upstream.held = True
    first = door.post("One thing", key="small-key", max_tokens=200, stream=True)
    assert door.post("Another", key="small-key", max_tokens=200).status_code == 429
    upstream.held = False
    first.read()
    assert door.post("Another", key="small-key", max_tokens=200).status_code == 200
    assert "lower max_tokens" in door.post("Huge", key="small-key", max_tokens=999).text


def test_upstream_limits_are_handled_by_kind(door, upstream):
    upstream.refusals = [(429, {"message": "slow down", "type": "requests"})]
    assert (door.post("Rate", model="r").status_code, len(upstream.asked)) == (200, 2)
    upstream.refusals = [(429, {"message": "tokens per min", "type": "tokens"})]
    assert door.post("Large", model="t", tools=TOOLS, max_tokens=900).status_code == 429
    assert door.post("Small", model="t", tools=TOOLS, max_tokens=9).status_code == 200
    upstream.asked, upstream.refusals = (
        [],
        [(429, {"message": "pay", "type": "insufficient_quota", "code": "insufficient_quota"})],
    )
    replies = [door.post(text, model="q") for text in ("Spent", "Still spent")]
    assert ([one.json()["error"]["code"] for one in replies], len(upstream.asked)) == (["insufficient_quota"] * 2, 1)
    assert all(f'throttled_total{{kind="{kind}"}} 1' in door.metrics() for kind in ("requests", "tokens", "quota"))


def test_the_example_alerts_use_metrics_that_exist(door):
    door.post("Count me")
    rules, metrics = YAML().load(PACKS / "gateway/alerts.yaml")["groups"][0]["rules"], door.metrics()
    assert all(name in metrics for rule in rules for name in re.findall(r"workbench_\w+", rule["expr"]))


def test_it_refuses_another_address_without_keys(tmp_path):
    (tmp_path / "c.yaml").write_text("format: 1")
    command = [
        sys.executable,
        "-m",
        "workbench",
        "serve",
        "c.yaml",
        "--upstream",
        "http://127.0.0.1:9",
        "--host",
        "0.0.0.0",
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "beyond loopback" in done.stderr) == (2, True)


@pytest.fixture
def collector():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["content-length"])))
            server.spans += [span for one in sent.resource_spans for scope in one.scope_spans for span in scope.spans]
            self.send_response(200), self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", free_port()), Handler) as server:
        server.spans = []
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


def test_settings_change_under_load_and_spans_keep_what_matters(tmp_path, upstream, collector):
    settings = "gateway: {trace_share: 0, slow_seconds: 1000, %s}"
    place = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}", "OPENAI_API_KEY": ""}
    (tmp_path / "new.yaml").write_text("chat: {system: Be brief.}")
    with gateway(tmp_path, upstream.url, settings % "", **place) as door, ThreadPoolExecutor(1) as pool:

        def versions():
            return [door.post("Hello", user=str(user)).headers["x-config-version"] for user in range(40)]

        def change(text, condition):
            door.config.write_text(text)
            return until(condition)

        # With no key of its own, each caller's goes upstream, and is the tenant.
        assert [door.post("Hi", key=key).headers["x-cache"] for key in "xxy"] == ["MISS", "HIT", "MISS"]
        assert (upstream.keys, door.post("Hi", {"origin": "http://shop.example"}).status_code) == (
            ["Bearer x", "Bearer y"],
            403,
        )
        stop, (old,) = threading.Event(), set(versions())
        load = pool.submit(lambda: {door.post("Hello").status_code for _ in iter(lambda: stop.wait(0.005), True)})
        change(settings % "canary: {config: new.yaml, share: 0.5}", lambda: len(set(versions())) == 2)
        split = versions()
        assert (
            8 < split.count(old) < 32,
            versions(),
            f'config="{max(set(split) - {old})}",detail' in door.metrics(),
        ) == (True, split, True)
        assert {body["messages"][0]["content"] for body in upstream.asked} == {"Hi", "Hello", "Be brief."}
        with pytest.raises(SystemExit):
            main(["rollback", str(door.config)])
        until(lambda: set(versions()) == {old})
        change("cache: {treshold: 2}", lambda: "workbench_config_refused 1.0" in door.metrics())
        assert set(versions()) == {old}
        stop.set()
        assert load.result() == {200}

        upstream.refusals = [(400, {"message": "cannot answer My secret"})]
        door.post("My secret")
        change(
            "gateway: {trace_share: 0, slow_seconds: 0.2, address_requests_per_minute: 3}",
            lambda: "config_refused 0.0" in door.metrics(),
        )
        upstream.pause = 0.1
        door.post("My slow secret")
        assert [door.post("Hi", {"x-forwarded-for": f"10.0.0.{n}"}, key="x").status_code for n in range(3)] == [
            200,
            200,
            429,
        ]
        door.config.write_text(
            "gateway: {trace_share: 0, address_requests_per_minute: 1, trusted_proxies: [127.0.0.1]}"
        )
        time.sleep(1.5)
        assert [
            door.post("Hi", {"x-forwarded-for": f"1.1.1.{n}, 10.0.0.{n // 2}"}, key="x").status_code for n in range(3)
        ] == [200, 429, 200]
    roots = [span for span in collector.spans if span.name == "request"]
    assert ([span.status.code for span in roots], "secret" in str(collector.spans)) == ([2, 0], False)
    assert {"lookup", "search", "answer"} <= {span.name for span in collector.spans}


def test_when_full_it_refuses_quickly_or_takes_the_smaller_model_and_still_serves_hits(tmp_path, upstream):
    with gateway(tmp_path, upstream.url, "gateway: {in_flight: 1, queue: 0}") as door:
        door.post(ASKED)
        upstream.held = True
        held = door.post("Hold the slot", stream=True)
        full = door.post("No room")
        assert (full.status_code, full.headers["retry-after"], door.post(ASKED).headers["x-cache"]) == (503, "1", "HIT")
        door.config.write_text("gateway: {in_flight: 1, queue: 0, overflow_model: small}")
        smaller = until(lambda: (reply := door.post("No room", stream=True)).status_code == 200 and reply)
        upstream.held = False
        assert (next(events(smaller))[1]["model"], text_of(events(held))) == ("small", "One two Hold the slot")
