"""Passes on what a restore has left to say to people, since it ran without the chat."""

from functools import partial

import structlog

from bot.chat.chat import Chat
from bot.chat.message import notice
from bot.chat.outbox import Queued
from bot.chat.platform import Address
from bot.chat.present.wording import is_person
from storage.database import Database, Transaction
from storage.upkeep import restores
from storage.upkeep.restores import CopyRole

logger = structlog.get_logger()


async def tell_of_restore(database: Database, chat: Chat) -> None:
    """A rehearsal keeps them, since it may yet take over."""
    copy, waiting = await database.read(lambda tx: (restores.copy(tx), restores.notices(tx)))
    for each in waiting if copy and copy.role == CopyRole.SERVICE else ():
        recipient = each.owner if is_person(each.owner) else each.channel
        if chat.is_connected and recipient:
            posts = chat.outbox.posts(each.id, Address(recipient), notice(each.text))
        else:
            posts = []
            logger.warning(f"For {each.owner}: {each.text}")
        await database.write(partial(_hand_over, chat, each, posts))


def _hand_over(chat: Chat, waiting: restores.RestoreNotice, posts: list[Queued], tx: Transaction) -> None:
    if restores.remove_notice(tx, waiting) and posts:
        chat.outbox.put(tx, posts)
