"""Works out what checking a session's tree takes. Nothing runs until the round is started."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from core.artifacts.service import Artifacts
from core.checks.change.files import is_named_as_test
from core.checks.definitions import NoChecks, find_checks, select
from core.checks.edits import Edits, read_edits
from core.checks.rounds import Round, with_added
from core.checks.running.cache import AttemptCache, fingerprint
from core.checks.running.scheduler import Cores
from core.checks.running.trials import Trials
from core.config.checks import Check
from core.config.journeys import BrowserSettings
from core.config.projects import Project
from core.config.secrets import Secrets
from core.errors import Refused, ThreadsmithError
from core.git.commits import Graph
from core.git.mirror import Base
from core.journeys.screenshots import ScreenshotStore
from core.sessions.events import ChangedTestsAccepted, ChecksFinished, Event, Merged, SnapshotTaken, Undone
from core.sessions.history import History
from core.sessions.run_verdicts import report_on
from core.sessions.undoing import standing_undos
from core.sessions.verdicts import Remedy, Report, Verdict, unverified
from core.text import some_of
from core.workspace.workspace import Workspace
from core.workspace.workspaces import Workspaces
from storage.database import Database
from storage.work.sessions import Session

MOST_NAMED = 3
LONGEST_DIFF = 5_000_000


@dataclass(frozen=True)
class Checker:
    workspaces: Workspaces
    database: Database
    secrets: Secrets
    artifacts: Artifacts
    browser: BrowserSettings
    cores: Cores = field(default_factory=Cores)

    async def plan_with(
        self,
        added: Sequence[Check],
        session: Session,
        project: Project,
        history: History,
        workspace: Workspace,
        tree: str,
    ) -> Round | Report:
        """With the checks that a run's requester added. Their commands must be cleared before they run."""
        own = await self.plan(session, project, history, workspace, tree)
        if not (added and history.change):
            return own
        base = history.change.base
        return with_added(own, added, await self._trials(session, project, base, workspace), project)

    async def plan(
        self, session: Session, project: Project, history: History, workspace: Workspace, tree: str
    ) -> Round | Report:
        """A report, if the answer is known without running anything."""
        if not history.change:
            raise Refused("This thread has no checkout yet, so there is nothing to check.")
        base, edits = history.change.base, Edits(())
        try:
            edits = await _edits(workspace, base, tree)
            await _require_newest_tests(workspace, history, base)
            trials = await self._trials(session, project, base, workspace)
            defined = await find_checks(self.workspaces, session.project, project, trials.plan)
        except ThreadsmithError as error:
            callouts = await asyncio.to_thread(tuple, edits.callouts())
            more = {"callouts": callouts, "remedy": Remedy.SETUP if isinstance(error, NoChecks) else None}
            return unverified(tree, self.secrets.redact(str(error))).model_copy(update=more)
        earlier, acceptances = _failed_rounds(history, tree), history.all(ChangedTestsAccepted)
        basis = fingerprint(
            project,
            trials.plan.fingerprint,
            tree,
            base.commit,
            *(each.model_dump_json() for each in (*defined, *acceptances)),
            *(report.tree for report in earlier),
        )
        if (known := report_on(history, tree)) and known.basis == basis and known.is_final:
            return known.model_copy(update={"gave_up": ""})
        paths = [change.path for change in edits.changes]
        checks, uncovered = await asyncio.to_thread(select, defined, paths)
        # Nobody said that a file outside the inferred parts needs no check, so all of them get to see it.
        if uncovered and defined == trials.plan.inference.checks:
            checks, uncovered = [c if c.lint else c.model_copy(update={"paths": ()}) for c in defined], []
        planned = Round(
            trials=replace(trials, changed=paths),
            tree=tree,
            basis=basis,
            checks=checks,
            uncovered=uncovered,
            edits=edits,
            earlier=earlier,
            acceptances=acceptances,
            cores=self.cores,
        )
        return planned if checks else await planned.run()

    async def _trials(self, session: Session, project: Project, base: Base, workspace: Workspace) -> Trials:
        plan = await self.workspaces.environments(session.project).planner.trusted(base.commit)
        cache = AttemptCache(
            self.database, session, project, plan.fingerprint, ScreenshotStore(self.artifacts, session)
        )
        return Trials(
            self.workspaces,
            self.secrets,
            session.id,
            session.project,
            base,
            project.parallel_checks,
            self.browser,
            plan,
            workspace.callbacks,
            cache,
        )


def _without_redone_undos(history: History) -> list[Event]:
    """An undo that was taken back excuses nothing."""
    standing = standing_undos(history)
    return [e.event for e in history.entries if not isinstance(e.event, Undone) or str(e.run_id) in standing]


def _failed_rounds(history: History, tree: str) -> list[Report]:
    """On this thread's other snapshots, but not those before a person undid a run, or on another branch."""
    reports: dict[str, Report] = {}
    branch = history.prepared and history.prepared.base_branch
    for event in _without_redone_undos(history):
        if isinstance(event, Undone):
            reports.clear()
        elif isinstance(event, SnapshotTaken) and event.change and event.change.base.branch != branch:
            reports, branch = {}, event.change.base.branch
        elif isinstance(event, ChecksFinished) and event.report.tree != tree:
            reports[event.report.tree] = event.report
    return [report for report in reports.values() if report.verdict is Verdict.FAILED]


async def _require_newest_tests(workspace: Workspace, history: History, base: Base) -> None:
    """Going back on a branch must be no way around the tests that it has gained since."""
    if not (history.prepared and history.change):
        return
    known, latest = [history.prepared.start.base], history.prepared.start
    for event in _without_redone_undos(history):
        if isinstance(event, Undone):
            del known[1:]
        elif isinstance(event, SnapshotTaken | Merged) and event.change:
            latest = event.change
        # A newer commit that the agent only looked at doesn't count.
        elif isinstance(event, ChecksFinished) and latest.branch == history.change.branch:
            known += [] if latest.merging else [latest.base]
    graph = Graph(workspace.store.folders.store)
    for other in dict.fromkeys(each for each in known if each.branch == base.branch and each != base):
        head = (await workspace.store.mirror.known_refs()).get(f"refs/heads/{base.branch}")
        if not (
            head
            and await graph.contains([head], other.commit)
            and await graph.contains([other.commit], base.commit)
        ):
            continue
        if tests := [
            c.path for c in await workspace.changes(base.commit, other.commit) if is_named_as_test(c.path)
        ]:
            raise Refused(
                f"The checkout has gone back to before {base.branch} changed {some_of(tests, MOST_NAMED)}. "
                f"Catch up with {base.branch}, so that its tests can run on this change."
            )


async def _edits(workspace: Workspace, base: Base, tree: str) -> Edits:
    changes = await workspace.changes(base.commit, tree)
    diff = await workspace.diff(base.commit, tree, LONGEST_DIFF)
    return await asyncio.to_thread(read_edits, changes, diff)
