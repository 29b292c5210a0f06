"""The real projects, from which tasks come, and each task's copy of one, which ends at its base commit."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from bot.doctor.projects import accepted_drafts
from core.checks.definitions import parse_checks
from core.checks.edits import CHECKS_FILE
from core.checks.running.trials import Trials
from core.config.database import DatabaseSettings
from core.config.loading import Config
from core.config.projects import Project
from core.decoding import readable
from core.environment.plan import RECIPE_FILE, SetupDraft, parse_recipe
from core.errors import ConfigError
from core.evaluation.folder import EvaluationFolder
from core.evaluation.grading import Grader
from core.evaluation.mining import mine
from core.evaluation.tasks import Task
from core.forges.forges import Forges
from core.git.frozen_remote import FrozenRemote
from core.git.mirror import Base
from core.sandbox.processes import in_thread
from core.sandbox.sandbox import Sandbox
from core.workspace.workspaces import Workspaces

MINING, GRADING = "mining", "grading"
"""Session folders in which no agent works, so that none can see them."""


@dataclass(frozen=True)
class TaskCopy:
    config: Config
    """With this one project, and a data folder of its own."""
    project: str
    workspaces: Workspaces
    base: Base

    async def grader(self, task: Task) -> Grader:
        settings, workspaces, name = self.config.settings, self.workspaces, self.project
        await in_thread(workspaces.store(GRADING, name).create, self.base.commit)
        plan = await workspaces.environments(name).planner.trusted(self.base.commit)
        trials = Trials(workspaces, self.config.secrets, GRADING, name, self.base, 1, settings.browser, plan)
        return Grader(trials, settings.projects[name], task)


@dataclass(frozen=True)
class Sources:
    config: Config
    sandbox: Sandbox
    folder: EvaluationFolder
    forges: Forges
    workspaces: Workspaces
    """Their mirrors have all of history. Nothing runs in them."""

    async def mine(self, project: str, head: str) -> AsyncIterator[Task]:
        await self.workspaces.mirror(project).require(head)
        await in_thread((store := self.workspaces.store(MINING, project)).create, head)
        async for task in mine(store, project, head, self.forges.of(project)):
            yield task

    async def has(self, project: str, commit: str) -> bool:
        mirror = self.workspaces.mirror(project)
        await mirror.configured()
        return not await mirror.lacking([commit])

    @asynccontextmanager
    async def copy_for(self, project: str, task: Task) -> AsyncIterator[TaskCopy]:
        """It shares no install or cache, since what a later commit's setup built could give the fix away."""
        whole, settings = self.workspaces.mirror(project), self.config.settings
        base, own = Base((await whole.configured()).branch, task.base_commit), settings.projects[project]
        # A listed host may serve a later release. Secrets are only for what the branch itself has held.
        is_trusted = await whole.trusted_commit(base.commit) == base.commit
        own = own.model_copy(update={"network": (), **({} if is_trusted else {"setup_secrets": ()})})
        config, draft = (
            _moved(self.config, self.folder.work_on(task.instance_id), {project: own}),
            await self._setup(project),
        )

        async def accepted(_: str) -> SetupDraft | None:
            return draft

        workspaces = Workspaces(
            config.settings,
            config.secrets,
            self.sandbox,
            hidden=self._hidden(),
            git_token=self.forges.git_token,
            accepted=accepted,
            images_in=self.folder.work,
        )
        workspaces.mirror(project).remote = FrozenRemote(whole, base)
        try:
            await workspaces.fetch(project)
            yield TaskCopy(config, project, workspaces, base)
        finally:
            await workspaces.close()

    async def _setup(self, project: str) -> SetupDraft | None:
        """Today's setup and checks, for a commit that is older than the files which hold them."""
        mirror = self.workspaces.mirror(project)
        head, draft = (
            await mirror.configured_head(),
            (await accepted_drafts(self.config, [project])).get(project),
        )
        fields = {name: getattr(draft, name) for name in draft.model_fields_set} if draft else {}
        if written := await mirror.settings_file(head, RECIPE_FILE):
            try:
                recipe = parse_recipe(written)
            except ValueError as problem:
                raise ConfigError(f"{RECIPE_FILE} of {project} can't be used: {problem}.") from None
            fields |= {name: getattr(recipe, name) for name in recipe.model_fields_set}
        own = self.config.settings.projects[project]
        if not own.checks and (written := await mirror.settings_file(head, CHECKS_FILE)):
            fields["checks"] = parse_checks(readable(written), own.app)
        return SetupDraft.model_construct(**fields) if fields else None

    def _hidden(self) -> list[Path]:
        """Each has later history, and a mount or a toolchain's folder could hold it."""
        settings = self.config.settings
        repos = (Path(each.repo.removeprefix("file://")) for each in settings.projects.values())
        local = [path for path in repos if path.is_absolute()]
        return [*self.config.files, settings.server.data_dir, self.folder.path, *local]


@asynccontextmanager
async def open_sources(config: Config, sandbox: Sandbox, folder: EvaluationFolder) -> AsyncIterator[Sources]:
    """Nothing of a running service is written to."""
    async with AsyncExitStack() as stack:
        forges = Forges(config.settings, config.secrets)
        stack.push_async_callback(forges.close)
        settings = _moved(config, folder.work / "sources", config.settings.projects).settings
        workspaces = Workspaces(settings, config.secrets, sandbox, git_token=forges.git_token)
        stack.push_async_callback(workspaces.close)
        yield Sources(config, sandbox, folder, forges, workspaces)


def _moved(config: Config, data_dir: Path, projects: dict[str, Project]) -> Config:
    server = config.settings.server.model_copy(update={"data_dir": data_dir, "public_url": None})
    changes = {"server": server, "database": DatabaseSettings(), "projects": projects}
    return replace(config, settings=config.settings.model_copy(update=changes))
