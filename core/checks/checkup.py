"""Runs a project's checks on its configured branch, for `doctor`."""

from core.checks.comparison import Comparison
from core.checks.definitions import find_checks
from core.checks.edits import Edits
from core.checks.trials import Subject, Trials
from core.config.projects import Project
from core.config.secrets import Secrets
from core.sessions.verdicts import CheckResult
from core.workspace.workspaces import Workspaces


async def try_checks(
    workspaces: Workspaces, secrets: Secrets, name: str, project: Project
) -> list[CheckResult]:
    base, checks = await workspaces.fetch(name), await find_checks(workspaces, name, project)
    trials = Trials(workspaces, secrets, f"doctor-{name}", name, base, project.parallel_checks)
    attempts = await trials.run(Subject(base.commit), checks)
    return [Comparison(check, attempt, attempt, Edits(())).result() for check, attempt in attempts.items()]
