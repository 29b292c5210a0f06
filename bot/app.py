"""Builds every part of the service and wires them together."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from functools import partial

import structlog
from aiohttp import web

from bot.api.artifacts import ArtifactRoutes
from bot.api.health import Health
from bot.api.integrations import hook_routes, webhook_chores
from bot.api.metrics import Metrics
from bot.api.rest.api import RestApi
from bot.api.rest.call import Backend
from bot.api.server import listening
from bot.background import Daemon, Scheduler, in_background
from bot.chat import Chat, NoChat
from bot.console.console import console_routes, open_console
from bot.console.site import Site
from bot.extending import extend
from bot.housekeeping import housekeeping
from bot.node import Node
from bot.requirements import confinement, require_model, require_projects, require_tools
from bot.shutdown import Shutdown
from bot.slack.chat import SlackChat
from bot.slack.connection import Connection, connect
from bot.slack.directory import Directory
from bot.slack.front_end import SlackFrontEnd
from bot.slack.herald import channel_of, slack_herald
from bot.slack.installation import read_credentials
from bot.verbs import Verbs
from core.agent.agent import Agent, Drive
from core.agent.checkout.parked_workspaces import ParkedWorkspaces
from core.agent.checkout.preparation import SessionPreparer
from core.agent.context.compact_tool import compact_tool
from core.agent.extensions import RunExtensions
from core.agent.forks import FORK, Forks
from core.agent.loop import Loop
from core.agent.workers import Workers
from core.artifacts.service import Artifacts
from core.checks.checker import Checker
from core.cleanup.checkouts import Checkouts
from core.cleanup.cleanup import Cleanup
from core.cleanup.environments import EnvironmentTrimmer
from core.cleanup.nodes import Leftovers
from core.cluster.handover_store import HandoverStore
from core.config.loading import Config
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import ThreadsmithError
from core.extensions.catalogue import ToolCatalogue
from core.forges.forges import Forges
from core.models.models import Models
from core.policy.effects import Effect
from core.policy.identities import identities_of
from core.policy.policy import Confinement
from core.sandbox.probe import probe_sandbox
from core.sandbox.sandbox import Sandbox
from core.schedules.firing import Firings, Herald
from core.schedules.schedules import Schedules
from core.sessions.changes import ChangeReader
from core.sessions.governance import Governance
from core.sessions.handover import Handover
from core.sessions.lifecycle import Lifecycle
from core.sessions.verbs.conversation import Conversation
from core.sessions.verbs.decisions import Decisions
from core.sessions.verbs.merging import Merges
from core.sessions.verbs.publications import Publications
from core.sessions.verbs.setups import accepted_draft
from core.skills.library import Library
from core.tools.registry import EFFECTS, TOOLS
from core.tools.tool import ToolServices
from core.workspace.session_lock import SessionLock
from core.workspace.workspaces import Workspaces
from storage.cluster.jobs import Jobs
from storage.data_folder import node_id_of, own_data_folder
from storage.database import Database, Topic
from storage.engine.inspection import inspecting

SWEEP_SECONDS = 2
TICK_SECONDS = 2

logger = structlog.get_logger()


@dataclass(frozen=True)
class _Ground:
    """What the service and the operator's commands both stand on."""

    settings: Settings
    secrets: Secrets
    database: Database
    jobs: Jobs
    scheduler: Scheduler
    artifacts: Artifacts
    forges: Forges
    workspaces: Workspaces
    session_lock: SessionLock
    governance: Governance
    lifecycle: Lifecycle
    node: Node
    handover: Handover
    effects: Mapping[str, Effect]


@dataclass(frozen=True)
class _Doors:
    """The ways in that depend on whether Slack is set up."""

    verbs: Verbs
    chat: Chat
    routes: Sequence[web.RouteDef] = ()
    readiness: Mapping[str, Callable[[], bool]] = field(default_factory=dict)
    chores: Sequence[Daemon] = ()


@dataclass(frozen=True)
class _Service:
    """Built, and not yet started."""

    ground: _Ground
    models: Models
    agent: Agent
    workers: Workers
    site: Site
    routes: Sequence[web.RouteDef]
    chores: Sequence[Daemon]


async def serve(config: Config) -> None:
    settings, secrets = config.settings, config.secrets
    require_projects(settings)
    catalogue = require_tools(config)
    require_model(settings)
    credentials = read_credentials(secrets)
    models = Models(settings.models, secrets)

    async with AsyncExitStack() as running:
        running.enter_context(own_data_folder(settings.server.data_dir))
        slack = (
            await running.enter_async_context(connect(settings.slack, credentials)) if credentials else None
        )
        ground = await running.enter_async_context(_as_node(config, catalogue.effects))
        service = await _build(config, catalogue, ground, slack, models)
        address = await running.enter_async_context(listening(settings.server, service.routes))
        _close_on_exit(running, service)

        shutdown = Shutdown()
        await ground.jobs.start(service.workers.advance)
        await open_console(service.site, address)
        async with in_background(service.chores):
            where = f"as @{slack.me.name} in {slack.me.team}" if slack else "without Slack"
            logger.info(f"Serving {', '.join(settings.projects)} {where}", at=str(address))
            await shutdown.drained(service.workers, ground.node, settings.server.drain)


@asynccontextmanager
async def _as_node(config: Config, effects: Mapping[str, Effect]) -> AsyncIterator[_Ground]:
    sandbox = await probe_sandbox(config.settings.server.sandbox)
    if sandbox.problem:
        logger.warning(f"Every command will ask first and run unconfined. {sandbox.problem}")
    database = Database(config.database_url, config.settings.database.pause_seconds)
    try:
        await database.migrate()
        ground = await _lay_ground(config, database, sandbox, effects)
        async with ground.node.joined():
            yield ground
    finally:
        await database.close()


async def _build(
    config: Config, catalogue: ToolCatalogue, ground: _Ground, slack: Connection | None, models: Models
) -> _Service:
    database = ground.database
    doors = _doors_with_slack(ground, slack) if slack else _doors_without_slack(ground)
    verbs = doors.verbs
    await database.write(verbs.schedules.adopt_config)
    extras, extending = extend(config, catalogue, database)
    agent = _agent(ground, verbs, models, extras)
    metrics = Metrics(database, ground.governance, ground.secrets)
    workers = Workers(database, ground.lifecycle, verbs.decisions, agent, metrics.witness)
    health = Health(
        database, {"jobs": lambda: ground.jobs.running and not workers.is_closing, **doors.readiness}
    )
    site = Site(database, verbs, doors.chat, ground.artifacts)
    backend = Backend(database, verbs, doors.chat, ground.artifacts.blobs, agent.tools)
    routes = [
        *health.routes,
        *metrics.routes,
        *doors.routes,
        *ArtifactRoutes(ground.artifacts).routes,
        *console_routes(site),
        *RestApi(backend, ground.secrets).routes,
        *hook_routes(config, database, verbs.conversation, doors.chat),
    ]
    webhooks = await webhook_chores(config, database, ground.scheduler)
    chores: list[Daemon] = [
        *doors.chores,
        *extending,
        *_upkeep(ground, verbs, agent, workers, webhooks),
    ]
    return _Service(ground, models, agent, workers, site, routes, chores)


def _upkeep(
    ground: _Ground, verbs: Verbs, agent: Agent, workers: Workers, webhooks: Sequence[Daemon]
) -> list[Daemon]:
    node, scheduler = ground.node, ground.scheduler
    sweeper = scheduler.every(SWEEP_SECONDS, workers.sweep)
    ground.database.listen(Topic.NODES, sweeper.wake)

    return [
        ground.database.keep_in_touch,
        node.run,
        sweeper.run,
        scheduler.every(SWEEP_SECONDS, agent.parked_workspaces.sweep).run,
        # Every node ticks: a compare-and-swap gives each due time to one of them.
        scheduler.every(TICK_SECONDS, verbs.firings.tick).run,
        *housekeeping(scheduler, _cleanup(ground), node),
        *(partial(node.alone, "webhooks", chore) for chore in webhooks),
        *(partial(_work_ahead, ground, project) for project in ground.settings.projects),
    ]


def _close_on_exit(running: AsyncExitStack, service: _Service) -> None:
    """The last goes first: workers need all the rest while they hand their runs on."""
    running.push_async_callback(service.ground.forges.close)
    running.push_async_callback(service.ground.workspaces.close)
    running.push_async_callback(service.models.close)
    running.push_async_callback(service.ground.jobs.stop)
    running.push_async_callback(service.agent.parked_workspaces.close)
    running.push_async_callback(service.workers.close)


@asynccontextmanager
async def standalone_cleanup(config: Config) -> AsyncIterator[Cleanup]:
    async with inspecting(config.database_url) as database:
        ground = await _lay_ground(config, database, await probe_sandbox(config.settings.server.sandbox))
        with closing(ground.jobs):
            yield _cleanup(ground)


async def _lay_ground(
    config: Config, database: Database, sandbox: Sandbox, effects: Mapping[str, Effect] = EFFECTS
) -> _Ground:
    settings, data_dir = config.settings, config.settings.server.data_dir
    node_id = node_id_of(data_dir) if database.is_shared else None
    jobs, forges, session_lock = (
        Jobs(database, node_id),
        Forges(settings, config.secrets),
        SessionLock(data_dir),
    )
    artifacts = await Artifacts.open(settings, config.secrets, database)
    workspaces = Workspaces(
        settings,
        config.secrets,
        sandbox,
        hidden=config.files,
        mints=forges.git_tokens,
        accepted=partial(accepted_draft, database),
    )
    handover_store = HandoverStore(database, artifacts.blobs, data_dir, settings.artifacts.max_size)
    bucket = artifacts.blobs.place if settings.artifacts.bucket else None
    return _Ground(
        settings=settings,
        secrets=config.secrets,
        database=database,
        jobs=jobs,
        scheduler=Scheduler(),
        artifacts=artifacts,
        forges=forges,
        workspaces=workspaces,
        session_lock=session_lock,
        governance=Governance(settings, confinement(settings, sandbox), identities_of(settings)),
        lifecycle=Lifecycle(settings, jobs),
        node=Node(database, node_id, bucket, settings.database.lease.total_seconds()),
        handover=Handover(node_id, handover_store, workspaces, session_lock),
        effects=effects,
    )


def _doors_with_slack(ground: _Ground, slack: Connection) -> _Doors:
    directory = Directory(slack.api, slack.me, ground.settings, ground.governance.identities)
    verbs = _verbs(ground, slack_herald(directory))
    front_end = SlackFrontEnd(
        slack,
        directory,
        ground.database,
        ground.scheduler,
        verbs,
        ground.workspaces,
        ground.artifacts.blobs,
        ground.secrets,
    )
    chat = SlackChat(directory, ground.settings)
    chores: list[Daemon] = [front_end.run, partial(ground.node.alone, "slack", front_end.run_alone)]
    return _Doors(verbs, chat, front_end.routes, {"slack": lambda: front_end.connected}, chores)


def _doors_without_slack(ground: _Ground) -> _Doors:
    chat = NoChat()
    herald = Herald(
        identify=lambda user, _: chat.person(user),
        announce=lambda *_: None,
        was_told=lambda *_: True,
        tell_owner=lambda _, stored, what: logger.warning(f"Schedule {stored.id} {what}"),
        # With nobody to ask about a channel, it may be a private one.
        is_private=lambda _: asyncio.sleep(0, result=True),
    )
    return _Doors(_verbs(ground, herald), chat)


def _verbs(ground: _Ground, herald: Herald) -> Verbs:
    governance, lifecycle, secrets = ground.governance, ground.lifecycle, ground.secrets
    conversation = Conversation(governance, lifecycle, secrets, ground.workspaces.disk.is_full)
    never = ("schedule", "baseline")
    outside = [
        name for name, effect in ground.effects.items() if effect is Effect.OUTSIDE and name not in never
    ]
    schedules = Schedules(governance, secrets, outside)
    return Verbs(
        governance=governance,
        conversation=conversation,
        decisions=Decisions(governance, lifecycle, secrets),
        changes=ChangeReader(ground.database, ground.workspaces, ground.handover),
        handover=ground.handover,
        publications=Publications(governance, ground.artifacts.links),
        forks=Forks(conversation),
        merges=Merges(conversation),
        schedules=schedules,
        skills=Library(ground.settings.skills, ground.workspaces, secrets),
        firings=Firings(ground.database, schedules, conversation, herald),
    )


def _agent(ground: _Ground, verbs: Verbs, models: Models, extras: RunExtensions) -> Agent:
    workspaces, governance, secrets = ground.workspaces, ground.governance, ground.secrets
    checker = Checker(workspaces, ground.database, secrets, ground.artifacts, ground.settings.browser)
    compact = compact_tool(models, governance)
    tools = {**TOOLS, compact.name: compact, FORK.name: FORK}
    services = _tool_services(ground, verbs, checker)
    return Agent(
        governance=governance,
        lifecycle=ground.lifecycle,
        workspaces=workspaces,
        session_lock=ground.session_lock,
        artifacts=ground.artifacts,
        secrets=secrets,
        handover=ground.handover,
        parked_workspaces=ParkedWorkspaces(ground.database),
        preparer=SessionPreparer(workspaces, ground.forges, verbs.skills, ground.handover, secrets),
        tools=tools,
        extensions=extras,
        models=models,
        checker=checker,
        forges=ground.forges,
        services=services,
        drive=_drive(ground.settings),
    )


def _tool_services(ground: _Ground, verbs: Verbs, checker: Checker) -> ToolServices:
    return ToolServices(
        settings=ground.settings,
        confinement=ground.governance.confinement,
        workspaces=ground.workspaces,
        checker=checker,
        forges=ground.forges,
        artifacts=ground.artifacts,
        lifecycle=ground.lifecycle,
        schedules=verbs.schedules,
        skills=verbs.skills,
        admins=ground.settings.slack.admins,
        channel_of=channel_of,
    )


def _drive(settings: Settings) -> Drive:
    if not any(project.agent for project in settings.projects.values()):
        return Loop.run
    from core.extensions.acp.driver import drive

    return drive


def _cleanup(ground: _Ground) -> Cleanup:
    limits = ground.settings.limits
    checkouts = Checkouts(
        ground.database,
        ground.workspaces,
        ground.session_lock,
        limits.idle_checkout,
        ground.settings.projects,
        ground.handover,
    )
    leftovers = Leftovers(ground.database, ground.handover, ground.jobs, limits.session_retention)
    return Cleanup(
        ground.database,
        limits,
        checkouts,
        ground.session_lock,
        ground.artifacts,
        ground.jobs,
        leftovers,
        EnvironmentTrimmer(ground.session_lock, limits, ground.settings.projects),
    )


async def _work_ahead(ground: _Ground, project: str) -> None:
    """One unreachable repository must not take the others, or waiting approvals, down with it."""
    try:
        await ground.workspaces.fetch(project)
    except ThreadsmithError as error:
        logger.warning(str(error))
    # With no sandbox, an install runs on the host, and so waits for a person to approve a command.
    if ground.governance.confinement is not Confinement.MISSING:
        await ground.workspaces.environments(project).keep_warm()
