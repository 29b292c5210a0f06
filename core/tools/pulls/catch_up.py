"""The `catch_up` tool: merges newer commits into the checkout."""

from typing import Literal

from pydantic import Field

from core.forges.forges import Forges
from core.git import pushing
from core.policy.effects import Effect
from core.tools.pulls import attempts, outcomes, refusals
from core.tools.pulls.pending_change import PendingChange
from core.tools.pulls.routes import Route, choose_route, remote_of
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult


class CatchUpArguments(Arguments):
    source: Literal["base", "pull_request"] = Field(
        default="base", description="The base branch, or people's commits on your pull request."
    )


async def _prepare(arguments: CatchUpArguments, context: ToolContext) -> Action:
    forges = context.services.forges
    change, earlier = await attempts.recall(context)
    pending = await PendingChange.of(context, change)
    if earlier:
        route = earlier.route
        await pending.resume()
    else:
        await refusals.require_no_conflicts(pending)
        route = await choose_route(pending, forges.of(context.session.project), "")
    source = route.base if arguments.source == "base" else route.destination.branch
    if arguments.source == "pull_request" and not route.continues:
        raise ToolError(
            "This thread has no open pull request that it pushes to. Catch up with the base instead."
        )

    async def perform() -> ToolResult:
        await attempts.remember(context, change, route)
        base = await context.workspace.store.mirror.fetch(route.base)
        if arguments.source == "base":
            await pending.take_in_base(base, follows_merge=route.follows_merge)
        else:
            await pending.take_in_branch(route.destination, await _branch_head(forges, context, route))
        return await _report(pending, source)

    preview = f"Merge the newer commits of {source} into this thread's checkout."
    return Action(f"Catch up with {source}", perform, preview=preview, basis=change.key)


async def _branch_head(forges: Forges, context: ToolContext, route: Route) -> str:
    branch = route.destination.branch
    own = context.workspace.store.mirror.remote
    remote = remote_of(own, forges.of(context.session.project), route.destination)
    if head := await pushing.head_of(remote, branch):
        return head
    raise ToolError(f"The branch {branch} is gone. Catch up with the base instead.")


async def _report(pending: PendingChange, source: str) -> ToolResult:
    if not (events := await pending.settle()):
        return ToolResult(f"The checkout already has every commit of {source}.")
    if pending.conflicts:
        return outcomes.conflicts(pending, events)
    text = f"Merged {source} with no conflicts. {outcomes.TOOK_IN} Nothing was pushed."
    return ToolResult(text + outcomes.FLATTENED * pending.has_lost_commits, events=events)


CATCH_UP = Tool(
    name="catch_up",
    description="Merge in newer commits, keeping uncommitted work.",
    arguments=CatchUpArguments,
    effect=Effect.EDIT,
    prepare=_prepare,
    repeatable=True,
)
