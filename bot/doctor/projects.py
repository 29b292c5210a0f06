"""Tries the sandbox, and each project in a scratch checkout."""

from collections.abc import AsyncIterator

from bot.doctor.findings import Finding, Grade, finding_of
from bot.requirements import require_projects
from core.checks import wording
from core.checks.checkup import try_checks
from core.checks.definitions import NoChecks
from core.config.loading import Config
from core.config.settings import SandboxChoice
from core.errors import ConfigError, ThreadsmithError
from core.forges.forges import Forges
from core.git.commits import check_signing
from core.journeys.checkup import try_browser
from core.sandbox.probe import probe_sandbox
from core.sandbox.sandbox import Sandbox
from core.sessions.verdicts import Verdict
from core.skills.library import Library
from core.workspace import checkup
from core.workspace.workspaces import Workspaces


async def examine_projects(config: Config) -> AsyncIterator[Finding]:
    settings = config.settings
    try:
        sandbox = await probe_sandbox(settings.server.sandbox)
    except ConfigError as error:
        yield Finding(Grade.PROBLEM, "sandbox", str(error))
        sandbox = await probe_sandbox(SandboxChoice.NONE)
    else:
        yield _sandbox(sandbox)
    if Workspaces(settings, config.secrets, sandbox).disk.is_low():
        yield Finding(
            Grade.PROBLEM, "disk", "Free space is below limits.min_free_disk, so new runs are refused."
        )
    require_projects(settings)
    if problem := await checkup.git_problem():
        yield Finding(Grade.PROBLEM, "git", problem)
    forges = Forges(settings, config.secrets)
    try:
        async with checkup.scratch_workspaces(config, sandbox, forges.git_tokens) as workspaces:
            if settings.browser.model_fields_set or any(each.app for each in settings.projects.values()):
                yield await _browser(config, workspaces)
            for name in settings.projects:
                async for finding in _project(config, sandbox, workspaces, forges, name):
                    yield finding
    finally:
        await forges.close()


def _sandbox(sandbox: Sandbox) -> Finding:
    if sandbox.confined:
        return Finding(Grade.OK, "sandbox", "bubblewrap works")
    if sandbox.problem:
        return Finding(
            Grade.WARNING, "sandbox", f"Every command will ask and run unconfined. {sandbox.problem}"
        )
    return Finding(Grade.WARNING, "sandbox", 'Commands run unconfined, because server.sandbox is "none".')


async def _browser(config: Config, workspaces: Workspaces) -> Finding:
    settings = config.settings
    is_named = bool(settings.browser.model_fields_set)
    found = await finding_of("browser", try_browser(workspaces.host, settings.browser))
    # An app's journeys may all be HTTP. A check that needs the browser is a problem of its own.
    return found if is_named or found.grade is Grade.OK else Finding(Grade.WARNING, "browser", found.text)


async def _project(
    config: Config, sandbox: Sandbox, workspaces: Workspaces, forges: Forges, name: str
) -> AsyncIterator[Finding]:
    project = config.settings.projects[name]
    yield (reached := await finding_of(f"project {name}", _repository(workspaces, name)))
    if warning := checkup.short_secrets(config, name):
        yield Finding(Grade.WARNING, f"environment of {name}", warning)
    if reached.grade is Grade.OK:
        yield await finding_of(f"environment of {name}", checkup.rehearse(workspaces, name, project))
    if reached.grade is Grade.OK:
        for finding in await _project_checks(config, sandbox, workspaces, name):
            yield finding
        library = Library(config.settings.skills, workspaces, config.secrets)
        for skipped in (await library.latest(name, fetch=False, seconds=None)).skipped:
            yield Finding(Grade.WARNING, f"skills of {name}", str(skipped))
    if reached.grade is Grade.OK and project.agent:
        from core.extensions.acp.checkup import check_agent

        yield await finding_of(f"agent of {name}", check_agent(config, workspaces, name, project.agent))
    if project.forge:
        yield await finding_of(f"forge of {name}", forges.check(name))
    if project.commits.is_signed:
        yield await finding_of(f"signing for {name}", check_signing(project.commits))


async def _repository(workspaces: Workspaces, project: str) -> str:
    base = await workspaces.check_reachable(project)
    return f"branch {base.branch} is at {base.commit[:10]}"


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
