"""Works out a review before its card, so that the forge takes just what the card shows."""

from collections.abc import Sequence
from dataclasses import replace

from core.forges import diff_lines
from core.forges.api import ForgeError, ForgeUnavailable
from core.forges.client import ForgeClient
from core.forges.inert import inert, inert_line
from core.forges.records import PullRequest, Remark, Review
from core.git.commits import Graph
from core.policy.effects import Effect
from core.sessions import requesters
from core.sessions.lineage import lineage_of
from core.sessions.needs import Approval
from core.text import counted
from core.tools.pulls.attempts import call_key
from core.tools.tool import Action, ToolContext, ToolError, ToolResult

LONGEST_REVIEW = 60_000
"""GitHub takes a body of 65,536 characters."""
OUTSIDE = "On lines outside the diff:"
INSIDE = "[The body ends here. The rest are comments on lines.]"


async def prepare_review(
    forge: ForgeClient, number: int, body: str, remarks: Sequence[Remark], context: ToolContext
) -> Action:
    pull, card = await forge.pull_request(number), _card(context)
    # Line numbers belong to the commit that was read, whatever has been pushed since.
    commit = (card and card.basis) or _commit_read(context, pull)
    is_in_pull, places = await _place(forge, context, pull, commit, remarks)
    inside = [each for each in places if each]
    moved = [remark for remark, place in zip(remarks, places, strict=True) if not place]
    parts = [body, *[OUTSIDE] * bool(moved), *(each.with_place for each in moved)]
    if sum(map(len, parts)) > LONGEST_REVIEW:
        raise ToolError(
            f"With the {counted(len(moved), 'comment')} outside the diff, the body would pass "
            f"{LONGEST_REVIEW:,} characters. Shorten those, or put them on lines of the diff."
        )

    async def perform() -> ToolResult:
        redact, asker = context.secrets.redact, inert_line(requesters.starter(context.run).name)
        text = "\n\n".join([*(inert(redact(each)) for each in parts), f"Written by Threadsmith for {asker}."])
        on_lines = tuple(replace(each, body=inert(redact(each.body))) for each in inside)
        try:
            await forge.post_review(
                number, Review(call_key(context), commit if is_in_pull else pull.head, text, on_lines)
            )
        except ForgeUnavailable as error:
            raise ToolError(f"{error} It may have been posted: read review_comments first.") from None
        except ForgeError as error:
            if error.status == 422 and on_lines:
                raise ToolError(f"{error} Nothing was posted. Put the comments in the body.") from None
            raise
        names = ", ".join(f"{each.path}:{each.line}" for each in moved)
        note = f"\nThese are outside the diff, so they went in its body: {names}" if moved else ""
        return ToolResult(f"Posted the review on {pull.url}{note}")

    shown = [*parts, *[INSIDE] * bool(moved and inside), *(f"{c.path}:{c.line}\n{c.body}" for c in inside)]
    as_of = f", as it was at {commit[:10]}" if commit != pull.head else ""
    return Action(
        f"Post a review on pull request #{number}{as_of}",
        perform,
        preview="\n\n".join(shown),
        basis=card.basis if card else commit,
        effect=Effect.OUTSIDE,
    )


def _card(context: ToolContext) -> Approval | None:
    step = context.history.step
    shown, _ = step.settled.get(context.call_id, (None, None)) if step else (None, None)
    return shown if isinstance(shown, Approval) else None


def _commit_read(context: ToolContext, pull: PullRequest) -> str:
    lineage = lineage_of(context.history)
    is_own = lineage.destination and lineage.destination.number == pull.number
    return (is_own and lineage.branch_head) or pull.head


async def _place(
    forge: ForgeClient, context: ToolContext, pull: PullRequest, commit: str, remarks: Sequence[Remark]
) -> tuple[bool, Sequence[Remark | None]]:
    """Whether the pull request still has the commit, and where in its diff each remark stands."""
    nowhere = [None] * len(remarks)
    if commit == pull.head and not remarks:
        return True, nowhere
    mirror = context.workspace.store.mirror
    graph, base = Graph(mirror.path), await mirror.fetch(pull.base)
    if pull.is_from_fork:
        await mirror.fetch_ref(pull.head_ref)
    if not (await mirror.obtain(commit) and await mirror.obtain(pull.head)):
        return False, nowhere
    if commit != pull.head:
        # The API shows the old head for a while after a push, so either may be the newer one.
        is_rewritten = len(await graph.independent([commit, pull.head])) > 1
        if is_rewritten or not forge.REVIEWS_EARLIER_COMMITS:
            return False, nowhere
    since = await graph.merge_base(base.commit, [commit])
    return True, await diff_lines.place(mirror.path, since, commit, remarks)
