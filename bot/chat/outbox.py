"""Turns messages into outbox rows, with a fallback for each thing that a platform lacks."""

import asyncio
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from bot.chat.incoming import (
    AudienceChanged,
    HomeOpened,
    Incoming,
    IncomingMessage,
    Shortcut,
    SlashCommand,
    SubmittedForm,
)
from bot.chat.masking import masked
from bot.chat.message import (
    TYPEABLE,
    Buttons,
    ChannelName,
    Checkboxes,
    Code,
    CodeBlock,
    File,
    Line,
    Markdown,
    Message,
    Part,
    SmallPrint,
    for_chat,
    plain_part,
    say,
)
from bot.chat.outgoing import Ephemeral, NativeStatus, Outgoing, Post, Reaction, Rendered, Upload, Urgency
from bot.chat.platform import Address, Identity, Transport
from bot.chat.shortening import IN_THE_CONSOLE, LONGEST_PART, MOST_POSTS, Shortened, fit
from bot.chat.text import LONGEST_INLINE_CODE, split_text
from core.config.people import is_console_id
from core.policy.identities import Identities
from core.screen.masking import mask
from core.sessions import log
from core.sessions.events import Noticed
from storage.chat import inbox, outbox, threads
from storage.chat.lanes import place_of, thread_lane
from storage.chat.outbox import OutboxRow, OutboxStatus
from storage.database import Transaction
from storage.forges import claims
from storage.work import sessions

SET_ASIDE = "set_aside"
"""Our own code of refusal, for a row that failed every attempt."""
WAS_SET_ASIDE = "A message for this thread failed three times, so I set it aside. Reply here to carry on."
PRIVATE_ANSWER = "whisper/"
"""How the key of an answer for one person begins."""
POSTED_PIECE_LENGTH = 3 * LONGEST_INLINE_CODE


@dataclass(frozen=True)
class Queued:
    key: str
    """Queuing a key again changes what it shows."""
    outgoing: Outgoing
    urgency: Urgency = Urgency.NEEDED
    first_page: str | None = None
    """The key of the page that its message begins with. Pages are sent in order, outside a thread too."""


@dataclass(frozen=True)
class Outbox:
    me: Identity
    transport: Transport
    identities: Identities | None = None

    def post(self, tx: Transaction, key: str, where: Address, message: Message) -> None:
        self.put(tx, self._queued(key, where, message, self._fit_for(tx, message, bool(where.thread_ts))))

    def posts(
        self,
        key: str,
        where: Address,
        message: Message,
        urgency: Urgency = Urgency.NEEDED,
        *,
        owed_to: str | None = None,
        only_as_edit: bool = False,
        opens: str | None = None,
    ) -> list[Queued]:
        """Needs no transaction, so a long message can be rendered outside one."""
        fitted = self._fit(message, can_attach=bool(where.thread_ts))
        return self._queued(
            key, where, message, fitted, urgency, owed_to=owed_to, only_as_edit=only_as_edit, opens=opens
        )

    def _queued(
        self,
        key: str,
        where: Address,
        message: Message,
        fitted: Shortened,
        urgency: Urgency = Urgency.NEEDED,
        *,
        owed_to: str | None = None,
        only_as_edit: bool = False,
        opens: str | None = None,
    ) -> list[Queued]:
        channel, thread_ts = where.channel, where.thread_ts
        whole = [replace(fitted.whole, key=f"whole/{key}")] if fitted.whole else []
        queued = [
            Queued(
                file.key or f"{key}/{file.name}",
                Upload(
                    channel=channel, thread_ts=thread_ts, name=mask(file.name), text=file.text, blob=file.blob
                ),
            )
            for file in (*message.parts, *whole)
            if isinstance(file, File) and thread_ts
        ]
        for number, content in enumerate(fitted.posts):
            post = Post(
                channel=channel,
                thread_ts=thread_ts,
                content=content,
                owed_to=None if number or is_console_id(owed_to or "") else owed_to,
                only_as_edit=only_as_edit,
                opens=opens,
            )
            queued.append(Queued(f"{key}/{number}" if number else key, post, urgency, key))
        return queued

    def put(self, tx: Transaction, queued: Iterable[Queued]) -> None:
        for each in queued:
            if not (outgoing := self._supported(each.outgoing)):
                continue
            lane = self.me.prefix + (each.first_page or each.key)
            if isinstance(outgoing, Post | Upload) and outgoing.thread_ts:
                lane = thread_lane(outgoing.channel, outgoing.thread_ts)
            outbox.put(tx, each.key, lane, each.urgency, outgoing.model_dump(mode="json"))

    def answer(self, tx: Transaction, key: str, to: Incoming, message: Message) -> None:
        """Only for the person who did this, where they did it."""
        if isinstance(to, HomeOpened | AudienceChanged):
            return
        if not (self.me.can.private_replies or self.me.can.direct_messages):
            root_ts = to.root_ts if isinstance(to, IncomingMessage) else getattr(to, "thread_ts", None)
            self.post(tx, f"answer/{key}", Address(to.channel, root_ts), message)
            return
        first, thread_ts = PRIVATE_ANSWER + key, None if isinstance(to, SlashCommand) else to.thread_ts
        # These work even where the bot is no member.
        url = to.response_url if isinstance(to, SlashCommand | Shortcut | SubmittedForm) else None
        for number, content in enumerate(self._fit_for(tx, message, False).posts):
            page = Ephemeral(
                channel=to.channel, thread_ts=thread_ts, user=to.user, content=content, response_url=url
            )
            self.put(tx, [Queued(f"{first}/{number}" if number else first, page, first_page=first)])

    def render(self, message: Message) -> list[Rendered]:
        return self._fit(message, can_attach=False).posts

    def _fit(self, message: Message, *, can_attach: bool) -> Shortened:
        parts: list[Part] = [part for part in for_chat(message.parts) if not isinstance(part, File)]
        if not self.me.can.buttons:
            parts = _without_controls(parts)
        if not parts:
            return Shortened([])
        return fit(
            masked(
                replace(message, parts=parts),
                self.me.owns,
                self.identities.roster if self.identities else None,
            ),
            self.transport.render,
            can_attach=can_attach and self.me.can.files,
        )

    def _fit_for(self, tx: Transaction, message: Message, can_attach: bool) -> Shortened:
        """Markdown, and whatever is long, is rendered outside the transaction."""
        render, parts = partial(self._fit, message, can_attach=can_attach), for_chat(message.parts)
        text = "".join(map(plain_part, parts))
        if len(text) <= LONGEST_PART and not any(isinstance(part, Markdown) for part in parts):
            return render()
        # One that has a new id or the time in it differs at each run of the transaction.
        key = (repr(message), can_attach)
        if key not in tx.at_hand and any(isinstance(each, Shortened) for each in tx.at_hand.values()):
            return render()
        return tx.outside(key, lambda _: asyncio.to_thread(render))

    def substitute(self, outgoing: Outgoing, code: str, *, is_edit: bool) -> Outgoing | None:
        """The next best thing, to take the place of what was refused."""
        if not isinstance(outgoing, Upload):
            return self.transport.simplify(outgoing, code, is_edit=is_edit)
        cause = "it failed three times" if code == SET_ASIDE else f"{self.me.platform} said {code}"
        return self._file_as_posts(outgoing, cause)

    def apologise(self, tx: Transaction, key: str, outgoing: Outgoing, code: str) -> None:
        """Tells the person who is waiting for a post that will never come."""
        if isinstance(outgoing, Post) and not self.me.can.direct_messages and code != SET_ASIDE:
            self._note_in_log(tx, outgoing, code)
            return
        if not (isinstance(outgoing, Post) and outgoing.owed_to):
            return
        where, channel = Address(outgoing.owed_to), ChannelName(outgoing.channel)
        if outgoing.opens:
            text = outgoing.content.plain or outgoing.content.text
            apology = say("I couldn't post this in ", channel, f" ({code}):\n{text}")
        elif code == SET_ASIDE:
            where = Address(outgoing.channel, outgoing.thread_ts)
            apology = say(WAS_SET_ASIDE)
        else:
            advice = "Check that I'm in the channel, then reply in that thread to carry on."
            if code == "thread_not_found":
                advice = "That thread has been deleted. The console has the rest."
            apology = say(
                "I couldn't post to your thread in ", channel, f": {self.me.platform} said {code}. {advice}"
            )
        if self.me.owns(where.channel):
            self.post(tx, f"{key}/apology", where, apology)

    def _note_in_log(self, tx: Transaction, post: Post, code: str) -> None:
        """Where there is nowhere else to say it. Only once, since this line will be refused as well."""
        if not (thread := threads.find(tx, post.channel, post.thread_ts or "")):
            return
        session = sessions.lock(tx, thread.session_id)
        if claims.claim(tx, session.project, f"refused:{session.id}"):
            text = f"I can't comment in this thread on {self.me.platform} ({code}). The console has the rest."
            log.append(tx, session.id, None, Noticed(text=text))

    def set_aside(self, tx: Transaction, row: OutboxRow) -> None:
        """For a row of which nothing can be relied on, not even that it parses."""
        outbox.update(tx, row.key, status=OutboxStatus.FAILED, error=SET_ASIDE)
        inbox.release(tx, row.key)
        channel, thread_ts = place_of(row.lane)
        if threads.find(tx, channel, thread_ts) and not row.key.endswith("/apology"):
            self.post(tx, f"{row.key}/apology", Address(channel, thread_ts), say(WAS_SET_ASIDE))

    def _supported(self, outgoing: Outgoing) -> Outgoing | None:
        can = self.me.can
        match outgoing:
            case Post(thread_ts=None) if not can.direct_messages:
                return None
            case Ephemeral() if not can.private_replies:
                return Post(channel=outgoing.user, thread_ts=None, content=outgoing.content)
            case Upload() if not can.files:
                where = ". It is in the console, and !artifacts lists it" if outgoing.blob else ""
                return self._file_as_posts(outgoing, f"{self.me.platform} takes no files{where}")
            case Reaction() if not can.reactions:
                return None
            case NativeStatus() if not can.status:
                return None
        return outgoing

    def _file_as_posts(self, upload: Upload, cause: str) -> Post:
        # One character more than fits is enough to tell that it doesn't.
        pieces = split_text(upload.text[: MOST_POSTS * POSTED_PIECE_LENGTH + 1], POSTED_PIECE_LENGTH)
        lead = f"I couldn't attach {upload.name}: {cause}."
        if len(pieces) > MOST_POSTS:
            caution = "If it belongs to a card, don't approve that unseen."
            pieces, lead = [], f"{lead} It is too long to post. {IN_THE_CONSOLE} {caution}"
        messages = [say(lead, " Here it is in full." * bool(pieces))]
        messages += [Message([CodeBlock(piece)], summary=upload.name) for piece in pieces]
        first, *rest = (content for message in messages for content in self.transport.render(message))
        return Post(channel=upload.channel, thread_ts=upload.thread_ts, content=first, rest=tuple(rest))


def _without_controls(parts: Sequence[Part]) -> list[Part]:
    has_boxes = any(isinstance(part, Checkboxes) for part in parts)
    shown: list[Part] = []
    for part in parts:
        if isinstance(part, Checkboxes):
            shown.append(SmallPrint([f"Reply with any of: {', '.join(part.labels)}."]))
        elif not isinstance(part, Buttons):
            shown.append(part)
        elif not has_boxes:  # Their button only sends them.
            shown.append(_as_instructions(part))
    return shown


def _as_instructions(row: Buttons) -> SmallPrint:
    buttons = [
        replace(each, typed=f"!press {each.press} {each.value}") if each.press in TYPEABLE else each
        for each in row.buttons
    ]
    notes: list[Line] = [[f"{each.label}: type ", Code(each.typed)] for each in buttons if each.typed]
    if in_words := [each.label for each in buttons if each.typed == ""]:
        notes.append(f"Reply with one of: {', '.join(in_words)}.")
    if elsewhere := [each.label for each in buttons if each.typed is None]:
        notes.append(f"In the console: {', '.join(elsewhere)}.")
    return SmallPrint(notes)
