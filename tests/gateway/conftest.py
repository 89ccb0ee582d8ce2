import pytest

from gateways import run_gateway, running_upstream, upstream  # noqa: F401 - The last two are fixtures.

SETTINGS = """gateway:
  resume_seconds: 1
  body_bytes: 100000
  keys:
    - {tenant: a, key_env: KEY_A}
    - {tenant: b, key_env: KEY_B}
    - {tenant: few, key_env: KEY_FEW, requests_per_minute: 2}
    - {tenant: small, key_env: KEY_SMALL, tokens_per_minute: 300}
"""
KEYS = {f"KEY_{name.upper()}": f"{name}-key" for name in ("a", "b", "few", "small")}


@pytest.fixture(scope="session")
def gateway(tmp_path_factory, running_upstream):  # noqa: F811
    """One gateway process that most tests share, because starting one takes several seconds."""
    with run_gateway(tmp_path_factory.mktemp("gateway"), running_upstream.url, SETTINGS, **KEYS) as client:
        yield client
