"""`memory`: lists and deletes notes."""

from itertools import groupby

from bot.chat.commands.command import InIssues, Invocation, subcommand
from bot.chat.message import Bold, Message, Rows, SmallPrint, notice
from bot.chat.text import one_line, short
from core.memory import notebook
from core.text import counted
from storage.database import Transaction
from storage.projects import notes
from storage.projects.notes import StoredNote

MOST_LISTED = 15
LONGEST_LINE = notebook.LONGEST_NOTE + 200
OFF = "Memory is switched off, so I neither read nor save notes."


@subcommand(
    "memory",
    "List your notes and the project's, or delete one.",
    usage="[PAGE | delete N]",
    takes=r"(list|[1-9][0-9]{0,2}|(delete|forget|remove) #?[0-9]{1,9})?",
    in_issues=InIssues.PRIVATE,
)
def memory(tx: Transaction, invocation: Invocation) -> Message:
    governance, actor, words = invocation.verbs.governance, invocation.actor, invocation.words
    if len(words) == 2:
        notebook.delete(tx, governance, actor, number := int(words[1].removeprefix("#")))
        return notice(f"Deleted note {number}.")
    session = invocation.session(tx)
    shared = notes.of_projects(tx, [session.project] if session else invocation.visibility().projects)
    own = notes.of_person(tx, governance.identities.own_ids(actor))
    kept = [*own, *sorted(shared, key=lambda note: note.project or "")]
    is_on = governance.settings.memory.enabled
    if not kept:
        return notice("There are no notes yet. Ask me to remember something." if is_on else OFF)
    last_page = (len(kept) - 1) // MOST_LISTED + 1
    page = min(int(words[0]) if words and words[0].isdigit() else 1, last_page)
    hints = [f"{invocation.prefix}memory delete N deletes one."]
    hints += [f"{invocation.prefix}memory {page + 1} shows more."] * (page < last_page) + [OFF] * (not is_on)
    listed = _by_project(kept[(page - 1) * MOST_LISTED : page * MOST_LISTED])
    return Message([*listed, SmallPrint([short(" ".join(hints))])], summary=counted(len(kept), "note"))


def _by_project(listed: list[StoredNote]) -> list[Rows]:
    return [
        Rows(
            [
                Bold(f"Notes of {project}" if project else "Your personal notes"),
                *(one_line(notebook.line_of(note), LONGEST_LINE) for note in group),
            ]
        )
        for project, group in groupby(listed, key=lambda note: note.project)
    ]
