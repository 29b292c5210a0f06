"""Runs a project's checks on its configured branch, for `doctor`."""

import asyncio
import tempfile
from pathlib import Path

from core.checks.comparison import Comparison
from core.checks.definitions import find_checks
from core.checks.edits import Edits
from core.checks.trials import Subject, Trials
from core.config.loading import Config
from core.forges.forges import Forges
from core.sessions.verdicts import CheckResult
from core.workspace.layout import remove_tree
from core.workspace.sandbox import Sandbox
from core.workspace.workspaces import Workspaces


async def try_checks(config: Config, sandbox: Sandbox, name: str) -> list[CheckResult]:
    """In a folder of its own, because a running service may be at work in the data folder."""
    settings, folder = config.settings, Path(await asyncio.to_thread(tempfile.mkdtemp, prefix="threadsmith-"))
    apart = settings.model_copy(update={"server": settings.server.model_copy(update={"data_dir": folder})})
    forges, hidden = Forges(settings, config.secrets), [*config.files, settings.server.data_dir]
    workspaces = Workspaces(apart, config.secrets, sandbox, hidden=hidden, mints=forges.git_tokens)
    try:
        project, base = settings.projects[name], await workspaces.fetch(name)
        checks = await find_checks(workspaces, name, project)
        trials = Trials(workspaces, config.secrets, "doctor", name, base, project.parallel_checks)
        attempts = await trials.run(Subject(base.commit), checks)
    finally:
        await forges.close()
        await asyncio.to_thread(remove_tree, folder)
    return [Comparison(check, attempt, attempt, Edits(())).result() for check, attempt in attempts.items()]
