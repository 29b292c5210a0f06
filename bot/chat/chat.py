"""The chat as the rest of the service uses it: to look people up, to open threads and to tell someone."""

from collections.abc import Sequence
from dataclasses import replace

import structlog
from pydantic import ValidationError

from bot.chat import new_threads
from bot.chat.message import Message, notice
from bot.chat.outbox import Outbox
from bot.chat.platform import Address, Channel, ChatPlatform
from bot.chat.present.wording import is_person
from core.config.settings import Settings
from core.errors import Refused
from core.policy.actors import Actor, ActorKind
from core.schedules import summaries
from core.schedules.schedules import definition_of
from storage.automation.schedules import StoredSchedule
from storage.chat import threads
from storage.database import Transaction
from storage.ids import new_id

logger = structlog.get_logger()


class Chat:
    def __init__(self, settings: Settings, platform: ChatPlatform | None) -> None:
        """With no platform, nobody is in any channel, and what needs one is refused."""
        self._settings, self._platform = settings, platform

    @property
    def is_connected(self) -> bool:
        return self._platform is not None

    @property
    def platform(self) -> ChatPlatform:
        if not self._platform:
            raise Refused("This service isn't connected to Slack.")
        return self._platform

    @property
    def outbox(self) -> Outbox:
        return Outbox(self.platform.me, self.platform.transport)

    async def person(self, person_id: str, *, fresh: bool = False) -> Actor:
        """As they are now. Refused if they are gone."""
        return await self.platform.directory.person(person_id, fresh=fresh)

    async def channels_of(self, person_id: str, *, fresh: bool = False) -> Sequence[str]:
        """Those that both they and the bot are in."""
        if not self._platform:
            return ()
        return [each.id for each in await self._platform.directory.channels_of(person_id, fresh=fresh)]

    async def is_private(self, channel_id: str) -> bool:
        """True when in doubt."""
        return not self._platform or (await self._platform.directory.channel(channel_id)).is_private

    async def may_read(self, channel_id: str, actor: Actor) -> bool:
        if actor.standing is ActorKind.MEMBER and not await self.is_private(channel_id):
            return True
        return self.is_connected and await self.platform.directory.is_member(channel_id, actor.id)

    def is_direct(self, channel_id: str) -> bool:
        return self.is_connected and self.platform.directory.is_direct(channel_id)

    def is_group(self, listed_id: str) -> bool:
        return self.is_connected and self.platform.directory.is_group(listed_id)

    async def channel(self, named: str, project: str) -> Channel:
        """By id or #name. Refused unless the bot can post this project's work there."""
        joined = await self._joined_channel(self.platform.directory.normalise(named))
        owners = [
            name
            for name, each in self._settings.projects.items()
            if joined and {joined.id, f"#{joined.name}"} & set(each.channels)
        ]
        # One answer for both, so that nobody can probe for private channels' names.
        if not joined or owners not in ([], [project]):
            raise Refused(
                "I can't post this project's work in that channel. "
                "Invite me to it, and see that no other project lists it."
            )
        return joined

    def open_thread(
        self, tx: Transaction, session_id: str, channel_id: str, heading: str, owner: str | None = None
    ) -> None:
        """Gives a new session a thread, in which people can follow, approve and reply."""
        new_threads.reserve(tx, session_id, channel_id, heading, owner, is_direct=self.is_direct(channel_id))
        new_threads.announce(tx, self.outbox, session_id)

    def post(self, tx: Transaction, session_id: str, key: str, message: Message) -> None:
        thread = threads.get(tx, session_id)
        self.outbox.post(tx, key, Address(thread.channel, thread.ts), message)

    def tell_admins(self, tx: Transaction, key: str, text: str) -> None:
        """In a direct message to each whom the config names in person, once for each `key`."""
        for admin in self._settings.admins:
            if not self.is_group(admin):
                self.outbox.post(tx, f"admins/{key}/{admin}", Address(admin), notice(text))

    async def _joined_channel(self, named: str) -> Channel | None:
        for fresh in (False, True):
            for each in await self.platform.directory.channels_of(self.platform.me.id, fresh=fresh):
                if named in (each.id, f"#{each.name}"):
                    return each
        return None


class ScheduleChat:
    """The chat's side of schedules: who an owner is now, where a firing posts, and word to the owner."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    async def identify(self, person_id: str, channel: str | None) -> Actor:
        actor = await self._chat.person(person_id, fresh=True)
        if channel and not self._chat.is_direct(channel) and not await self._chat.may_read(channel, actor):
            raise Refused("Its owner or I can no longer see its channel.")
        return actor

    async def is_private(self, channel: str) -> bool:
        return await self._chat.is_private(channel)

    def announce(self, tx: Transaction, session_id: str, stored: StoredSchedule) -> None:
        if stored.channel and self._chat.is_connected:
            owner, is_direct = _person(stored), self._chat.is_direct(stored.channel)
            new_threads.reserve(tx, session_id, stored.channel, _heading(stored), owner, is_direct=is_direct)

    def was_told(self, tx: Transaction, session_id: str) -> bool | None:
        has_thread = self._chat.is_connected and threads.of_session(tx, session_id)
        return new_threads.was_opened(tx, session_id) if has_thread else True

    def tell_owner(self, tx: Transaction, stored: StoredSchedule, what: str) -> None:
        if not (self._chat.is_connected and (recipient := _person(stored) or stored.channel)):
            logger.warning(f"{summaries.label(stored)} {what}")
            return
        text = f"{_heading(stored)} {what} The cron subcommand can list, resume or delete it."
        queued = self._chat.outbox.posts(new_id("owner"), Address(recipient), notice(text))
        of_project = {"project": stored.project}
        self._chat.outbox.put(
            tx, [replace(each, outgoing=each.outgoing.model_copy(update=of_project)) for each in queued]
        )


def _person(stored: StoredSchedule) -> str | None:
    return stored.owner if is_person(stored.owner) else None


def _heading(stored: StoredSchedule) -> str:
    try:
        return f"{summaries.label(stored)}, “{definition_of(stored).title}”"
    except ValidationError:
        # Its owner must still hear that it was paused for that.
        return summaries.label(stored)
