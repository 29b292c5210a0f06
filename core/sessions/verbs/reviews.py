"""Comments on lines: one person's draft, and the one message that it is sent as."""

import re
from dataclasses import dataclass
from typing import cast

from core.decoding import readable_name
from core.errors import Refused, WorkspaceError
from core.git.diffs import changed_ranges
from core.policy.actors import Actor
from core.sessions.changes import Compared
from core.sessions.events.messages import CommentedLines, MessageReceived, Quotation, Side, line_numbers
from core.sessions.governance import Governance
from core.sessions.snapshot_files import SnapshotFiles
from core.sessions.verbs.conversation import Conversation
from core.text import counted, headline, without_middle
from storage.console import draft_comments
from storage.console.draft_comments import DraftComment
from storage.database import Transaction
from storage.ids import new_id
from storage.work import sessions
from storage.work.sessions import Session

MOST_COMMENTS = 50
LONGEST_COMMENT = 4000
LONGEST_REVIEW = 40_000
LONGEST_CODE = 1500
LONGEST_PATH = 300
GONE = "That comment has been sent or removed, perhaps in another tab."
_PLAIN_PATH = re.compile(r"[\w./@+-]{1,200}")


@dataclass(frozen=True)
class Wanted:
    path: str
    side: Side
    first: int
    """0 for the whole file."""
    last: int
    text: str


@dataclass(frozen=True)
class Placed:
    comment: DraftComment
    lines: range | None
    """Where its lines are in the snapshots that were asked about. None if they have changed or gone."""


def may_comment(governance: Governance, session: Session, actor: Actor) -> bool:
    is_configured = session.project in governance.settings.projects
    return is_configured and not session.is_subagent and governance.may_use(session.project, actor)


async def drafted(compared: Compared, wanted: Wanted) -> tuple[str, str]:
    """The snapshot and the code that a comment is about. The code is read here, and never taken on trust."""
    tree, files = _tree(compared, wanted.side), SnapshotFiles(compared.folder, compared.secrets)
    name = (
        f"“{headline(wanted.path, LONGEST_PATH)}” {'before' if wanted.side == 'old' else 'after'} the change"
    )
    if not (file := await files.find(tree, wanted.path)) or file.is_folder:
        raise Refused(f"There is no file {name}. Give its path from the repository's root.")
    if not wanted.first:
        return tree, ""
    if (lines := await files.lines(file)) is None:
        raise Refused("That file is binary or too large to quote. Comment on the whole file instead.")
    if not 1 <= wanted.first <= wanted.last <= len(lines):
        raise Refused(f"The file {name} has {counted(len(lines), 'line')}. Choose lines among those.")
    if why := compared.why_withheld(file.path):
        return tree, f"[{why} So the lines aren't quoted.]"
    code = readable_name("\n".join(lines[wanted.first - 1 : wanted.last])).replace("\0", "\ufffd")
    return tree, without_middle(code, LONGEST_CODE, "The middle is left out.")


def add(
    tx: Transaction,
    conversation: Conversation,
    session_id: str,
    actor: Actor,
    wanted: Wanted,
    quoted: tuple[str, str],
) -> None:
    own = _draft(tx, conversation, session_id, actor)
    if len(own) >= MOST_COMMENTS:
        raise Refused(f"A review takes {MOST_COMMENTS} comments. Send those, and then add this one.")
    comment = DraftComment(
        id=new_id("comment"),
        session_id=session_id,
        author=actor.id,
        tree=quoted[0],
        path=wanted.path,
        side=wanted.side,
        first_line=wanted.first,
        last_line=wanted.last,
        code=quoted[1],
        text=_words(conversation, wanted.text, own),
        created_at=tx.now,
    )
    draft_comments.add(tx, comment)


def reword(
    tx: Transaction, conversation: Conversation, session_id: str, actor: Actor, comment_id: str, text: str
) -> None:
    others = [each for each in _draft(tx, conversation, session_id, actor) if each.id != comment_id]
    if not draft_comments.reword(tx, session_id, actor.id, comment_id, _words(conversation, text, others)):
        raise Refused(GONE)


def send(
    tx: Transaction,
    conversation: Conversation,
    session_id: str,
    actor: Actor,
    summary: str,
    places: dict[str, range | None],
) -> str | None:
    """`places` says by id where comments' lines are now. If it is refused, the draft stays."""
    own, session = _draft(tx, conversation, session_id, actor), sessions.get(tx, session_id)
    if not (own or summary):
        raise Refused("There is nothing to send. Comment on a line, or write a summary.")
    if not places.keys() >= {each.id for each in own}:
        raise Refused("A comment was added just now, in another tab. Send the review again.")
    # Redacted now, since the offsets count in the text as it is stored.
    redact = conversation.secrets.redact
    text, quotations = redact(summary), []
    project = session.project if session.is_companion else None
    for number, comment in enumerate(own, 1):
        text += "\n\n" * bool(text)
        heading = len(text)
        text += redact(f"Comment {number}, on {_plain_place(comment, project)}:\n")
        start = len(text)
        text += redact(comment.text)
        lines = CommentedLines(
            path=redact(comment.path),
            side=cast(Side, comment.side),
            first=comment.first_line,
            last=comment.last_line,
            tree=comment.tree,
            offsets=(heading, start, len(text)),
            project=project,
        )
        source = f"the code of comment {number}: {_whereabouts(lines, places[comment.id])}"
        quotations.append(Quotation(source=source, text=comment.code, lines=lines))
    draft_comments.remove(tx, session_id, actor.id, [each.id for each in own])
    message = MessageReceived(actor=actor, text=text, quotations=tuple(quotations))
    # A companion takes its tasks from the thread's agent.
    return conversation.submit(tx, session.root_id, message)


async def placed(compared: Compared, comments: list[DraftComment]) -> list[Placed]:
    """A comment follows its lines through the edits around them."""
    files = SnapshotFiles(compared.folder, compared.secrets)
    edits: dict[tuple[str, str, str], list[tuple[range, range]] | None] = {}
    found = []
    for comment in comments:
        if not comment.first_line:
            is_there = await files.find(_tree(compared, comment.side), comment.path)
            found.append(Placed(comment, range(1) if is_there else None))
            continue
        if (key := (comment.tree, _tree(compared, comment.side), comment.path)) not in edits:
            edits[key] = await _edits(files, *key)
        between = edits[key]
        found.append(Placed(comment, None if between is None else _moved(comment, between)))
    return found


def _tree(compared: Compared, side: str) -> str:
    return compared.old if side == "old" else compared.new


def _draft(tx: Transaction, conversation: Conversation, session_id: str, actor: Actor) -> list[DraftComment]:
    sessions.lock(tx, sessions.get(tx, session_id).root_id)
    session = sessions.get(tx, session_id)
    conversation.governance.require_user(session.project, actor)
    if session.is_subagent:
        raise Refused("That is a sub-agent's session. Review the change in its main session.")
    return draft_comments.of_author(tx, session_id, actor.id)


def _words(conversation: Conversation, text: str, others: list[DraftComment]) -> str:
    if not text:
        raise Refused("Write the comment first.")
    if len(text) > LONGEST_COMMENT:
        raise Refused(f"A comment takes {LONGEST_COMMENT:,} characters, and this has {len(text):,}.")
    if len(text) + sum(len(each.text) for each in others) > LONGEST_REVIEW:
        raise Refused(f"A review takes {LONGEST_REVIEW:,} characters. Send it, and then add this.")
    return conversation.secrets.redact(text)


def _plain_place(comment: DraftComment, project: str | None) -> str:
    """It stands among the person's own words, so a name that could say something stays in the quotation."""
    name = comment.path if _PLAIN_PATH.fullmatch(comment.path) else "the quoted file"
    within = f" in the project {project}" if project else ""
    before = ", before the change" * (comment.side == "old")
    return f"{name}{within}, {line_numbers(comment.first_line, comment.last_line)}{before}"


def _whereabouts(lines: CommentedLines, now: range | None) -> str:
    name = lines.path if lines.path.isprintable() else repr(lines.path)
    place = f"“{name}”, {line_numbers(lines.first, lines.last)}"
    if not lines.first:
        return place + ". It has been moved or deleted since" * (now is None)
    if lines.side == "old":
        return f"{place} of the file before the change ({lines.tree[:10]}), which are not its numbers now"
    place += f" in snapshot {lines.tree[:10]}"
    if now is None:
        return f"{place}. This code has changed or gone since, so read the file before you act"
    if now.start != lines.first:
        return f"{place}. When the review was sent, this code had moved to {line_numbers(now[0], now[-1])}"
    return f"{place}. If you have edited the file since, go by the code and not by the numbers"


async def _edits(files: SnapshotFiles, old: str, new: str, path: str) -> list[tuple[range, range]] | None:
    if old == new:
        return []
    try:
        before, after = await files.find(old, path), await files.find(new, path)
    except WorkspaceError:
        # The comment's snapshot is lost. It still has its code.
        return None
    if before and after and before.id == after.id:
        return []
    was, now = await files.lines(before), await files.lines(after)
    return await changed_ranges(was, now) if was and now else None


def _moved(comment: DraftComment, edits: list[tuple[range, range]]) -> range | None:
    start, stop, shift = comment.first_line - 1, comment.last_line, 0
    for gone, came in edits:
        if gone.stop <= start:
            shift += len(came) - len(gone)
        elif gone.start < stop:
            return None
    return range(start + 1 + shift, stop + 1 + shift)
