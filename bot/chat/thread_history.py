"""Gathers what the agent should know with a message: the thread around it, names and files."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bot.chat.addressing import ReplyRouting
from bot.chat.attachments import UNSPOKEN_REQUEST, Attachments, Link
from bot.chat.incoming import IncomingFile, IncomingMessage, MessageChanged, Quote
from bot.chat.platform import Address, ChatPlatform, PastMessage, PlatformRefusal
from bot.chat.text import clip
from core.errors import Refused
from core.policy.actors import Actor
from core.sessions.events import EARLIER_IN_THREAD, MessageReceived, Quotation

MOST_CONTEXT_CHARACTERS = 40_000
MOST_NAMES = 20
# What each quotation costs beyond its text: its frame and its author.
QUOTATION_OVERHEAD = 50


def origin_of(message: IncomingMessage | MessageChanged) -> str:
    return f"{message.channel}/{message.ts}"


def link_to(message: IncomingMessage) -> Link:
    return {"origin": origin_of(message), "author": message.user}


@dataclass
class _Gathered:
    quotations: list[Quotation] = field(default_factory=list)
    files: list[IncomingFile] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)
    links: dict[str, Link] = field(default_factory=dict)
    """By file."""


@dataclass(frozen=True)
class ThreadHistory:
    platform: ChatPlatform
    attachments: Attachments

    async def compose(
        self,
        message: IncomingMessage,
        text: str,
        actor: Actor,
        routing: ReplyRouting,
        *,
        context_tokens: int,
        inputs: Path,
    ) -> MessageReceived:
        gathered = _Gathered()
        # A token is about four characters, so this is a quarter of the model's window.
        room = min(context_tokens, MOST_CONTEXT_CHARACTERS)
        if message.addressed and message.thread_ts:
            await self._add_thread(gathered, message, routing, room)
        longest = room // max(len(message.quotes), 1)
        gathered.quotations += [await self._quotation(message, quote, longest) for quote in message.quotes]
        if any(len(quote.text) > longest for quote in message.quotes):
            gathered.caveats.append(f"I read only the first {longest:,} characters of what was forwarded.")
        links = gathered.links | {file.id: link_to(message) for file in message.files}
        heard = await self.attachments.hear(gathered.files, message.files, message.user, links)
        if heard.missed_request and not text:
            raise Refused(" ".join([*heard.caveats, "Mention me again, with your request in writing."]))
        text = "\n".join(filter(None, [text, *heard.spoken])) or UNSPOKEN_REQUEST
        attachments, failures = await self.attachments.download(heard.other_files, inputs, links)
        return MessageReceived(
            actor=actor,
            text=await self.with_names(text, message.others),
            quotations=(*gathered.quotations, *heard.quotations),
            attachments=tuple(attachments),
            caveats=(*gathered.caveats, *heard.caveats, *failures),
            origin=message.ts,
            source=origin_of(message),
        )

    async def with_names(self, text: str, people: Iterable[str]) -> str:
        me = self.platform.me
        for person in [each for each in people if f"<@{each}>" in text][:MOST_NAMES]:
            name = me.name if person == me.id else await self.platform.directory.name(person)
            text = text.replace(f"<@{person}>", f"@{name}")
        return text.replace(f"<@{me.id}>", f"@{me.name}")

    async def _add_thread(
        self, gathered: _Gathered, message: IncomingMessage, routing: ReplyRouting, room: int
    ) -> None:
        where, told = Address(message.channel, message.root_ts), routing.told_ts
        try:
            earlier = await self.platform.reader.history(where, None if told == "0" else told, message.ts)
        except PlatformRefusal as error:
            gathered.caveats.append(f"I couldn't read the earlier messages of this thread. {error}.")
            return
        untold = [each for each in earlier if each.message.ts not in routing.taken]
        kept, longest = _within(untold, room), room // 2
        if len(kept) < len(untold) or any(_size(each) > longest for each in kept):
            gathered.caveats.append(
                f"This thread is too long to read whole. I read parts of it: {len(kept)} of {len(untold)} "
                f"messages (the first and the latest), each up to {longest:,} characters."
            )
        for each in kept:
            gathered.quotations += await self._quote_message(each, longest)
            gathered.files += each.message.files
            gathered.links |= {file.id: link_to(each.message) for file in each.message.files}

    async def as_quoted(self, message: IncomingMessage) -> str:
        parts = [await self.with_names(message.text, message.others)]
        parts += [f"[{quote.source}] {quote.text}" for quote in message.quotes]
        parts += [f"[attached {file.name or file.id}]" for file in message.files]
        return "\n".join(filter(None, parts))

    async def _quote_message(self, past: PastMessage, longest: int) -> list[Quotation]:
        message = past.message
        author = f"{past.app} (app)" if past.app else await self.platform.directory.name(message.user)
        text = clip(await self.as_quoted(message), longest)
        return [Quotation(source=author + EARLIER_IN_THREAD, text=text, **link_to(message))] if text else []

    async def _quotation(self, message: IncomingMessage, quote: Quote, longest: int) -> Quotation:
        source = await self.with_names(quote.source, [quote.source.removeprefix("<@").removesuffix(">")])
        return Quotation(source=source, text=clip(quote.text, longest), **link_to(message))


def _size(past: PastMessage) -> int:
    return len(past.message.text) + sum(len(quote.text) for quote in past.message.quotes) + QUOTATION_OVERHEAD


def _within(messages: list[PastMessage], room: int) -> list[PastMessage]:
    """The first message says what the thread is about; after that, the latest matter most."""
    longest = room // 2
    latest: deque[PastMessage] = deque()
    room -= sum(min(_size(first), longest) for first in messages[:1])
    for message in reversed(messages[1:]):
        if (room := room - min(_size(message), longest)) < 0:
            break
        latest.appendleft(message)
    return [*messages[:1], *latest]
