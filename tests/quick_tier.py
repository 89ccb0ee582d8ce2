"""`pytest --quick`: the tests that need no model but the small English embedder, no server and no second process."""

import inspect
from pathlib import Path

import pytest

TESTS = Path(__file__).parent
FOLDERS = ("cache", "config", "conversation", "core", "integrations", "retrieval", "text")
SLOW_FIXTURES = {"redis_server", "cluster_server", "real_server", "chromium", "handbook", "tuned"}
# A test that names one of these helpers starts a process or an agent.
SLOW_NAMES = {"python", "Server", "subprocess", "Agent"}


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the quick tier")


def pytest_ignore_collect(collection_path, config):
    if config.getoption("--quick") and collection_path.is_relative_to(TESTS) and collection_path != TESTS:
        return collection_path.relative_to(TESTS).parts[0] not in (*FOLDERS, "test_architecture.py") or None
    return None


def is_quick(item):
    parameters = item.callspec.params.values() if hasattr(item, "callspec") else ()
    uses_redis = any(isinstance(value, str) and value in ("redis", "cluster") for value in parameters)
    names = inspect.unwrap(item.function).__code__.co_names
    return not (uses_redis or SLOW_FIXTURES & {*item.fixturenames} or SLOW_NAMES & {*names})


def pytest_collection_modifyitems(config, items):
    if config.getoption("--quick"):
        config.hook.pytest_deselected(items=[item for item in items if not is_quick(item)])
        items[:] = filter(is_quick, items)


def pytest_configure(config):
    """Let a test that reaches for another model skip, so that the tier never downloads one."""
    if config.getoption("--quick"):
        from workbench.models import onnx

        pytest.MonkeyPatch().setattr(onnx, "convert_once", lambda model, task: pytest.skip("it needs a larger model"))
