"""Slack's rate tiers, as token buckets."""

import math
import time

TIER_2, TIER_3, TIER_4 = 20, 50, 100  # calls a minute
POST_BURST = 5


class RateLimits:
    def __init__(self, scale):
        self._scale = scale
        self._buckets = {}

    def wait_for_post(self, channel):
        return self._take(("chat.postMessage", channel), self._scale, POST_BURST)

    def wait_for_method(self, method, tier):
        per_minute = tier * self._scale
        return self._take(method, per_minute / 60, max(1, per_minute))

    def _take(self, key, per_second, capacity):
        """0 if the call may go ahead, otherwise the seconds for Retry-After."""
        now = time.monotonic()
        tokens, then = self._buckets.get(key, (capacity, now))
        tokens = min(capacity, tokens + (now - then) * per_second)
        if tokens < 1:
            return math.ceil((1 - tokens) / per_second)
        self._buckets[key] = (tokens - 1, now)
        return 0
