from gateways import running_upstream, upstream  # noqa: F401 - These are fixtures.
