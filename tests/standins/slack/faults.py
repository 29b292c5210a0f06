"""Failures and delays that a test orders in advance."""

import asyncio
from dataclasses import dataclass


class Hold:
    """Keeps the reply to one request back."""

    def __init__(self, method, after_effect):
        self.method, self.after_effect = method, after_effect
        self._reached, self._released = asyncio.Event(), asyncio.Event()

    async def reached(self, timeout=30):
        try:
            await asyncio.wait_for(self._reached.wait(), timeout)
        except TimeoutError:
            raise AssertionError(f"no matching call of {self.method} came in {timeout} s") from None

    def release(self):
        self._released.set()

    async def keep(self):
        self._reached.set()
        await self._released.wait()


@dataclass
class Order:
    method: str
    outcome: object
    times: float
    when: object


class Orders:
    def __init__(self):
        self._orders = []

    def add(self, method, outcome, times, when):
        self._orders.append(Order(method, outcome, times, when))

    def take(self, method, args):
        for order in self._orders:
            if order.method == method and order.times > 0 and (order.when is None or order.when(args)):
                order.times -= 1
                return order.outcome
        return None
