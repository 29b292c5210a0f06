"""`skills`: lists them, and names those that are broken."""

from collections.abc import Collection, Sequence

from bot.slack.commands.command import Invocation, Reply, SlowCommand
from bot.slack.outbound.parcels import Block, Content
from bot.slack.views import blocks, wording
from core.errors import Refused
from core.sessions.events import Skill
from core.sessions.history import read_history
from core.skills.library import SkillCatalogue
from storage.database import Transaction

ROWS_IN_A_BLOCK = 10
MOST_SKIPPED = 20
SHOWN_DESCRIPTION = 150


def listing(subcommands: Collection[str]) -> SlowCommand:
    async def run(invocation: Invocation, arguments: list[str]) -> Reply:
        library = invocation.verbs.skills
        if not library.settings.enabled:
            raise Refused("Skills are switched off here, by skills.enabled in the settings.")
        project, own = await invocation.verbs.changes.database.read(
            lambda tx: _subject(tx, invocation, arguments)
        )
        latest = await library.latest(project, fetch=True)
        skills = [each for each in own or latest.skills if each.name not in library.settings.disabled]
        rows = [_row(each, invocation.prefix, subcommands) for each in skills]
        heading = f"{wording.count(len(skills), 'skill')} in {project}"
        shown = [blocks.section(f"*{heading}.* I use them when they fit, or you can run one by name.")]
        shown += [
            blocks.lines(rows[at : at + ROWS_IN_A_BLOCK]) for at in range(0, len(rows), ROWS_IN_A_BLOCK)
        ]
        shown += _remarks(latest, skills, library.settings.disabled)
        return lambda _: Content(text=heading, blocks=tuple(shown))

    return SlowCommand(
        "skills",
        "List the skills. Each runs by its name.",
        run,
        usage="[project=NAME]",
        takes=r"(project=\S+)?",
    )


def _subject(tx: Transaction, invocation: Invocation, arguments: list[str]) -> tuple[str, Sequence[Skill]]:
    """The project, and in a thread the skills that it began with."""
    if not arguments and (session := invocation.session(tx)):
        prepared = read_history(tx, session.id).prepared
        return session.project, prepared.skills if prepared else ()
    named = arguments[0].removeprefix("project=").strip("\"'`") if arguments else None
    if project := invocation.place.project(tx, named):
        return project, ()
    usable = ", ".join(invocation.place.usable_projects())
    raise Refused(f"Name the project, one of {usable}: {invocation.prefix}skills project=NAME")


def _row(skill: Skill, prefix: str, subcommands: Collection[str]) -> list[Block]:
    is_taken = skill.name in subcommands
    note = "; a subcommand has this name, so ask for it in words" if is_taken else ""
    return [
        blocks.leaf(skill.name if is_taken else f"{prefix}{skill.name}", "code"),
        blocks.leaf(f" {blocks.one_line(skill.description, SHOWN_DESCRIPTION)} ({skill.source}{note})"),
    ]


def _remarks(latest: SkillCatalogue, listed: Sequence[Skill], disabled: Sequence[str]) -> list[Block]:
    remarks = [str(each) for each in latest.skipped[:MOST_SKIPPED]]
    if len(latest.skipped) > MOST_SKIPPED:
        remarks.append(
            f"{len(latest.skipped) - MOST_SKIPPED} more are skipped; `threadsmith doctor` names all."
        )
    if newer := sorted({each.name for each in latest.skills} - {each.name for each in listed}):
        remarks.append(f"A new thread would also have: {', '.join(newer)}.")
    if disabled:
        remarks.append(f"Switched off: {', '.join(disabled)}.")
    return [blocks.lines([blocks.leaf(blocks.one_line(each, 250))] for each in remarks)] if remarks else []
