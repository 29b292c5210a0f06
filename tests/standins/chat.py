"""A chat platform in memory, and its adapter. It has no buttons, private replies, reactions or files.

Its ids are small words, some with the first letters that mean something else in Slack.
"""

import asyncio
import re
import time
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field, replace

from bot.chat import message as tree
from bot.chat.incoming import IncomingMessage
from bot.chat.outgoing import Post, Rendered
from bot.chat.platform import (
    Address,
    Capabilities,
    Channel,
    ChatReader,
    Directory,
    FileUnavailable,
    Identity,
    PastMessage,
    PlatformRefusal,
    PlatformUncertain,
    Transport,
)
from bot.chat.text import split_text
from core.config.values import PlatformSyntax
from core.errors import Refused
from core.policy.actors import Actor, ActorKind
from core.policy.audience import Audience
from storage.ids import new_id

LONGEST_MESSAGE = 1000
ORIGIN = "https://chat.example"
BOT, OTHER_BOT, GUEST = "smith", "watchdog", "gus"
PEOPLE = {"sam": "Sam", "uma": "Uma", "dora": "Dora", GUEST: "Gus"}
GROUPS = {"reviewers": {"uma"}}
CHANNELS = {
    "dock": Channel("dock", "shipping", is_private=False),
    "square": Channel("square", "random", is_private=False),
    "lobby": Channel("lobby", "visitors", is_private=False),
    "cellar": Channel("cellar", "plans"),
}
STAFF = {BOT, *PEOPLE} - {GUEST}
MEMBERS = {"dock": STAFF, "square": STAFF, "lobby": {*STAFF, GUEST}, "cellar": {BOT, "sam"}}
DIRECT = "with-"
SYNTAX = PlatformSyntax(str.lower, str.lower, str.lower, str.lower, secrets=())


@dataclass(eq=False)
class ChatMessage:
    channel: str
    thread_ts: str | None
    ts: str
    user: str
    content: str
    pings: set[str] = field(default_factory=set)
    marker: str | None = None
    acknowledged: bool = False


class MemoryChat:
    """The far end. People mention each other as +id."""

    def __init__(self):
        self.messages, self.listener, self.replies_to_lose = [], None, []

    def add(self, channel, thread_ts, user, content, **more):
        at = max([time.time(), *(float(last.ts) + 1e-5 for last in self.messages[-1:])])
        self.messages.append(ChatMessage(channel, thread_ts, f"{at:.6f}", user, content, **more))
        return self.messages[-1]

    async def deliver(self, message):
        with suppress(OSError):
            await self.listener(message)
            message.acknowledged = True

    @asynccontextmanager
    async def connect(self, _config):
        yield lambda services: MemoryPlatform(self, services)


class MemoryReceiver:
    routes = ()

    def __init__(self, chat, store, on_connect):
        self._chat, self._store, self._on_connect = chat, store, on_connect

    @property
    def connected(self):
        return self._chat.listener is not None

    async def run(self):
        self._chat.listener = self._take
        self._on_connect()
        await asyncio.Event().wait()

    async def _take(self, message):
        if message.user in PEOPLE and (incoming := _read(message)).may_concern_us:
            await self._store(incoming.key, incoming)


class MemoryPlatform(Directory, ChatReader, Transport):
    me = Identity(BOT, "smith", "Memory", Capabilities(), "Acme")
    longest_request = edit_gap = 0.1

    def __init__(self, chat, services):
        self._chat, self._services = chat, services
        self.directory = self.reader = self.transport = self
        services.identities.members = GROUPS

    def receiver(self, store, on_connect):
        return MemoryReceiver(self._chat, store, on_connect)

    async def person(self, person_id, *, fresh=False):
        if person_id not in PEOPLE:
            raise Refused("Only people can use me.")
        groups = self._services.identities.groups_of(person_id)
        return Actor(
            id=person_id,
            name=PEOPLE[person_id],
            standing=ActorKind.GUEST if person_id == GUEST else ActorKind.MEMBER,
            groups=groups,
            admin=not {person_id, *groups}.isdisjoint(self._services.settings.admins),
        )

    async def name(self, person_id):
        return PEOPLE.get(person_id, person_id)

    async def channel(self, channel_id):
        return CHANNELS.get(channel_id) or Channel(channel_id)

    async def audience(self, channel_id, *, fresh=False):
        if not (found := CHANNELS.get(channel_id)):
            return None
        people = frozenset(MEMBERS[channel_id] - {BOT})
        return Audience(channel_id, found.name, not found.is_private, people - {GUEST}, people & {GUEST})

    async def channels_of(self, person_id, *, fresh=False):
        return [each for each in CHANNELS.values() if person_id in MEMBERS[each.id]]

    async def is_member(self, channel_id, person_id):
        return person_id in MEMBERS.get(channel_id, ()) or channel_id == DIRECT + person_id

    def is_direct(self, channel_id):
        return channel_id.startswith(DIRECT) or channel_id in PEOPLE

    def is_group(self, listed_id):
        return listed_id in GROUPS

    def normalise(self, channel):
        return channel.lower()

    def link(self, channel_id, ts):
        return f"{ORIGIN}/{channel_id}/{ts}"

    def thread_at(self, link):
        found = re.fullmatch(rf"{ORIGIN}/([\w-]+)/([\d.]+)", link)
        return Address(*found.groups()) if found else None

    async def history(self, where, after, before=None, *, urgent=True):
        return [
            PastMessage(
                _read(replace(each, content=self._services.secrets.redact(each.content))),
                app=None if each.user in PEOPLE else each.user,
                is_request=each.user in PEOPLE,
            )
            for each in self._chat.messages
            if each.channel == where.channel
            and where.thread_ts in (each.thread_ts, each.ts)
            and each.user != BOT
            and each.ts > (after or "")
            and (not before or each.ts < before)
        ]

    def download(self, file, folder):
        raise FileUnavailable("there are no files here")

    def render(self, message):
        assert not any(isinstance(part, tree.Buttons | tree.Checkboxes | tree.File) for part in message.parts)
        parts = [
            tree.Text(tree.Link(part.url, part.description)) if isinstance(part, tree.Picture) else part
            for part in message.parts
        ]
        pings = [span.id for span in tree.spans(list(map(_lines, parts))) if isinstance(span, tree.Mention)]
        pages = split_text(tree.plain_text(replace(message, parts=parts)), LONGEST_MESSAGE)
        return [
            Rendered(text=page, blocks=({"pings": [each for each in pings if f"@{each}" in page]},))
            for page in pages
        ]

    def pace(self, outgoing, *, is_edit, held_back):
        return 0

    def back_off(self, outgoing, seconds, *, is_edit):
        raise AssertionError("This platform never asks for a pause.")

    async def prepare(self, outgoing):
        return new_id("post")

    async def send(self, outgoing, marker):
        assert isinstance(outgoing, Post)
        channel = DIRECT + outgoing.channel if outgoing.channel in PEOPLE else outgoing.channel
        if not (channel in CHANNELS or self.is_direct(channel)):
            raise PlatformRefusal("There is no such channel", "no_channel")
        text, pings = _shown(outgoing)
        posted = self._chat.add(channel, outgoing.thread_ts, BOT, text, pings=pings, marker=marker)
        if lost := next((each for each in self._chat.replies_to_lose if each in text), None):
            self._chat.replies_to_lose.remove(lost)
            raise PlatformUncertain("The reply was lost", answered=False)
        return _landed(outgoing, posted)

    async def edit(self, post, ts):
        [posted] = [each for each in self._chat.messages if each.ts == ts]
        posted.content, posted.pings = _shown(post)

    async def find(self, outgoing, marker, sent_at):
        found = next((each for each in self._chat.messages if each.marker == marker), None)
        return found and _landed(outgoing, found)


def _landed(post, message):
    return f"{message.channel}/{message.ts}" if post.opens and post.channel in PEOPLE else message.ts


def _read(message):
    mention = re.compile(rf"\+({'|'.join([BOT, *PEOPLE])})\b")
    mentioned = set(mention.findall(message.content))
    return IncomingMessage(
        user=message.user,
        channel=message.channel,
        ts=message.ts,
        thread_ts=message.thread_ts,
        text=mention.sub(r"<@\1>", message.content),
        addressed=BOT in mentioned or message.channel.startswith(DIRECT),
        others=tuple(sorted(mentioned - {BOT})),
    )


def _lines(part):
    match part:
        case tree.Text(line=lines) | tree.Rows(rows=lines) | tree.SmallPrint(notes=lines):
            return lines
    return ""


def _shown(post):
    return post.content.text, set(post.content.blocks[0]["pings"])
