import pytest

from jupyter import jupyterlab


@pytest.fixture
def lab(tmp_path, chromium):
    with jupyterlab(tmp_path, chromium) as opened:
        try:
            yield opened
        finally:
            opened.shoot("last")
        assert opened.outside == []
        assert opened.errors == []
