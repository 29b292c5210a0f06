"""Slack's people and channels, for the other front ends."""

from collections.abc import Collection
from dataclasses import dataclass

from bot.chat import Channel
from bot.slack.directory import Directory
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Post
from bot.slack.tellers import roots
from bot.slack.views import blocks
from core.config.settings import Settings
from core.errors import Refused
from core.policy.actors import Actor
from storage.database import Transaction
from storage.work import sessions


@dataclass(frozen=True)
class SlackChat:
    directory: Directory
    settings: Settings

    async def person(self, user_id: str, *, fresh: bool = False) -> Actor:
        return await self.directory.actor(user_id, fresh=fresh)

    async def channels_of(self, user_id: str, *, fresh: bool = False) -> Collection[str]:
        return await self.directory.channels_of(user_id, fresh=fresh)

    async def channel(self, named: str, project: str) -> Channel:
        joined = await self.directory.joined_channel(named)
        owners = [
            name
            for name, each in self.settings.projects.items()
            if joined and {joined.id, f"#{joined.name}"} & set(each.channels)
        ]
        # One answer for both, so that nobody can probe for private channels' names.
        if not joined or owners not in ([], [project]):
            raise Refused(
                "I can't post this project's work in that channel. "
                "Invite me to it, and see that no other project lists it."
            )
        return Channel(joined.id, joined.is_private)

    def mirror(self, tx: Transaction, session_id: str, channel: Channel, heading: str) -> None:
        sessions.update(tx, session_id, private=channel.private)
        roots.announce(tx, roots.reserve(tx, session_id, channel.id, heading, owner=None))

    def tell_admins(self, tx: Transaction, key: str, text: str) -> None:
        for admin in self.settings.slack.admins:
            if not admin.startswith("S"):
                post = Post(channel=admin, thread_ts=None, content=blocks.notice(text))
                parcels.put(tx, f"admins/{key}/{admin}", post)
