import pytest

from gateways import Upstream


@pytest.fixture(scope="package")
def running_upstream():
    with Upstream().running() as upstream:
        yield upstream


@pytest.fixture
def upstream(running_upstream):
    running_upstream.reset()
    yield running_upstream
    running_upstream.reset()
