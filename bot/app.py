"""Builds every part of the service and wires them together."""

import asyncio
import signal
from contextlib import AsyncExitStack

import structlog

from bot.api.health import Health
from bot.api.server import listening
from bot.pump import Pump
from bot.requirements import confinement, require_model, require_projects
from bot.slack.connection import connect
from bot.slack.front_end import SlackFrontEnd
from bot.slack.installation import read_credentials
from core.agent.agent import Agent
from core.agent.workers import Workers
from core.checks.checker import Checker
from core.config.loading import Config
from core.errors import ThreadsmithError
from core.models.models import Models
from core.sessions.changes import Changes
from core.sessions.conversation import Conversation
from core.sessions.decisions import Decisions
from core.sessions.governance import Governance
from core.sessions.lifecycle import Lifecycle
from core.sessions.verbs import Verbs
from core.tools.check import check_tool
from core.tools.registry import TOOLS
from core.workspace.sandbox import probe_sandbox
from core.workspace.workspaces import Workspaces
from storage.blobs import Blobs
from storage.database import Database
from storage.jobs import Jobs
from storage.lock import own_data_folder

SWEEP_SECONDS = 2

logger = structlog.get_logger()


async def serve(config: Config) -> None:
    settings, secrets = config.settings, config.secrets
    require_projects(settings)
    require_model(settings)
    credentials = read_credentials(secrets)
    models = Models(settings.models, secrets)

    async with AsyncExitStack() as running:
        running.enter_context(own_data_folder(settings.server.data_dir))
        slack = await running.enter_async_context(connect(settings.slack, credentials))
        sandbox = await probe_sandbox(settings.server.sandbox)
        if sandbox.problem:
            logger.warning(f"Every command will ask first and run unconfined. {sandbox.problem}")

        database = Database(settings.database_url)
        running.push_async_callback(database.close)
        await database.migrate()
        jobs, blobs = Jobs(database), Blobs(settings.server.data_dir / "blobs")
        workspaces = Workspaces(settings, secrets, sandbox, hidden=config.files)
        governance, lifecycle = (
            Governance(settings, confinement(settings, sandbox)),
            Lifecycle(settings, jobs),
        )
        verbs = Verbs(
            governance,
            Conversation(governance, lifecycle, secrets, workspaces.disk_is_low),
            Decisions(governance, lifecycle, secrets),
            Changes(database, workspaces),
        )
        tools = {**TOOLS, "check": check_tool(Checker(workspaces, database, secrets), governance.confinement)}
        agent = Agent(governance, lifecycle, workspaces, models, tools, blobs, secrets)
        workers = Workers(database, lifecycle, verbs.decisions, agent)
        front_end = SlackFrontEnd(slack, database, verbs, workspaces, blobs, secrets)

        health = Health(database, {"jobs": lambda: jobs.running, "slack": lambda: front_end.connected})
        address = await running.enter_async_context(
            listening(settings.server, [*health.routes, *front_end.routes])
        )
        running.push_async_callback(models.close)
        running.push_async_callback(jobs.stop)
        running.push_async_callback(workers.close)
        await jobs.start(workers.advance)

        async with asyncio.TaskGroup() as tasks:
            chores = [front_end.run(), Pump(workers.sweep, SWEEP_SECONDS).run(), models.load()]
            chores += [_fetch_ahead(workspaces, project) for project in settings.projects]
            background = [tasks.create_task(chore) for chore in chores]
            logger.info(
                f"Serving {', '.join(settings.projects)} as @{slack.me.name} in {slack.me.team}",
                at=str(address),
            )
            await _until_told_to_stop()
            for task in background:
                task.cancel()


async def _fetch_ahead(workspaces: Workspaces, project: str) -> None:
    """One unreachable repository must not take the others, or waiting approvals, down with it."""
    try:
        await workspaces.fetch(project)
    except ThreadsmithError as error:
        logger.warning(str(error))


async def _until_told_to_stop() -> None:
    told = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, told.set)
    await told.wait()
    logger.info("Stopping. Unfinished runs go on at the next start.")
