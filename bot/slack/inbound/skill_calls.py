"""A skill's name, typed as a subcommand. It becomes a request with that skill loaded."""

import re
from dataclasses import dataclass, replace
from difflib import get_close_matches

from bot.slack.commands.parsing import TYPO_LIKENESS
from bot.slack.commands.registry import COMMANDS
from bot.slack.directory import Directory
from bot.slack.inbound.deliveries import Message
from bot.slack.inbound.options import Request, read_request
from bot.slack.places import Place, locate
from bot.verbs import Verbs
from core.errors import Refused
from core.sessions.history import read_history
from core.skills.document import NAME
from core.skills.library import SkillCatalogue
from storage.chat.threads import Thread
from storage.database import Transaction
from storage.work import sessions

_CALL = re.compile(rf"(`?)!({NAME.pattern})[.,:]?(`?)(?:\s+|\Z)(.*)", re.DOTALL)


def read_call(text: str) -> Request | None:
    """Options may come before the name or after it. A subcommand's name is never a skill's."""
    after_options = read_request(text).text
    if not (call := _CALL.fullmatch(after_options)) or (name := call[2].lower()) in COMMANDS:
        return None
    rest = call[4].removesuffix("`") if call[1] and not call[3] else call[4]
    request = read_request(text.removesuffix(after_options) + rest)
    return replace(request, text=f"Follow the {name} skill. {request.text}".strip(), skill=name)


@dataclass(frozen=True)
class SkillCalls:
    verbs: Verbs
    directory: Directory

    async def in_message(self, text: str, message: Message, thread: Thread | None) -> Request | None:
        if not (self.verbs.skills.settings.enabled and (call := read_call(text))):
            return None
        if thread:
            catalogues = [await self._of_thread(thread)]
        elif message.addressed:
            actor = await self.directory.actor(message.user)
            place = await locate(self.verbs.governance, self.directory, actor, message.channel)
            catalogues = await self._of_place(place, message.picked_project or call.project, fetch=True)
        else:
            return None
        if _has(catalogues, call):
            return call
        self.verbs.skills.require_on(call.skill or "")
        if broken := [each for found in catalogues for each in found.skipped if each.name == call.skill]:
            raise Refused(str(broken[0]))
        names = [skill.name for found in catalogues for skill in found.skills]
        meant = get_close_matches(call.skill or "", [*names, *COMMANDS], n=1, cutoff=TYPO_LIKENESS)
        if meant and meant[0] not in COMMANDS:
            raise Refused(f"There is no !{call.skill}. Did you mean !{meant[0]}?")
        return None

    async def in_slash_command(self, text: str, place: Place) -> str | None:
        """The text as it would be typed in a thread, if its first word names a skill."""
        after_options = read_request(text).text
        marked = f"{text.removesuffix(after_options)}!{after_options.lstrip().removeprefix('!')}"
        if not (self.verbs.skills.settings.enabled and (call := read_call(marked))):
            return None
        # Most first words are no skill's name, and those requests must not wait for a fetch.
        return marked if _has(await self._of_place(place, call.project, fetch=False), call) else None

    async def _of_thread(self, thread: Thread) -> SkillCatalogue:
        def read(tx: Transaction) -> tuple[str, SkillCatalogue | None]:
            prepared, off = read_history(tx, thread.session_id).prepared, self.verbs.skills.settings.disabled
            own = SkillCatalogue(tuple(s for s in prepared.skills if s.name not in off)) if prepared else None
            return sessions.get(tx, thread.session_id).project, own

        project, own = await self.verbs.changes.database.read(read)
        latest = await self.verbs.skills.latest(project, fetch=not own)
        return replace(own, skipped=latest.skipped) if own else latest

    async def _of_place(self, place: Place, named: str | None, *, fetch: bool) -> list[SkillCatalogue]:
        """With the project yet to be picked, any that the person may use."""
        project = await self.verbs.changes.database.read(lambda tx: place.project(tx, named))
        projects = [project] if project else place.usable_projects()
        return [await self.verbs.skills.latest(each, fetch=fetch and bool(project)) for each in projects]


def _has(catalogues: list[SkillCatalogue], call: Request) -> bool:
    return any(skill.name == call.skill for catalogue in catalogues for skill in catalogue.skills)
