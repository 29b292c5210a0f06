"""Runs the follower, and a sender for each endpoint, so that a slow one holds up no other."""

import asyncio
from collections.abc import Sequence

import httpx2

from bot.api.webhooks.endpoint import Endpoint
from bot.api.webhooks.follower import POLL_SECONDS, Follower
from bot.api.webhooks.sender import Sender
from bot.pump import Pump
from core.config.hooks import WebhookSettings
from core.config.secrets import Secrets
from storage.database import Database, Topic

SENDER_POLL_SECONDS = 5


class Webhooks:
    def __init__(self, database: Database, settings: Sequence[WebhookSettings], secrets: Secrets) -> None:
        self._database, self._follower = database, Follower(database, settings)
        self._endpoints = [Endpoint.configured(each, secrets) for each in settings]

    async def run(self) -> None:
        client = await asyncio.to_thread(
            httpx2.AsyncClient, headers={"User-Agent": "threadsmith"}, timeout=None, follow_redirects=False
        )
        async with client, asyncio.TaskGroup() as tasks:
            tasks.create_task(Pump(self._follower.catch_up, POLL_SECONDS).run())
            for endpoint in self._endpoints:
                pump = Pump(Sender(self._database, client, endpoint).send_due, SENDER_POLL_SECONDS)
                self._database.listen(Topic.WEBHOOKS, pump.wake)
                tasks.create_task(pump.run())
