"""How a restored copy learns that another service uses its bucket and prefix."""

import asyncio
from contextlib import suppress
from io import BytesIO

from storage.errors import StorageError
from storage.files.blobs import Blobs, MissingBlob

ROLL_CALL_SECONDS = 4.0
"""How often a service looks for the question. A copy waits half as long again."""
_QUESTION, _ANSWER = "roll-call", "roll-call-answer"


async def call_the_roll(blobs: Blobs, interval: float = ROLL_CALL_SECONDS) -> bool | None:
    """A question, not a heartbeat, so that a service that died a moment ago isn't taken for alive.

    None if the bucket is away.
    """
    is_answered = False
    with suppress(StorageError):
        await blobs.delete(_ANSWER)
        await blobs.put(_QUESTION, BytesIO(b"?"))
        for _ in range(15):
            await asyncio.sleep(interval / 10)
            if is_answered := await _holds(blobs, _ANSWER):
                break
        for key in (_QUESTION, _ANSWER):
            await blobs.delete(key)
        return is_answered
    return is_answered or None


async def answer_roll_calls(blobs: Blobs, interval: float = ROLL_CALL_SECONDS) -> None:
    while True:
        await asyncio.sleep(interval)
        # Whatever needs the bucket says so if it is away.
        with suppress(StorageError):
            if await _holds(blobs, _QUESTION):
                await blobs.put(_ANSWER, BytesIO(b"!"))
                await blobs.delete(_QUESTION)


async def _holds(blobs: Blobs, key: str) -> bool:
    try:
        async with blobs.open(key):
            return True
    except MissingBlob:
        return False
