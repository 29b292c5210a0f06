"""The Slack front end, put together."""

import asyncio

from bot.background import Scheduler
from bot.platforms.slack.receiver import SlackReceiver
from bot.slack.connection import Connection
from bot.slack.directory import REMEMBERED_SECONDS, Directory
from bot.slack.home import HomeTab
from bot.slack.inbound.briefing import Briefing
from bot.slack.inbound.catch_up import CatchUp
from bot.slack.inbound.clicks import Clicks
from bot.slack.inbound.dispatcher import Dispatcher
from bot.slack.inbound.intake import Intake
from bot.slack.inbound.messages import Messages
from bot.slack.inbound.openings import Openings
from bot.slack.inbound.requests import Requests
from bot.slack.inbound.router import Router
from bot.slack.inbound.voice import Voice
from bot.slack.outbound.courier import Courier
from bot.slack.outbound.follower import Follower
from bot.slack.outbound.sender import Sender
from bot.slack.seclusion import Seclusion
from bot.verbs import Verbs
from core.config.secrets import Secrets
from core.workspace.workspaces import Workspaces
from storage.database import Database, Topic
from storage.files.blobs import Blobs

# Over HTTP nothing tells us of a time in which Slack couldn't get through.
CATCH_UP_SECONDS = 3600


class SlackFrontEnd:
    def __init__(
        self,
        slack: Connection,
        directory: Directory,
        database: Database,
        scheduler: Scheduler,
        verbs: Verbs,
        workspaces: Workspaces,
        blobs: Blobs,
        secrets: Secrets,
    ) -> None:
        api, me, credentials = slack.api, slack.me, slack.credentials
        intake = Intake(database, secrets, me.user_id)
        self._groups = scheduler.every(REMEMBERED_SECONDS, directory.keep_groups_fresh)
        briefing = Briefing(api, me, directory, intake, Voice(api, verbs.governance.settings, secrets))
        router = Router(
            Messages(database, me, directory, verbs, Requests(database, verbs, workspaces, briefing)),
            Openings(api, me, directory, verbs, briefing),
            Clicks(database, api, directory, verbs),
            HomeTab(database, me, directory, verbs.decisions),
        )
        self._dispatcher = Dispatcher(database, scheduler, router.handle)
        self._follower = Follower(database, scheduler, me, verbs.governance.settings.server.public_url)
        self._sender = Sender(database, scheduler, Courier(api, me, blobs))
        self._catch_up = scheduler.every(CATCH_UP_SECONDS, CatchUp(database, api, intake).run)
        self._seclusion = scheduler.every(REMEMBERED_SECONDS, Seclusion(database, directory).run)
        database.listen(Topic.NODES, self._catch_up.wake)
        self._receiver = SlackReceiver(
            api, credentials, intake.take, self._look_for_missed, expects_other_nodes=database.is_shared
        )
        self.routes = self._receiver.routes

    @property
    def connected(self) -> bool:
        return self._receiver.connected

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for loop in (self._follower.loop, self._follower.sweeper, self._groups):
                tasks.create_task(loop.run())
            tasks.create_task(self._receiver.run())

    async def run_alone(self) -> None:
        """The part that one node does for all."""
        async with asyncio.TaskGroup() as tasks:
            for chore in (self._catch_up, self._seclusion, self._dispatcher, self._sender):
                tasks.create_task(chore.run())

    def _look_for_missed(self) -> None:
        self._catch_up.wake()
        self._seclusion.wake()
