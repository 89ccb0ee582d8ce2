"""The contract: the tests of this folder that take `cache` or `new_place` run against each kind of store."""

from itertools import count

import pytest

from workbench import SemanticCache

_names = count()


@pytest.fixture(params=["folder", "redis"])
def new_place(request, tmp_path_factory):
    if request.param == "folder":
        return lambda: tmp_path_factory.mktemp("cache")
    return lambda: f"{request.getfixturevalue(f'{request.param}_server').url}?name=contract-{next(_names)}"


@pytest.fixture
def cache(new_place):
    with SemanticCache(new_place()) as opened:
        yield opened
