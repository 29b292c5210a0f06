"""What the agent and the thread are told about a change: its base, and whatever is no part of it."""

from collections.abc import Iterable

from core.git.change import Change, LeftOut, Why
from core.text import headline, some_of

MOST_NAMED = 10
LONGEST_NAME = 200
_REASONS = {
    Why.IGNORED: ("{names}, which git ignores", "`git add -f` tracks an ignored file."),
    Why.FILTERED: (
        "{names}, which .gitattributes puts under a filter that can't run here",
        "Say what should change in a filtered file, for a person to commit.",
    ),
    Why.UNADDABLE: ("{names}, which git can't add", "`git add` says why it can't."),
    Why.WORKTREE: ("the git worktree {names}", "Only this checkout's files count."),
    Why.BRANCH: ("the commits of the local branch {names}", "Only the branch that is checked out counts."),
    Why.STASH: ("what is in git's stash", ""),
    Why.HISTORY: (
        "the checkout's commits (but not its files), because HEAD is gone or has a history of its own",
        "",
    ),
    Why.INDEX: (
        "what was only staged, because git's index is gone or broken",
        "`git reset` mends the index.",
    ),
}


def listed(names: Iterable[str], most: int = MOST_NAMED) -> str:
    return some_of([f"`{headline(name, LONGEST_NAME).replace('`', chr(39))}`" for name in names], most)


def not_included(left_out: Iterable[LeftOut], *, advises: bool = False) -> str:
    names: dict[Why, list[str]] = {}
    for each in left_out:
        names.setdefault(each.why, []).append(each.name)
    if not names:
        return ""
    parts = "; ".join(_REASONS[why][0].format(names=listed(each)) for why, each in names.items())
    advice = [_REASONS[why][1] for why in names] if advises else []
    return " ".join(filter(None, [f"Not part of the change: {parts}.", *advice]))


def new_base(change: Change) -> str:
    base = f"{listed([change.base.branch])} at {change.base.commit[:10]}"
    return f"The checkout now stands on {base}. Changes are measured, checked and proposed against that."


def also_holds(names: Iterable[str]) -> str:
    return f"The checkout has commits of {listed(names)}. They count as no change, but a push carries them."


def only_in_commits(names: Iterable[str]) -> str:
    return f"Deleted again, but still in the commits that a push would carry: {listed(names)}."


def unfinished(change: Change) -> str:
    return f"A {change.unfinished} is unfinished in the checkout, so nothing can be pushed."
