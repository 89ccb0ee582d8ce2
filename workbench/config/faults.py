"""The `faults` section: timeouts, retries, the circuit breaker and the fallback model."""

from pydantic import Field

from workbench.config.base import Count, Seconds, Settings
from workbench.config.models import OptionalEndpoint


class FaultSettings(Settings):
    """What happens when a model or a search is slow or fails.

    Where one of the first five settings is None, a remote endpoint gets the default that its description names.
    A function or a local model then has no limit.
    """

    first_token: Seconds | None = Field(
        None, description="The first token must come within this many seconds. Null means 120 for an endpoint."
    )
    silence: Seconds | None = Field(
        None, description="Each further token must come within this many seconds. Null means 60 for an endpoint."
    )
    total: Seconds | None = Field(
        None, description="The whole answer must come within this many seconds. Null means 600 for an endpoint."
    )
    retries: int | None = Field(
        None,
        ge=0,
        description="A call that fails before its first token is retried this often. Null means 2 for an endpoint.",
    )
    failures: Count | None = Field(
        None, description="The circuit breaker opens after this many failures in a row. Null means 5 for an endpoint."
    )
    rest: Seconds = Field(
        30, description="After this many seconds, a failing model or a slow vector search is tried again."
    )
    fallback: OptionalEndpoint = Field(
        None, description="This model answers when the main one fails. Its answers are stored under its own name."
    )
    version: Seconds | None = Field(
        3, description="A version function may take this many seconds. Null runs it directly, without a limit."
    )
    slow_search: Seconds = Field(
        1, description="After three vector searches that take this many seconds, only exact matches are served."
    )
