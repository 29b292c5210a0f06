"""Gathers what the agent should know with a message: the thread around it, names and files."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from bot.slack.api import SlackApi, SlackRefusal
from bot.slack.directory import Directory
from bot.slack.inbound.deliveries import Message, SharedFile
from bot.slack.inbound.downloads import Downloads
from bot.slack.inbound.intake import Intake
from bot.slack.inbound.payloads import WRITTEN_BY_A_PERSON, Payload, read_files
from bot.slack.inbound.talk import Talk
from bot.slack.inbound.voice import Voice
from bot.slack.installation import Installation
from bot.slack.text.inbound import Quote, mentioned_users, read_quoted, read_text
from bot.slack.text.safety import clip
from core.errors import Refused
from core.policy.actors import Actor
from core.sessions.events import MessageReceived, Quotation

UNSPOKEN_REQUEST = "Take a look at this, and help where you can."
MOST_CONTEXT_CHARACTERS = 40_000
MOST_PAGES = 50
MOST_NAMES = 20
# What each quotation costs beyond its text: its frame and its author.
QUOTATION_OVERHEAD = 50
_WORTH_READING = {*WRITTEN_BY_A_PERSON, "bot_message", "me_message"}


@dataclass
class _Gathered:
    quotations: list[Quotation] = field(default_factory=list)
    files: list[SharedFile] = field(default_factory=list)
    caveats: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Briefing:
    api: SlackApi
    me: Installation
    directory: Directory
    intake: Intake
    voice: Voice

    async def compose(
        self, message: Message, text: str, actor: Actor, talk: Talk, *, context_tokens: int, inputs: Path
    ) -> MessageReceived:
        gathered = _Gathered()
        # A token is about four characters, so this is a quarter of the model's window.
        room = min(context_tokens, MOST_CONTEXT_CHARACTERS)
        if message.addressed and message.thread_ts:
            await self._add_thread(gathered, message, talk, room)
        longest = room // max(len(message.quotes), 1)
        gathered.quotations += [await self._quotation(quote, longest) for quote in message.quotes]
        if any(len(quote.text) > longest for quote in message.quotes):
            gathered.caveats.append(f"I read only the first {longest:,} characters of what was forwarded.")
        heard = await self.voice.hear(gathered.files, message.files, message.user)
        if heard.missed_request and not text:
            raise Refused(" ".join([*heard.caveats, "Mention me again, with your request in writing."]))
        text = "\n".join(filter(None, [text, *heard.spoken])) or UNSPOKEN_REQUEST
        attachments, failures = await Downloads(self.api).fetch_all(heard.other_files, inputs)
        return MessageReceived(
            actor=actor,
            text=await self.with_names(text, [*message.others, self.me.user_id]),
            quotations=(*gathered.quotations, *heard.quotations),
            attachments=tuple(attachments),
            caveats=(*gathered.caveats, *heard.caveats, *failures),
            origin=message.ts,
        )

    async def with_names(self, text: str, users: Iterable[str]) -> str:
        for user in [user for user in users if f"<@{user}>" in text][:MOST_NAMES]:
            name = self.me.name if user == self.me.user_id else await self.directory.name(user)
            text = text.replace(f"<@{user}>", f"@{name}")
        return text

    async def _add_thread(self, gathered: _Gathered, message: Message, talk: Talk, room: int) -> None:
        try:
            untold = await self._untold(message, talk)
        except SlackRefusal as error:
            gathered.caveats.append(f"I couldn't read the earlier messages of this thread. {error}.")
            return
        kept = _within(untold, room)
        longest = room // 2
        if len(kept) < len(untold) or any(_size(each) > longest for each in kept):
            gathered.caveats.append(
                f"This thread is too long to read whole. I read parts of it: {len(kept)} of {len(untold)} "
                f"messages (the first and the latest), each up to {longest:,} characters."
            )
        for earlier in kept:
            gathered.quotations += await self._quote_message(earlier, longest)
            gathered.files += read_files(earlier)

    async def _untold(self, message: Message, talk: Talk) -> list[Payload]:
        span = (
            {"oldest": talk.told_ts, "latest": message.ts} if talk.told_ts != "0" else {"latest": message.ts}
        )
        replies = self.api.pages(
            "conversations.replies",
            "messages",
            MOST_PAGES,
            urgent=True,
            channel=message.channel,
            ts=message.root_ts,
            **span,
        )
        # Slack repeats the root on every page, whatever span was asked for.
        by_ts = {each["ts"]: self.intake.cleaned(each) async for each in replies}
        return [
            each
            for ts, each in sorted(by_ts.items())
            if talk.told_ts < ts < message.ts
            and ts not in talk.taken
            and each.get("subtype") in _WORTH_READING
            and each.get("bot_id") != self.me.bot_id
        ]

    async def _quote_message(self, earlier: Payload, longest: int) -> list[Quotation]:
        if earlier.get("bot_id"):
            author = (
                f"{earlier.get('username') or earlier.get('bot_profile', {}).get('name') or 'an app'} (app)"
            )
        else:
            author = await self.directory.name(earlier.get("user", ""))
        parts = [await self.with_names(read_text(earlier), mentioned_users(earlier))]
        parts += [f"[{quote.source}] {quote.text}" for quote in read_quoted(earlier)]
        parts += [f"[attached {file.name or file.id}]" for file in read_files(earlier)]
        text = clip("\n".join(filter(None, parts)), longest)
        return [Quotation(source=f"{author}, earlier in this thread", text=text)] if text else []

    async def _quotation(self, quote: Quote, longest: int) -> Quotation:
        author = quote.source.removeprefix("<@").removesuffix(">")
        return Quotation(source=await self.with_names(quote.source, [author]), text=clip(quote.text, longest))


def _size(message: Payload) -> int:
    return (
        len(read_text(message)) + sum(len(quote.text) for quote in read_quoted(message)) + QUOTATION_OVERHEAD
    )


def _within(messages: list[Payload], room: int) -> list[Payload]:
    """The first message says what the thread is about; after that, the latest matter most."""
    longest = room // 2
    latest: deque[Payload] = deque()
    room -= sum(min(_size(first), longest) for first in messages[:1])
    for message in reversed(messages[1:]):
        if (room := room - min(_size(message), longest)) < 0:
            break
        latest.appendleft(message)
    return [*messages[:1], *latest]
