"""A call under time limits, retries and a breaker."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from typing import Any

from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, stop_after_attempt, wait_random_exponential

from workbench._core.circuit_breaker import Breaker
from workbench.config.faults import FaultSettings
from workbench.errors import ModelError, ModelTimeout, ModelUnavailable, Throttled, WorkbenchError
from workbench.models.streaming import async_pieces_of

_ENDPOINT = {"first_token": 120.0, "silence": 60.0, "total": 600.0, "retries": 2, "failures": 5}
_LONGEST_WAIT = 10.0  # a model that asks for a longer one is not retried
_END = object()


def limits_for(faults: FaultSettings, endpoint: bool) -> FaultSettings | None:
    """The limits in force, or None if there are none. Users' own code gets only those that they set."""
    unset = {name: value for name, value in _ENDPOINT.items() if getattr(faults, name) is None}
    if endpoint:
        return faults.model_copy(update=unset)
    return None if len(unset) == len(_ENDPOINT) else faults


def is_outage(error: BaseException) -> bool:
    """Whether the fault is the model's, and not the request's."""
    return isinstance(error, ModelUnavailable) or (
        isinstance(error, Exception) and not isinstance(error, WorkbenchError)
    )


def _asked_wait(error: BaseException | None) -> float:
    return (error.wait or 0.0) if isinstance(error, ModelUnavailable) else 0.0


def _pause(state: RetryCallState) -> float:
    return max(
        _asked_wait(state.outcome.exception() if state.outcome else None),
        wait_random_exponential(0.5, min=0.1)(state),
    )


async def _next(pieces: AsyncGenerator[Any, None], seconds: float | None, late: str) -> Any:
    """The next piece that says anything."""
    try:
        async with asyncio.timeout(seconds) as limit:
            while (piece := await anext(pieces, _END)) is None or (isinstance(piece, str) and not piece):
                pass
    except TimeoutError:
        if limit.expired():
            raise ModelTimeout(late) from None
        raise
    return piece


async def stream_with_retries(
    call: Callable[[], Any], name: str, limits: FaultSettings, breaker: Breaker
) -> AsyncGenerator[Any, None]:
    """The pieces of `call()`. Once one is out, nothing is tried again, so no text is ever repeated."""
    if limits.failures and (wait := breaker.wait(limits.rest)):
        resting = ModelUnavailable(f"{name} keeps failing, and is not asked for another {wait:.0f} s")
        resting.wait = wait
        raise resting
    clock = asyncio.get_running_loop().time
    deadline = clock() + (limits.total or float("inf"))

    def limit(seconds: float | None, late: str) -> tuple[float | None, str]:
        if limits.total and (left := deadline - clock()) < (seconds or limits.total):
            return left, f"{name} did not finish within {limits.total:g} s (faults.total)"
        return seconds, f"{name} {late.format(seconds or 0)}"

    def worth_retrying(error: BaseException) -> bool:
        return is_outage(error) and _asked_wait(error) <= _LONGEST_WAIT and clock() + _asked_wait(error) < deadline

    attempts = AsyncRetrying(
        stop=stop_after_attempt(1 + (limits.retries or 0)),
        wait=_pause,
        retry=retry_if_exception(worth_retrying),
        reraise=True,
    )
    try:
        async for attempt in attempts:
            with attempt:
                pieces = async_pieces_of(call)
                piece = await _next(pieces, *limit(limits.first_token, "said nothing for {:g} s (faults.first_token)"))
        async with aclosing(pieces):
            while piece is not _END:
                yield piece
                piece = await _next(pieces, *limit(limits.silence, "fell silent for {:g} s (faults.silence)"))
    except Exception as error:
        if is_outage(error) and not isinstance(error, Throttled):  # a limit belongs to one key, and the model is well
            breaker.failed(limits.failures or 1)
        elif isinstance(error, ModelError):
            breaker.succeeded()  # it is there, and refused this request
        raise
    breaker.succeeded()
