"""Clicks on buttons, the denial form, and Slack's own Stop."""

from contextlib import nullcontext, suppress
from dataclasses import dataclass

from bot.slack.api import SlackApi
from bot.slack.buttons.button import Pressing
from bot.slack.buttons.registry import BUTTONS
from bot.slack.directory import Directory
from bot.slack.inbound.deliveries import Click, Form, FormContext, NativeStop
from bot.slack.inbound.errand import Errand, Step
from bot.slack.inbound.openings import open_form
from bot.slack.views import forms
from bot.slack.views.blocks import Press
from bot.verbs import Verbs
from core.errors import Refused
from storage.chat import threads
from storage.database import Database, Transaction

# Stop must not wait for Slack, and a form has three seconds to open.
_IN_A_HURRY = {Press.STOP, Press.EXPLAIN_DENIAL}


@dataclass(frozen=True)
class Clicks:
    database: Database
    api: SlackApi
    directory: Directory
    verbs: Verbs

    async def handle(self, errand: Errand, click: Click) -> Step:
        actor = await self.directory.actor(click.user, fresh=click.press not in _IN_A_HURRY)
        if click.press is Press.EXPLAIN_DENIAL:
            await self.database.write(
                lambda tx: self.verbs.decisions.require_deniable(tx, click.value, actor)
            )
            context = FormContext(channel=click.channel, thread_ts=click.thread_ts, wait_id=click.value)
            return await open_form(self.api, click.trigger_id, forms.denial(context))
        return errand.answering(lambda tx: BUTTONS[click.press](tx, Pressing(self.verbs, actor, click)))

    async def denial(self, form: Form, wait_id: str) -> Step:
        actor = await self.directory.actor(form.user, fresh=True)
        return lambda tx: self.verbs.decisions.deny(tx, wait_id, actor, form.text.strip())

    async def native_stop(self, stop: NativeStop) -> Step:
        actor = await self.directory.actor(stop.user)

        def step(tx: Transaction) -> None:
            if thread := threads.find(tx, stop.channel, stop.thread_ts):
                with suppress(Refused) if stop.quietly else nullcontext():
                    self.verbs.conversation.cancel(tx, thread.session_id, actor)

        return step
