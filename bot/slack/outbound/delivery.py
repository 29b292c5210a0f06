"""One attempt to bring one outbox row to Slack, recorded so that nothing shows twice."""

from dataclasses import dataclass
from typing import Unpack

import structlog

from bot.slack.api import REQUEST_SECONDS, SlackRefusal, SlackUnavailable, SlackUncertain
from bot.slack.outbound import fallbacks, parcels
from bot.slack.outbound.courier import Courier, creates, is_moot
from bot.slack.outbound.parcels import Content, Parcel, Post, Reaction, Whisper
from core.agent.claims import MOST_FAILED_CLAIMS
from storage.chat import inbox, outbox
from storage.chat.outbox import OutboxRow, OutboxStatus
from storage.database import Database, Topic, Transaction

GIVE_UP_SECONDS = 7 * 86400
# A post that isn't there yet may still be on its way, until its request has surely timed out.
IN_FLIGHT_SECONDS = REQUEST_SECONDS + 2
ANSWERED = "answered_with_error"

logger = structlog.get_logger()


@dataclass(frozen=True)
class Delivery:
    database: Database
    courier: Courier
    row: OutboxRow
    parcel: Parcel
    now: float
    """When the row was read, by the database's clock: another node may have made the last attempt."""

    async def attempt(self) -> None:
        """Raises SlackUnavailable if the row should be tried again after a pause."""
        row = self.row
        try:
            if row.status == OutboxStatus.SENDING:
                await self._resolve_doubt()
            elif is_moot(self.parcel, row):
                await self.database.write(lambda tx: self._delivered(tx, None))
            elif row.claims >= MOST_FAILED_CLAIMS or self.now - row.due_since > GIVE_UP_SECONDS:
                await self.database.write(lambda tx: self._refused(tx, fallbacks.SET_ASIDE))
            else:
                await self._send()
        except SlackRefusal as refusal:
            code = refusal.code
            await self.database.write(lambda tx: self._refused(tx, code))

    async def _send(self) -> None:
        marker = None
        if creating := creates(self.parcel, self.row):
            marker = await self.courier.prepare(self.parcel)
        if creating or (isinstance(self.parcel, Reaction) and self.row.attempted_at is None):
            status = OutboxStatus.SENDING if creating else OutboxStatus.PENDING
            await self.database.write(lambda tx: self._begin(tx, status, marker))
        await self.database.confirm_lease()
        try:
            remote_id = await self.courier.send(self.parcel, self.row, marker)
        except SlackUnavailable as error:
            # An outage is nobody's fault, so it doesn't count towards setting the row aside.
            if creating and isinstance(error, SlackUncertain):
                await self._update(claims=self.row.claims, error=ANSWERED if error.answered else None)
            else:
                await self._update(claims=self.row.claims, status=OutboxStatus.PENDING)
            raise
        await self.database.write(lambda tx: self._delivered(tx, remote_id))

    def _begin(self, tx: Transaction, status: OutboxStatus, marker: str | None) -> None:
        row = self.row
        outbox.update(
            tx,
            row.key,
            status=status,
            marker=marker,
            sent_version=row.version,
            claims=row.claims + 1,
            attempted_at=tx.now,
        )

    async def _resolve_doubt(self) -> None:
        row = self.row
        may_still_land = row.error != ANSWERED and self.now < (row.attempted_at or 0) + IN_FLIGHT_SECONDS
        try:
            remote_id = await self.courier.look_for(self.parcel, row)
        except SlackRefusal as refusal:
            # It probably arrived, and a second copy is ruled out.
            logger.warning("Can't tell whether a message reached Slack", key=row.key, cause=str(refusal))
            await self._update(status=OutboxStatus.FAILED, error=refusal.code)
            await self.database.write(lambda tx: inbox.release(tx, row.key))
            return
        if remote_id:
            await self.database.write(lambda tx: self._delivered(tx, remote_id, row.sent_version))
        elif may_still_land:
            raise SlackUnavailable("A post may still be on its way")
        else:
            await self._update(status=OutboxStatus.PENDING, error=None)

    def _delivered(self, tx: Transaction, remote_id: str | None, sent_version: int | None = None) -> None:
        key, parcel = self.row.key, self.parcel
        is_current = outbox.get(tx, key).version == (sent_version or self.row.version)
        outbox.update(tx, key, status=OutboxStatus.PENDING, remote_id=remote_id, claims=0, error=None)
        if isinstance(parcel, Whisper) and is_current:
            # It is never edited, and may hold a sign-in link.
            emptied = parcel.model_copy(update={"content": Content(text="")})
            outbox.update(tx, key, payload=emptied.model_dump(mode="json"))
        if isinstance(parcel, Post) and parcel.opens:
            tx.signal(Topic.NEWS, parcel.opens)
        if isinstance(parcel, Post) and parcel.rest and is_current:
            following = parcel.model_copy(update={"content": parcel.rest[0], "rest": parcel.rest[1:]})
            outbox.update(tx, key, payload=following.model_dump(mode="json"), remote_id=None)
        elif is_current:
            outbox.update(tx, key, status=OutboxStatus.DONE)
            inbox.release(tx, key)
        else:
            outbox.update(tx, key, due_since=tx.now)

    def _refused(self, tx: Transaction, code: str) -> None:
        key = self.row.key
        logger.warning("Slack didn't take a message", key=key, cause=code)
        outbox.update(tx, key, status=OutboxStatus.PENDING, claims=0)
        if outbox.get(tx, key).version != self.row.version:
            return
        if substitute := fallbacks.substitute(self.parcel, code, is_edit=self.row.remote_id is not None):
            outbox.update(tx, key, payload=substitute.model_dump(mode="json"))
            return
        outbox.update(tx, key, status=OutboxStatus.FAILED, error=code)
        inbox.release(tx, key)
        if self.row.remote_id is None and (apology := fallbacks.apology(self.parcel, code)):
            parcels.put(tx, f"{key}/apology", apology)

    async def _update(self, **changes: Unpack[outbox.Changes]) -> None:
        await self.database.write(lambda tx: outbox.update(tx, self.row.key, **changes))
