"""The platforms as the rest of the service uses them: to look people up, to open threads and to tell someone.

Each call goes to the platform whose id it is given.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import structlog
from pydantic import ValidationError

from bot.chat import new_threads
from bot.chat.message import Message, notice
from bot.chat.outbox import Outbox
from bot.chat.platform import Address, Channel, ChatPlatform, PlatformRefusal, PlatformUnavailable
from bot.chat.present.companions import labelled
from bot.chat.present.wording import is_person
from core.config.people import GROUP, forge_prefix, is_console_id
from core.config.settings import Settings
from core.errors import Refused
from core.policy.actors import Actor, ActorKind
from core.policy.audience import Audience
from core.policy.identities import Identities
from core.policy.people import People
from core.schedules.schedules import definition_of, label
from storage.automation.schedules import StoredSchedule
from storage.chat import threads
from storage.database import Transaction
from storage.ids import new_id
from storage.work import sessions

logger = structlog.get_logger()


class Chat:
    def __init__(
        self, settings: Settings, *platforms: ChatPlatform, identities: Identities | None = None
    ) -> None:
        """Nobody is in a channel of a platform that isn't here, and what needs that platform is refused."""
        self.settings, self.platforms = settings, platforms
        self.identities = identities or Identities()

    @property
    def has_chat(self) -> bool:
        """Whether there is more than forges: direct messages, channels to post in, and a way to sign in."""
        return self.knows("")

    @property
    def team_chat(self) -> ChatPlatform:
        return self.platform_of("")

    def knows(self, some_id: str) -> bool:
        """Whether the platform of this person or channel is connected."""
        return any(each.me.owns(some_id) for each in self.platforms)

    def platform_of(self, some_id: str) -> ChatPlatform:
        for each in self.platforms:
            if each.me.owns(some_id):
                return each
        raise Refused(f"This service isn't connected to {forge_prefix(some_id).rstrip(':') or 'Slack'}.")

    def platform_at(self, link: str) -> str:
        """The name of the platform that a thread's link leads to."""
        return next(
            (each.me.platform for each in self.platforms if each.directory.thread_at(link)), "the chat"
        )

    def outbox_of(self, some_id: str) -> Outbox:
        platform = self.platform_of(some_id)
        return Outbox(platform.me, platform.transport, self.identities)

    async def person(self, person_id: str, *, fresh: bool = False, is_absent: bool = False) -> Actor:
        """As they are now. Refused if they are gone. They are absent from their schedule, or a long run."""
        if not is_console_id(person_id):
            actor = await self.platform_of(person_id).directory.person(person_id, fresh=fresh)
            return self.identities.completed(actor, is_absent=is_absent)
        if not (known := self.identities.roster.actor(person_id, is_absent=is_absent)):
            raise Refused("The config no longer names them, or they haven't signed in for too long.")
        if (in_chat := self.id_in_chat(person_id)) == person_id:
            return self.identities.current(known)
        # The chat knows best whether they are a guest, or gone.
        return (await self.person(in_chat, fresh=fresh, is_absent=is_absent)).model_copy(
            update={"id": person_id}
        )

    def id_in_chat(self, person_id: str) -> str:
        """For someone whom [people] gives an id in the team's chat. Anyone else keeps their own."""
        ids = self.identities.roster.ids_of(person_id)
        return next((each for each in ids if self.knows(each) and not forge_prefix(each)), person_id)

    async def name(self, some_id: str) -> str | None:
        """Of a person, or of an entry in a list. None where the id is the best there is."""
        if not self.knows(some_id):
            return None if forge_prefix(some_id) else self.identities.roster.name_of(some_id)
        if not is_person(some_id) or self.is_group(some_id):
            return None
        return await self.platform_of(some_id).directory.name(some_id)

    async def channels_of(self, person_id: str, *, fresh: bool = False) -> Sequence[str]:
        """Those that both they and the bot are in."""
        if not self.knows(person_id):
            return ()
        directory = self.platform_of(person_id).directory
        return [each.id for each in await directory.channels_of(person_id, fresh=fresh)]

    async def is_private(self, channel_id: str) -> bool:
        """True when in doubt."""
        if not self.knows(channel_id):
            return True
        return (await self.platform_of(channel_id).directory.channel(channel_id)).is_private

    async def may_read(self, channel_id: str, actor: Actor) -> bool:
        if not self.knows(channel_id):
            return False
        platform = self.platform_of(channel_id)
        # To be able to write to a repository is not to be a member of the team's chat.
        if forge_prefix(actor.id) and not platform.me.owns(actor.id):
            return False
        # Nor is to be in [people].
        person = self.id_in_chat(actor.id) if is_console_id(actor.id) else actor.id
        is_member = actor.standing is ActorKind.MEMBER and (actor.admin or not is_console_id(person))
        if is_member and not await self.is_private(channel_id):
            return True
        return platform.me.owns(person) and await platform.directory.is_member(channel_id, person)

    async def audience(self, channel_id: str) -> Audience | None:
        """Who can read it. None for a direct message. If that can't be learnt, it says why."""
        if self.is_direct(channel_id):
            return None
        try:
            found, cause = await self.platform_of(channel_id).directory.audience(channel_id), "I can't see it"
        except (Refused, PlatformRefusal, PlatformUnavailable) as error:
            found, cause = None, str(error)
        return found or Audience(
            channel_id, repository_of=self.projects_of(channel_id), unknown_because=cause
        )

    def projects_of(self, channel_id: str) -> frozenset[str] | None:
        """For a repository, the projects whose code it holds. None for a chat's channel."""
        if not forge_prefix(channel_id):
            return None
        found = self.knows(channel_id) and self.platform_of(channel_id).directory.projects_of(channel_id)
        return found or frozenset()

    def is_direct(self, channel_id: str) -> bool:
        return self.knows(channel_id) and self.platform_of(channel_id).directory.is_direct(channel_id)

    def is_group(self, listed_id: str) -> bool:
        if listed_id.startswith(GROUP):
            return True
        return self.knows(listed_id) and self.platform_of(listed_id).directory.is_group(listed_id)

    def direct_address(self, actor_id: str) -> Address | None:
        """Where a word for this one person goes. Someone on a forge is reached in the chat, by [people]."""
        for each in People.of(self.settings).ids_of(actor_id) if is_person(actor_id) else ():
            if is_person(each) and self.knows(each) and self.platform_of(each).me.can.direct_messages:
                return None if self.is_group(each) else Address(each)
        return None

    def can_move(self, channel_id: str, actor_id: str) -> bool:
        """To a direct message. What waits to be posted was rendered for its own platform."""
        is_same = forge_prefix(channel_id) == forge_prefix(actor_id)
        return is_same and self.direct_address(actor_id) == Address(actor_id)

    def address_for(self, owner: str, channel: str | None) -> Address | None:
        """Where word of a schedule goes: to its owner, or else to its channel."""
        in_channel = Address(channel) if channel and self.has_chat and not forge_prefix(channel) else None
        return self.direct_address(owner) or in_channel

    def tell(self, tx: Transaction, key: str, actor_id: str, message: Message) -> None:
        """In a direct message, if they can get one."""
        if where := self.direct_address(actor_id):
            self.outbox_of(where.channel).post(tx, key, where, message)

    async def channel(self, named: str, project: str) -> Channel:
        """By id or #name. Refused unless the bot can post this project's work there."""
        joined = await self.joined_channel(self.team_chat.directory.normalise(named))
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
        return joined

    def open_thread(
        self, tx: Transaction, session_id: str, channel_id: str, heading: str, owner: str | None = None
    ) -> None:
        """Gives a new session a thread, in which people can follow, approve and reply."""
        new_threads.reserve(tx, session_id, channel_id, heading, owner, is_direct=self.is_direct(channel_id))
        new_threads.announce(tx, self.outbox_of(channel_id), session_id)

    def post(self, tx: Transaction, session_id: str, key: str, message: Message) -> None:
        session = sessions.get(tx, session_id)
        thread = threads.get(tx, session.root_id)
        message = labelled(message, session) if session.is_companion else message
        self.outbox_of(thread.channel).post(tx, key, Address(thread.channel, thread.ts), message)

    def tell_admins(self, tx: Transaction, key: str, text: str) -> None:
        """In a direct message to each whom the config names in person, once for each `key`."""
        for admin in self.settings.admins:
            self.tell(tx, f"admins/{key}/{admin}", admin, notice(text))

    async def joined_channel(self, named: str) -> Channel | None:
        for fresh in (False, True):
            for each in await self.team_chat.directory.channels_of(self.team_chat.me.id, fresh=fresh):
                if named in (each.id, f"#{each.name}"):
                    return each
        return None


class ScheduleChat:
    """The chat's side of schedules: who an owner is now, where a firing posts, and word to the owner."""

    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    async def identify(self, person_id: str, channel: str | None) -> Actor:
        actor = await self._chat.person(person_id, fresh=True, is_absent=True)
        if channel and not self._chat.is_direct(channel) and not await self._chat.may_read(channel, actor):
            raise Refused("Its owner or I can no longer see its channel.")
        return actor

    async def is_private(self, channel: str) -> bool:
        return await self._chat.is_private(channel)

    async def destination(self, named: str, project: str, actor: Actor) -> str:
        chat = self._chat
        if not chat.has_chat:
            raise Refused("This service isn't connected to Slack, so a schedule can have no channel.")
        with suppress(Refused):
            channel = (await chat.channel(named, project)).id
            if (
                actor.standing is ActorKind.CLIENT
                or channel in await chat.channels_of(chat.id_in_chat(actor.id), fresh=True)
                or (actor.admin and await chat.may_read(channel, actor))
            ):
                return channel
        # One answer for every cause, so that nobody can probe for private channels' names.
        raise Refused("Name a channel that both you and I are in, and that no other project lists.")

    def announce(self, tx: Transaction, session_id: str, stored: StoredSchedule) -> None:
        if stored.channel and self._chat.knows(stored.channel):
            owner, is_direct = _person(stored), self._chat.is_direct(stored.channel)
            new_threads.reserve(tx, session_id, stored.channel, _heading(stored), owner, is_direct=is_direct)

    def was_told(self, tx: Transaction, session_id: str) -> bool | None:
        thread = threads.of_session(tx, session_id)
        return new_threads.was_opened(tx, session_id) if thread and self._chat.knows(thread.channel) else True

    def tell_owner(self, tx: Transaction, stored: StoredSchedule, what: str) -> None:
        if not (where := self._chat.address_for(stored.owner, stored.channel)):
            logger.warning(f"{label(stored)} {what}")
            return
        text = f"{_heading(stored)} {what}"
        outbox = self._chat.outbox_of(where.channel)
        queued = outbox.posts(new_id("owner"), where, notice(text))
        of_project = {"project": stored.project}
        outbox.put(
            tx, [replace(each, outgoing=each.outgoing.model_copy(update=of_project)) for each in queued]
        )


def _person(stored: StoredSchedule) -> str | None:
    return stored.owner if is_person(stored.owner) else None


def _heading(stored: StoredSchedule) -> str:
    try:
        return f"{label(stored)}, “{definition_of(stored).title}”"
    except ValidationError:
        # Its owner must still hear that it was paused for that.
        return label(stored)
