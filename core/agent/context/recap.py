"""Replaces passages with a summary, and with what must be kept word for word."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from core.agent.context.abridging import abridge, clip, fair_share
from core.agent.context.clipping import where_to_read
from core.agent.context.context import Context
from core.agent.context.summaries import Summariser, Summary
from core.agent.context.window import size
from core.errors import ThreadsmithError
from core.sessions.changes import current_change
from core.sessions.delegation import unreported
from core.sessions.events import Compacted, Event, Kept, Noticed, Passage
from core.sessions.history import History
from core.text import quote
from core.workspace.workspace import Workspace

RECAP_SHARE = 0.35
"""Of the room for the conversation."""
LONGEST_RECAP = 80_000
HEADINGS = 300
INTRO = "[Threadsmith: this recap stands for the earlier conversation. Carry on from it.]"


@dataclass(frozen=True)
class Recapper:
    summariser: Summariser
    history: History
    workspace: Workspace

    async def compact(
        self, context: Context, dropped: Sequence[Passage], room: int
    ) -> tuple[list[Event], Summary]:
        allowance = min(int(room * RECAP_SHARE), LONGEST_RECAP) - HEADINGS
        summary = await self.summariser.summarise(context.kept, dropped, allowance // 2)
        recap = await self._recap(context.kept_without(dropped), summary.text, allowance)
        compacted = Compacted(keys=tuple(each.key for each in dropped), summary=summary.text, recap=recap)
        return [compacted, *([Noticed(text=summary.problem)] if summary.problem else [])], summary

    async def _recap(self, kept: Kept, summary: str, allowance: int) -> str:
        todos = [f"- [{item.status}] {item.text}" for item in kept.todos]
        files, running = await self._changed_files(), self._running()
        parts = ([summary], kept.words, todos, files, running, kept.skills.values())
        share = fair_share([sum(size(line) + 1 for line in part) for part in parts], allowance)
        sections = {
            "What people said, oldest first": await self._words(kept.words, share),
            "Skills that you loaded": _skills(kept.skills, share),
            "The work so far": quote("a summary", clip(summary, share)),
            "Your todo list": abridge(todos, share),
            "Files changed so far": abridge(files, share),
            "Still at work": abridge(running, share),
        }
        return "\n\n".join([INTRO, *(f"{title}:\n{text}" for title, text in sections.items() if text)])

    async def _words(self, words: Sequence[str], share: int) -> str:
        if size(whole := "\n".join(words)) <= share:
            return whole
        note = f"[Some words are left out. {await where_to_read(whole, self.workspace)}]"
        return f"{abridge(words, share - size(note))}\n{note}"

    def _running(self) -> list[str]:
        processes = [f"- process {number}: {title}" for number, title in self.history.processes.items()]
        return processes + [f"- the sub-agent {name}, which will report" for name in unreported(self.history)]

    async def _changed_files(self) -> list[str]:
        history = self.history
        # A checkout that is out of order must not stop the conversation.
        with suppress(ThreadsmithError):
            whole = await current_change(self.workspace, history) if history.unsaved else history.change
            if whole and (history.unsaved or history.snapshot):
                changes = await self.workspace.changes(whole.since, whole.tree)
                return [f"- {change.path} ({change.status})" for change in changes]
        return []


def _skills(skills: Mapping[str, str], allowance: int) -> str:
    """Half a skill would mislead, so each is kept whole or only named. The latest have first claim."""
    shown: list[str] = []
    for arguments, text in reversed(list(skills.items())):
        fits = size(text) <= allowance
        shown.insert(
            0, text if fits else f"[No room for the skill {arguments}. Load it again if you need it.]"
        )
        allowance -= size(shown[0])
    return "\n".join(shown)
