"""Slack's side of schedules: who an owner is now, where a firing posts, and word to the owner."""

import structlog

from bot.slack.directory import Directory
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Post
from bot.slack.tellers import roots
from bot.slack.views import blocks, wording
from core.errors import Refused
from core.policy.actors import Actor
from core.schedules import summaries
from core.schedules.firing import Herald
from core.schedules.schedules import definition_of
from storage.automation.schedules import StoredSchedule
from storage.chat import threads
from storage.database import Transaction
from storage.ids import new_id

logger = structlog.get_logger()


def slack_herald(directory: Directory) -> Herald:
    async def identify(user: str, channel: str | None) -> Actor:
        actor = await directory.actor(user, fresh=True)
        if channel and not channel.startswith("D") and not await directory.may_look_into(channel, actor):
            raise Refused("Its owner or I can no longer see its channel.")
        return actor

    return Herald(identify, _announce, _was_told, _tell_owner, directory.is_private)


def channel_of(tx: Transaction, session_id: str) -> str | None:
    thread = threads.of_session(tx, session_id)
    return thread.channel if thread else None


def _was_told(tx: Transaction, session_id: str) -> bool | None:
    return roots.was_opened(tx, session_id) if channel_of(tx, session_id) else True


def _announce(tx: Transaction, session_id: str, stored: StoredSchedule) -> None:
    owner = stored.owner if wording.is_person(stored.owner) else None
    if stored.channel:
        roots.reserve(tx, session_id, stored.channel, _heading(stored), owner)


def _tell_owner(tx: Transaction, stored: StoredSchedule, what: str) -> None:
    content = blocks.notice(f"{_heading(stored)} {what} The cron subcommand can list, resume or delete it.")
    place = stored.owner if wording.is_person(stored.owner) else stored.channel
    if place:
        parcels.put(tx, new_id("owner"), Post(channel=place, thread_ts=None, content=content))
    else:
        logger.warning(f"{summaries.label(stored)} {what}")


def _heading(stored: StoredSchedule) -> str:
    return f"{summaries.label(stored)}, “{definition_of(stored).title}”"
