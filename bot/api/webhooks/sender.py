"""Sends one endpoint what it is owed, one message at a time."""

import asyncio
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import httpx2
import structlog

from bot.api.webhooks.endpoint import Endpoint
from storage.automation import webhooks
from storage.automation.webhooks import Message
from storage.database import Database

ANSWER_SECONDS = 15
CLAIM_SECONDS = ANSWER_SECONDS + 5
PAUSES = (1, 5, 30, 120, 600, 1800, 3600, 3 * 3600, 6 * 3600, 12 * 3600)
# An endpoint that always times out gets through fewer attempts than come in.
OLDEST_SECONDS = 3 * 86400

logger = structlog.get_logger()


@dataclass(frozen=True)
class Sender:
    database: Database
    http: httpx2.AsyncClient
    endpoint: Endpoint

    async def send_due(self) -> float | None:
        """Returns the seconds until the next is due."""
        key = self.endpoint.settings.key
        while message := await self.database.read(lambda tx: webhooks.soonest(tx, key)):
            now = await self.database.read(lambda tx: tx.now)
            if (early := message.due_at - now) > 0:
                return early
            if await self.database.write(partial(webhooks.claim, message=message, seconds=CLAIM_SECONDS)):
                await self._attempt(message, now)
        return None

    async def _attempt(self, message: Message, now: float) -> None:
        is_spent = message.attempts > len(PAUSES) or now - message.created_at > OLDEST_SECONDS
        failure = "it could not be delivered in time" if is_spent else await self._post(message)
        about = {"to": self.endpoint.name, "id": message.id, "session": message.session_id, "cause": failure}
        if failure and not is_spent and message.attempts < len(PAUSES):
            if not message.attempts:
                logger.info("A webhook failed and will be tried again", **about)
            await self.database.write(lambda tx: webhooks.postpone(tx, message, PAUSES[message.attempts]))
            return
        if failure:
            logger.warning("Gave up on a webhook", **about)
        await self.database.write(lambda tx: webhooks.remove(tx, message))

    async def _post(self, message: Message) -> str | None:
        """Returns what went wrong. The answer's body is never read."""
        await self.database.confirm_lease()
        now = datetime.now(UTC)
        headers = {
            "Content-Type": "application/json",
            "webhook-id": message.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self.endpoint.signer.sign(message.id, now, message.body),
        }
        try:
            async with (
                asyncio.timeout(ANSWER_SECONDS),
                self.http.stream(
                    "POST", self.endpoint.settings.url, content=message.body, headers=headers
                ) as got,
            ):
                advice = "; redirects aren't followed" if got.is_redirect else ""
                return None if got.is_success else f"it answered {got.status_code}{advice}"
        except TimeoutError:
            return f"no answer in {ANSWER_SECONDS} seconds"
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return f"{type(error).__name__}: {error}"
