"""Two gateway processes on one Redis, and on a cluster."""

import asyncio
import resource
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from gateways import events, gateway, text_of
from helpers import rows_of
from redis_servers import Server, until
from workbench import SemanticCache
from workbench.cache.decision import Candidate


@contextmanager
def fleet(folder, upstream, url):
    with gateway(folder, upstream.url, None, url) as one, gateway(folder, upstream.url, None, url) as other:
        yield one, other


@pytest.fixture(scope="module", params=["redis", "cluster"])
def doors(request, tmp_path_factory, running_upstream, tuned):
    folder = tmp_path_factory.mktemp("fleet")
    tuned.export(folder / "c.yaml")
    with fleet(
        folder, running_upstream, f"{request.getfixturevalue(f'{request.param}_server').url}?name=fleet"
    ) as both:
        yield both


def test_they_decide_as_the_notebook_did(doors, upstream, tmp_path):
    notebook, texts = (
        SemanticCache.from_yaml(doors[0].config, tmp_path),
        [row["text"] for row in rows_of("support_log.csv")],
    )
    upstream.words, decider = [], notebook.decider
    wanted = [notebook.ask(text, str).answer for text in texts]
    got = [doors[at % 2].post(text).json()["choices"][0]["message"]["content"] for at, text in enumerate(texts)]
    assert sum(map(str.__eq__, got, wanted)) >= 0.995 * len(texts)
    hits = [(asked, stored) for asked, stored in zip(texts, got, strict=True) if asked != stored]
    assert len(hits) > 200
    for asked, stored in hits:
        one, other = (decider.embedders.one(decider.policy.keys(text).template or text) for text in (asked, stored))
        assert decider.decide(asked, one, [Candidate(stored, other)]).match


def test_a_thousand_streams_make_one_call(doors, upstream):
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(8192, most := resource.getrlimit(resource.RLIMIT_NOFILE)[1]), most))
    upstream.held, seated = True, []

    async def stream(door):
        body = door.request("A crowd asks this", stream=True).content
        reader, writer = await asyncio.open_connection("127.0.0.1", door.port)
        writer.write(
            b"POST /v1/chat/completions HTTP/1.0\r\nhost: localhost\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body)
        )
        begun = await reader.readuntil(b"One ")
        seated.append(door)
        upstream.held = len(seated) < 1000
        whole = begun + await reader.read()
        writer.close()
        return [
            word for word in whole.split(b'"') if word in (b"One ", b"two ", b"A crowd asks this")
        ], b"[DONE]" in whole

    async def crowd():
        return await asyncio.wait_for(asyncio.gather(*(stream(doors[at % 2]) for at in range(1000))), 120)

    assert all(got == ([b"One ", b"two ", b"A crowd asks this"], True) for got in asyncio.run(crowd()))
    assert len(upstream.asked) == 1


def test_a_stream_resumes_in_the_other_process_and_a_conversation_is_held_in_both(doors, upstream):
    upstream.held, chat = True, {"x-conversation-id": "c"}
    reply = doors[0].post("Carry me over", chat, stream=True)
    first = next(lines := events(reply))
    assert doors[1].post("Meanwhile", chat).status_code == 409
    lines.close(), reply.close()
    threading.Timer(0.5, setattr, (upstream, "held", False)).start()
    rest = list(events(doors[1].post("Carry me over", {"last-event-id": first[0]}, stream=True)))
    assert (text_of([first, *rest]), len(upstream.asked)) == ("One two Carry me over", 1)
    assert [
        data for _, data in events(doors[0].post("Carry me over", {"last-event-id": rest[-2][0]}, stream=True))
    ] == ["[DONE]"]
    other_text = {"last-event-id": f"{first[0][:12]}{'0' * 24}{first[0][36:-4]}0000"}
    assert doors[1].post("Carry me over", other_text, stream=True).status_code == 410


def test_with_redis_killed_under_load_all_is_answered_and_caching_resumes(tmp_path, upstream):
    (tmp_path / "c.yaml").write_text("gateway: {address_requests_per_minute: 1000000}")
    upstream.pause, stop, seen = 0.01, threading.Event(), []

    def load(worker):
        while not stop.is_set():
            reply = doors[worker % 2].post(text := f"What is {len(seen) % 50} squared?")
            seen.append((reply.headers.get("x-cache"), reply.headers.get("x-cache-detail"), worker % 2))
            assert reply.json()["choices"][0]["message"]["content"] == f"One two {text}"

    with (
        Server(tmp_path / "redis") as server,
        fleet(tmp_path, upstream, server.url) as doors,
        ThreadPoolExecutor(8) as pool,
    ):
        workers = [pool.submit(load, worker) for worker in range(8)]
        try:
            for step, expected in (
                (None, ("HIT", "exact")),
                (server.kill, ("MISS", "fault")),
                (server.start, ("HIT", "exact")),
            ):
                step and step()
                since = len(seen) + 16
                until(
                    lambda since=since, expected=expected: (
                        all(seen[since:].count((*expected, side)) > 20 for side in (0, 1))
                        or any(one.done() for one in workers)
                    )
                )
        finally:
            stop.set()
        for worker in workers:
            worker.result()
