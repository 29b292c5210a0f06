"""Finds sessions among the visible ones, the latest first."""

import json
import re
from dataclasses import dataclass

import sqlalchemy as sa

from storage.console.browsing import UNINDEXED_KIND
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work.runs import RunStatus
from storage.work.sessions import Session
from storage.work.tables import events, runs, sessions, waits
from storage.work.waits import WaitStatus

MOST_READ_THROUGH = 500
"""Titles are searched in all sessions; requests and answers in this many of the latest."""
_ACTIVE = (RunStatus.QUEUED, RunStatus.RUNNING, RunStatus.WAITING)
_WITHIN_TEXT = r'"text":"(?:[^"\\]|\\.)*'


@dataclass(frozen=True)
class Search:
    words: tuple[str, ...] = ()
    project: str = ""
    show: str = ""
    """`waiting`, `active` or `mine`. Anything else shows all."""


def find(tx: Transaction, visibility: Visibility, search: Search, skip: int, limit: int) -> list[Session]:
    scope = [visibility.roots, _shown(visibility, search.show)]
    if search.project:
        scope.append(sessions.c.project == search.project)
    latest_first = (sessions.c.active_at.desc(), sessions.c.id)
    latest = sa.select(sessions.c.id).where(*scope).order_by(*latest_first).limit(MOST_READ_THROUGH)
    query = sessions.select().where(*scope, *(_mentions(word, latest) for word in search.words))
    return tx.all(Session, query.order_by(*latest_first).offset(skip).limit(limit))


def _shown(visibility: Visibility, show: str) -> sa.ColumnElement[bool]:
    match show:
        case "mine":
            return sessions.c.owner == visibility.actor_id
        case "active":
            return sessions.c.id.in_(sa.select(runs.c.session_id).where(runs.c.status.in_(_ACTIVE)))
        case "waiting":
            asking = sessions.alias()
            roots = sa.select(sa.func.coalesce(asking.c.parent_id, asking.c.id))
            pending = roots.join(waits, waits.c.session_id == asking.c.id).where(
                waits.c.status == WaitStatus.PENDING
            )
            return sessions.c.id.in_(pending)
        case _:
            return sa.true()


def _mentions(word: str, latest: sa.Select[str]) -> sa.ColumnElement[bool]:
    stored = json.dumps(word, ensure_ascii=False)[1:-1]
    said = sa.select(events.c.session_id).where(
        events.c.session_id.in_(latest.correlate(None)),
        UNINDEXED_KIND.in_(["message", "run_ended"]),
        _holds(events.c.data, stored),
        events.c.data.regexp_match(f"(?i){_WITHIN_TEXT}{re.escape(stored)}"),
    )
    return _holds(sessions.c.title, word) | (sessions.c.id == word) | sessions.c.id.in_(said)


def _holds(column: sa.Column[str], word: str) -> sa.ColumnElement[bool]:
    # LIKE is much faster, but SQLite knows the case of ASCII letters only.
    if word.isascii():
        return column.icontains(word, autoescape=True)
    return column.regexp_match(f"(?i){re.escape(word)}")
