"""Real gateway processes, and a scripted upstream server that can hold many streams."""

import asyncio
import json
import os
import sys
import threading
from contextlib import contextmanager

import httpx
import openai
import pytest
import uvicorn
from starlette.applications import Starlette
from starlette.responses import JSONResponse, StreamingResponse
from starlette.routing import Route

from helpers import free_port, serving
from redis_servers import until

ASKED = "How tall is Mount Everest?"
REWORDED = "What is the height of Mount Everest?"
TOOLS = [{"type": "function", "function": {"name": "f"}}]


class ScriptedUpstream:
    """An OpenAI-compatible server that streams its `words` and then the question.

    Attributes:
        asked: The bodies of the requests so far.
        keys: Their Authorization headers.
        errors: The (status, error) pairs with which the next requests are answered.
        held: While it is true, each stream waits after a word.
        breaks: Whether each stream breaks off after its first word.
        open: The number of open streams.
        pause: The seconds between two words.
    """

    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}/v1"
        self.reset()

    def reset(self):
        self.words = ["One ", "two "]
        self.asked = []
        self.keys = []
        self.errors = []
        self.held = False
        self.breaks = False
        self.open = 0
        self.pause = 0

    async def chat(self, request):
        body = await request.json()
        self.asked.append(body)
        self.keys.append(request.headers["authorization"])
        if self.errors:
            status, error = self.errors.pop(0)
            return JSONResponse(
                {"error": error}, status, {"retry-after": "0.2"} if error.get("type") != "insufficient_quota" else {}
            )
        if not body.get("stream"):
            return JSONResponse({"echo": body, "choices": []})
        return StreamingResponse(self._events(body), media_type="text/event-stream")

    async def _events(self, body):
        def event(delta, finish=None, **more):
            choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
            return f"data: {json.dumps({'id': 'x', 'model': body['model'], 'choices': choices, **more})}\n\n"

        self.open += 1
        try:
            for word in (*self.words, str(body["messages"][-1]["content"])):
                yield event({"content": word})
                await asyncio.sleep(self.pause)
                while self.held:
                    await asyncio.sleep(0.02)
                if self.breaks:
                    return
            yield event({}, "stop", usage={"prompt_tokens": 10, "completion_tokens": 20, "total_tokens": 30})
            yield "data: [DONE]\n\n"
        finally:
            self.open -= 1

    @contextmanager
    def running(self):
        app = Starlette(routes=[Route("/v1/chat/completions", self.chat, methods=["POST"])])
        server = uvicorn.Server(uvicorn.Config(app, port=self.port, log_level="error", timeout_graceful_shutdown=1))
        threading.Thread(target=server.run, daemon=True).start()
        until(lambda: server.started)
        yield self
        server.should_exit = True


class GatewayClient:
    """Sends requests to a gateway process. `config` is its settings file."""

    def __init__(self, port, config, process):
        self.port = port
        self.config = config
        self.process = process
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=60, limits=httpx.Limits(max_connections=None))

    def client(self, key="a-key"):
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)

    def post(self, question, headers=None, key="a-key", **more):
        return self.http.send(self.request(question, headers, key, **more), stream=bool(more.get("stream")))

    def request(self, question, headers=None, key="a-key", **more):
        body = {"model": "m", "messages": [{"role": "user", "content": question}], **more}
        return self.http.build_request(
            "POST", "/v1/chat/completions", json=body, headers={"authorization": f"Bearer {key}", **(headers or {})}
        )

    def metrics(self, key="a-key"):
        return self.http.get("/metrics", headers={"authorization": f"Bearer {key}"}).text


def events(response):
    """Yield the id and the data of each event."""
    event_id = None
    for line in response.iter_lines():
        if line.startswith("id: "):
            event_id = line.removeprefix("id: ")
        elif line == "data: [DONE]":
            yield event_id, "[DONE]"
        elif line.startswith("data: "):
            yield event_id, json.loads(line.removeprefix("data: "))


def text_of(received_events):
    """Return the text in events."""
    chunks = [data for _, data in received_events if "choices" in data]
    return "".join(choice["delta"].get("content", "") for chunk in chunks for choice in chunk["choices"])


@contextmanager
def run_gateway(folder, upstream, settings="format: 1", cache="cache", **variables):
    """Run `workbench serve` in a folder, with further environment variables. Its log must show no traceback."""
    port = free_port()
    config = folder / "c.yaml"
    if settings is not None:
        config.write_text(settings)
    command = [
        sys.executable,
        "-m",
        "workbench",
        "serve",
        config,
        "--upstream",
        upstream,
        "--port",
        str(port),
        "--cache",
        cache,
    ]
    environment = os.environ | {"OPENAI_API_KEY": "upstream-key"} | variables
    with serving(
        command, f"http://127.0.0.1:{port}/readyz", folder / f"{port}.log", cwd=folder, env=environment
    ) as process:
        opened = GatewayClient(port, config, process)
        with opened.http:
            yield opened
    assert "Traceback" not in (folder / f"{port}.log").read_text()


@pytest.fixture(scope="session")
def running_upstream():
    with ScriptedUpstream().running() as server:
        yield server


@pytest.fixture
def upstream(running_upstream):
    """The scripted upstream server, in its initial state."""
    running_upstream.reset()
    yield running_upstream
    running_upstream.reset()
