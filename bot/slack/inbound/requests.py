"""Hands a message that is for the agent to its thread's session, starting one if need be."""

from dataclasses import dataclass

from bot.slack.inbound.briefing import UNSPOKEN_REQUEST, Briefing
from bot.slack.inbound.deliveries import Message
from bot.slack.inbound.errand import Errand, Step, nothing
from bot.slack.inbound.intake import thread_lane
from bot.slack.inbound.options import Request
from bot.slack.inbound.talk import Talk, editing_talk
from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Post
from bot.slack.places import Place
from bot.slack.views import blocks, picker
from bot.slack.views.cards import card_key
from bot.verbs import Verbs
from core.errors import Refused
from core.sessions.verbs import choices, setups
from core.sessions.verbs.conversation import title_of
from core.workspace.workspaces import Workspaces
from storage.chat import inbox, outbox, threads
from storage.chat.inbox import InboxStatus
from storage.chat.threads import Thread
from storage.database import Database, Transaction
from storage.work import runs, sessions, waits
from storage.work.sessions import Session


@dataclass(frozen=True)
class Requests:
    database: Database
    verbs: Verbs
    workspaces: Workspaces
    briefing: Briefing

    async def take(
        self, errand: Errand, message: Message, request: Request, place: Place, thread: Thread | None
    ) -> Step:
        is_new = thread is None
        title = await self.briefing.with_names(request.text, message.others)
        private = is_new and await self.briefing.directory.is_private(message.channel)
        # Bound before the briefing, because attached files need the session's folder.
        thread = thread or await self.database.write(
            lambda tx: self._bind(tx, errand, message, request, place, title, private)
        )
        if thread is None:
            return nothing(InboxStatus.HELD)
        session_id, governance = thread.session_id, self.verbs.governance
        session = await self.database.read(lambda tx: sessions.get(tx, session_id))
        _require_same_project(session, request)
        governance.require_user(session.project, place.actor)
        if message.files:
            self.verbs.conversation.require_disk()
        only_chooses = request.is_only_choices and not (is_new or message.files or message.quotes)
        briefed = await self.briefing.compose(
            message,
            request.text,
            place.actor,
            Talk.model_validate(thread.talk),
            context_tokens=governance.settings.models[governance.model(session)].context_tokens,
            inputs=self.workspaces.inputs_dir(session_id),
        )
        briefed = await self.verbs.handover.save_inputs(session_id, briefed)

        def step(tx: Transaction) -> None:
            _close_picker(tx, errand, message, session.project)
            inbox.release_lane(tx, thread_lane(message.channel, message.root_ts))
            if session.title == UNSPOKEN_REQUEST:
                sessions.retitle(tx, session_id, title_of(briefed.text))
            if not is_new:
                choices.change(tx, governance, sessions.lock(tx, session_id), place.actor, request.choices)
            # An order would wait for the active run, so that run's model loads the skill itself.
            if request.skill and not runs.active(tx, session_id):
                self.verbs.conversation.call_tool(
                    tx, session_id, place.actor, "skill", {"name": request.skill}
                )
            if request.drafts_setup:
                setups.begin(tx, self.verbs.conversation, session_id, briefed)
            elif not only_chooses:
                early = predates_card(tx, session_id, message)
                if word := self.verbs.conversation.submit(tx, session_id, briefed, predates_card=early):
                    errand.whisper(tx, blocks.notice(word))
            with editing_talk(tx, session_id) as talk:
                talk.note_taken(message)
                if message.addressed and not only_chooses:
                    talk.note_told(message.ts)

        return step

    def _bind(
        self,
        tx: Transaction,
        errand: Errand,
        message: Message,
        request: Request,
        place: Place,
        title: str,
        private: bool,
    ) -> Thread | None:
        if not (project := place.project(tx, message.picked_project or request.project)):
            asking = picker.pending(message.user, place.usable_projects(), errand.key)
            parcels.put(
                tx,
                _picker_key(errand),
                Post(channel=message.channel, thread_ts=message.root_ts, content=asking),
            )
            return None
        chosen = place.with_own_defaults(tx, project, request.choices)
        session = self.verbs.conversation.start(
            tx, project, place.actor, title or UNSPOKEN_REQUEST, chosen, private=private
        )
        sessions.update(tx, session.id, link=self.briefing.me.link(message.channel, message.root_ts))
        return threads.bind(
            tx,
            session.id,
            message.channel,
            message.root_ts,
            message.ts,
            is_direct=message.channel.startswith("D"),
        )


def predates_card(tx: Transaction, session_id: str, message: Message) -> bool:
    """Whether the author can't have seen the pending card, by Slack's own clock where possible."""
    if not (wait := waits.pending(tx, session_id)):
        return False
    card = outbox.find(tx, card_key(wait.id))
    shown_at = card and (card.remote_id or card.attempted_at)
    return not shown_at or float(message.ts) < float(shown_at)


def _require_same_project(session: Session, request: Request) -> None:
    if request.project and request.project.lower() != session.project:
        raise Refused(f"This thread works on {session.project}. Start a new thread for another project.")


def _picker_key(errand: Errand) -> str:
    return f"picker/{errand.key}"


def _close_picker(tx: Transaction, errand: Errand, message: Message, project: str) -> None:
    if outbox.find(tx, _picker_key(errand)):
        closed = Post(
            channel=message.channel,
            thread_ts=message.root_ts,
            content=picker.settled(project),
            only_as_edit=True,
        )
        parcels.put(tx, _picker_key(errand), closed)
