"""Real Redis servers on loopback."""

import os
import shutil
import subprocess
import time
from contextlib import ExitStack, contextmanager

import pytest
import redis

from helpers import ROOT, free_port


def program():
    """`.ci/run` installs one into .redis."""
    names = (os.environ.get("WORKBENCH_REDIS", "redis-server"), str(ROOT / ".redis/bin/redis-server"))
    for found in filter(None, map(shutil.which, names)):
        if int(subprocess.check_output([found, "--version"], text=True).partition("v=")[2].partition(".")[0]) >= 8:
            return found
    pytest.skip("no redis-server 8 or newer on PATH; install one, or name it in WORKBENCH_REDIS")


def until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not come about"
        time.sleep(0.05)
    return found


class Server:
    def __init__(self, folder, *options):
        self.port, self.folder = free_port(), folder
        self.url, self.client = f"redis://127.0.0.1:{self.port}", redis.Redis("127.0.0.1", self.port, retry=None)
        self._command = [program(), "--bind", "127.0.0.1", "--port", str(self.port), "--save", "", *options]

    def start(self):
        self.folder.mkdir(exist_ok=True)
        self._process = subprocess.Popen(self._command, cwd=self.folder, stdout=subprocess.DEVNULL)
        until(self._answers)
        return self

    def _answers(self):
        try:
            return self.client.ping()
        except redis.ConnectionError as error:
            return isinstance(error, redis.AuthenticationError)

    def kill(self):
        self._process.kill()
        self._process.wait()

    __enter__ = start

    def __exit__(self, *_):
        self.kill()


@contextmanager
def cluster(folder):
    """Three nodes, each with a third of the slots."""
    with ExitStack() as running:
        buses = [free_port() for _ in range(3)]
        options = ("--cluster-enabled", "yes", "--cluster-port")
        nodes = [running.enter_context(Server(folder / str(bus), *options, str(bus))) for bus in buses]
        for at, node in enumerate(nodes):
            node.client.execute_command("CLUSTER ADDSLOTSRANGE", at * 5462, min(at * 5462 + 5461, 16383))
            node.client.execute_command("CLUSTER MEET", "127.0.0.1", nodes[0].port, buses[0])
        until(lambda: all(node.client.execute_command("CLUSTER INFO")["cluster_state"] == "ok" for node in nodes))
        yield nodes[0]
