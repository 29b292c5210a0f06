"""A page of the visible sessions, the latest first, without reading those that are out of sight.

Circles and labels only narrow the candidates. Each session is then checked as it is now.
"""

from dataclasses import dataclass, field

import sqlalchemy as sa

from storage.database import Transaction
from storage.derived import circles, texts
from storage.derived.tables import search_texts, session_circles
from storage.derived.texts import Query
from storage.visibility import Visibility
from storage.work.runs import RunStatus
from storage.work.sessions import Session
from storage.work.tables import runs, sessions, waits
from storage.work.waits import WaitStatus

_ACTIVE = (RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.WAITING)
_LISTED, _OTHER = sessions.alias("listed"), sessions.alias("other")


@dataclass(frozen=True)
class Wanted:
    query: Query = field(default_factory=Query)
    project: str = ""
    show: str = ""
    """`waiting`, `active`, `failing` or `mine`. Anything else shows all."""


def find(tx: Transaction, visibility: Visibility, wanted: Wanted, skip: int, limit: int) -> list[Session]:
    shown = _shown(visibility, wanted.show)
    if wanted.query.wanted:
        return _search(tx, visibility, wanted, shown, skip, limit)
    if shown is None:
        shown = _LISTED.c.id.in_(_latest(tx, visibility, wanted.project, skip + limit))
    query = _LISTED.select().where(shown, visibility.shows(_LISTED.c.id))
    if wanted.project:
        query = query.where(_LISTED.c.project == wanted.project)
    # Adding to the time keeps the database from walking through all sessions in its order.
    latest_first = (_LISTED.c.active_at if wanted.show == "mine" else _LISTED.c.active_at + 0).desc()
    return tx.all(Session, query.order_by(latest_first, _LISTED.c.id.desc()).offset(skip).limit(limit))


def _latest(tx: Transaction, visibility: Visibility, project: str, number: int) -> sa.CompoundSelect[str]:
    """That many of those whose circle is known, and all that have changed since they were put in one."""
    placed = session_circles.c
    is_stale = sa.select(sessions.c.is_stale).where(sessions.c.id == placed.session_id).scalar_subquery()
    latest, others = (
        sa.select(placed.session_id).where(~is_stale),
        [sa.select(sessions.c.id).where(circles.IS_STALE)],
    )
    if project or not visibility.everything:
        sight = circles.in_sight(tx, visibility, project)
        latest = latest.where(circles.among(placed.circle_id, sight.whole))
        if sight.only_own:
            others.append(circles.own_among(visibility, sight.only_own))
    known = latest.order_by(placed.active_at.desc(), placed.session_id.desc()).limit(number).subquery()
    return sa.select(known).union_all(*others)


def _search(
    tx: Transaction,
    visibility: Visibility,
    wanted: Wanted,
    shown: sa.ColumnElement[bool] | None,
    skip: int,
    limit: int,
) -> list[Session]:
    labels = [{texts.project_label(wanted.project)}] if wanted.project else []
    if not visibility.everything:
        sight = circles.in_sight(tx, visibility, wanted.project)
        own = map(texts.owner_label, visibility.own_ids if sight.only_own else ())
        labels.append({*map(texts.readers_label, sight.whole.values()), *own})
    if not all(labels):
        return []
    is_shown = [] if shown is None else [sa.exists().where(_LISTED.c.id == search_texts.c.session_id, shown)]
    conditions = [*is_shown, visibility.shows(search_texts.c.session_id)]
    ids = texts.find(tx, wanted.query, labels, conditions, skip, limit)
    return sorted(
        tx.all(Session, sessions.select().where(sessions.c.id.in_(ids))), key=lambda it: ids.index(it.id)
    )


def _shown(visibility: Visibility, show: str) -> sa.ColumnElement[bool] | None:
    roots = sa.select(sa.func.coalesce(_OTHER.c.parent_id, _OTHER.c.id))
    match show:
        case "mine":
            return visibility.is_own(_LISTED.c.owner)
        case "active":
            return _LISTED.c.id.in_(sa.select(runs.c.session_id).where(runs.c.status.in_(_ACTIVE)))
        case "waiting":
            asking = roots.join(waits, waits.c.session_id == _OTHER.c.id)
            return _LISTED.c.id.in_(asking.where(waits.c.status == WaitStatus.PENDING))
        case "failing":
            return _LISTED.c.id.in_(roots.where(_OTHER.c.standing == "failed"))
        case _:
            return None
