"""The `catch_up` tool: merges newer commits into the checkout."""

from functools import partial
from typing import Literal

from pydantic import Field

from core.forges.forges import Forges
from core.git import pushing
from core.git.mirror import Base
from core.policy.effects import Effect
from core.tools.pulls import attempts, outcomes
from core.tools.pulls.attempts import Attempt
from core.tools.pulls.draft import Draft, require_no_markers
from core.tools.pulls.routes import Route, choose_route, remote_of
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult


class CatchUpArguments(Arguments):
    source: Literal["base", "pull_request"] = Field(
        default="base", description="The base branch, or what people pushed to this thread's pull request."
    )


async def _prepare(forges: Forges, arguments: CatchUpArguments, context: ToolContext) -> Action:
    earlier = await attempts.recall(context)
    tree = earlier.tree if earlier else await context.workspace.snapshot()
    await require_no_markers(context, tree)
    route = earlier.route if earlier else await choose_route(context, forges.of(context.session.project), "")
    source = route.base if arguments.source == "base" else route.destination.branch
    if arguments.source == "pull_request" and not route.continues:
        raise ToolError(
            "This thread has no open pull request that it pushes to. Catch up with the base instead."
        )

    async def perform() -> ToolResult:
        await attempts.remember(context, Attempt(tree=tree, route=route))
        draft, base = Draft.of(context, tree), await context.workspace.store.mirror.fetch(route.base)
        if arguments.source == "base":
            await draft.take_in_base(base, follows_merge=route.follows_merge)
        else:
            await draft.take_in_branch(await _branch_head(forges, context, route), continues=True)
        return await _report(draft, base, source)

    preview = f"Merge the newer commits of {source} into this thread's checkout."
    return Action(f"Catch up with {source}", perform, preview=preview, basis=tree)


async def _branch_head(forges: Forges, context: ToolContext, route: Route) -> Base:
    branch = route.destination.branch
    own = context.workspace.store.mirror.remote
    remote = remote_of(own, forges.of(context.session.project), route.destination)
    if head := await pushing.head_of(remote, branch):
        return Base(branch, head)
    raise ToolError(f"The branch {branch} is gone. Catch up with the base instead.")


async def _report(draft: Draft, base: Base, source: str) -> ToolResult:
    if not (events := await draft.settle(base)):
        return ToolResult(f"The checkout already has every commit of {source}.")
    if draft.conflicts:
        return outcomes.conflicts(draft, events)
    return ToolResult(
        f"Merged {source} with no conflicts. {outcomes.TOOK_IN} Nothing was pushed.", events=events
    )


def catch_up_tool(forges: Forges) -> Tool[CatchUpArguments]:
    return Tool(
        name="catch_up",
        description="Fetch newer commits and merge them into the checkout. Use this, not git merge.",
        arguments=CatchUpArguments,
        effect=Effect.EDIT,
        prepare=partial(_prepare, forges),
        repeatable=True,
    )
