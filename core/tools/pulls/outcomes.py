"""What the model and the thread are told after a push or a merge."""

from collections.abc import Sequence

from core.git.merging import OURS, THEIRS
from core.sessions.events import Event
from core.sessions.pull_events import Destination, Pushed
from core.tools.pulls.draft import Draft, listed
from core.tools.tool import ToolResult

TOOK_IN = "The checkout now has the newer commits too; read files again before you edit them."


def pushed(event: Pushed, merged: Sequence[Event], checked: Sequence[Event]) -> ToolResult:
    to = event.destination
    done = f"Pushed the branch {to.branch}. The project has no forge to open a pull request on."
    if to.number:
        done = f"{'Opened' if event.is_new else 'Updated'} pull request #{to.number}: {to.url}"
    if merged:
        event = event.model_copy(update={"note": f"{event.note} I took in newer commits first.".strip()})
    text = "\n".join(filter(None, [done, event.note, TOOK_IN if merged else ""]))
    return ToolResult(text, events=[*merged, *checked, event], for_people="")


def nothing(merged: Sequence[Event] = (), to: Destination | None = None) -> ToolResult:
    reason = (
        f"{to.url or to.branch} already has all of it"
        if to
        else "the files are the same as on the base branch"
    )
    return ToolResult(f"There is nothing to push: {reason}.", events=merged)


def conflicts(draft: Draft, merged: Sequence[Event]) -> ToolResult:
    source = draft.moved_to.branch if draft.moved_to else "the branch"
    found = (
        f"The newer commits of `{source}` conflict with this thread's change in {listed(draft.conflicts)}."
    )
    return ToolResult(
        f"{found} Nothing was pushed. The merge is in the checkout, with markers from `<<<<<<< {OURS}` to "
        f"`>>>>>>> {THEIRS}`. A file with no markers is binary, or was deleted or moved on one side: compare "
        "it with HEAD, which is the incoming side. Resolve each by editing it; no git command is needed.",
        events=merged,
        for_people=f"{found} Nothing was pushed. Reply to have me resolve the conflicts.",
    )
