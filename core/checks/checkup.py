"""Runs a project's checks on its configured branch, for `doctor`."""

from core.checks.attempts import Attempt
from core.checks.definitions import find_checks
from core.checks.edits import Edits
from core.checks.journeys import comparison_for
from core.checks.trials import Subject, Trials
from core.config.checks import Check, JourneyCheck
from core.config.journeys import BrowserSettings
from core.config.projects import Project
from core.config.secrets import Secrets
from core.sessions.verdicts import CheckResult
from core.workspace.workspaces import Workspaces


async def try_checks(
    workspaces: Workspaces, secrets: Secrets, name: str, project: Project, browser: BrowserSettings
) -> list[CheckResult]:
    base = await workspaces.fetch(name)
    plan = await workspaces.environments(name).planner.trusted(base.commit)
    checks = await find_checks(workspaces, name, project, plan)
    trials = Trials(workspaces, secrets, f"doctor-{name}", name, base, project.parallel_checks, browser, plan)
    attempts = await trials.run(Subject(base.commit), checks)
    return [_result(check, attempts[check.name]) for check in checks]


def _result(check: Check, attempt: Attempt) -> CheckResult:
    result = comparison_for(check)(check.name, attempt, attempt, Edits(())).result()
    if isinstance(check, JourneyCheck) and check.pages and attempt.passed:
        return result.model_copy(
            update={"reason": "Its pages load. Only a thread compares them with baselines."}
        )
    return result
