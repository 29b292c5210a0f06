"""Fixes where a session starts. It reads only the mirror, so the model needn't wait for a checkout."""

import time
from dataclasses import dataclass

from cachetools import LRUCache

from core.agent.inheriting import prepare_fork
from core.agent.journal import Journal
from core.agent.ongoing import take_up
from core.agent.stopping import StopSignal
from core.config.secrets import Secrets
from core.forges.descriptions import LONGEST_TEMPLATE, TEMPLATE_FILES
from core.forges.forges import Forges
from core.git.commits import Graph
from core.git.mirror import Base, Mirror, Outage
from core.git.transfer import hand_down
from core.sessions.events import (
    AgentTold,
    CallStarted,
    Event,
    Forked,
    Noticed,
    SessionPrepared,
)
from core.sessions.handover import Handover
from core.skills.library import Library
from core.workspace.workspaces import Workspaces
from storage.work.sessions import Session

REMEMBERED_COMMITS = 32
_instructions_at: LRUCache[tuple[Mirror, str], str] = LRUCache(REMEMBERED_COMMITS)


@dataclass(frozen=True)
class Preparer:
    workspaces: Workspaces
    forges: Forges
    skills: Library
    handover: Handover
    secrets: Secrets

    async def prepare(self, journal: Journal, stop: StopSignal) -> SessionPrepared:
        """Also gives a fork or a sub-agent the files that it starts from."""
        if not (prepared := journal.history.prepared):
            async with stop.honoured():
                prepared = await self._as_fork(journal) or await self._afresh(journal)
        parent_id = journal.session.parent_id
        if parent_id and (
            is_unstarted_subagent(journal) or not await self.handover.holds(journal.session_id)
        ):
            async with stop.honoured():
                await self._inherit(journal.session, parent_id, prepared)
        return prepared

    async def _as_fork(self, journal: Journal) -> SessionPrepared | None:
        if not (forked := journal.history.latest(Forked)):
            return None
        await self.handover.borrow(forked.source.session_id)
        return await prepare_fork(journal, forked, self.workspaces)

    async def _afresh(self, journal: Journal) -> SessionPrepared:
        session = journal.session
        mirror = self.workspaces.mirror(session.project)
        base, outage = await mirror.fetch_or_recall(session.branch)
        # Never from a pull request, whose author could otherwise write the system prompt.
        instructions = self.secrets.redact(await _instructions(mirror, base))
        skills = (await self.skills.catalogue(session.project, base.commit)).skills
        prepared = SessionPrepared(
            branch=base.branch, commit=base.commit, instructions=instructions, skills=skills
        )
        prepared, events = await take_up(journal, prepared, mirror, self.forges)
        await journal.record(prepared, *events, *(_told_of(outage, base) if outage else ()))
        return prepared

    async def _inherit(self, session: Session, parent_id: str, prepared: SessionPrepared) -> None:
        assert prepared.assignment
        await self.handover.borrow(parent_id)
        parent, own = (self.workspaces.store(each, session.project) for each in (parent_id, session.id))
        await hand_down(
            parent, own, prepared.assignment.change or prepared.start.but(tree=prepared.assignment.tree)
        )
        await self.workspaces.hand_down_approvals(parent_id, session.id)


def is_unstarted_subagent(journal: Journal) -> bool:
    """It begins with a snapshot, so a checkout that has to be made is no sign that one was lost."""
    return bool(journal.session.parent_id) and not journal.history.latest(CallStarted)


def _told_of(outage: Outage, base: Base) -> list[Event]:
    minutes = max(1, round((time.time() - outage.seen_at) / 60))
    age = (
        f"{minutes} min"
        if minutes < 120
        else f"{minutes // 60} hours"
        if minutes < 2880
        else f"{minutes // 1440} days"
    )
    text = (
        f"The repository can't be reached, so this thread starts from {base.branch} as it was {age} ago "
        f"({base.commit[:10]}). Pushing must wait until it is back. {outage.cause}"
    )
    return [Noticed(text=text), AgentTold(text=text)]


async def _instructions(mirror: Mirror, base: Base) -> str:
    if (known := _instructions_at.get((mirror, base.commit))) is None:
        known = _instructions_at[mirror, base.commit] = await _read_instructions(mirror, base)
    return known


async def _read_instructions(mirror: Mirror, base: Base) -> str:
    parts = [await mirror.instructions(base.commit)]
    if template := await Graph(mirror.path).first_file(base.commit, TEMPLATE_FILES, LONGEST_TEMPLATE):
        parts.append(f"The body of a pull request fills in this template:\n\n{template}")
    return "\n\n".join(filter(None, parts))
