"""Keeps all sessions together within Slack's rate limits, with room held back for what is urgent."""

import asyncio
import time
from dataclasses import dataclass, field

POST = "chat.postMessage"
# Calls a minute, and how many may come at once.
_TIER_2, _TIER_3, _TIER_4 = (20, 8), (50, 20), (100, 40)
_POSTS_IN_A_CHANNEL = (60, 4)
_RATES = {
    POST: (300, 50),
    "reactions.remove": _TIER_2,
    "usergroups.users.list": _TIER_2,
    "usergroups.list": _TIER_2,
    "chat.postEphemeral": _TIER_4,
    # The first answer in each channel waits for one of these.
    "conversations.members": (100, 80),
    "users.list": _TIER_2,
    "files.completeUploadExternal": _TIER_4,
    "files.info": _TIER_4,
    "users.info": _TIER_4,
    "views.open": _TIER_4,
    "views.publish": _TIER_4,
}
RESERVED_SHARE = 0.25


@dataclass
class _Bucket:
    per_second: float
    size: float
    tokens: float
    filled_at: float = field(default_factory=time.monotonic)
    closed_until: float = 0

    def delay(self, held_back: int | None) -> float:
        now = time.monotonic()
        self.tokens = min(self.size, self.tokens + (now - self.filled_at) * self.per_second)
        self.filled_at = now
        needed = 1 if held_back is None else min(1 + max(self.size * RESERVED_SHARE, held_back), self.size)
        return max((needed - self.tokens) / self.per_second, self.closed_until - now, 0)


class Pacer:
    def __init__(self, scale: float = 1) -> None:
        self.scale = scale
        self._buckets: dict[tuple[str, str], _Bucket] = {}

    def take(self, method: str, channel: str = "", *, held_back: int | None = None) -> float:
        """Zero if the call may go now, and it is then counted. Otherwise the seconds to wait.

        A call that isn't urgent leaves a share of the room, or room for `held_back` others if that is more.
        """
        overall, *in_channel = buckets = self._buckets_for(method, channel)
        share = None if held_back is None else 0
        delay = max([overall.delay(held_back), *(bucket.delay(share) for bucket in in_channel)])
        if not delay:
            for bucket in buckets:
                bucket.tokens -= 1
        return delay

    async def turn(self, method: str, *, urgent: bool) -> None:
        while delay := self.take(method, held_back=None if urgent else 0):
            await asyncio.sleep(delay)

    def recent_calls(self, method: str) -> float:
        """How many of its calls are still counted against it."""
        [bucket] = self._buckets_for(method, "")
        return bucket.size if bucket.delay(None) else bucket.size - bucket.tokens

    def back_off(self, method: str, channel: str, seconds: float) -> None:
        bucket = self._buckets_for(method, channel)[-1]
        bucket.closed_until = max(bucket.closed_until, time.monotonic() + seconds)

    def _buckets_for(self, method: str, channel: str) -> list[_Bucket]:
        buckets = [self._bucket((method, ""), *_RATES.get(method, _TIER_3))]
        if method == POST:
            buckets.append(self._bucket((method, channel), *_POSTS_IN_A_CHANNEL))
        return buckets

    def _bucket(self, key: tuple[str, str], per_minute: int, burst: int) -> _Bucket:
        size = max(burst * self.scale, 2)
        return self._buckets.setdefault(key, _Bucket(per_minute * self.scale / 60, size, tokens=size))
