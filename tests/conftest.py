import os
import shutil
import sys
import time
from pathlib import Path

import pytest
from hypothesis import settings

from endpoint import scripted_endpoint
from helpers import DATA, SMALL_MODEL, free_port, serving
from redis_servers import Server, cluster
from workbench import Agent, SemanticCache, tune
from workbench.models.hub import fetch

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("WORKBENCH_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"no test may skip here: {report.longrepr}"
    return report


@pytest.fixture
def cache(tmp_path):
    with SemanticCache(tmp_path / "cache") as opened:
        yield opened


@pytest.fixture
def clock(monkeypatch):
    now = [1_000_000.0]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


@pytest.fixture
def endpoint():
    with scripted_endpoint() as server:
        yield server


@pytest.fixture
def here(tmp_path, monkeypatch):
    """An agent keeps its folder in the working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def handbook(tmp_path_factory):
    with Agent(sources=DATA / "handbook", folder=tmp_path_factory.mktemp("handbook")) as agent:
        yield agent


@pytest.fixture(scope="session")
def tuned():
    return tune(DATA / "support_log.csv")


@pytest.fixture(scope="session")
def chromium():
    names = (os.environ.get("WORKBENCH_BROWSER", "chromium"), "chromium-browser", "google-chrome")
    found = next(filter(None, map(shutil.which, names)), None)
    if not found:
        pytest.skip("no Chromium on PATH; install it, or name a browser in WORKBENCH_BROWSER")
    return found


@pytest.fixture(scope="session")
def real_server(tmp_path_factory):
    """The base URL of `transformers serve`, which knows the small model by its name."""
    port, folder = free_port(), tmp_path_factory.mktemp("serve")
    shutil.copytree(fetch(SMALL_MODEL), folder / SMALL_MODEL, copy_function=os.symlink)
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        SMALL_MODEL,
        "--host=127.0.0.1",
        f"--port={port}",
    ]
    with serving(command, f"http://127.0.0.1:{port}/health", folder / "log", cwd=folder):
        yield f"http://127.0.0.1:{port}/v1"


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("redis")) as server:
        yield server


@pytest.fixture(scope="session")
def cluster_server(tmp_path_factory):
    with cluster(tmp_path_factory.mktemp("cluster")) as node:
        yield node
