"""The `pull_request` tool, which `!pr` and the button order too."""

from functools import partial
from typing import Annotated

from pydantic import Field, StringConstraints

from core.forges.client import ForgeClient
from core.forges.forges import Forges
from core.git import pushing
from core.git.changes import FileChange
from core.policy.effects import Effect
from core.sessions.proposals import LONGEST_BODY
from core.tools.pulls import attempts, outcomes
from core.tools.pulls.attempts import Attempt
from core.tools.pulls.draft import Draft, listed, prepared_of, require_no_markers
from core.tools.pulls.proof import Proof, has_newer_verdict
from core.tools.pulls.proposal import Proposal, propose
from core.tools.pulls.publishing import Publishing
from core.tools.pulls.routes import Route, choose_route, remote_of
from core.tools.showing import one_line
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

NAME = "pull_request"
MOST_SHOWN_FILES = 1000


class PullRequestArguments(Arguments):
    title: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=200)] = Field(
        description="The subject of the commit, and of a new pull request."
    )
    body: str = Field(
        max_length=LONGEST_BODY,
        description="Markdown about the whole change, for people who can't see this conversation. Don't "
        "quote it.",
    )


async def _prepare(
    forges: Forges, proof: Proof, arguments: PullRequestArguments, context: ToolContext
) -> Action:
    forge, proposal = forges.of(context.session.project), propose(context, arguments.title, arguments.body)
    earlier = await attempts.recall(context)
    tree = earlier.tree if earlier else await context.workspace.snapshot()
    await require_no_markers(context, tree)
    if not earlier and (stuck := await context.workspace.unpushable()):
        raise ToolError(
            f"Changes to submodules and LFS files can't be pushed: {listed(stuck)}. Undo those first."
        )
    route = earlier.route if earlier else await choose_route(context, forge, proposal.title)
    draft = Draft.of(context, tree)
    if not earlier and (idle := await _nothing_to_push(draft, forge, route)):
        return Action("Look for something to push", partial(_answer, idle), basis=tree, effect=Effect.READ)

    async def perform() -> ToolResult:
        await attempts.remember(context, Attempt(tree=tree, route=route))
        return await Publishing(context, forge, route, proposal, draft, proof).carry_out()

    since = draft.branch_head if route.continues or route.follows_merge else None
    changes = await context.workspace.changes(since or prepared_of(context).change_base, tree)
    preview = _preview(route, proposal, changes, may_hold=bool(forge and not route.destination.number))
    return Action(_title(forge, route), perform, preview=preview, basis=tree)


async def _nothing_to_push(draft: Draft, forge: ForgeClient | None, route: Route) -> ToolResult | None:
    context, to = draft.context, route.destination
    is_pushed = draft.branch_head and await draft.is_just(draft.branch_head)
    if route.continues:
        if forge and has_newer_verdict(context.history, draft.tree):
            return None
        remote = remote_of(context.workspace.store.mirror.remote, forge, to)
        head = await pushing.head_of(remote, to.branch) if is_pushed else None
        return outcomes.nothing(to=to) if is_pushed and head == draft.branch_head else None
    if is_pushed and route.follows_merge:
        return ToolResult(
            "There is nothing to push: the pull request was merged, and nothing has changed since."
        )
    is_unchanged = draft.tree == await draft.graph.tree_of(prepared_of(context).change_base)
    return outcomes.nothing() if is_unchanged else None


async def _answer(result: ToolResult) -> ToolResult:
    return result


def _title(forge: ForgeClient | None, route: Route) -> str:
    if number := route.destination.number:
        return f"Update pull request #{number}"
    return "Open a pull request" if forge else "Push a branch"


def _preview(route: Route, proposal: Proposal, changes: list[FileChange], *, may_hold: bool) -> str:
    to = route.destination
    lines = [
        f"Branch: {f'{to.fork}:' if to.fork else ''}{to.branch} → {route.base}",
        f"Title: {proposal.title}",
    ]
    if may_hold and not proposal.draft:
        lines.append("It is a draft until its checks pass, and then becomes ready for review.")
    lines += [route.note, ""] if route.note else [""]
    for change in changes[:MOST_SHOWN_FILES]:
        size = "binary" if change.added is None else f"+{change.added} −{change.removed}"
        lines.append(f"{one_line(change.path)} {size}")
    if len(changes) > MOST_SHOWN_FILES:
        lines.append(f"and {len(changes) - MOST_SHOWN_FILES:,} more; !diff shows them all")
    return "\n".join([*lines, "", proposal.body]).strip()


def pull_request_tool(forges: Forges, proof: Proof) -> Tool[PullRequestArguments]:
    return Tool(
        name=NAME,
        description=(
            "Commit the checkout as it is, push it, and open a pull request; later calls update it. "
            "Use it only when asked to."
        ),
        arguments=PullRequestArguments,
        effect=Effect.OUTSIDE,
        prepare=partial(_prepare, forges, proof),
        repeatable=True,
    )
