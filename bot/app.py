"""Builds every part of the service and wires them together."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass, field
from functools import partial

import structlog
from aiohttp import web

from bot.api.artifacts import ArtifactRoutes
from bot.api.hooks import HookRoutes
from bot.api.metrics import Metrics
from bot.api.rest.context import ApiServices
from bot.api.rest.routes import RestApi
from bot.api.server import Health, listening
from bot.api.webhooks import Webhooks
from bot.background import Daemon, in_background
from bot.chat import Chat, NoChat
from bot.console.console import console_routes, open_console
from bot.console.site import Site
from bot.extensions import choose_drive, extend
from bot.housekeeping import housekeeping
from bot.requirements import require_model, require_projects, require_tools
from bot.services import Services, open_services
from bot.shutdown import Shutdown
from bot.slack.chat import SlackChat
from bot.slack.connection import Connection, connect
from bot.slack.directory import Directory
from bot.slack.front_end import SlackFrontEnd
from bot.slack.herald import channel_of, slack_herald
from bot.slack.installation import read_credentials
from bot.verbs import Verbs
from core.agent.agent import Agent
from core.agent.checkout.parked_workspaces import ParkedWorkspaces
from core.agent.checkout.preparation import SessionPreparer
from core.agent.context.compact_tool import compact_tool
from core.agent.extensions import RunExtensions
from core.agent.forks import FORK, Forks
from core.agent.workers import Workers
from core.checks.checker import Checker
from core.config.loading import Config
from core.models.models import Models
from core.schedules.firing import Firings, Herald
from core.schedules.schedules import Schedules, allowable_tools
from core.sessions.changes import ChangeReader
from core.sessions.verbs.conversation import Conversation
from core.sessions.verbs.decisions import Decisions
from core.sessions.verbs.merging import Merges
from core.sessions.verbs.publications import Publications
from core.skills.library import SkillLibrary
from core.tools.registry import TOOLS
from core.tools.tool import ToolServices
from storage.data_folder import own_data_folder
from storage.database import Topic

SWEEP_SECONDS = 2
TICK_SECONDS = 2

logger = structlog.get_logger()


@dataclass(frozen=True)
class FrontEnds:
    """The ways in that depend on whether Slack is set up."""

    verbs: Verbs
    chat: Chat
    routes: Sequence[web.RouteDef] = ()
    readiness: Mapping[str, Callable[[], bool]] = field(default_factory=dict)
    daemons: Sequence[Daemon] = ()


async def serve(config: Config) -> None:
    settings, secrets = config.settings, config.secrets
    require_projects(settings)
    catalogue = require_tools(config)
    require_model(settings)
    credentials = read_credentials(secrets)
    models = Models(settings.models, secrets)

    async with AsyncExitStack() as running:
        enter = running.enter_async_context
        running.enter_context(own_data_folder(settings.server.data_dir))
        slack = await enter(connect(settings.slack, credentials)) if credentials else None
        services = await enter(open_services(config, catalogue.effects))
        database = services.database
        front_ends = _doors_with_slack(services, slack) if slack else _doors_without_slack(services)
        verbs = front_ends.verbs
        extensions, extension_daemons = extend(config, catalogue, database)
        agent = _agent(services, verbs, models, extensions)
        metrics = Metrics(database, services.governance, secrets)
        workers = Workers(database, services.lifecycle, verbs.decisions, agent, metrics.observer)
        webhooks = Webhooks(database, services.scheduler, settings.webhooks, secrets)
        site = Site(database, verbs, front_ends.chat, services.artifacts)
        await database.write(verbs.schedules.adopt_config)
        await webhooks.adopt_config()

        routes = [*_routes(services, front_ends, agent, workers), *metrics.routes, *console_routes(site)]
        address = await enter(listening(settings.server, routes))
        # They close from the last to the first: workers need all the rest while they hand their runs on.
        running.push_async_callback(services.forges.close)
        running.push_async_callback(services.workspaces.close)
        running.push_async_callback(models.close)
        running.push_async_callback(services.jobs.stop)
        running.push_async_callback(agent.parked_workspaces.close)
        running.push_async_callback(workers.close)

        daemons = [
            *front_ends.daemons,
            *extension_daemons,
            *_daemons(services, verbs, agent, workers, webhooks),
        ]
        shutdown = Shutdown()
        await services.jobs.start(workers.advance)
        await open_console(site, address)
        async with in_background(daemons):
            where = f"as @{slack.me.name} in {slack.me.team}" if slack else "without Slack"
            logger.info(f"Serving {', '.join(settings.projects)} {where}", at=str(address))
            await shutdown.drained(workers, services.node, settings.server.drain)


def _routes(services: Services, front_ends: FrontEnds, agent: Agent, workers: Workers) -> list[web.RouteDef]:
    database, verbs, chat = services.database, front_ends.verbs, front_ends.chat
    readiness = {"jobs": lambda: services.jobs.running and not workers.is_closing, **front_ends.readiness}
    api_services = ApiServices(database, verbs, chat, services.artifacts.blobs, agent.tools)
    return [
        *Health(database, readiness).routes,
        *front_ends.routes,
        *ArtifactRoutes(services.artifacts).routes,
        *RestApi(api_services, services.secrets).routes,
        *HookRoutes(database, verbs.conversation, chat, services.secrets).routes,
    ]


def _daemons(
    services: Services, verbs: Verbs, agent: Agent, workers: Workers, webhooks: Webhooks
) -> list[Daemon]:
    node, scheduler = services.node, services.scheduler
    sweeper = scheduler.every(SWEEP_SECONDS, workers.sweep)
    services.database.listen(Topic.NODES, sweeper.wake)
    return [
        services.database.keep_in_touch,
        partial(node.run, scheduler),
        sweeper.run,
        scheduler.every(SWEEP_SECONDS, agent.parked_workspaces.sweep).run,
        # Every node ticks: a compare-and-swap gives each due time to one of them.
        scheduler.every(TICK_SECONDS, verbs.firings.tick).run,
        *webhooks.daemons(node),
        *housekeeping(services),
    ]


def _doors_with_slack(services: Services, slack: Connection) -> FrontEnds:
    directory = Directory(slack.api, slack.me, services.settings, services.governance.identities)
    verbs = _verbs(services, slack_herald(directory))
    front_end = SlackFrontEnd(
        slack,
        directory,
        services.database,
        services.scheduler,
        verbs,
        services.workspaces,
        services.artifacts.blobs,
        services.secrets,
    )
    chat = SlackChat(directory, services.settings)
    daemons: list[Daemon] = [front_end.run, partial(services.node.alone, "slack", front_end.run_alone)]
    return FrontEnds(verbs, chat, front_end.routes, {"slack": lambda: front_end.connected}, daemons)


def _doors_without_slack(services: Services) -> FrontEnds:
    chat = NoChat()
    herald = Herald(
        identify=lambda user, _: chat.person(user),
        announce=lambda *_: None,
        was_told=lambda *_: True,
        tell_owner=lambda _, stored, what: logger.warning(f"Schedule {stored.id} {what}"),
        # With nobody to ask about a channel, it may be a private one.
        is_private=lambda _: asyncio.sleep(0, result=True),
    )
    return FrontEnds(_verbs(services, herald), chat)


def _verbs(services: Services, herald: Herald) -> Verbs:
    governance, lifecycle, secrets = services.governance, services.lifecycle, services.secrets
    conversation = Conversation(governance, lifecycle, secrets, services.workspaces.disk.is_full)
    schedules = Schedules(governance, secrets, allowable_tools(services.effects))
    return Verbs(
        governance=governance,
        conversation=conversation,
        decisions=Decisions(governance, lifecycle, secrets),
        changes=ChangeReader(services.database, services.workspaces, services.handover),
        handover=services.handover,
        publications=Publications(governance, services.artifacts.links),
        forks=Forks(conversation),
        merges=Merges(conversation),
        schedules=schedules,
        skills=SkillLibrary(services.settings.skills, services.workspaces, secrets),
        firings=Firings(services.database, schedules, conversation, herald),
    )


def _agent(services: Services, verbs: Verbs, models: Models, extensions: RunExtensions) -> Agent:
    workspaces, governance, secrets = services.workspaces, services.governance, services.secrets
    checker = Checker(workspaces, services.database, secrets, services.artifacts, services.settings.browser)
    compact = compact_tool(models, governance)
    tools = {**TOOLS, compact.name: compact, FORK.name: FORK}
    tool_services = _tool_services(services, verbs, checker)
    return Agent(
        governance=governance,
        lifecycle=services.lifecycle,
        workspaces=workspaces,
        session_lock=services.session_lock,
        artifacts=services.artifacts,
        secrets=secrets,
        handover=services.handover,
        parked_workspaces=ParkedWorkspaces(services.database),
        preparer=SessionPreparer(workspaces, services.forges, verbs.skills, services.handover, secrets),
        tools=tools,
        extensions=extensions,
        models=models,
        checker=checker,
        forges=services.forges,
        services=tool_services,
        drive=choose_drive(services.settings),
    )


def _tool_services(services: Services, verbs: Verbs, checker: Checker) -> ToolServices:
    return ToolServices(
        settings=services.settings,
        confinement=services.governance.confinement,
        workspaces=services.workspaces,
        checker=checker,
        forges=services.forges,
        artifacts=services.artifacts,
        lifecycle=services.lifecycle,
        schedules=verbs.schedules,
        skills=verbs.skills,
        admins=services.settings.slack.admins,
        channel_of=channel_of,
    )
