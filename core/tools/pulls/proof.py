"""The verdict that a pull request carries: always of the very tree that was pushed."""

from dataclasses import dataclass, replace

from core.checks.checker import Checker
from core.checks.rounds import Round
from core.git.mirror import Base
from core.policy.policy import Confinement
from core.sessions.pull_events import Pushed
from core.sessions.verdicts import ChecksFinished, Report, unverified
from core.tools.pulls.draft import Draft
from core.tools.tool import ToolContext


@dataclass(frozen=True)
class Proof:
    checker: Checker
    confinement: Confinement

    async def of(self, draft: Draft, base: Base) -> Report:
        """This can be a first round: the agent may push before it answers, or take in commits."""
        context, tree = draft.context, draft.tree
        # What was just taken in from the base is no part of the change.
        history = replace(context.history, prepared=await draft.prepared(base))
        plan = await self.checker.plan(context.session, context.project, history, context.workspace, tree)
        if not isinstance(plan, Round):
            return plan
        if self.confinement is Confinement.SANDBOX:
            return await plan.run()
        return unverified(tree, "The checks have not been run on these files.")


def has_newer_verdict(context: ToolContext, tree: str) -> bool:
    """Whether the checks have said something else about this tree since it was pushed."""
    said, at_push = None, None
    for entry in context.history.entries:
        if isinstance(entry.event, ChecksFinished) and entry.event.report.tree == tree:
            said = entry.event.report.verdict
        elif isinstance(entry.event, Pushed):
            at_push = said
    return said != at_push
