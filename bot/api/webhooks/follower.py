"""Turns new events into what each endpoint is owed, in the transaction that moves the cursor."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

import structlog

from bot.api import payloads
from bot.api.describing import describe_run, describe_verdict, describe_wait
from core.config.hooks import WebhookSettings
from core.config.people import client_id
from core.sessions.events import WaitOpened
from storage.automation import webhooks
from storage.chat import threads
from storage.database import Database, DatabaseError, Transaction
from storage.work import runs, sessions, waits
from storage.work.events import StoredEvent
from storage.work.sessions import Session

BATCH = 20
# Reading a log costs a write, so a busy session's events are read a few at a time.
POLL_SECONDS = 1
_ENDED, _WAITING = "run_ended", "wait_opened"

logger = structlog.get_logger()


class News(payloads.Payload):
    type: Literal["run.ended", "run.waiting"]
    timestamp: datetime
    data: payloads.Run


@dataclass(frozen=True)
class Follower:
    database: Database
    endpoints: Sequence[WebhookSettings]

    async def catch_up(self) -> None:
        while await self.database.read(lambda tx: webhooks.behind(tx, 1)):
            if await self.database.write(self._follow_batch) < BATCH:
                return

    def _follow_batch(self, tx: Transaction) -> int:
        behind, since = webhooks.behind(tx, BATCH), webhooks.listening_since(tx)
        for session_id in behind:
            session = sessions.lock(tx, session_id)
            for event in webhooks.take_unread(tx, session, (_ENDED, _WAITING)):
                keys = [
                    each.key
                    for each in self.endpoints
                    if each.key in since
                    and since[each.key] <= event.at
                    and (not each.projects or session.project in each.projects)
                ]
                if keys and (news := _news_if_possible(tx, session, event)):
                    for key in keys:
                        webhooks.owe(tx, key, _id_of(event), event, news.model_dump_json())
        return len(behind)


def _news_if_possible(tx: Transaction, session: Session, event: StoredEvent) -> News | None:
    try:
        return _news(tx, session, event)
    except DatabaseError:
        raise
    except Exception:
        # It would fail the same way every time, and hold up all that follows.
        logger.exception("An event could not be made into a webhook", session=session.id, seq=event.seq)
        return None


def _news(tx: Transaction, session: Session, event: StoredEvent) -> News | None:
    # A sub-agent's waits are in its parent's log too, as news about the run that it works for.
    if session.parent_id or _is_private(tx, session):
        return None
    shown = describe_run(tx, runs.get(tx, str(event.run_id)))
    if event.kind == _ENDED:
        return News(type="run.ended", timestamp=event.at, data=shown)
    wait = waits.find(tx, WaitOpened.model_validate_json(event.data).wait_id)
    if not (asked := wait and describe_wait(wait)):
        return None
    # The run may have moved on since. The wait's own status tells.
    then = {"status": "waiting", "waiting_for": [asked], "answer": None, "ended_at": None}
    then |= describe_verdict(None)
    return News(type="run.waiting", timestamp=event.at, data=shown.model_copy(update=then))


def _is_private(tx: Transaction, root: Session) -> bool:
    """A token's session is the operator's own business, unless it was taken into a private channel."""
    is_a_tokens = root.owner.startswith(client_id("")) and not threads.of_session(tx, root.id)
    return root.private and not is_a_tokens


def _id_of(event: StoredEvent) -> str:
    return f"msg_{hashlib.sha256(f'{event.session_id}/{event.seq}'.encode()).hexdigest()[:32]}"
