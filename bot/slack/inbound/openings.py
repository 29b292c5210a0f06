"""Requests that come with no message of their own: the slash command and the message shortcut.

The bot posts the request in the asker's name, and from then on it is a message like any other.
"""

from dataclasses import dataclass

from bot.slack.api import SlackApi, SlackRefusal, SlackUnavailable
from bot.slack.commands import parsing, setup
from bot.slack.commands.command import Invocation
from bot.slack.directory import Directory
from bot.slack.inbound import intake
from bot.slack.inbound.briefing import Briefing
from bot.slack.inbound.deliveries import Form, FormContext, Message, Shortcut, SlashCommand
from bot.slack.inbound.errand import Errand, Step, nothing
from bot.slack.inbound.options import read_request
from bot.slack.inbound.payloads import message_key
from bot.slack.inbound.skill_calls import SkillCalls
from bot.slack.installation import Installation
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Block, Content, Post
from bot.slack.places import Place, locate
from bot.slack.text.safety import clip, mask
from bot.slack.views import blocks, forms
from bot.verbs import Verbs
from core.errors import Refused
from core.sessions.verbs import choices
from storage.chat import outbox, threads
from storage.chat.inbox import InboxStatus
from storage.chat.outbox import OutboxStatus
from storage.database import Transaction
from storage.work import sessions

NOT_A_MEMBER = {"not_in_channel", "channel_not_found"}


async def open_form(api: SlackApi, trigger_id: str, view: Block) -> Step:
    """Not through the outbox: a trigger lasts three seconds."""
    try:
        await api.call("views.open", trigger_id=trigger_id, view=view)
    except (SlackRefusal, SlackUnavailable):
        raise Refused("I couldn't open the form in time. Please try again.") from None
    return nothing()


@dataclass(frozen=True)
class Openings:
    api: SlackApi
    me: Installation
    directory: Directory
    verbs: Verbs
    briefing: Briefing

    async def slash(self, errand: Errand, slash: SlashCommand) -> Step:
        place = await self._place(slash.user, slash.channel)
        skill_calls = SkillCalls(self.verbs, self.directory)
        call = setup.in_slash_command(slash.text) or await skill_calls.in_slash_command(slash.text, place)
        if not call and (command := parsing.in_slash_command(slash.text)):
            invocation = Invocation(self.verbs, self.me, place, None, f"{slash.command} ")
            return await command.carry_out(errand, invocation)
        text = await self.briefing.with_names(call or slash.text, slash.others)
        return lambda tx: self._open(tx, errand, place, None, text)

    async def shortcut(self, shortcut: Shortcut) -> Step:
        (await self._place(shortcut.user, shortcut.channel)).usable_projects()
        context = FormContext(
            channel=shortcut.channel, thread_ts=shortcut.thread_ts, response_url=shortcut.response_url
        )
        return await open_form(self.api, shortcut.trigger_id, forms.request(context))

    async def form(self, errand: Errand, form: Form) -> Step:
        place = await self._place(form.user, form.channel)
        return lambda tx: self._open(tx, errand, place, form.thread_ts, form.text)

    def _open(
        self, tx: Transaction, errand: Errand, place: Place, thread_ts: str | None, text: str
    ) -> InboxStatus:
        """Runs twice: to post, and again when the outbox has settled the post under the same key."""
        posted = outbox.find(tx, errand.key)
        if posted is None:
            self._require_acceptable(tx, place, thread_ts, text)
            parcels.put(
                tx, errand.key, Post(channel=place.channel, thread_ts=thread_ts, content=_asked(place, text))
            )
        elif posted.status == OutboxStatus.FAILED:
            raise Refused(self._why_not_posted(posted.error))
        elif posted.remote_id:
            message = Message(
                user=place.actor.id,
                channel=place.channel,
                ts=posted.remote_id,
                thread_ts=thread_ts,
                text=text,
                addressed=True,
            )
            intake.store(tx, message_key(message), message)
            return InboxStatus.DONE
        return InboxStatus.HELD

    def _require_acceptable(self, tx: Transaction, place: Place, thread_ts: str | None, text: str) -> None:
        """Refuses before anything is public."""
        request = read_request(text)
        if thread := thread_ts and threads.find(tx, place.channel, thread_ts):
            self.verbs.governance.require_user(sessions.get(tx, thread.session_id).project, place.actor)
        elif project := place.project(tx, request.project):
            choices.checked(self.verbs.governance, project, request.choices)
        if not (request.text.strip() or thread_ts):
            raise Refused("Say what you want done after the options.")

    def _why_not_posted(self, code: str | None) -> str:
        if code in NOT_A_MEMBER:
            return f"I'm not in this conversation. Type /invite @{self.me.name} here, and ask again."
        return f"I couldn't post here: Slack said {code}."

    async def _place(self, user: str, channel: str) -> Place:
        return await locate(self.verbs.governance, self.directory, await self.directory.actor(user), channel)


def _asked(place: Place, text: str) -> Content:
    name, shown = place.actor.name, clip(mask(text), blocks.TEXT_LIMIT)
    row = [blocks.leaf(f"{name} asked: ", "bold"), blocks.leaf(shown or "take a look")]
    return Content(text=blocks.safe(f"{name} asked: {shown}"), blocks=(blocks.lines([row]),))
