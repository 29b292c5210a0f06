"""Decides what a message is: a subcommand, a request for the agent, or talk between people."""

from dataclasses import dataclass

from bot.slack.commands import parsing, setup
from bot.slack.commands.command import Invocation
from bot.slack.directory import Directory
from bot.slack.inbound import picking
from bot.slack.inbound.deliveries import Message
from bot.slack.inbound.errand import Errand, Step, nothing
from bot.slack.inbound.options import read_request, without_greeting
from bot.slack.inbound.requests import Requests, predates_card
from bot.slack.inbound.skill_calls import SkillCalls
from bot.slack.inbound.talk import Talk, editing_talk
from bot.slack.installation import Installation
from bot.slack.places import locate
from bot.slack.tellers.narration import View
from bot.slack.views import blocks
from bot.verbs import Verbs
from core.errors import Refused
from core.policy.actors import Actor, may_see, may_use
from core.sessions.verbs.conversation import refuse_bare_yes
from storage.chat import threads
from storage.chat.inbox import InboxStatus
from storage.chat.threads import Thread
from storage.database import Database, Transaction
from storage.work import sessions, waits


@dataclass(frozen=True)
class Messages:
    database: Database
    me: Installation
    directory: Directory
    verbs: Verbs
    requests: Requests

    async def handle(self, errand: Errand, message: Message) -> Step:
        thread = await self.database.read(lambda tx: threads.find(tx, message.channel, message.root_ts))
        text = without_greeting(message.text, self.me.user_id)
        held = None if thread else await self.database.read(lambda tx: picking.held_request(tx, message))
        if held and (project := picking.typed_pick(text)) in self.verbs.governance.settings.projects:
            return lambda tx: picking.pick(tx, picking.held_request(tx, message), message.user, project)
        talk = Talk.model_validate(thread.talk if thread else {})
        skill_calls = SkillCalls(self.verbs, self.directory)
        call = setup.read_call(text) or await skill_calls.in_message(text, message, thread)
        is_for_agent = bool(call) or talk.is_for_agent(message, _view(thread))
        command = None if call else parsing.in_message(text, is_for_agent=is_for_agent)
        if not (thread or message.addressed or (held and command)):
            return nothing(InboxStatus.UNMATCHED)
        if not message.addressed and message.ts <= talk.told_ts:
            # It came late, and the agent has already read it with the rest of the thread.
            return nothing(InboxStatus.IGNORED)
        if command and talk.has_taken_later_than(message.ts):
            raise Refused(
                "That command reached me after a newer message, so I left it. You can type it again."
            )
        if thread and not (command or is_for_agent):
            return await self._pass_over(errand, message, thread)

        actor = await self.directory.actor(message.user)
        place = await locate(self.verbs.governance, self.directory, actor, message.channel)
        request = call or read_request(text)
        if not (command or request.text or message.thread_ts or message.files or message.quotes):
            command = parsing.HELP_REQUEST
        if command:
            invocation = Invocation(self.verbs, self.me, place, thread, "!")
            return await command.carry_out(errand, invocation)
        return await self.requests.take(errand, message, request, place, thread)

    async def _pass_over(self, errand: Errand, message: Message, thread: Thread) -> Step:
        try:
            actor = await self.directory.actor(message.user)
        except Refused:
            return nothing(InboxStatus.IGNORED)

        def step(tx: Transaction) -> InboxStatus:
            with editing_talk(tx, thread.session_id) as talk:
                if hint := self._hint(tx, talk, message, actor, thread):
                    errand.whisper(tx, blocks.notice(hint))
                talk.note_aside(message, _view(thread), thread.cursor)
            return InboxStatus.IGNORED

        return step

    def _hint(
        self, tx: Transaction, talk: Talk, message: Message, actor: Actor, thread: Thread
    ) -> str | None:
        project = self.verbs.governance.settings.projects.get(sessions.get(tx, thread.session_id).project)
        wait = waits.pending(tx, thread.session_id)
        if wait and may_see(project, actor) and not predates_card(tx, thread.session_id, message):
            try:
                refuse_bare_yes(wait, message.text)
            except Refused as press_the_button:
                return str(press_the_button)
        # Someone who never spoke to the agent and is speaking to a colleague expects nothing of it.
        is_bystander = message.others and actor.id not in talk.speakers
        # Under a card or a question, not being heard would leave the run waiting.
        occasion = (
            f"{actor.id}/{wait.id}" if wait and actor.id in talk.speakers and not message.others else actor.id
        )
        if is_bystander or occasion in talk.hinted or not (project and may_use(project, actor)):
            return None
        talk.hinted |= {actor.id, occasion}
        why = "this thread is muted" if talk.muted else "it didn't seem to be for me"
        return f"I didn't act on your reply, as {why}. Mention @{self.me.name} if you want me to."


def _view(thread: Thread | None) -> View:
    return View.model_validate(thread.view if thread else {})
