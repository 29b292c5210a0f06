"""Takes what was edited or deleted in the chat out of the sessions that have read it."""

from dataclasses import dataclass, replace
from functools import partial

from bot.chat.commands import parsing, setup, skills
from bot.chat.commands.parsing import AgentRequest
from bot.chat.commands.registry import Commands
from bot.chat.inbox import Inbox, Writes, lane_of
from bot.chat.incoming import IncomingMessage, MessageChanged
from bot.chat.text import clip
from bot.chat.thread_history import MOST_CONTEXT_CHARACTERS, UNSPOKEN_REQUEST, ThreadHistory, origin_of
from core.erasing.revisions import MessageRevision, Wording
from core.erasing.scrubbing import Scrubber, secrets_in
from storage.chat import inbox, threads
from storage.chat.inbox import InboxStatus
from storage.database import Transaction
from storage.erasing import copies, erasures
from storage.upkeep import restores

LATEST_DELIVERY_SECONDS = 86400
"""The original of an older message is not still on its way."""
_WHAT_AN_EDIT_CHANGES = {"text", "quotes", "files", "others"}


@dataclass(frozen=True)
class ChangedMessages:
    commands: Commands
    inbox: Inbox
    history: ThreadHistory

    async def handle(self, change: MessageChanged) -> Writes:
        """It goes before all else in its thread's lane, so a later request or `!fork` never sees the old."""
        database, eraser = self.commands.database, self.commands.verbs.forgetting.eraser
        is_outdated, session_ids = await database.read(partial(_look_up, change))
        if is_outdated:
            return lambda tx: erasures.leave(tx)
        if session_ids:
            before, after = [
                await self._wording(each) if each else None for each in (change.before, change.after)
            ]
            revision = MessageRevision(origin_of(change), change.ts, change.user, before, after)
            for session_id in session_ids:
                await eraser.revise(session_id, revision, change.user, "edited" if after else "deleted")
        schedules = await database.browse(partial(_schedules_without, change))

        def write(tx: Transaction) -> None:
            self._revise_delivery(tx, change)
            for each in schedules:
                copies.overwrite(tx, each)
            # This row held the old words too.
            erasures.leave(tx)

        return write

    async def _wording(self, message: IncomingMessage) -> Wording:
        text = parsing.without_greeting(message.text, self.inbox.bot_id)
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

    def _revise_delivery(self, tx: Transaction, change: MessageChanged) -> None:
        """The message itself may be waiting in the inbox, or have been overtaken by this."""
        key, after = change.message_key, change.after
        if row := inbox.find(tx, key):
            if row.payload and after:
                edit = after.model_dump(mode="json", include=_WHAT_AN_EDIT_CHANGES)
                copies.overwrite_incoming(tx, key, row.payload | edit)
            elif not after:
                inbox.settle(tx, key, InboxStatus.DONE)
        elif change.is_request and float(change.ts) > max(
            tx.now - LATEST_DELIVERY_SECONDS, restores.latest(tx)
        ):
            # Under the original's key, so that the original is dropped as a repeat.
            if not after:
                inbox.add(tx, key, lane_of(change), change.ts, {})
                inbox.settle(tx, key, InboxStatus.DONE)
            elif after.may_concern_us:
                self.inbox.store(tx, key, after)


def _look_up(change: MessageChanged, tx: Transaction) -> tuple[bool, list[str]]:
    """Whether a later change has come, and the sessions that may hold the message."""
    thread = threads.find(tx, change.channel, change.thread_ts or change.ts)
    # A thread may have moved elsewhere since.
    found = copies.citing(tx, origin_of(change), since=float(change.ts) - LATEST_DELIVERY_SECONDS)
    return copies.has_later_key(tx, change.key), sorted({*found, *([thread.session_id] if thread else [])})


def _schedules_without(change: MessageChanged, tx: Transaction) -> list[copies.Copy]:
    """A schedule outlives the `!cron add` that is tidied away, but not with a password from it."""
    if not (before := change.before):
        return []
    kept = change.after.text if change.after else ""
    scrubber = Scrubber([each for each in secrets_in(before.text) if each not in kept])
    made = copies.schedules_made_in(tx, change.channel, change.user)
    return [
        replace(each, value=clean)
        for each in made
        if each.value["prompt"] in before.text and (clean := scrubber.json(each.value)) != each.value
    ]
