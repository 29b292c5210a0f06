"""Finds a project's checks: the operator's, else the configured branch's, else a draft's or inferred ones."""

import tomllib
from collections.abc import Collection, Sequence

from pathspec import GitIgnoreSpec
from pydantic import ValidationError

from core.checks.edits import CHECKS_FILE
from core.config.checks import Check, Checks, JourneyCheck
from core.config.journeys import App
from core.config.projects import Project
from core.config.section import Section
from core.decoding import readable
from core.environment.plan import Plan, PlanOrigin, SetupDraft
from core.errors import ConfigError, ThreadsmithError
from core.git.mirror import Mirror
from core.workspace.workspaces import Workspaces

LARGEST_FILE = 500_000


DOCUMENTS = GitIgnoreSpec.from_lines(["*.md", "*.rst", "*.adoc", "LICENSE", "NOTICE", "AUTHORS", "CHANGELOG"])


class NoChecks(ThreadsmithError):
    """The project defines none, and none can be inferred."""


class ChecksFile(Section):
    checks: Checks = ()
    app: App | None = None


async def find_checks(workspaces: Workspaces, name: str, project: Project, plan: Plan) -> tuple[Check, ...]:
    if project.checks:
        return _bound(project.checks, project.app)
    mirror = workspaces.mirror(name)
    head = await mirror.configured_head()
    if (content := await mirror.settings_file(head, CHECKS_FILE)) is not None:
        return parse_checks(readable(content) if len(content) <= LARGEST_FILE else "", project.app)
    checks = plan.checks
    if not checks and plan.tree != head:
        # The branch may have gained its first tests since the thread began.
        checks = (await workspaces.environments(name).planner.trusted()).checks
    if checks:
        return _bound(checks, project.app)
    if problems := [plan.error] if plan.error else plan.inference.problems:
        raise NoChecks(problems[0])
    raise NoChecks(
        f"This project has no checks, and I found no tests to run. Add {CHECKS_FILE} to its configured "
        f"branch, or [[projects.{name}.checks]] to the config."
    )


def _bound(checks: tuple[Check, ...], app: App | None) -> tuple[Check, ...]:
    return tuple(check.bound(app) if isinstance(check, JourneyCheck) else check for check in checks)


def parse_checks(text: str, operators_app: App | None = None) -> tuple[Check, ...]:
    try:
        if (file := ChecksFile.model_validate(tomllib.loads(text.removeprefix("\ufeff")))).checks:
            return _bound(file.checks, operators_app or file.app)
        problem = f"it has no [[checks]], or is larger than {LARGEST_FILE:,} bytes"
    except ValidationError as error:
        first = error.errors()[0]
        place, message = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        problem = f"{place}: {message}" if place else message
    except (ValueError, RecursionError) as error:
        problem = str(error)
    raise ConfigError(
        f"{CHECKS_FILE} can't be used: {problem[:300].rstrip('.')}. Fix it on the configured branch."
    )


async def check_origin(mirror: Mirror, head: str, project: Project, plan: Plan) -> str:
    """Who defines the checks. `head` is the configured branch's."""
    if project.checks:
        return PlanOrigin.CONFIG
    if await mirror.settings_file(head, CHECKS_FILE) is not None:
        return CHECKS_FILE
    is_drafted = any(isinstance(recipe, SetupDraft) and recipe.checks for _, recipe in plan.layers)
    return PlanOrigin.DRAFT if is_drafted else PlanOrigin.INFERRED


def select(checks: Sequence[Check], paths: Collection[str]) -> tuple[list[Check], list[str]]:
    """The checks that the paths touch, and the paths that none but linters cover."""
    covered = {
        check.name: set(GitIgnoreSpec.from_lines(check.paths).match_files(paths) if check.paths else paths)
        for check in checks
    }
    touched = [check for check in checks if covered[check.name] or not paths]
    return touched, sorted(
        set(paths).difference(*(covered[check.name] for check in checks if not check.lint))
    )
