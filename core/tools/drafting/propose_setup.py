"""The order behind a setup card's Open pull request. Its branch holds nothing else of the thread's."""

import asyncio
import hashlib
import tempfile
from collections.abc import Mapping
from pathlib import Path

from core.checks.edits import CHECKS_FILE
from core.decoding import readable
from core.environment.drafts import recipe_and_checks
from core.environment.plan import RECIPE_FILE
from core.forges.client import ForgeClient
from core.forges.descriptions import build_body
from core.forges.records import IssueState, NewPullRequest
from core.git import pushing
from core.git.command import git, object_id, output_of
from core.git.commits import Graph
from core.git.measuring import BRANCH_PREFIX
from core.git.mirror import Base
from core.policy.effects import Effect
from core.screen.masking import mask
from core.sessions import requesters
from core.sessions.events import SetupProved
from core.sessions.verbs import setups
from core.tools.pulls.proposal import Proposal
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult

TITLE = "Set up Threadsmith's environment"
_PURPOSE = "write the setup's files"


class ProposeArguments(Arguments):
    draft_id: str


async def _prepare(arguments: ProposeArguments, context: ToolContext) -> Action:
    forges = context.services.forges
    draft = await context.database.read(lambda tx: setups.proved(tx, context.session.id, arguments.draft_id))
    forge, mirror = forges.of(context.session.project), context.workspace.store.mirror
    recipe, checks = recipe_and_checks(draft.toml)
    contents = {CHECKS_FILE: checks} if checks else {}
    # The trial ran without the branch's own file, so that is replaced even by nothing.
    if recipe or await mirror.settings_file(await mirror.configured_head(), RECIPE_FILE):
        contents = {RECIPE_FILE: recipe} | contents
    # The same for each attempt, which so finds what an earlier one did.
    branch = f"{BRANCH_PREFIX}setup-{hashlib.sha256(draft.draft_id.encode()).hexdigest()[:8]}"

    async def perform() -> ToolResult:
        base, proposal = await mirror.fetch(None), _proposal(draft, context)
        if forge and (pull := await forge.find(branch)):
            state = "open already" if pull.state is IssueState.OPEN else pull.state
            return ToolResult(f"This setup's pull request #{pull.number} is {state}: {pull.url}")
        if not await pushing.head_of(mirror.remote, branch):
            await _push(context, base, branch, contents, proposal)
        return ToolResult(await _open(forge, context, base, branch, proposal))

    preview = "\n".join([f"Branch: {branch}", *(f"\n# {path}\n{text}" for path, text in contents.items())])
    title = "Open a pull request for the setup" if forge else "Push a branch with the setup"
    return Action(
        title, perform, preview=preview, basis=draft.draft_id, findings=context.screen.texts(contents)
    )


def _proposal(draft: SetupProved, context: ToolContext) -> Proposal:
    opening = f"The agent drafted this setup. In a fresh checkout of {draft.commit[:10]}, its checks gave:"
    body = "\n".join([opening, "", *(f"- {mask(result)}" for result in draft.results)])
    if context.project.setup_secrets:
        body += "\n\nOnce merged, `setup` runs with the project's `setup_secrets`."
    return Proposal(TITLE, body, [requesters.starter(context.run)], describes_whole=True)


async def _push(
    context: ToolContext, base: Base, branch: str, contents: Mapping[str, str], proposal: Proposal
) -> None:
    store, commits = context.workspace.store, context.project.commits
    graph = Graph(store.folders.store)
    if (tree := await _tree_with(graph.folder, base.commit, contents)) == await graph.tree_of(base.commit):
        raise ToolError(f"There is nothing to push: {base.branch} already has this setup.")
    commit = await graph.commit(tree, [base.commit], proposal.commit_message(commits), commits)
    context.defer_stop()
    await pushing.push(store.mirror.remote, graph.folder, commit, branch)


async def _open(
    forge: ForgeClient | None, context: ToolContext, base: Base, branch: str, proposal: Proposal
) -> str:
    if not forge:
        return (
            f"Pushed the setup to the branch `{branch}`. The project has no forge to open a pull request on."
        )
    body = build_body(
        proposal.body, askers=[each.name for each in proposal.askers], link=context.session.link
    )
    is_draft = bool(context.project.forge and context.project.forge.draft)
    pull = await forge.open(NewPullRequest(branch, base.branch, proposal.title, body, is_draft))
    return f"Opened pull request #{pull.number} for the setup: {pull.url}"


async def _tree_with(folder: Path, commit: str, contents: Mapping[str, str]) -> str:
    scratch = await asyncio.to_thread(tempfile.TemporaryDirectory, dir=folder)

    async def ask(*arguments: str, stdin: bytes = b"") -> str:
        process = await git(folder, *arguments, stdin=stdin, index=Path(scratch.name, "index"))
        return readable(output_of(process, _PURPOSE)).strip()

    with scratch:
        await ask("read-tree", object_id(commit))
        for path, text in contents.items():
            blob = await ask("hash-object", "-w", "--stdin", stdin=text.encode())
            await ask("update-index", "--index-info", stdin=f"100644 {blob}\t{path}\n".encode())
        return object_id(await ask("write-tree"))


PROPOSE_SETUP = Tool(
    name=setups.PROPOSE_TOOL,
    description="Open a pull request for a proved draft of the project's setup.",
    arguments=ProposeArguments,
    effect=Effect.OUTSIDE,
    prepare=_prepare,
    offered=lambda _: False,
    repeatable=True,
)
