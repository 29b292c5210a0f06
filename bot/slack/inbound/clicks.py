"""What the buttons do. Anyone who sees one can press it, however old, so the verbs check everything."""

from dataclasses import dataclass
from typing import assert_never

from bot.slack.api import SlackApi
from bot.slack.commands import grants
from bot.slack.directory import Directory
from bot.slack.inbound.deliveries import Click, Form, FormContext, NativeStop
from bot.slack.inbound.errand import Errand, Step
from bot.slack.inbound.openings import open_form
from bot.slack.views import forms
from bot.slack.views.blocks import Press
from core.errors import Refused
from core.policy.actors import Actor
from core.sessions.verbs import Verbs
from storage import runs
from storage.database import Database, Transaction
from storage.slack import inbox, threads
from storage.slack.inbox import InboxStatus

_ON_A_CARD = {Press.APPROVE, Press.GRANT, Press.DENY, Press.CONTINUE, Press.WIDEN}


@dataclass(frozen=True)
class Clicks:
    database: Database
    api: SlackApi
    directory: Directory
    verbs: Verbs

    async def handle(self, errand: Errand, click: Click) -> Step:
        actor = await self.directory.actor(click.user, fresh=click.press in _ON_A_CARD)
        if click.press is Press.EXPLAIN_DENIAL:
            await self.database.write(
                lambda tx: self.verbs.decisions.require_deniable(tx, click.value, actor)
            )
            context = FormContext(channel=click.channel, thread_ts=click.thread_ts, wait_id=click.value)
            return await open_form(self.api, click.trigger_id, forms.denial(context))
        return lambda tx: self._press(tx, errand, click, actor)

    async def denial(self, form: Form, wait_id: str) -> Step:
        actor = await self.directory.actor(form.user, fresh=True)
        return lambda tx: self.verbs.decisions.deny(tx, wait_id, actor, form.text.strip())

    async def native_stop(self, stop: NativeStop) -> Step:
        actor = await self.directory.actor(stop.user)

        def step(tx: Transaction) -> None:
            if thread := threads.find(tx, stop.channel, stop.thread_ts):
                self.verbs.conversation.cancel(tx, thread.session_id, actor)

        return step

    def _press(self, tx: Transaction, errand: Errand, click: Click, actor: Actor) -> None:
        subject, _, detail = click.value.partition(" ")
        match click.press:
            case Press.APPROVE | Press.CONTINUE | Press.GRANT:
                self.verbs.decisions.approve(tx, subject, actor, grant=click.press is Press.GRANT)
            case Press.DENY | Press.EXPLAIN_DENIAL:
                self.verbs.decisions.deny(tx, subject, actor)
            case Press.ANSWER:
                self.verbs.decisions.answer(
                    tx, subject, actor, [int(i) for i in click.checked or detail.split()]
                )
            case Press.STOP:
                if not (run := runs.find(tx, subject)):
                    raise Refused("That run has already ended.")
                self.verbs.conversation.cancel(tx, run.session_id, actor, run.id)
            case Press.PICK_PROJECT:
                _pick_project(tx, actor, project=subject, inbox_key=detail)
            case Press.REVOKE | Press.WIDEN:
                errand.whisper(tx, grants.change(tx, self.verbs.governance, actor, click.press, int(subject)))
            case _:
                assert_never(click.press)


def _pick_project(tx: Transaction, actor: Actor, project: str, inbox_key: str) -> None:
    held = inbox.find(tx, inbox_key)
    if not held or held.status != InboxStatus.HELD:
        raise Refused("That request is no longer waiting for a project.")
    if held.payload["user"] != actor.id:
        raise Refused("Only the person who asked can pick the project.")
    inbox.reopen(tx, inbox_key, held.payload | {"picked_project": project})
