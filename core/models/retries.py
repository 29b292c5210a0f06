"""Tries a model call again while its failures look temporary."""

import time
from collections.abc import Awaitable, Callable

import stamina

from core.models.errors import ModelError, PassingFailure
from core.models.transcript import Reply

ATTEMPTS = 7
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
# Counted from the first failure, so that a server that stalls every time is not given all the attempts.
PATIENCE_SECONDS = 600

OnRetry = Callable[[str], Awaitable[None]]


async def with_retries(ask: Callable[[], Awaitable[Reply]], on_retry: OnRetry | None) -> Reply:
    deadline = None
    async for attempt in stamina.retry_context(
        on=_wait_after,
        attempts=ATTEMPTS,
        timeout=None,
        wait_initial=FIRST_WAIT_SECONDS,
        wait_max=LONGEST_WAIT_SECONDS,
        wait_jitter=FIRST_WAIT_SECONDS / 2,
    ):
        with attempt:
            try:
                return await ask()
            except PassingFailure as failure:
                deadline = deadline or time.monotonic() + PATIENCE_SECONDS
                _give_up_if_hopeless(failure, attempt.num, deadline)
                if on_retry:
                    await on_retry(f"{failure.cause}. Trying again ({attempt.num + 1} of {ATTEMPTS}).")
                raise
    raise AssertionError("the last attempt returns or raises")


def _give_up_if_hopeless(failure: PassingFailure, attempts: int, deadline: float) -> None:
    if (wait := failure.retry_after or 0) > LONGEST_WAIT_SECONDS:
        raise ModelError(f"{failure.cause}. It asks for a pause of {wait / 60:.0f} minutes; try again then.")
    if attempts >= ATTEMPTS or time.monotonic() > deadline:
        raise ModelError(f"{failure.cause}. Gave up after {attempts} attempts. {failure.advice}")


def _wait_after(error: BaseException) -> bool | float:
    if not isinstance(error, PassingFailure):
        return False
    return True if error.retry_after is None else max(error.retry_after, 0.01)
