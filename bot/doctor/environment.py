"""Shows how a project is installed and tested, tries both, and says how to pin what was inferred."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass

from bot.doctor.findings import Activity, Finding, Grade
from bot.doctor.pinned_config import UNWRITTEN, pinned_toml
from bot.requirements import confinement
from core.checks import wording
from core.checks.definitions import NoChecks, check_origin, find_checks
from core.checks.rounds import try_checks
from core.checks.running.trials import Trials
from core.config.checks import Check
from core.config.loading import Config
from core.config.projects import Project
from core.environment.plan import Plan, PlanOrigin
from core.errors import ConfigError, EnvironmentBroken, ThreadsmithError
from core.git.mirror import Base
from core.policy.policy import Confinement
from core.sessions.verdicts import CheckResult, Verdict
from core.text import headline, in_minutes
from core.workspace import checkup
from core.workspace.workspaces import Workspaces

QUICK_INSTALL_SECONDS = 30
LONGEST_COMMAND = 200
NO_SANDBOX = "Not run, because there is no sandbox."
OLD_FAILURES = (
    "These fail before any change, so they won't count against one. "
    "If the environment is the cause, type `!setup` in a thread, and the agent works it out."
)
ONLY_LINTERS = "All of them are linters, so no change can pass. Add a check that runs the tests."
_SOURCES: dict[str, str] = {
    PlanOrigin.INFERRED: "inferred",
    PlanOrigin.DRAFT: "from the setup that an admin accepted",
}
_GRADES = {Verdict.PASSED: Grade.OK, Verdict.UNVERIFIED: Grade.PROBLEM}


@dataclass(frozen=True)
class EnvironmentCheckup:
    config: Config
    workspaces: Workspaces
    name: str
    activity: Activity
    in_full: bool
    """Otherwise it tells less, and installs only what a person wrote down, if that is quick."""

    async def findings(self) -> AsyncIterator[Finding]:
        try:
            async with self.activity("Fetching the repository"):
                base = await self.workspaces.fetch(self.name)
                plan = await self.workspaces.environments(self.name).planner.trusted(base.commit)
            async for finding in self._findings(base, plan):
                yield finding
        except ThreadsmithError as error:
            yield self._finding(Grade.PROBLEM, "environment", str(error))

    async def _findings(self, base: Base, plan: Plan) -> AsyncIterator[Finding]:
        if plan.error:
            raise EnvironmentBroken(plan.error)
        checks, lack = await self._checks(plan)
        source = await check_origin(self.workspaces.mirror(self.name), base.commit, self._project, plan)
        for finding in (*(self._origins(plan, checks, source) if self.in_full else ()), *self._remarks(plan)):
            yield finding
        is_ready = True
        if plan.setup or plan.image or plan.services:
            finding, is_ready = await self._environment(base, plan)
            yield finding
        if lack:
            yield lack
        elif self._lacks_sandbox:
            yield self._finding(Grade.WARNING, "checks", NO_SANDBOX)
        elif is_ready:
            for result in (results := await self._run(base, plan, checks)):
                yield self._result(result)
            if self.in_full and any(each.verdict is Verdict.NO_NEW_FAILURES for each in results):
                yield self._finding(Grade.WARNING, "checks", OLD_FAILURES)
            if all(check.lint for check in checks):
                yield self._finding(Grade.WARNING, "checks", ONLY_LINTERS)
        # Pinned, a part that can't be installed would be left out for good.
        if self.in_full and not (plan.is_inferred and plan.inference.problems):
            for finding in self._pin(plan, checks if source in UNWRITTEN else ()):
                yield finding

    def _origins(self, plan: Plan, checks: Sequence[Check], source_of_checks: str) -> Iterator[Finding]:
        inferred = "; ".join(str(part) for part in plan.inference.parts if part.install.setup)
        if not (plan.setup or plan.remarks):
            yield self._finding(Grade.OK, "setup", f"nothing to install ({_source(plan.origin('setup'))})")
        parts = {
            "image": plan.image,
            "setup": plan.setup and (inferred if plan.is_inferred else plan.setup),
            "build": plan.build,
            "services": ", ".join(each.name for each in plan.services),
        }
        for key, text in parts.items():
            if text:
                line = headline(self.config.secrets.redact(text), LONGEST_COMMAND)
                yield self._finding(Grade.OK, key, f"{line} ({_source(plan.origin(key))})")
        if given := _variables(plan):
            yield self._finding(Grade.OK, "env", given)
        if checks:
            names = ", ".join(each.name for each in checks)
            yield self._finding(Grade.OK, "checks", f"{names} ({_source(source_of_checks)})")
        if plan.offered_image:
            offer = f'none. To use the one that its devcontainer names, set image = "{plan.offered_image}".'
            yield self._finding(Grade.OK, "image", offer)

    def _remarks(self, plan: Plan) -> Iterator[Finding]:
        problems = set(map(plan.with_image_advice, plan.inference.problems))
        for remark in plan.remarks:
            yield self._finding(Grade.PROBLEM if remark in problems else Grade.WARNING, "environment", remark)

    async def _environment(self, base: Base, plan: Plan) -> tuple[Finding, bool]:
        """Also whether checks can run in it."""
        environments, began = self.workspaces.environments(self.name), time.monotonic()
        is_installed = not plan.setup or bool(await environments.find_shared(plan))
        later = f"`threadsmith doctor --project {self.name}` installs it and runs the checks."
        if self._lacks_sandbox and not _is_operators(plan):
            return self._finding(Grade.WARNING, "environment", NO_SANDBOX), False
        if not (is_installed or self.in_full) and plan.is_inferred:
            return self._finding(Grade.OK, "environment", f"inferred, and not installed yet. {later}"), False
        try:
            async with self.activity("Installing" if plan.setup else "Pulling the image"):
                patience = None if self.in_full else QUICK_INSTALL_SECONDS
                await asyncio.wait_for(checkup.install(environments, plan), patience)
        except TimeoutError:
            text = f"Not tried to the end, since it takes more than {QUICK_INSTALL_SECONDS} s. {later}"
            return self._finding(Grade.WARNING, "environment", text), False
        except EnvironmentBroken as error:
            return self._finding(Grade.PROBLEM, "environment", error.brief, error.details), False
        seconds = time.monotonic() - began
        async with self.activity("Starting the services" if plan.services else "Making a checkout"):
            if problems := await checkup.rehearse(self.workspaces, self.name, base):
                return self._finding(Grade.PROBLEM, "environment", "\n".join(problems)), True
        done = [*["the image is here"] * bool(plan.image), *["setup works"] * bool(plan.setup)]
        done += [f"{each.name} {'is ready' if each.ready else 'was started'}" for each in plan.services]
        if plan.setup:
            done.append("installed already" if is_installed else f"installed in {in_minutes(seconds)}")
        return self._finding(Grade.OK, "environment", "; ".join(done)), True

    async def _checks(self, plan: Plan) -> tuple[Sequence[Check], Finding | None]:
        """Or else why there are none."""
        try:
            return await find_checks(self.workspaces, self.name, self._project, plan), None
        except ThreadsmithError as error:
            grade = Grade.WARNING if isinstance(error, NoChecks) else Grade.PROBLEM
            is_told = plan.with_image_advice(str(error)) in plan.remarks
            return (), self._finding(grade, "checks", "None was found." if is_told else str(error))

    async def _run(self, base: Base, plan: Plan, checks: Sequence[Check]) -> list[CheckResult]:
        name, config = self.name, self.config
        at_once, browser = self._project.parallel_checks, config.settings.browser
        trials = Trials(self.workspaces, config.secrets, f"doctor-{name}", name, base, at_once, browser, plan)
        async with self.activity("Running the checks"):
            return await try_checks(trials, checks)

    def _result(self, result: CheckResult) -> Finding:
        if result.is_lint and result.reason:
            grade = Grade.OK if result.verdict is Verdict.PASSED else Grade.WARNING
            return self._finding(
                grade, "checks", f"{result.name}: {result.reason}", result.tail * self.in_full
            )
        more = "\n".join(list(wording.remarks(result))[1:]) if result.failures else result.tail
        grade = _GRADES.get(result.verdict, Grade.WARNING)
        return self._finding(grade, "checks", wording.in_one_line(result), more if self.in_full else "")

    def _pin(self, plan: Plan, checks: Sequence[Check]) -> Iterator[Finding]:
        part = f"pinning {self.name}"
        try:
            if toml := pinned_toml(self.config, self.name, plan, checks):
                text = "To change any of this, or to keep it as it is, replace the project's tables with:"
                yield Finding(Grade.OK, part, text, toml=toml)
        except ConfigError as error:
            yield Finding(Grade.WARNING, part, str(error))

    def _finding(self, grade: Grade, subject: str, text: str, log: str = "") -> Finding:
        return Finding(grade, f"{subject} of {self.name}", text, log)

    @property
    def _project(self) -> Project:
        return self.config.settings.projects[self.name]

    @property
    def _lacks_sandbox(self) -> bool:
        return confinement(self.config.settings, self.workspaces.host.sandbox) is Confinement.MISSING


def _source(origin: str) -> str:
    return _SOURCES.get(origin, f"from {origin}")


def _variables(plan: Plan) -> str:
    """Their names, by where each comes from."""
    names: dict[PlanOrigin, list[str]] = {}
    for name in plan.env:
        names.setdefault(plan.origin_of_variable(name), []).append(name)
    return "; ".join(f"{', '.join(each)} ({_source(origin)})" for origin, each in names.items())


def _is_operators(plan: Plan) -> bool:
    """With no sandbox and nobody to ask, only the config's own commands may run."""
    commands = {"setup": plan.setup, "build": plan.build, "services": plan.services}
    return all(plan.origin(key) is PlanOrigin.CONFIG for key, value in commands.items() if value)
