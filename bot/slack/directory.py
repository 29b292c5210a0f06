"""Who people are and what channels are, according to Slack."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

import structlog
from cachetools import TTLCache
from pydantic import BaseModel

from bot.slack.api import SlackApi, SlackRefusal, SlackUnavailable
from bot.slack.installation import Installation
from core.config.settings import Settings
from core.errors import Refused
from core.policy.actors import Actor, ActorKind
from core.policy.identities import Identities

T = TypeVar("T")
REMEMBERED_SECONDS = 60
MOST_REMEMBERED = 10_000
MOST_MEMBER_PAGES = 25
MOST_CHANNEL_PAGES = 25

logger = structlog.get_logger()


class _Profile(BaseModel):
    display_name: str | None = None
    real_name: str | None = None


class _GridMembership(BaseModel):
    enterprise_id: str | None = None


class _User(BaseModel):
    id: str
    name: str | None = None
    real_name: str | None = None
    team_id: str | None = None
    tz: str | None = None
    profile: _Profile = _Profile()
    enterprise_user: _GridMembership | None = None
    deleted: bool = False
    is_bot: bool = False
    is_restricted: bool = False
    is_ultra_restricted: bool = False
    is_stranger: bool = False

    @property
    def shown_name(self) -> str:
        return self.profile.display_name or self.profile.real_name or self.real_name or self.name or self.id


class ChannelInfo(BaseModel):
    id: str = ""
    name: str = ""
    is_private: bool = True


def listed_ids(settings: Settings) -> set[str]:
    listed = set(settings.slack.admins)
    for project in settings.projects.values():
        listed.update(
            project.users or (), project.approvers or (), *(rule.approvers for rule in project.rules)
        )
    return listed


class Directory:
    def __init__(self, api: SlackApi, me: Installation, settings: Settings, identities: Identities) -> None:
        self._api, self._me, self._admins = api, me, settings.slack.admins
        self._groups = {slack_id for slack_id in listed_ids(settings) if slack_id.startswith("S")}
        self._roster = identities
        self._lookups: TTLCache[tuple[str, str], asyncio.Task[Any]] = TTLCache(
            MOST_REMEMBERED, REMEMBERED_SECONDS
        )

    async def actor(self, user_id: str, *, fresh: bool = False) -> Actor:
        """A decision asks for `fresh`, so that a right which was just taken away no longer counts."""
        try:
            user = await self._remembered(self._fetch_user, user_id, fresh)
        except SlackRefusal as error:
            raise Refused(f"I couldn't check who you are. {error}.") from None
        if user.deleted or user.is_bot:
            raise Refused("Only people with an active account can use me.")
        if fresh or self._roster.members is None:
            await self.refresh_groups()
        groups = self._roster.groups_of(user_id)
        return Actor(
            id=user_id,
            name=user.shown_name,
            standing=self._standing(user),
            groups=groups,
            timezone=user.tz or "UTC",
            admin=not {user_id, *groups}.isdisjoint(self._admins),
        )

    async def refresh_groups(self) -> None:
        """One call for all groups, shared by everyone who is waiting for it."""
        self._roster.members = (
            await self._remembered(self._fetch_groups, "", fresh=True) if self._groups else {}
        )

    async def keep_groups_fresh(self) -> None:
        with suppress(SlackUnavailable):
            await self.refresh_groups()

    async def name(self, user_id: str) -> str:
        try:
            return (await self._remembered(self._fetch_user, user_id)).shown_name
        except SlackRefusal:
            return user_id

    async def channel_name(self, channel: str) -> str:
        return (await self._remembered(self._fetch_channel, channel)).name

    async def is_private(self, channel: str) -> bool:
        return channel.startswith("D") or (await self._remembered(self._fetch_channel, channel)).is_private

    async def may_look_into(self, channel: str, actor: Actor) -> bool:
        is_public = not (await self._remembered(self._fetch_channel, channel)).is_private
        if is_public and actor.standing is ActorKind.MEMBER:
            return True
        return actor.id in await self._remembered(self._fetch_members, channel, fresh=True)

    async def channels_of(self, user_id: str, *, fresh: bool = False) -> list[str]:
        return [each.id for each in await self._remembered(self._fetch_joined, user_id, fresh)]

    async def private_channels(self) -> list[str]:
        """Those that the bot is in."""
        joined = await self._remembered(self._fetch_joined, self._me.user_id, fresh=True)
        return [each.id for each in joined if each.is_private]

    async def joined_channel(self, named: str) -> ChannelInfo | None:
        """One that the bot is in, by id or #name."""
        for fresh in (False, True):
            for each in await self._remembered(self._fetch_joined, self._me.user_id, fresh):
                if named in (each.id, f"#{each.name}"):
                    return each
        return None

    def _standing(self, user: _User) -> ActorKind:
        organisation = user.enterprise_user and user.enterprise_user.enterprise_id
        is_ours = user.team_id == self._me.team_id or (
            organisation and organisation == self._me.enterprise_id
        )
        if user.is_stranger or not is_ours:
            return ActorKind.OUTSIDER
        return ActorKind.GUEST if user.is_restricted or user.is_ultra_restricted else ActorKind.MEMBER

    async def _remembered(
        self, fetch: Callable[[str], Awaitable[T]], slack_id: str, fresh: bool = False
    ) -> T:
        """The lookup itself is kept, so fifty threads that start together make one call."""
        key = (fetch.__name__, slack_id)
        lookup = self._lookups.get(key)
        if lookup is None or (lookup.done() and (fresh or lookup.cancelled() or lookup.exception())):
            lookup = self._lookups[key] = asyncio.ensure_future(fetch(slack_id))
        found: T = await lookup
        return found

    async def _fetch_user(self, user_id: str) -> _User:
        return _User.model_validate((await self._api.read("users.info", user=user_id))["user"])

    async def _fetch_groups(self, _: str) -> dict[str, set[str]]:
        try:
            listing = await self._api.read("usergroups.list", include_users=True)
        except SlackRefusal as error:
            logger.warning("User groups can't be read, so they count as empty", cause=str(error))
            return {}
        return {
            each["id"]: set(each.get("users", ()))
            for each in listing["usergroups"]
            if each["id"] in self._groups
        }

    async def _fetch_channel(self, channel: str) -> ChannelInfo:
        try:
            return ChannelInfo.model_validate(
                (await self._api.read("conversations.info", channel=channel))["channel"]
            )
        except SlackRefusal:
            return ChannelInfo()

    async def _fetch_joined(self, user_id: str) -> list[ChannelInfo]:
        listing = self._api.pages(
            "users.conversations",
            "channels",
            MOST_CHANNEL_PAGES,
            user=user_id,
            types="public_channel,private_channel",
        )
        try:
            return [ChannelInfo.model_validate(each) async for each in listing]
        except SlackRefusal:
            return []

    async def _fetch_members(self, channel: str) -> set[str]:
        members = self._api.pages("conversations.members", "members", MOST_MEMBER_PAGES, channel=channel)
        try:
            return {member async for member in members}
        except SlackRefusal:
            return set()
