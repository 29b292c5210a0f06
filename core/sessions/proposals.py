"""The title and body of a pull request that a person orders, with no model to write them."""

from dataclasses import dataclass

from core.errors import Refused
from core.policy.roster import hook_id
from core.sessions.conversation import title_of
from core.sessions.events import MessageReceived, RunEnded, SnapshotTaken, Undone
from core.sessions.history import History, read_history
from core.sessions.pull_events import Merged, Pushed
from storage import runs
from storage.database import Transaction
from storage.runs import RunStatus
from storage.sessions import Session

LONGEST_TITLE = 72
LONGEST_BODY = 20_000
MOST_NAMED_FILES = 3
MOST_LISTED_FILES = 50


@dataclass(frozen=True)
class _Work:
    request: MessageReceived
    ended: RunEnded

    @property
    def subject(self) -> str:
        """A hook's words are the same for every delivery, with references in place of what differs."""
        is_a_hooks = self.request.actor.id.startswith(hook_id(""))
        return "" if is_a_hooks else self.request.text.strip().partition("\n")[0]


def typed_proposal(tx: Transaction, session: Session, title: str) -> tuple[dict[str, str], str]:
    """For `!pr`, which means the files as they are now. Also returns their tree."""
    if (run := runs.active(tx, session.id)) and not run.is_order:
        raise Refused("The files may still change. Wait for this run's result, or stop it, and ask again.")
    history = read_history(tx, session.id)
    if not history.snapshot:
        raise Refused("There is nothing to push: no change has been saved in this thread yet.")
    return ordered_proposal(session, history, title), history.snapshot


def ordered_proposal(session: Session, history: History, title: str = "") -> dict[str, str]:
    """Arguments for the `pull_request` tool. Nothing that was said in private is among them."""
    if not history.prepared:
        raise Refused("There is nothing to push: no work has been done in this thread yet.")
    works = _unpushed_work(history)
    paths = list(dict.fromkeys(change.path for work in works for change in work.ended.changes))
    if session.private or not works:
        subject, body = _name_files(paths), "\n".join(f"- `{path}`" for path in paths[:MOST_LISTED_FILES])
    else:
        subject = works[0].subject
        body = "\n\n".join(work.ended.text for work in works if work.ended.status is RunStatus.DONE)
    subject = title_of(title or subject, LONGEST_TITLE) or _name_files(paths)
    return {"title": subject if title else subject[0].upper() + subject[1:], "body": body[:LONGEST_BODY]}


def _unpushed_work(history: History) -> list[_Work]:
    works: list[_Work] = []
    request: MessageReceived | None = None
    carried: MessageReceived | None = None
    tree, pushed = None, ""
    for entry in history.entries:
        match event := entry.event:
            case MessageReceived() if event.text:
                request = request or event
            case SnapshotTaken() | Merged():
                tree = event.tree
            case Pushed():
                works, pushed = [], event.tree
            case Undone():
                works = works[:-1]
            case RunEnded() if not event.was_order:
                # "Carry on" and "Carry out that plan" say nothing; the request before them does.
                request = request if event.is_plan else carried or request
                works += [_Work(request, event)] if event.changes and request and tree != pushed else []
                is_unfinished = event.is_plan or event.status is not RunStatus.DONE
                request, carried = None, request if is_unfinished and not event.changes else None
    return works


def _name_files(paths: list[str]) -> str:
    names = [path.rpartition("/")[2] for path in paths]
    more = f" and {len(names) - MOST_NAMED_FILES} more" if len(names) > MOST_NAMED_FILES else ""
    return f"Update {', '.join(names[:MOST_NAMED_FILES]) or 'the branch'}{more}"[:LONGEST_TITLE]
