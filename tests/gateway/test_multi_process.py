"""Two gateway processes on one Redis, and on a cluster."""

import asyncio
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from gateways import events, run_gateway, text_of
from helpers import rows_of
from redis_servers import Server, until
from workbench import SemanticCache
from workbench.cache.decision import Candidate
from workbench.models.chat import ChatModel


class EchoModel(ChatModel):
    """Answers with the question, as the scripted upstream server does without any `words`."""

    name = "echo"

    def stream(self, messages, params):
        yield messages[-1]["content"]


@contextmanager
def two_gateways(folder, upstream, url):
    with run_gateway(folder, upstream.url, None, url) as one, run_gateway(folder, upstream.url, None, url) as other:
        yield one, other


@pytest.fixture(scope="module", params=["redis", "cluster"])
def gateways(request, tmp_path_factory, running_upstream, tuned):
    folder = tmp_path_factory.mktemp("fleet")
    tuned.export(folder / "c.yaml")
    with two_gateways(
        folder, running_upstream, f"{request.getfixturevalue(f'{request.param}_server').url}?name=fleet"
    ) as both:
        yield both


def test_they_decide_as_the_notebook_did(gateways, upstream, tmp_path):
    notebook = SemanticCache.from_yaml(gateways[0].config, tmp_path)
    decider = notebook.decider
    texts = [row["text"] for row in rows_of("support_log.csv")]
    upstream.words = []
    wanted = [notebook.ask(text, EchoModel()).answer for text in texts]
    got = [
        gateways[index % 2].post(text).json()["choices"][0]["message"]["content"] for index, text in enumerate(texts)
    ]
    assert sum(map(str.__eq__, got, wanted)) >= 0.995 * len(texts)
    hits = [(asked, stored) for asked, stored in zip(texts, got, strict=True) if asked != stored]
    assert len(hits) > 200
    for asked, stored in hits:
        one, other = (decider.embedders.one(decider.policy.keys(text).template or text) for text in (asked, stored))
        assert decider.decide(asked, one, [Candidate(stored, other)]).match


def test_a_thousand_streams_make_one_call(gateways, upstream):
    _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, hard_limit), hard_limit))
    upstream.held = True
    started = []

    async def stream(gateway):
        body = gateway.request("How deep is Lake Baikal?", stream=True).content
        reader, writer = await asyncio.open_connection("127.0.0.1", gateway.port)
        writer.write(
            b"POST /v1/chat/completions HTTP/1.0\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
        )
        begun = await reader.readuntil(b"One ")
        started.append(gateway)
        upstream.held = len(started) < 1000
        whole = begun + await reader.read()
        writer.close()
        words = [word for word in whole.split(b'"') if word in (b"One ", b"two ", b"How deep is Lake Baikal?")]
        return words, b"[DONE]" in whole

    async def crowd():
        return await asyncio.wait_for(asyncio.gather(*(stream(gateways[index % 2]) for index in range(1000))), 120)

    assert all(got == ([b"One ", b"two ", b"How deep is Lake Baikal?"], True) for got in asyncio.run(crowd()))
    assert len(upstream.asked) == 1


def test_a_stream_resumes_in_the_other_process_and_a_conversation_is_held_in_both(gateways, upstream):
    upstream.held = True
    chat = {"x-conversation-id": "c"}
    reply = gateways[0].post("How long is the Nile?", chat, stream=True)
    lines = events(reply)
    first = next(lines)
    assert gateways[1].post("Meanwhile", chat).status_code == 409
    lines.close()
    reply.close()
    threading.Timer(0.5, setattr, (upstream, "held", False)).start()
    rest = list(events(gateways[1].post("How long is the Nile?", {"last-event-id": first[0]}, stream=True)))
    assert (text_of([first, *rest]), len(upstream.asked)) == ("One two How long is the Nile?", 1)
    assert [
        data
        for _, data in events(gateways[0].post("How long is the Nile?", {"last-event-id": rest[-2][0]}, stream=True))
    ] == ["[DONE]"]
    other_text = {"last-event-id": f"{first[0][:12]}{'0' * 24}{first[0][36:-4]}0000"}
    assert gateways[1].post("How long is the Nile?", other_text, stream=True).status_code == 410


def test_a_stream_whose_answer_is_not_stored_resumes_only_in_its_own_process(gateways, upstream):
    question = "Tell me a random joke"
    received = list(events(gateways[0].post(question, stream=True)))
    resume = {"last-event-id": received[0][0]}
    elsewhere = gateways[1].post(question, resume, stream=True)
    elsewhere.read()
    assert (elsewhere.status_code, elsewhere.json()["error"]["code"]) == (410, "stream_gone")
    assert list(events(gateways[0].post(question, resume, stream=True))) == received[1:]
    assert len(upstream.asked) == 1


def test_with_redis_killed_under_load_all_is_answered_and_caching_resumes(tmp_path, upstream):
    (tmp_path / "c.yaml").write_text("gateway: {address_requests_per_minute: 1000000}")
    upstream.pause = 0.01
    stop = threading.Event()
    seen = []

    def load(worker):
        while not stop.is_set():
            reply = gateways[worker % 2].post(text := f"What is {len(seen) % 50} squared?")
            seen.append((reply.headers.get("x-cache"), reply.headers.get("x-cache-detail"), worker % 2))
            assert reply.json()["choices"][0]["message"]["content"] == f"One two {text}"

    with (
        Server(tmp_path / "redis") as server,
        two_gateways(tmp_path, upstream, server.url) as gateways,
        ThreadPoolExecutor(8) as pool,
    ):
        workers = [pool.submit(load, worker) for worker in range(8)]
        try:
            for step, expected in (
                (None, ("HIT", "exact")),
                (server.kill, ("MISS", "fault")),
                (server.start, ("HIT", "exact")),
            ):
                if step:
                    step()
                since = len(seen) + 16
                until(
                    lambda since=since, expected=expected: (
                        all(seen[since:].count((*expected, side)) > 20 for side in (0, 1))
                        or any(worker.done() for worker in workers)
                    )
                )
        finally:
            stop.set()
        for worker in workers:
            worker.result()
