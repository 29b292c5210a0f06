"""Limits on what a caller may send: body size, nesting and request rate."""

import asyncio
import json
import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from aiohttp import web
from cachetools import LRUCache

from bot.api.problems import ProblemError
from bot.api.server import LARGEST_BODY

DEEPEST_NESTING = 32
BODY_SECONDS = 30
MOST_KEYS = 10_000
UNGUESSABLE_LENGTH = 20
GUESSES_PER_MINUTE = 60


async def read_body(request: web.Request) -> bytes:
    too_large = ProblemError(413, f"The body is over {LARGEST_BODY:,} bytes. Send less.")
    if (request.content_length or 0) > LARGEST_BODY:
        raise too_large
    try:
        async with asyncio.timeout(BODY_SECONDS):
            return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except web.RequestPayloadError:
        raise ProblemError(400, "The body doesn't match its Content-Encoding or Transfer-Encoding.") from None
    except TimeoutError:
        raise ProblemError(408, f"The body didn't arrive within {BODY_SECONDS} seconds.") from None


def parse_json(body: bytes) -> Any:
    """What this returns can be stored and written out again."""
    try:
        value = json.loads(body.decode("utf-8-sig"), parse_constant=_refuse_constant)
        _require_shallow(value)
        json.dumps(value, ensure_ascii=False).encode()
    except RecursionError:
        raise ProblemError(
            400, f"The JSON is nested over {DEEPEST_NESTING} levels deep. Flatten it."
        ) from None
    except UnicodeError:
        raise ProblemError(400, "The body isn't valid UTF-8 text. Send JSON in UTF-8.") from None
    except ValueError as error:
        raise ProblemError(400, f"The body isn't valid JSON: {error}.") from None
    return value


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is no JSON value")


def _require_shallow(value: Any) -> None:
    level = [value]
    for _ in range(DEEPEST_NESTING + 1):
        nests = [each for each in level if isinstance(each, dict | list)]
        if not nests:
            return
        level = [inner for nest in nests for inner in (nest.values() if isinstance(nest, dict) else nest)]
    raise RecursionError


class RateLimiter:
    """A bucket per key that holds a minute's worth of requests. Each node counts for itself."""

    def __init__(self) -> None:
        self._full_at: LRUCache[str, float] = LRUCache(MOST_KEYS)

    def admit(self, key: str, per_minute: int) -> None:
        now = time.monotonic()
        full_at = max(self._full_at.get(key, now), now) + 60 / per_minute
        if (early := round(full_at - now - 60, 6)) > 0:
            seconds = math.ceil(early)
            detail = f"That is over {per_minute:,} requests a minute. Try again in {seconds} s."
            raise ProblemError(429, detail, {"Retry-After": str(seconds)})
        self._full_at[key] = full_at

    def give_back(self, key: str, per_minute: int) -> None:
        self._full_at[key] -= 60 / per_minute


class GuessLimiter:
    """Slows the search for a short token or secret.

    Once the wrong tries are used up, the right one must be refused too, or the answer would still tell them
    apart. So a secret that is too long to guess is left alone, and no stranger can lock its owner out.
    """

    def __init__(self) -> None:
        self._tries = RateLimiter()

    @contextmanager
    def trying(self, door: str, secret_length: int) -> Iterator[None]:
        """A try that raises was a wrong one."""
        if secret_length >= UNGUESSABLE_LENGTH:
            yield
            return
        try:
            self._tries.admit(door, GUESSES_PER_MINUTE)
        except ProblemError:
            detail = (
                f"Too many wrong tokens or signatures came, so a secret of under {UNGUESSABLE_LENGTH} "
                "characters isn't looked at for now. Try again in 1 s, and have it replaced by a longer one."
            )
            raise ProblemError(429, detail, {"Retry-After": "1"}) from None
        yield
        self._tries.give_back(door, GUESSES_PER_MINUTE)
