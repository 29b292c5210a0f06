"""`skills`, and a skill's name typed as a subcommand, which becomes a request with that skill loaded."""

from collections.abc import Container, Sequence
from dataclasses import replace
from difflib import get_close_matches

from bot.chat.commands.command import InIssues, Invocation, Work, subcommand
from bot.chat.commands.parsing import TYPO_LIKENESS, AgentRequest, read_named
from bot.chat.message import Bold, Code, Line, Message, Part, Rows, Text
from bot.chat.text import one_line
from core.errors import Refused
from core.sessions import repositories
from core.sessions.events import Skill
from core.sessions.history import read_history
from core.skills.document import NAME
from core.skills.library import SkillCatalogue, usable
from core.text import counted
from storage.database import Transaction
from storage.work import sessions

ROWS_IN_A_PART = 10
MOST_SKIPPED = 20
SHOWN_DESCRIPTION = 150


def read_call(text: str, subcommands: Container[str]) -> AgentRequest | None:
    """Whether or not there is such a skill. A subcommand's name is never a skill's."""
    name, request = read_named(text) or ("", AgentRequest(""))
    if not NAME.fullmatch(name) or name in subcommands:
        return None
    return replace(request, text=f"Follow the {name} skill. {request.text}".strip(), skill=name)


async def as_request(text: str, invocation: Invocation, project: str | None) -> AgentRequest | None:
    library, subcommands = invocation.verbs.skills, invocation.subcommands
    if not (library.settings.enabled and (call := read_call(text, subcommands)) and call.skill):
        return None
    if invocation.session_id:
        catalogues = [await _of_thread(invocation, invocation.session_id)]
    else:
        catalogues = await _of_place(invocation, project or call.project, fetch=True)
    if await invocation.database.read(lambda tx: repositories.is_public(tx, invocation.place.channel or "")):
        # Why one is broken may name the operator's folders.
        catalogues = [SkillCatalogue(tuple(usable(each.skills, in_public=True))) for each in catalogues]
    if call.skill in (names := _names(catalogues)):
        return call
    library.require_on(call.skill)
    if broken := [each for found in catalogues for each in found.skipped if each.name == call.skill]:
        raise Refused(str(broken[0]))
    meant = get_close_matches(call.skill, [*names, *subcommands], n=1, cutoff=TYPO_LIKENESS)
    if meant and meant[0] not in subcommands:
        raise Refused(f"There is no !{call.skill}. Did you mean !{meant[0]}?")
    return None


async def is_known(text: str, invocation: Invocation) -> bool:
    """Most slash commands name no skill, and must not wait for a fetch."""
    call = invocation.verbs.skills.settings.enabled and read_call(text, invocation.subcommands)
    return bool(call and call.skill in _names(await _of_place(invocation, call.project, fetch=False)))


async def by_name(invocation: Invocation) -> list[Skill]:
    """Those that can be typed here, as last fetched."""
    if not invocation.verbs.skills.settings.enabled:
        return []
    if invocation.session_id:
        catalogues = [await _of_thread(invocation, invocation.session_id)]
    else:
        catalogues = await _of_place(invocation, None, fetch=False)
    return [each for found in catalogues for each in found.skills if each.name not in invocation.subcommands]


def _names(catalogues: list[SkillCatalogue]) -> list[str]:
    return [skill.name for found in catalogues for skill in found.skills]


async def _of_thread(invocation: Invocation, session_id: str) -> SkillCatalogue:
    library = invocation.verbs.skills
    project, own = await invocation.database.read(lambda tx: _began_with(tx, session_id))
    latest = await library.latest(project, fetch=own is None)
    if own is None:
        return latest
    return replace(latest, skills=tuple(each for each in own if each.name not in library.settings.disabled))


def _began_with(tx: Transaction, session_id: str) -> tuple[str, Sequence[Skill] | None]:
    prepared = read_history(tx, session_id).prepared
    return sessions.get(tx, session_id).project, prepared.skills if prepared else None


async def _of_place(invocation: Invocation, named: str | None, *, fetch: bool) -> list[SkillCatalogue]:
    """With the project yet to be picked, any that the person may use."""
    project = await invocation.database.read(lambda tx: invocation.place.project(tx, named))
    projects = [project] if project else invocation.place.usable_projects()
    return [await invocation.verbs.skills.latest(each, fetch=fetch and bool(project)) for each in projects]


@subcommand(
    "skills",
    "List the skills. Each runs by its name.",
    usage="[project=NAME]",
    takes=r"(project=\S+)?",
    in_issues=InIssues.PRIVATE,
)
async def list_skills(invocation: Invocation) -> Work:
    library = invocation.verbs.skills
    if not library.settings.enabled:
        raise Refused("Skills are switched off here, by skills.enabled in the settings.")
    project, own = await invocation.database.read(lambda tx: _subject(tx, invocation))
    latest = await library.latest(project, fetch=True)
    skills = [each for each in own or latest.skills if each.name not in library.settings.disabled]
    rows, heading = (
        [_row(each, invocation) for each in skills],
        f"{counted(len(skills), 'skill')} in {project}",
    )
    parts: list[Part] = [
        Text([Bold(f"{heading}."), " I use them when they fit, or you can run one by name."])
    ]
    parts += [Rows(rows[at : at + ROWS_IN_A_PART]) for at in range(0, len(rows), ROWS_IN_A_PART)]
    parts.append(Rows([one_line(each, 250) for each in _remarks(latest, skills, library.settings.disabled)]))
    return lambda _: Message(parts, summary=heading)


def _subject(tx: Transaction, invocation: Invocation) -> tuple[str, Sequence[Skill] | None]:
    words = invocation.words
    if not words and (session := invocation.session(tx)):
        return _began_with(tx, session.id)
    named = words[0].removeprefix("project=").strip("\"'`") if words else None
    return invocation.place.require_project(tx, named, f"{invocation.prefix}skills"), None


def _row(skill: Skill, invocation: Invocation) -> Line:
    is_taken = skill.name in invocation.subcommands
    note = "; a subcommand has this name, so ask for it in words" if is_taken else ""
    name = Code(skill.name if is_taken else f"{invocation.prefix}{skill.name}")
    return [name, f" {one_line(skill.description, SHOWN_DESCRIPTION)} ({skill.source}{note})"]


def _remarks(latest: SkillCatalogue, listed: Sequence[Skill], disabled: Sequence[str]) -> list[str]:
    remarks = [str(each) for each in latest.skipped[:MOST_SKIPPED]]
    if len(latest.skipped) > MOST_SKIPPED:
        remarks.append(
            f"{len(latest.skipped) - MOST_SKIPPED} more are skipped; `threadsmith doctor` names all."
        )
    if newer := sorted({each.name for each in latest.skills} - {each.name for each in listed}):
        remarks.append(f"A new thread would also have: {', '.join(newer)}.")
    if disabled:
        remarks.append(f"Switched off: {', '.join(disabled)}.")
    return remarks
