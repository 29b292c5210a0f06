"""Checks every part of a set-up, and names the fix for each that is wrong."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from bot.api.hooks.checkup import check_hook
from bot.api.rest.access import check_clients
from bot.api.webhooks.endpoint import check_webhook
from bot.requirements import require_model, require_projects, require_tools
from bot.slack import checkup
from bot.slack.connection import connect
from bot.slack.installation import read_credentials
from core.artifacts.stores import check_store
from core.checks import wording
from core.checks.checkup import try_checks
from core.checks.definitions import NoChecks
from core.config.loading import Config
from core.config.models import Transcription
from core.config.secrets import Secrets
from core.config.settings import SandboxChoice
from core.errors import ConfigError, ThreadsmithError
from core.forges.forges import Forges
from core.journeys.checkup import try_browser
from core.models.models import Models
from core.models.transcription import Transcriber
from core.sessions.verdicts import Verdict
from core.skills.library import Library
from core.web.search import check_search
from core.workspace import rehearsal
from core.workspace.commits import check_signing
from core.workspace.sandbox import Sandbox, probe_sandbox
from core.workspace.workspaces import Workspaces
from storage import inspection, nodes
from storage.errors import StorageError


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warning"
    PROBLEM = "problem"


@dataclass(frozen=True)
class Finding:
    grade: Grade
    part: str
    text: str


async def examine(config: Config) -> AsyncIterator[Finding]:
    yield await _check("data folder", asyncio.to_thread(_data_folder, config.settings.server.data_dir))
    if config.settings.database.is_shared:
        yield await _database(config)
    if config.settings.artifacts.bucket:
        yield await _check("artifacts", check_store(config.settings, config.secrets))
    if config.settings.clients:
        yield await _check("API clients", check_clients(config.settings, config.secrets))
    for name in config.settings.hooks:
        yield await _check(f"hook {name}", check_hook(config, name))
    for webhook in config.settings.webhooks:
        yield await _check("webhook", check_webhook(config, webhook))
    if engine := config.settings.web.search:
        yield await _check("web search", check_search(config.settings.web, engine, config.secrets))
    for name in config.settings.mcp:
        from core.extensions.mcp.checkup import check_server

        yield await _check(f"MCP server {name}", check_server(config, name))
    parts = {"tools": _tools, "projects": _workspaces, "model": _models, "Slack": _slack}
    for part, findings in parts.items():
        try:
            async for finding in findings(config):
                yield finding
        except ThreadsmithError as error:
            yield Finding(Grade.PROBLEM, part, str(error))


async def _check(part: str, check: Awaitable[str]) -> Finding:
    try:
        return Finding(Grade.OK, part, await check)
    except ThreadsmithError as error:
        return Finding(Grade.PROBLEM, part, str(error))


async def _database(config: Config) -> Finding:
    try:
        state = "it is empty until the first start"
        if await inspection.exists(config.database_url):
            async with inspection.inspecting(config.database_url) as database:
                state = f"nodes up: {await database.read(nodes.count_heard)}"
    except (ThreadsmithError, StorageError) as error:
        return Finding(Grade.PROBLEM, "database", str(error))
    alone = "" if config.settings.artifacts.bucket else "; a second node would need artifacts.bucket"
    return Finding(Grade.OK, "database", f"PostgreSQL answers; {state}{alone}")


def _data_folder(folder: Path) -> str:
    existing = next(place for place in (folder, *folder.parents) if place.exists())
    if not (existing.is_dir() and os.access(existing, os.W_OK | os.X_OK)):
        raise ConfigError(f"Can't write to {existing}. Fix its permissions, or set server.data_dir.")
    return str(folder)


async def _tools(config: Config) -> AsyncIterator[Finding]:
    for loaded in require_tools(config).plugins:
        yield Finding(Grade.OK, f"plugin {loaded.name}", loaded.summary)


async def _workspaces(config: Config) -> AsyncIterator[Finding]:
    settings = config.settings
    try:
        sandbox = await probe_sandbox(settings.server.sandbox)
    except ConfigError as error:
        yield Finding(Grade.PROBLEM, "sandbox", str(error))
        sandbox = await probe_sandbox(SandboxChoice.NONE)
    else:
        yield _sandbox(sandbox)
    if Workspaces(settings, config.secrets, sandbox).disk_is_low():
        yield Finding(
            Grade.PROBLEM, "disk", "Free space is below limits.min_free_disk, so new runs are refused."
        )
    require_projects(settings)
    if problem := await rehearsal.git_problem():
        yield Finding(Grade.PROBLEM, "git", problem)
    forges = Forges(settings, config.secrets)
    try:
        async with rehearsal.scratch_workspaces(config, sandbox, forges.git_tokens) as workspaces:
            if settings.browser.model_fields_set or any(each.app for each in settings.projects.values()):
                yield await _browser(config, workspaces)
            for name in settings.projects:
                async for finding in _project(config, sandbox, workspaces, forges, name):
                    yield finding
    finally:
        await forges.close()


async def _browser(config: Config, workspaces: Workspaces) -> Finding:
    settings = config.settings
    is_named = bool(settings.browser.model_fields_set)
    found = await _check("browser", try_browser(workspaces.host, settings.browser))
    # An app's journeys may all be HTTP. A check that needs the browser is a problem of its own.
    return found if is_named or found.grade is Grade.OK else Finding(Grade.WARNING, "browser", found.text)


async def _project(
    config: Config, sandbox: Sandbox, workspaces: Workspaces, forges: Forges, name: str
) -> AsyncIterator[Finding]:
    project = config.settings.projects[name]
    yield (reached := await _check(f"project {name}", _repository(workspaces, name)))
    if warning := rehearsal.short_secrets(config, name):
        yield Finding(Grade.WARNING, f"environment of {name}", warning)
    if reached.grade is Grade.OK and (project.setup or project.services):
        yield await _check(f"environment of {name}", rehearsal.rehearse(workspaces, name, project))
    if reached.grade is Grade.OK:
        for finding in await _project_checks(config, sandbox, workspaces, name):
            yield finding
    if reached.grade is Grade.OK:
        library = Library(config.settings.skills, workspaces, config.secrets)
        for skipped in (await library.latest(name, fetch=False, seconds=None)).skipped:
            yield Finding(Grade.WARNING, f"skills of {name}", str(skipped))
    if reached.grade is Grade.OK and project.agent:
        from core.extensions.acp.checkup import check_agent

        yield await _check(f"agent of {name}", check_agent(config, workspaces, name, project.agent))
    if project.forge:
        yield await _check(f"forge of {name}", forges.check(name))
    if project.commits.is_signed:
        yield await _check(f"signing for {name}", check_signing(project.commits))


async def _project_checks(
    config: Config, sandbox: Sandbox, workspaces: Workspaces, name: str
) -> list[Finding]:
    part = f"checks of {name}"
    if not sandbox.confined and config.settings.server.sandbox is not SandboxChoice.NONE:
        return [Finding(Grade.WARNING, part, "Not run, because there is no sandbox.")]
    try:
        results = await try_checks(
            workspaces, config.secrets, name, config.settings.projects[name], config.settings.browser
        )
    except ThreadsmithError as error:
        return [Finding(Grade.WARNING if isinstance(error, NoChecks) else Grade.PROBLEM, part, str(error))]
    grades = {Verdict.PASSED: Grade.OK, Verdict.UNVERIFIED: Grade.PROBLEM}
    return [
        Finding(grades.get(each.verdict, Grade.WARNING), part, wording.in_one_line(each)) for each in results
    ]


def _sandbox(sandbox: Sandbox) -> Finding:
    if sandbox.confined:
        return Finding(Grade.OK, "sandbox", "bubblewrap works")
    if sandbox.problem:
        return Finding(
            Grade.WARNING, "sandbox", f"Every command will ask and run unconfined. {sandbox.problem}"
        )
    return Finding(Grade.WARNING, "sandbox", 'Commands run unconfined, because server.sandbox is "none".')


async def _repository(workspaces: Workspaces, project: str) -> str:
    base = await workspaces.check_reachable(project)
    return f"branch {base.branch} is at {base.commit[:10]}"


async def _models(config: Config) -> AsyncIterator[Finding]:
    require_model(config.settings)
    for name in config.settings.models:
        yield await _check(f"model {name}", _model(config, name))
    if config.settings.transcription:
        yield await _check("transcription", _transcription(config.settings.transcription, config.secrets))


async def _transcription(settings: Transcription, secrets: Secrets) -> str:
    Transcriber(settings, secrets)
    return f"{settings.name} is set up; only a voice clip can show that it answers"


async def _model(config: Config, name: str) -> str:
    settings = config.settings.models[name]
    models = Models({name: settings}, config.secrets)
    try:
        await models.probe(name)
    finally:
        await models.close()
    return f"{settings.model_name} answers"


async def _slack(config: Config) -> AsyncIterator[Finding]:
    if not (credentials := read_credentials(config.secrets)):
        yield Finding(Grade.OK, "Slack", "not set up; the console and the HTTP API are the ways in")
        return
    async with connect(config.settings.slack, credentials) as slack:
        transport = "Socket Mode" if slack.credentials.app_token else "HTTP"
        yield Finding(Grade.OK, "Slack", f"@{slack.me.name} in {slack.me.team}, over {transport}")
        async for problem in checkup.problems(slack, config.settings):
            yield Finding(Grade.PROBLEM, "Slack", problem)
