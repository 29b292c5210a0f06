"""Takes a new verdict to the thread's pull request, when it is about the very files that were pushed."""

import asyncio
from dataclasses import dataclass
from functools import partial

from core.agent.journal import Journal
from core.agent.stopping import StopSignal
from core.checks.pull_request_text import evidence, in_keeping
from core.config.projects import Project
from core.config.secrets import Secrets
from core.errors import ThreadsmithError
from core.forges.client import ForgeClient
from core.forges.descriptions import build_body
from core.forges.forges import Forges
from core.forges.records import IssueState
from core.git import pushing
from core.git.snapshots import Store
from core.policy.effects import Effect, Intent
from core.policy.policy import Deny
from core.sessions.events import ChecksFinished, Noticed, Pushed, VerdictPosted
from core.sessions.governance import Governance
from core.sessions.verdicts import Report, Verdict
from core.tools.pulls.pull_request import NAME
from core.tools.pulls.routes import remote_of
from core.tools.pulls.verdicts import Readiness, has_newer_verdict, posted

PATIENCE_SECONDS = 30
"""The run's result waits for the forge this long."""


@dataclass(frozen=True)
class PullVerdicts:
    journal: Journal
    store: Store
    forges: Forges
    governance: Governance
    secrets: Secrets
    stop: StopSignal

    async def post(self) -> None:
        """It asks nobody: whoever approved the push agreed to a pull request that carries its verdict."""
        pushed = self.journal.history.latest(Pushed)
        if not (pushed and (number := pushed.destination.number) and (report := self._news_on(pushed.tree))):
            return
        policy = await self.journal.read(self.governance.policy)
        # A requester's own checks are no part of a pull request's verdict.
        if policy.narrowing.checks or not policy.narrowing.offers(NAME):
            return
        if isinstance(judged := policy.judge(Intent(NAME, Effect.OUTSIDE)), Deny):
            await self._tell(f"Pull request #{number} keeps its earlier verdict: {judged.reason}.")
            return
        failed = f"I couldn't bring pull request #{number} up to date."
        again = "Type !check to try again."
        try:
            if forge := self.forges.of(self.journal.session.project):
                await self._update(forge, policy.project, number, pushed, report)
        except TimeoutError:
            await self._tell(f"{failed} The forge didn't answer in {PATIENCE_SECONDS} seconds. {again}")
        except ThreadsmithError as error:
            await self._tell(f"{failed} {error} {again}")
        finally:
            self.stop.resume()

    def _news_on(self, tree: str) -> Report | None:
        history = self.journal.history
        rounds = (each.report for each in reversed(history.all(ChecksFinished, self.journal.run.id)))
        report = next((each for each in rounds if each.tree == tree), None)
        # A round that was turned down, or never began, says nothing about the files.
        if not report or (report.verdict is Verdict.UNVERIFIED and not report.checks):
            return None
        return report if has_newer_verdict(history, tree) else None

    async def _update(
        self, forge: ForgeClient, project: Project, number: int, pushed: Pushed, report: Report
    ) -> None:
        async with asyncio.timeout(PATIENCE_SECONDS):
            to = pushed.destination
            head = await pushing.head_of(remote_of(self.store.mirror.remote, forge, to), to.branch)
            pull, standing = await forge.pull_request(number), None
            if pull.state is IssueState.OPEN and head == pushed.commit:
                self.stop.defer()
                await self.journal.record(VerdictPosted(tree=report.tree, headline=None))
                reword = partial(in_keeping, report)
                body = build_body("", evidence=evidence(report), reword=reword, existing=pull.body)
                if body != pull.body:
                    await forge.set_body(number, body)
                standing, _ = await Readiness(forge, project, self.store).settle(pull, head, report)
        if standing is not None:
            text = "; ".join(filter(None, [f"Pull request #{number} has the new verdict", standing]))
            await self.journal.record(posted(report), Noticed(text=f"{text}."))
        elif pull.state is IssueState.OPEN:
            await self._tell(
                f"Pull request #{number} has newer commits than these files, so I left it as it is. "
                "Type !pr to take them in and check the whole."
            )

    async def _tell(self, text: str) -> None:
        notice = Noticed(text=self.secrets.redact(text))
        if notice not in self.journal.history.all(Noticed, self.journal.run.id):
            await self.journal.record(notice)
