"""Runs the follower, and a sender for each endpoint, so that a slow one holds up no other."""

import asyncio
from collections.abc import Sequence
from functools import partial

import httpx2

from bot.api.webhooks.endpoint import Endpoint
from bot.api.webhooks.follower import POLL_SECONDS, Follower
from bot.api.webhooks.sender import Sender
from bot.background import Daemon, Scheduler
from bot.node import Node
from core.config.hooks import WebhookSettings
from core.config.secrets import Secrets
from storage.automation import webhooks
from storage.database import Database, Topic

SENDER_POLL_SECONDS = 5


class Webhooks:
    def __init__(
        self, database: Database, scheduler: Scheduler, settings: Sequence[WebhookSettings], secrets: Secrets
    ) -> None:
        self._database, self._follower = database, Follower(database, settings)
        self._scheduler = scheduler
        self._endpoints = [Endpoint.configured(each, secrets) for each in settings]

    async def adopt_config(self) -> None:
        """Call it before any run can go on, so that a new endpoint misses none."""
        await self._database.write(
            lambda tx: webhooks.adopt(tx, [each.settings.key for each in self._endpoints])
        )

    def daemons(self, node: Node) -> list[Daemon]:
        return [partial(node.alone, "webhooks", self._run)] if self._endpoints else []

    async def _run(self) -> None:
        client = await asyncio.to_thread(
            httpx2.AsyncClient, headers={"User-Agent": "threadsmith"}, timeout=None, follow_redirects=False
        )
        async with client, asyncio.TaskGroup() as tasks:
            tasks.create_task(self._scheduler.every(POLL_SECONDS, self._follower.catch_up).run())
            for endpoint in self._endpoints:
                loop = self._scheduler.every(
                    SENDER_POLL_SECONDS, Sender(self._database, client, endpoint).send_due
                )
                self._database.listen(Topic.WEBHOOKS, loop.wake)
                tasks.create_task(loop.run())
