"""Brings the derived rows of stale sessions up to date, and takes away those of erased ones."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import sqlalchemy as sa

from storage.console.browsing import UNINDEXED_KIND
from storage.database import Transaction
from storage.derived import circles, texts, totals
from storage.derived.circles import IS_STALE
from storage.derived.texts import Text
from storage.work.events import StoredEvent
from storage.work.sessions import mark_stale
from storage.work.tables import events, sessions

SEARCHED = ("message", "run_ended", "agent_said")
"""The kinds of event whose words are indexed."""


@dataclass(frozen=True)
class Source:
    """What a session's text is made from."""

    session_id: str
    title: str
    created_at: float
    last_seq: int | None
    """Of the events that were searched or that erased any."""

    @property
    def version(self) -> str:
        return circles.digest(self.title, self.last_seq)


def stale_roots(tx: Transaction, limit: int) -> tuple[list[str], bool]:
    """The latest first, and whether there are more."""
    query = sa.select(sa.func.coalesce(sessions.c.parent_id, sessions.c.id)).where(IS_STALE)
    found = tx.execute(query.order_by(sessions.c.active_at.desc()).limit(limit + 1)).scalars().all()
    return list(dict.fromkeys(found[:limit])), len(found) > limit


def sources(tx: Transaction, root_ids: Collection[str]) -> list[Source]:
    last = sa.select(events.c.seq).where(
        events.c.session_id == sessions.c.id, UNINDEXED_KIND.in_([*SEARCHED, "erased"])
    )
    last_seq = last.order_by(events.c.seq.desc()).limit(1).scalar_subquery().label("last_seq")
    query = sa.select(sessions.c.id.label("session_id"), sessions.c.title, sessions.c.created_at, last_seq)
    return tx.all(Source, query.where(sessions.c.id.in_(root_ids)))


_SEARCHED_EVENTS = (
    events.select()
    .where(
        events.c.session_id == sa.bindparam("session_id"),
        events.c.seq < sa.bindparam("before"),
        UNINDEXED_KIND.in_([sa.literal(each) for each in SEARCHED]),
    )
    .order_by(events.c.seq.desc())
    .limit(sa.bindparam("most"))
)


def searched_events(tx: Transaction, session_id: str, before: int, limit: int) -> list[StoredEvent]:
    """The latest first."""
    return tx.all(StoredEvent, _SEARCHED_EVENTS, session_id=session_id, before=before, most=limit)


def refresh(tx: Transaction, root_ids: Collection[str], made: Mapping[str, Text]) -> None:
    """`made` was worked out earlier. What has been outdated since is dropped, as it may hold erased words."""
    wanted = {each.session_id: each.version for each in sources(tx, root_ids)}
    current = {key: each for key, each in made.items() if each.version == wanted.get(key)}
    found = circles.of_sessions(tx, wanted)
    circles.place(tx, found)
    texts.put(tx, current, found)
    circle_ids, roots = {key: circles.id_of(each) for key, each in found.items()}, _roots(tx, wanted)
    totals.recount(tx, {key: circle_ids[root_id] for key, root_id in roots.items()})
    stored = texts.versions(tx, wanted)
    done = [key for key, root_id in roots.items() if stored.get(root_id) == wanted[root_id]]
    tx.execute(sessions.update().where(sessions.c.id.in_(done)).values(is_stale=False))


def erase_words(tx: Transaction, session_ids: Collection[str]) -> None:
    """In the transaction that erases them from the log. What remains is indexed again."""
    texts.delete(tx, session_ids)
    mark_stale(tx, *session_ids)


def remove(tx: Transaction, session_id: str) -> None:
    """Just before the session is deleted, with its children."""
    totals.remove(tx, _roots(tx, [session_id]))
    circles.leave(tx, session_id)


def _roots(tx: Transaction, ids: Collection[str]) -> dict[str, str]:
    """For each of these sessions and of their children, the session that has its thread."""
    query = sa.select(sessions.c.id, sessions.c.parent_id)
    rows = tx.execute(query.where(sessions.c.id.in_(ids) | sessions.c.parent_id.in_(ids)))
    return {each.id: each.parent_id or each.id for each in rows}
