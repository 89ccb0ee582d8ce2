"""Measures the gateway's exact hits a second beside LiteLLM's, and how it behaves at ten times its capacity."""

import argparse
import asyncio
import gc
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from statistics import median, quantiles
from typing import Any

import psutil
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response, StreamingResponse
from starlette.routing import Route

from common import header, row

ANSWER = "Open Settings, choose Security, and follow the steps on the screen. " * 6
CALL_SECONDS = 1.0
IN_FLIGHT = 32
KEY = "sk-benchmark-key-0123456789"
LITELLM = """model_list: [{{model_name: m, litellm_params: {{model: openai/m, api_base: "{}", api_key: none}}}}]
litellm_settings: {{cache: true, cache_params: {{type: local, ttl: 3600}}, telemetry: false}}"""


async def chat(request: Request) -> Response:
    """Answer as the upstream server. Every answer takes a second."""
    head = {
        "id": "x",
        "created": 1,
        "model": "m",
        "usage": {"prompt_tokens": 9, "completion_tokens": 90, "total_tokens": 99},
    }
    body = await request.json()
    message = {"role": "assistant", "content": ANSWER}
    await asyncio.sleep(CALL_SECONDS)
    if not body.get("stream"):
        return JSONResponse(
            head | {"object": "chat.completion", "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
        )

    async def events() -> AsyncIterator[str]:
        yield f"data: {json.dumps(head | {'choices': [{'index': 0, 'delta': message, 'finish_reason': 'stop'}]})}\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


upstream = Starlette(routes=[Route("/v1/chat/completions", chat, methods=["POST"]), Route("/", lambda _: Response())])


@contextmanager
def server(ready: str, *command: object, **variables: str) -> Iterator[tuple[int, int]]:
    """Run a server until its path `ready` answers, and yield its port and its process id."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    quiet: Any = {
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
        "env": os.environ | variables,
        "cwd": Path(__file__).parent,
    }
    with subprocess.Popen([*map(str, command), "--host", "127.0.0.1", "--port", str(port)], **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}{ready}"):
                    break
                time.sleep(0.5)
            yield port, process.pid
        finally:
            process.kill()


class Client:
    """A minimal HTTP client with keep-alive connections, so that generating the load takes little CPU."""

    def __init__(self, port: int) -> None:
        self._port = port
        self._idle: list[Any] = []

    async def ask(self, question: str) -> tuple[int, float]:
        """Return the HTTP status and the seconds that the request took."""
        started = time.perf_counter()
        body = json.dumps({"model": "m", "messages": [{"role": "user", "content": question}]})
        while self._idle and self._idle[-1][0].at_eof():
            self._idle.pop()[1].close()
        reader, writer = self._idle.pop() if self._idle else await asyncio.open_connection("127.0.0.1", self._port)
        lines = (
            f"host: localhost\r\nauthorization: Bearer {KEY}\r\ncontent-type: "
            f"application/json\r\ncontent-length: {len(body)}"
        )
        writer.write(f"POST /v1/chat/completions HTTP/1.1\r\n{lines}\r\n\r\n{body}".encode())
        head = (await reader.readuntil(b"\r\n\r\n")).lower()
        await reader.readexactly(int(head.partition(b"\r\ncontent-length:")[2].split()[0]))
        self._idle.append((reader, writer))
        return int(head.split()[1]), time.perf_counter() - started


async def measure_hits(port: int, seconds: float) -> float:
    """Return the hits a second when 16 clients repeat 100 stored questions. A miss stops the benchmark."""
    client = Client(port)
    questions = [f"What is {number} squared?" for number in range(100)]
    for start in range(0, 100, 25):
        await asyncio.gather(*map(client.ask, questions[start : start + 25]))
    await asyncio.sleep(0.5)
    ends = time.perf_counter() + seconds
    served = count()

    async def repeat() -> None:
        while time.perf_counter() < ends:
            status, latency = await client.ask(questions[next(served) % 100])
            if status != 200 or latency > CALL_SECONDS:
                raise SystemExit(f"no hit: status {status} after {latency:.1f} s")

    await asyncio.gather(*(repeat() for _ in range(16)))
    return next(served) / seconds


async def measure_overload(port: int, pid: int, seconds: int) -> None:
    """Send new questions at ten times the capacity, and print the latency of the 503s and the memory use."""
    gc.disable()  # Otherwise the pauses of this process would be timed too.
    client = Client(port)
    rate = 10 * IN_FLIGHT / CALL_SECONDS
    calls = []
    memory = []
    started = time.perf_counter()
    for number in range(int(rate * seconds)):
        await asyncio.sleep(started + number / rate - time.perf_counter())
        calls.append(asyncio.create_task(client.ask(f"Why does part {number} of the machine rattle?")))
        if (number + 1) % int(rate * seconds / 6) == 0:
            memory.append(f"{psutil.Process(pid).memory_info().rss / 1e6:.0f}")
    done = await asyncio.gather(*calls)
    refused = [latency * 1000 for status, latency in done if status == 503]
    header(
        "new questions a second",
        "statuses",
        "refusals: median, 99th percentile and slowest ms",
        "over 50 ms",
        "MB, at each sixth",
    )
    times = f"{median(refused):.1f}, {quantiles(refused, n=100)[-1]:.1f}, {max(refused):.1f}"
    row(
        f"{rate:.0f} for {seconds} s",
        dict(Counter(status for status, _ in done)),
        times,
        sum(latency > 50 for latency in refused),
        ", ".join(memory),
    )


def main() -> None:
    options = argparse.ArgumentParser(description=__doc__)
    options.add_argument("--litellm", help="the litellm program, from an environment that has litellm[proxy]")
    options.add_argument("--redis", help="a URL, to time the gateway on Redis too")
    options.add_argument("--seconds", type=int, default=60, help="of overload")
    arguments = options.parse_args()
    with ExitStack() as running:
        scratch = Path(running.enter_context(tempfile.TemporaryDirectory()))
        port, _ = running.enter_context(server("/", sys.executable, "-m", "uvicorn", "gateway:upstream"))
        url = f"http://127.0.0.1:{port}/v1"
        (scratch / "ours.yaml").write_text(f"gateway: {{in_flight: {IN_FLIGHT}}}")
        (scratch / "theirs.yaml").write_text(LITELLM.format(url))
        ours = (
            "/readyz",
            sys.executable,
            "-m",
            "workbench",
            "serve",
            scratch / "ours.yaml",
            "--upstream",
            url,
            "--cache",
        )
        servers = {"this gateway, on a folder": running.enter_context(server(*ours, scratch / "cache"))}
        if arguments.redis:
            servers["this gateway, on Redis"] = running.enter_context(server(*ours, arguments.redis))
        if arguments.litellm:
            theirs = "/health/liveliness", arguments.litellm, "--config", scratch / "theirs.yaml"
            offline = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MASTER_KEY": KEY, "LITELLM_MODE": "PRODUCTION"}
            servers["LiteLLM proxy, local cache"] = running.enter_context(server(*theirs, **offline))
        rates = [{name: asyncio.run(measure_hits(port, 4)) for name, (port, _) in servers.items()} for _ in range(3)]
        header("one process", "exact hits a second, in three rounds")
        for name in servers:
            row(name, ", ".join(f"{round_rates[name]:,.0f}" for round_rates in rates))
        asyncio.run(measure_overload(*servers["this gateway, on a folder"], arguments.seconds))


if __name__ == "__main__":
    main()
