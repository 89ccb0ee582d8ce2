"""`pytest --quick`: the tests that need no model but the small English embedder, and no server."""

import inspect
import re
import sys
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
FOLDERS = ("cache", "core", "retrieval", "text")
SLOW_FIXTURES = {"redis_server", "cluster_server", "real_server", "chromium", "handbook", "tuned"}
# A test that names one of these starts a process or an agent, or loads another embedder.
SLOW_NAMES = {"python", "Server", "subprocess", "Agent", "embedder"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the quick tier")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("--quick") and collection_path.is_relative_to(TESTS) and collection_path != TESTS:
        return collection_path.relative_to(TESTS).parts[0] not in (*FOLDERS, "test_architecture.py") or None
    return None


def is_quick(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    uses_redis = any(isinstance(value, str) and value in ("redis", "cluster") for value in parameters)
    names = re.findall(r"\w+", inspect.getsource(item.function))
    return not (uses_redis or SLOW_FIXTURES & {*item.fixturenames} or SLOW_NAMES & {*names})


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def pytest_configure(config):
    """Let a test that reaches for another model skip, so that the tier never downloads one."""
    if config.getoption("--quick"):
        from workbench.models.onnx import convert_once

        for module in list(sys.modules.values()):
            if getattr(module, "__dict__", {}).get("convert_once") is convert_once:
                module.convert_once = lambda model, task: pytest.skip("it needs a larger model")
