"""Tries a model call again while its failures look temporary."""

import time
from collections.abc import Awaitable, Callable

import stamina

from core.models.errors import PassingFailure, Unavailable
from core.models.transcript import Reply

ATTEMPTS = 7
FIRST_WAIT_SECONDS = 0.5
LONGEST_WAIT_SECONDS = 120
# Counted from the first failure, so that a server that stalls every time is not given all the attempts.
PATIENCE_SECONDS = 600
# With a fallback at hand, a long wait is worse than a switch.
HASTY_ATTEMPTS = 3
HASTY_WAIT_SECONDS = 10
HASTY_PATIENCE_SECONDS = 30

OnRetry = Callable[[str], Awaitable[None]]


async def with_retries(
    ask: Callable[[], Awaitable[Reply]], on_retry: OnRetry | None, *, patient: bool
) -> Reply:
    attempts = ATTEMPTS if patient else HASTY_ATTEMPTS
    # Counted from the start, so that one stalled stream is enough.
    deadline = None if patient else time.monotonic() + HASTY_PATIENCE_SECONDS
    async for attempt in stamina.retry_context(
        on=_wait_after,
        attempts=attempts,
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
                _give_up_on_a_pause(failure, LONGEST_WAIT_SECONDS if patient else HASTY_WAIT_SECONDS)
                if attempt.num >= attempts or time.monotonic() > deadline:
                    tried = f"{attempt.num} attempt{'s' * (attempt.num > 1)}"
                    raise Unavailable(failure.cause, f"Gave up after {tried}. {failure.advice}") from None
                if on_retry:
                    await on_retry(f"{failure.cause}. Trying again ({attempt.num + 1} of {attempts}).")
                raise
    raise AssertionError("the last attempt returns or raises")


def _give_up_on_a_pause(failure: PassingFailure, longest: float) -> None:
    if (wait := failure.retry_after or 0) > longest:
        pause = f"{wait / 60:.0f} minutes" if wait >= 120 else f"{wait:.0f} seconds"
        raise Unavailable(failure.cause, f"It asks for a pause of {pause}; try again then.")


def _wait_after(error: BaseException) -> bool | float:
    if not isinstance(error, PassingFailure):
        return False
    return True if error.retry_after is None else max(error.retry_after, 0.01)
