"""Decides where a session's next push goes."""

from pydantic import BaseModel

from core.config.projects import Project
from core.forges.client import ForgeClient
from core.forges.records import IssueState, PullRequest
from core.git import pushing
from core.git.remote import Listing, Remote
from core.sessions.events import Destination
from core.tools.pulls.branches import first_name, latest_name
from core.tools.pulls.draft import Draft
from core.tools.tool import ToolContext, ToolError


class Route(BaseModel, frozen=True):
    destination: Destination
    base: str
    """The branch that the change is for."""
    continues: bool = False
    """It is the branch that the session last pushed to, or started from."""
    follows_merge: bool = False
    superseded: int | None = None
    """An ended pull request from a branch of the same name, which is not to be taken for ours."""
    note: str = ""


async def choose_route(draft: Draft, forge: ForgeClient | None, title: str) -> Route:
    context, base = draft.context, draft.change.base.branch
    listing = await context.workspace.store.mirror.remote.list_refs()
    known, note, follows_merge = draft.branch and draft.branch.destination, "", False
    if known and not (forge and known.number):
        return _checked(Route(destination=known, base=base, continues=True), context.project, listing)
    if forge and known and known.number:
        pull = await forge.pull_request(known.number)
        base = pull.base if f"refs/heads/{pull.base}" in listing.refs else base
        follows_merge = pull.state is IssueState.MERGED
        if pull.state is not IssueState.OPEN:
            note = f"Pull request #{pull.number} was {pull.state}, so this is a new one."
        elif pull.number in draft.lineage.forbidden or not await _takes_commits(
            context, forge, pull, listing
        ):
            note = f"I may not push to the branch of #{pull.number}, so this is a new pull request."
        else:
            return Route(destination=destination_of(pull), base=base, continues=True)
    route = await _own_branch(context, forge, listing, title, base, draft.line)
    route = route.model_copy(update={"note": note, "follows_merge": follows_merge})
    return _checked(route, context.project, listing)


def destination_of(pull: PullRequest) -> Destination:
    return Destination(branch=pull.branch, fork=pull.editable_fork, number=pull.number, url=pull.url)


def remote_of(remote: Remote, forge: ForgeClient | None, destination: Destination) -> Remote:
    """`remote` is the project's own."""
    if not (forge and destination.fork):
        return remote
    # Made from the project's own address, so that the credentials go to no other host.
    before, _, after = remote.url.rpartition(forge.address.repo)
    if not before:
        raise ToolError(f"Can't tell the address of the fork {destination.fork} from the project's own.")
    return remote.at(before + destination.fork + after)


async def _own_branch(
    context: ToolContext, forge: ForgeClient | None, listing: Listing, title: str, base: str, line: str
) -> Route:
    existing = latest_name(context.session, listing.refs, line)
    name = existing or first_name(context.session, line, title)
    if str(name) in _protected(base, context.project, listing):
        existing, name = None, name.next
    pull = await forge.find(str(name)) if forge else None
    if pull and pull.state is IssueState.OPEN:
        return Route(destination=destination_of(pull), base=pull.base)
    if forge and pull and existing:
        name = name.next
        pull = await forge.find(str(name))
    return Route(
        destination=Destination(branch=str(name)), base=base, superseded=pull.number if pull else None
    )


async def _takes_commits(
    context: ToolContext, forge: ForgeClient, pull: PullRequest, listing: Listing
) -> bool:
    if pull.branch in _protected(pull.base, context.project, listing):
        return False
    if pull.editable_fork:
        fork = remote_of(context.workspace.store.mirror.remote, forge, destination_of(pull))
        return await pushing.shows_branch(fork, pull.branch)
    return not pull.is_from_fork and f"refs/heads/{pull.branch}" in listing.refs


def _protected(base: str, project: Project, listing: Listing) -> set[str | None]:
    return {base, project.branch, listing.default}


def _checked(route: Route, project: Project, listing: Listing) -> Route:
    if route.destination.branch in _protected(route.base, project, listing):
        raise ToolError(
            f"{route.destination.branch} is a base branch, and I never push to one. Start a new thread."
        )
    return route
