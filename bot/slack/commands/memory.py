"""`memory`: lists and deletes notes. Like every subcommand's answer, the list is shown only to who asked."""

from itertools import groupby

from bot.slack.commands.command import Command, Invocation
from bot.slack.outbound.parcels import Block, Content
from bot.slack.views import blocks, wording
from core.memory import notebook
from storage.database import Transaction
from storage.projects import notes
from storage.projects.notes import Note

MOST_LISTED = 15
LONGEST_LINE = notebook.LONGEST_NOTE + 200
OFF = "Memory is switched off, so I neither read nor save notes."


def _run(tx: Transaction, invocation: Invocation, arguments: list[str]) -> Content:
    governance, actor = invocation.verbs.governance, invocation.actor
    if len(arguments) == 2:
        notebook.delete(tx, governance, actor, number := int(arguments[1].removeprefix("#")))
        return blocks.notice(f"Deleted note {number}.")
    session = invocation.session(tx)
    seen = [name for name in governance.settings.projects if governance.may_see(name, actor)]
    shared = notes.of_projects(tx, [session.project] if session else seen)
    kept = [*notes.of_person(tx, actor.id), *sorted(shared, key=lambda note: note.project or "")]
    is_on = governance.settings.memory.enabled
    if not kept:
        return blocks.notice("There are no notes yet. Ask me to remember something." if is_on else OFF)
    last_page = (len(kept) - 1) // MOST_LISTED + 1
    page = min(int(arguments[0]) if arguments and arguments[0].isdigit() else 1, last_page)
    hints = [f"{invocation.prefix}memory delete N deletes one."]
    hints += [f"{invocation.prefix}memory {page + 1} shows more."] * (page < last_page) + [OFF] * (not is_on)
    shown = _sections(kept[(page - 1) * MOST_LISTED : page * MOST_LISTED])
    return Content(
        text=wording.count(len(kept), "note"), blocks=(*shown, blocks.context(blocks.safe(" ".join(hints))))
    )


def _sections(listed: list[Note]) -> list[Block]:
    shown = []
    for project, group in groupby(listed, key=lambda note: note.project):
        heading = [blocks.leaf(f"Notes of {project}" if project else "Your personal notes", "bold")]
        rows = ([blocks.leaf(blocks.one_line(notebook.line_of(note), LONGEST_LINE))] for note in group)
        shown.append(blocks.lines([heading, *rows]))
    return shown


MEMORY = Command(
    "memory",
    "List your notes and the project's, or delete one.",
    _run,
    usage="[PAGE | delete N]",
    takes=r"(list|[1-9][0-9]{0,2}|(delete|forget|remove) #?[0-9]{1,9})?",
)
