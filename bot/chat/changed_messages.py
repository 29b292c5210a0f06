"""Takes what was edited or deleted in the chat out of the sessions that have read it.

If that was a request, an edit is also a correction, and a deletion stops its run.
On a forge others can edit a comment, so there an edit only erases.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from bot.chat.attachments import UNSPOKEN_REQUEST
from bot.chat.commands import parsing, setup, skills
from bot.chat.commands.parsing import AgentRequest, Parsed
from bot.chat.commands.registry import Commands
from bot.chat.inbox import (
    LATEST_DELIVERY_SECONDS,
    Inbox,
    InboxItem,
    Writes,
    lane_of,
    nothing,
    sessions_citing,
)
from bot.chat.incoming import IncomingMessage, MessageChanged
from bot.chat.message import notice
from bot.chat.platform import Address
from bot.chat.reading.reading import ChatReading
from bot.chat.text import clip
from bot.chat.thread_history import MOST_CONTEXT_CHARACTERS, ThreadHistory, origin_of
from core.erasing.revisions import MessageRevision, OnlyRemoving, Revise, Wording
from core.erasing.scrubbing import Scrubber, secrets_in
from core.errors import Refused
from core.sessions.events import MessageReceived
from core.sessions.verbs import corrections
from storage.chat import inbox, threads
from storage.chat.inbox import InboxStatus
from storage.database import Transaction
from storage.erasing import copies, erasures
from storage.upkeep import restores
from storage.work import runs, sessions

_WHAT_AN_EDIT_CHANGES = {"text", "quotes", "files", "others"}
MOST_WORDS_FOR_A_SECRET = 3
_MASK = re.compile(r"(?i)\b(?:x{3,}|redacted|removed|deleted|hidden)\b")
ONLY_ERASED = (
    "That edit seems to take out a secret, so I only erased it. Reply if the work should change too."
)
NO_NEW_WORDS = (
    "I erased what that edit took out. Others can edit it too, so I take no new words from an edit. "
    "To correct me, mention me in a new comment."
)


@dataclass(frozen=True)
class ChangedMessages:
    commands: Commands
    inbox: Inbox
    history: ThreadHistory
    reading: ChatReading

    async def handle(self, item: InboxItem, change: MessageChanged) -> Writes:
        """It goes before all else in its thread's lane, so a later request or `!fork` never sees the old."""
        database, eraser = self.commands.database, self.commands.verbs.forgetting.eraser
        is_outdated, session_ids = await database.read(partial(_look_up, change))
        if is_outdated:
            return lambda tx: erasures.leave(tx)
        correct = nothing()
        if session_ids:
            before, after = [
                await self._wording(each) if each else None for each in (change.before, change.after)
            ]
            # Both come first: erasing wakes the worker, and leaves no old words to compare with.
            revision: Revise = MessageRevision(origin_of(change), change.ts, change.user, before, after)
            if after and _is_on_a_forge(change):
                revision = removing = OnlyRemoving(change.user, origin_of(change), before, after)
                if await database.read(partial(_loses_words_in_mid_run, change, session_ids, removing)):
                    correct = item.answering(lambda _: notice(NO_NEW_WORDS))
            elif after:
                correct = await self._correction(item, change, session_ids, before, after)
            else:
                await database.write(partial(self._stop, change, session_ids))
            for session_id in session_ids:
                await eraser.revise(session_id, revision, change.user, "edited" if after else "deleted")
        owners = self.commands.verbs.governance.people.ids_of(change.user)
        schedules = await database.browse(partial(_schedules_without, change, owners))

        def write(tx: Transaction) -> None:
            self._revise_delivery(tx, change, has_session=bool(session_ids))
            correct(tx)
            for each in schedules:
                copies.overwrite(tx, each)
            # This row held the old words too.
            erasures.leave(tx)

        return write

    def _stop(self, change: MessageChanged, session_ids: list[str], tx: Transaction) -> None:
        for session_id in session_ids:
            corrections.withdraw(tx, self.commands.verbs.conversation, session_id, origin_of(change))

    async def _correction(
        self,
        item: InboxItem,
        change: MessageChanged,
        session_ids: list[str],
        old: Wording | None,
        new: Wording,
    ) -> Writes:
        """Apps edit their messages all the time, and mean nothing by it."""
        if not change.after or change.after.app:
            return nothing()
        source, text = origin_of(change), self._text(change.after)
        if not isinstance(request := self.commands.parse(text), AgentRequest):
            return nothing()
        asked = await self.commands.database.read(
            lambda tx: {
                it: found for it in session_ids if (found := corrections.current_request(tx, it, source))
            }
        )
        if not asked:
            return nothing()
        session_id, heard = next(iter(asked.items()))
        # After a crash the log may have the new words, which the agent has yet to be told of.
        is_news = item.is_retry or heard.text not in (new.text, new.spelt_out)
        earlier_text = old.text if old else heard.text
        is_reworded = is_news and earlier_text.split() != new.text.split()
        earlier = parsing.read_request(self._text(change.before)) if change.before else request
        has_new_options = (earlier.project, earlier.choices) != (request.project, request.choices)
        if not (is_reworded or has_new_options):
            return nothing()
        try:
            author = await self.commands.chat.person(heard.actor.id)
        except Refused:
            return nothing()
        session, is_over = await self.commands.database.read(
            lambda tx: (sessions.find(tx, session_id), not runs.active(tx, session_id))
        )
        if not session:
            return nothing()
        if is_over and not has_new_options and _takes_out_secret(earlier_text, new.text):
            return item.answering(lambda _: notice(ONLY_ERASED))
        try:
            await self.reading.require_same_readers(session_id)
        except Refused as refusal:
            answer = notice(str(refusal))
            return item.answering(lambda _: answer)
        edit, linked = await self.reading.follow_links(
            session,
            MessageReceived(actor=author, text=new.text, source=source),
            Address(change.channel, change.thread_ts or change.ts),
            MOST_CONTEXT_CHARACTERS // 2,
            known=earlier_text,
        )

        def write(tx: Transaction) -> None:
            # A refusal must not undo the erasing. Each comes before its verb writes anything.
            try:
                if has_new_options and sessions.find(tx, session_id):
                    self.commands.choose(tx, session_id, request, author)
                if is_reworded and sessions.find(tx, session_id):
                    corrections.correct(tx, self.commands.verbs.conversation, session_id, edit)
                    for excerpt in linked:
                        excerpt.record(tx)
            except Refused as refusal:
                item.answer(tx, notice(str(refusal)))

        return write

    def _text(self, message: IncomingMessage) -> str:
        return parsing.without_greeting(message.text, self.inbox.bot_id)

    async def _wording(self, message: IncomingMessage) -> Wording:
        text = self._text(message)
        named = setup.as_request(text) or skills.read_call(text, self.commands.subcommands)
        if isinstance(request := self.commands.parse(text), AgentRequest):
            text = request.text
        return Wording(
            text=await self.history.with_names(text, message.others) or UNSPOKEN_REQUEST,
            quoted=clip(await self.history.as_quoted(message), MOST_CONTEXT_CHARACTERS // 2),
            forwarded=tuple(each.text for each in message.quotes),
            files=tuple(each.id for each in message.files),
            spelt_out=await self.history.with_names(named.text, message.others) if named else "",
        )

    def _revise_delivery(self, tx: Transaction, change: MessageChanged, *, has_session: bool) -> None:
        """The message itself may be waiting in the inbox, or have been overtaken by this."""
        key, after = change.message_key, change.after
        is_recent = float(change.ts) > max(tx.now - LATEST_DELIVERY_SECONDS, restores.latest(tx))
        if row := inbox.find(tx, key):
            if not after:
                inbox.settle(tx, key, InboxStatus.DONE)
            elif is_recent and self._asks_anew(change, row.status, has_session):
                inbox.reopen(tx, key, self.inbox.payload_of(after))
            elif row.payload and not (row.payload.get("is_wordless") or _is_on_a_forge(change)):
                edit = after.model_dump(mode="json", include=_WHAT_AN_EDIT_CHANGES)
                copies.overwrite_incoming(tx, key, row.payload | edit)
        elif change.is_request and is_recent:
            # Under the original's key, so that the original is dropped as a repeat.
            if not after:
                inbox.add(tx, key, lane_of(change), change.ts, {}, InboxStatus.DONE)
            elif after.may_concern_us:
                self.inbox.store(tx, key, after)

    def _asks_anew(self, change: MessageChanged, status: str, has_session: bool) -> bool:
        """The edit adds the mention, or mends a request that was refused. No subcommand runs twice."""
        before, after = change.before, change.after
        if not (before and after and after.addressed and change.is_request) or after.app:
            return False
        if status in (InboxStatus.IGNORED, InboxStatus.UNMATCHED):
            return not before.addressed
        was_refused = status == InboxStatus.DONE and before.addressed and not has_session
        was_subcommand = isinstance(self.commands.parse(self._text(before)), Parsed)
        return was_refused and before.text != after.text and not was_subcommand


def _is_on_a_forge(change: MessageChanged) -> bool:
    return bool(change.after and change.after.on_forge)


def _loses_words_in_mid_run(
    change: MessageChanged, session_ids: list[str], removing: OnlyRemoving, tx: Transaction
) -> bool:
    running = [each for each in session_ids if runs.active(tx, each)]
    asked = (corrections.current_request(tx, each, origin_of(change)) for each in running)
    return any(each and removing.remains(each.text) != each.text for each in asked)


def _takes_out_secret(old: str, new: str) -> bool:
    """And puts no more than something like "[redacted]" in its place."""
    added = set(re.findall(r"\w+", new)) - set(re.findall(r"\w+", old))
    return secrets_in(_MASK.sub("-", new)) < secrets_in(old) and len(added) <= MOST_WORDS_FOR_A_SECRET


def _look_up(change: MessageChanged, tx: Transaction) -> tuple[bool, list[str]]:
    """Whether a later change has come, and the sessions that may hold the message."""
    thread = threads.find(tx, change.channel, change.thread_ts or change.ts)
    # A thread may have moved elsewhere since.
    found = sessions_citing(tx, change)
    return copies.has_later_key(tx, change.key), sorted({*found, *([thread.session_id] if thread else [])})


def _schedules_without(change: MessageChanged, owners: Sequence[str], tx: Transaction) -> list[copies.Copy]:
    """A schedule outlives the `!cron add` that is tidied away, but not with a password from it."""
    if not (before := change.before):
        return []
    kept = change.after.text if change.after else ""
    scrubber = Scrubber([each for each in secrets_in(before.text) if each not in kept])
    made = copies.schedules_of(tx, owners)
    return [
        replace(each, value=clean)
        for each in made
        if each.value["prompt"] in before.text and (clean := scrubber.json(each.value)) != each.value
    ]
