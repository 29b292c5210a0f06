"""The sessions that someone may see, as a condition for queries."""

from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from storage.chat.tables import threads
from storage.database import Transaction
from storage.work.tables import other_projects, read_channels, sessions


@dataclass(frozen=True)
class Circle:
    """All that decides who may see a session. See `storage.derived.circles`."""

    project: str
    owner: str | None
    """None where that seldom matters, which makes for far fewer circles."""
    private: bool
    channel: str | None
    """Of its thread, if it is private and has one."""
    is_direct: bool
    drew_on: Any
    """If on anything: its other `projects`, and the `channels` that it read, each with whether as private."""


@dataclass(frozen=True)
class Visibility:
    actor_id: str
    projects: tuple[str, ...]
    channels: tuple[str, ...]
    everything: bool
    can_join_channels: bool
    configured: tuple[str, ...]
    """Sessions of any other project are only their owners'."""
    reads_public_channels: bool = False
    """Also those that they aren't in, as a full member does."""
    other_ids: tuple[str, ...] = ()
    """The same person's, elsewhere."""

    @property
    def own_ids(self) -> tuple[str, ...]:
        return (self.actor_id, *self.other_ids)

    def is_own(self, owner: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
        return owner.in_(self.own_ids)

    @property
    def roots(self) -> sa.ColumnElement[bool]:
        """True of the rows of `sessions` that are visible, sub-agents' left out."""
        is_root = sessions.c.parent_id.is_(None)
        if self.everything:
            return is_root
        thread = sa.exists().where(threads.c.session_id == sessions.c.id).correlate(sessions)
        is_own = self.is_own(sessions.c.owner)
        if self.can_join_channels:
            # Someone who has left a private channel no longer sees what they started there.
            is_own &= ~thread.where(~threads.c.is_direct)
        is_open = ~sessions.c.private | is_own | thread.where(threads.c.channel.in_(self.channels))
        drew_on = sa.exists().where(other_projects.c.session_id == sessions.c.id).correlate(sessions)
        is_barred = drew_on.where(~self._may_see(other_projects.c.project))
        return is_root & self._may_see(sessions.c.project) & ~is_barred & is_open & self._may_read_its_chat

    @property
    def _may_read_its_chat(self) -> sa.ColumnElement[bool]:
        """Its owner was among the readers each time that it read a channel."""
        read = sa.exists().where(read_channels.c.session_id == sessions.c.id).correlate(sessions)
        closed = read.where(read_channels.c.channel.not_in(self.channels))
        if self.reads_public_channels:
            closed = closed.where(read_channels.c.is_private)
        return self.is_own(sessions.c.owner) | ~closed

    def _may_see(self, project: sa.Column[str]) -> sa.ColumnElement[bool]:
        is_left_over = project.not_in(self.configured) & self.is_own(sessions.c.owner)
        return project.in_(self.projects) | is_left_over

    def shows(self, root_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
        """`roots` for one row at a time, so that the database doesn't work it out for all sessions."""
        query = sa.select(sa.true()).where(sessions.c.id == root_id, self.roots)
        return query.correlate_except(sessions).scalar_subquery().is_not(None)

    def shows_family_of(self, session_id: sa.ColumnElement[str]) -> sa.ColumnElement[bool]:
        """As `shows`, of a session that may be a child."""
        own = sessions.alias()
        root_id = sa.select(sa.func.coalesce(own.c.parent_id, own.c.id)).where(own.c.id == session_id)
        return self.shows(root_id.correlate_except(own).scalar_subquery())

    def admits(self, circle: Circle) -> bool:
        """The rule of `roots`, for a whole circle. A test holds the two together."""
        if self.everything:
            return True
        is_own, drew_on = circle.owner in self.own_ids, circle.drew_on or {}
        may_see = all(
            each in self.projects or (is_own and each not in self.configured)
            for each in (circle.project, *drew_on.get("projects", ()))
        )
        may_read = is_own or all(
            channel in self.channels or (self.reads_public_channels and not is_private)
            for channel, is_private in drew_on.get("channels", ())
        )
        goes_by_channel = self.can_join_channels and circle.channel is not None and not circle.is_direct
        is_open = not circle.private or circle.channel in self.channels or (is_own and not goes_by_channel)
        return may_see and may_read and is_open

    def covers(self, tx: Transaction, root_id: str) -> bool:
        query = sa.select(sessions.c.id).where(sessions.c.id == root_id, self.roots)
        return tx.execute(query).first() is not None
