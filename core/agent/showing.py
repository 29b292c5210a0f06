"""What people get to see between the last round and the result: baseline cards, the report and diagrams."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import takewhile

import structlog

from core.agent.baselining import Baselining
from core.agent.journal import Journal
from core.artifacts.service import Label
from core.checks.checker import Checker
from core.errors import ThreadsmithError
from core.journeys.diagrams import draw, mermaid_blocks
from core.journeys.screenshots import ScreenshotStore
from core.sessions import requesters
from core.sessions.claims import Replaced
from core.sessions.events import (
    ChecksFinished,
    Diagram,
    DiagramsDrawn,
    EvidenceKept,
    ModelReplied,
    Noticed,
    ReworkRequested,
    RunOpened,
)
from core.sessions.governance import Governance
from core.sessions.history import Step
from core.sessions.needs import Approval
from core.sessions.verdicts import Report, Verdict
from core.tools import check
from core.workspace.workspace import Workspace
from storage.database import Transaction
from storage.projects import checks
from storage.projects.checks import StoredLog

REPORT_NAME = "report.html"
LONGEST_DIFF = 300_000
MOST_PICTURE_BYTES = 15_000_000

logger = structlog.get_logger()


@dataclass(frozen=True)
class Showing:
    journal: Journal
    workspace: Workspace
    checker: Checker
    governance: Governance

    async def review(self, step: Step) -> Approval | None:
        """One card for each visual check in turn. Failures come first: mending them may change the pages."""
        if step.direct_call and step.direct_call.call.name != check.NAME:
            return None
        while (report := self._report) and report.verdict is not Verdict.FAILED:
            if not (waiting := [each for each in report.checks if each.differences and not each.is_reviewed]):
                break
            policy = await self.journal.read(self.governance.policy)
            if card := await Baselining(self.journal, self._album, policy).review(report, waiting[0]):
                return card
        return None

    async def illustrate(self, step: Step) -> None:
        if (report := self._report) and report.checks:
            with _optional("The report of a verdict was not kept"):
                await self._keep_report(report)
        if self.checker.browser.mermaid and self.workspace.is_confined and not self.journal.session.parent_id:
            with _optional("An answer's diagrams were not drawn"):
                await self._draw(step.reply.text)

    @property
    def _report(self) -> Report | None:
        """The latest since the answer, unless it was sent back."""
        latest_first = (entry.event for entry in reversed(self.journal.history.entries))
        since = takewhile(
            lambda e: not isinstance(e, ModelReplied | RunOpened | ReworkRequested), latest_first
        )
        return next((event.report for event in since if isinstance(event, ChecksFinished)), None)

    @property
    def _album(self) -> ScreenshotStore:
        return ScreenshotStore(self.checker.artifacts, self.journal.session)

    async def _keep_report(self, report: Report) -> None:
        from core.checks.report_page import Exhibits, render

        session, run, history = self.journal.session, self.journal.run, self.journal.history
        base = history.change.since if history.change else report.tree
        reworks = tuple(each.cause for each in history.all(ReworkRequested, run.id))
        exhibits = Exhibits(
            project=session.project,
            title=session.title,
            base=base,
            report=report.model_copy(update={"reworks": reworks}),
            logs=await self.journal.read(lambda tx, _: _logs(tx, session.project, report)),
            pictures=await self._pictures(report),
            diff=await self.workspace.diff(base, report.tree, LONGEST_DIFF),
        )
        page = await asyncio.to_thread(render, exhibits)
        label = Label(session.id, f"report/{run.id}", requesters.starter(run).id, REPORT_NAME)
        kept = await self.checker.artifacts.keep(label, page.encode())
        await self.journal.record(EvidenceKept(tree=report.tree, blob=kept.id))

    async def _pictures(self, report: Report) -> dict[str, bytes]:
        pictures, room = {}, MOST_PICTURE_BYTES
        for shot in (shot for each in report.checks for shot in each.pictures):
            if (room := room - shot.size) >= 0:
                pictures[shot.blob] = await self._album.read(shot)
        return pictures

    async def _draw(self, answer: str) -> None:
        if not (fences := await asyncio.to_thread(mermaid_blocks, answer)):
            return
        await self.journal.record(Noticed(text="Drawing diagrams…", passing=True))
        findings = await draw(self.workspace.host, self.checker.browser, [each.source for each in fences])
        if findings.problem:
            raise ThreadsmithError(findings.problem)
        diagrams = []
        for position, png in findings.pictures.items():
            fence, shot = fences[int(position)], await self._album.keep("diagram", png)
            diagrams.append(Diagram(lines=fence.lines, source=fence.source, blob=shot.blob))
        await self.journal.record(DiagramsDrawn(diagrams=tuple(diagrams)))


def _logs(tx: Transaction, project: str, report: Report) -> dict[str, StoredLog]:
    found = {each.name: checks.log(tx, project, each.log_id) for each in report.checks if each.log_id}
    return {name: stored for name, stored in found.items() if stored}


@contextmanager
def _optional(loss: str) -> Iterator[None]:
    """A failure here must not cost the answer."""
    try:
        yield
    except Replaced:
        raise
    except Exception as error:
        logger.warning(loss, cause=str(error), exc_info=not isinstance(error, ThreadsmithError))
