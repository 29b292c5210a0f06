"""What is said about a change, in its commit and in its pull request."""

from dataclasses import dataclass

from core.config.forge import Commits
from core.forges.inert import inert, inert_line
from core.policy.actors import Actor
from core.sessions import requesters
from core.sessions.events import RunEnded, RunOpened
from core.tools.tool import ToolContext


@dataclass(frozen=True)
class Proposal:
    title: str
    body: str
    askers: list[Actor]
    describes_whole: bool
    """False if the body is only about the latest push, and so can't replace an earlier one."""
    draft: bool = False

    def commit_message(self, commits: Commits) -> str:
        trailers = [f"Requested-by: {inert_line(actor.name)}" for actor in self.askers]
        known = commits.co_authors
        trailers += [f"Co-authored-by: {known[actor.id]}" for actor in self.askers if actor.id in known]
        return "\n\n".join(filter(None, [self.title, inert(self.body).strip(), "\n".join(trailers)])) + "\n"


def propose(context: ToolContext, title: str, body: str) -> Proposal:
    redact, forge = context.secrets.redact, context.project.forge
    return Proposal(
        title=inert_line(redact(title)),
        body=redact(body),
        askers=_askers(context),
        describes_whole=not context.run.is_order,
        draft=bool(forge and forge.draft),
    )


def _askers(context: ToolContext) -> list[Actor]:
    """Whoever asked for a run that changed files, and whoever asks for this one."""
    entries = context.history.entries
    changing = {each.run_id for each in entries if isinstance(each.event, RunEnded) and each.event.changes}
    actors = [e.event.requester for e in entries if isinstance(e.event, RunOpened) and e.run_id in changing]
    return list({actor.id: actor for actor in (*actors, requesters.starter(context.run))}.values())
