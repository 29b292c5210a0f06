"""Getting payloads to the app, and trying again as Slack does."""

import asyncio
import contextlib
from dataclasses import dataclass, field


class NotAcknowledged(Exception):
    def __init__(self, reason, retry=True):
        super().__init__(reason)
        self.reason, self.retry = reason, retry


@dataclass(eq=False)
class Delivery:
    kind: str  # events_api, slash_commands or interactive
    payload: dict
    retry: int = 0
    failure: str = ""  # why the last attempt failed
    acked: bool = False
    response: dict | None = None  # what came with the acknowledgement
    tried: asyncio.Event = field(default_factory=asyncio.Event, repr=False)


class Courier:
    def __init__(self, transport):
        self.transport = transport
        self.ack_timeout = 3
        self.retry_delays = (0.1, 3, 15)
        self.deliveries = []
        self._tasks = set()
        self._app_returned = asyncio.Event()

    def dispatch(self, kind, payload, retry=0):
        delivery = Delivery(kind, payload, retry, failure="timeout" if retry else "")
        self.deliveries.append(delivery)
        task = asyncio.create_task(self._carry(delivery))
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return delivery

    def announce(self, events, retry=0):
        return [self.dispatch("events_api", event, retry) for event in events]

    async def send_events(self, events, retry=0):
        for delivery in self.announce(events, retry):
            await delivery.tried.wait()

    async def send(self, kind, payload):
        delivery = self.dispatch(kind, payload)
        await delivery.tried.wait()
        return delivery

    def hurry_retries(self):
        """The app is back: spare a test the rest of the wait."""
        self._app_returned.set()
        self._app_returned = asyncio.Event()

    async def close(self):
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _carry(self, delivery):
        try:
            again = await self._attempt(delivery)
        finally:
            delivery.tried.set()
        # Slack retries only events; for a lost click or command the person sees an error.
        for delay in self.retry_delays if delivery.kind == "events_api" else ():
            if not again:
                return
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._app_returned.wait()
            delivery.retry += 1
            again = await self._attempt(delivery)

    async def _attempt(self, delivery):
        """Returns whether another attempt is called for."""
        try:
            async with asyncio.timeout(self.ack_timeout):
                delivery.response = await self.transport.send(delivery)
        except TimeoutError:
            delivery.failure = "timeout"
            return True
        except NotAcknowledged as failure:
            delivery.failure = failure.reason
            return failure.retry
        delivery.acked = True
        return False
