"""Streaming a model's answer with timeouts, retries and a circuit breaker."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_random_exponential

from workbench._core.circuit_breaker import Breaker
from workbench.config.faults import FaultSettings
from workbench.errors import ModelError, ModelTimeout, ModelUnavailable, Throttled, WorkbenchError
from workbench.models.streaming import async_pieces_of

_ENDPOINT_DEFAULTS = {"first_token": 120.0, "silence": 60.0, "total": 600.0, "retries": 2, "failures": 5}
_MAX_RETRY_AFTER = 10.0  # A model that asks for a longer wait, in seconds, is not retried.
_END = object()


def limits_for(faults: FaultSettings, endpoint: bool) -> FaultSettings | None:
    """Return the limits in force, or None if there are none. Only an endpoint has limits that the user did not set."""
    unset = {name: value for name, value in _ENDPOINT_DEFAULTS.items() if getattr(faults, name) is None}
    if endpoint:
        return faults.model_copy(update=unset)
    return None if len(unset) == len(_ENDPOINT_DEFAULTS) else faults


def is_outage(error: BaseException) -> bool:
    """Return whether an error is the model's fault rather than the request's. An unexpected exception counts as one."""
    if isinstance(error, WorkbenchError):
        return isinstance(error, ModelUnavailable)
    return isinstance(error, Exception)


def _retry_after(error: BaseException | None) -> float:
    """Return the seconds that the model asked us to wait, or 0."""
    if isinstance(error, ModelUnavailable) and error.wait:
        return error.wait
    return 0.0


def _backoff(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    return max(_retry_after(error), wait_random_exponential(0.5, min=0.1)(state))


async def _next_piece(pieces: AsyncGenerator[Any, None], seconds: float | None, timeout_message: str) -> Any:
    """Return the next piece that is not empty, or `_END`. Raise `ModelTimeout` after `seconds`."""
    try:
        async with asyncio.timeout(seconds) as timeout:
            while True:
                piece = await anext(pieces, _END)
                is_empty = piece is None or (isinstance(piece, str) and not piece)
                if not is_empty:
                    return piece
    except TimeoutError:
        if timeout.expired():
            raise ModelTimeout(timeout_message) from None
        raise


async def stream_with_retries(
    call: Callable[[], Any], name: str, limits: FaultSettings, breaker: Breaker
) -> AsyncGenerator[Any, None]:
    """Yield the pieces of `call()`. It is retried only until its first piece, so no text is ever repeated.

    Args:
        call: Starts one attempt. It returns anything that `async_pieces_of` can read.
        name: What messages call the model.
        limits: The timeouts and the number of retries, from `limits_for`.
        breaker: The model's circuit breaker.

    Raises:
        ModelTimeout: A time limit has passed.
        ModelUnavailable: The circuit breaker is open.
    """
    if limits.failures and (wait := breaker.wait(limits.rest)):
        unavailable = ModelUnavailable(f"{name} keeps failing, and is not asked for another {wait:.0f} s")
        unavailable.wait = wait
        raise unavailable
    now = asyncio.get_running_loop().time
    deadline = now() + (limits.total or float("inf"))
    no_first_token = f"{name} said nothing for {limits.first_token or 0:g} s (faults.first_token)"
    no_further_token = f"{name} fell silent for {limits.silence or 0:g} s (faults.silence)"

    def capped_by_deadline(seconds: float | None, message: str) -> tuple[float | None, str]:
        remaining = deadline - now()
        if limits.total and remaining < (seconds or limits.total):
            return remaining, f"{name} did not finish within {limits.total:g} s (faults.total)"
        return seconds, message

    def is_retryable(error: BaseException) -> bool:
        delay = _retry_after(error)
        return is_outage(error) and delay <= _MAX_RETRY_AFTER and now() + delay < deadline

    attempts = AsyncRetrying(
        stop=stop_after_attempt(1 + (limits.retries or 0)),
        wait=_backoff,
        retry=retry_if_exception(is_retryable),
        reraise=True,
    )
    try:
        async for attempt in attempts:
            with attempt:
                pieces = async_pieces_of(call)
                piece = await _next_piece(pieces, *capped_by_deadline(limits.first_token, no_first_token))
        async with aclosing(pieces):
            while piece is not _END:
                yield piece
                piece = await _next_piece(pieces, *capped_by_deadline(limits.silence, no_further_token))
    except Exception as error:
        # A rate limit or a refused request shows that the model is up, so neither counts as a failure.
        if is_outage(error) and not isinstance(error, Throttled):
            breaker.failed(limits.failures or 1)
        elif isinstance(error, ModelError):
            breaker.succeeded()
        raise
    breaker.succeeded()
