"""The verdict that a pull request carries: always of the very tree that was pushed."""

from dataclasses import replace

from core.checks.rounds import Round
from core.policy.policy import Confinement
from core.sessions.events import VerdictPosted
from core.sessions.history import History
from core.sessions.run_verdicts import report_on
from core.sessions.verdicts import Report, unverified
from core.tools.pulls.draft import Draft


async def verdict_on(draft: Draft) -> Report:
    """This can be a first round: the agent may push before it answers, or take in commits."""
    context, tree = draft.context, draft.tree
    history = replace(context.history, change=draft.change)
    plan = await context.services.checker.plan(
        context.session, context.project, history, context.workspace, tree
    )
    if not isinstance(plan, Round):
        return plan
    if context.services.confinement is Confinement.SANDBOX:
        return await plan.run()
    return unverified(tree, "The checks have not been run on these files.")


def posted(report: Report) -> VerdictPosted:
    return VerdictPosted(tree=report.tree, headline=report.headline)


def has_newer_verdict(history: History, tree: str) -> bool:
    """Whether the checks have said something about this tree that its pull request doesn't."""
    report = report_on(history, tree)
    return report is not None and posted(report) != history.latest(VerdictPosted)
