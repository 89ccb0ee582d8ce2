import os
import shutil
import time

import pytest
from hypothesis import settings

from endpoint import scripted_endpoint
from helpers import DATA
from workbench import Agent, SemanticCache, tune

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
def new_place(tmp_path_factory):
    return lambda: tmp_path_factory.mktemp("cache")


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
