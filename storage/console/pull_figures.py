"""What became of the pull requests that sessions opened, over the visible projects."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any

import sqlalchemy as sa

from storage.console.figures import Scope
from storage.database import Transaction
from storage.derived.totals import WEEK
from storage.forges.pulls import CLOSED, MERGED
from storage.forges.tables import pull_requests
from storage.work.tables import sessions, usage

MOST_MERGES_READ = 500
_PULL = pull_requests.c


@dataclass(frozen=True)
class PullCount:
    project: str
    week: int
    state: str
    touched: bool
    pulls: int


@dataclass(frozen=True)
class Merge:
    project: str
    week: int
    seconds: float
    usd: float | None
    """None if a call had no known price, or its session is gone or out of sight."""


@dataclass(frozen=True)
class PullFigures:
    """A pull request counts in the week in which it was opened, as what it is now."""

    counts: Sequence[PullCount]
    merges: Sequence[Merge]

    def of(self, *, project: str | None = None, week: int | None = None) -> "PullFigures":
        def fits(each: PullCount | Merge) -> bool:
            return project in (None, each.project) and week in (None, each.week)

        return PullFigures(list(filter(fits, self.counts)), list(filter(fits, self.merges)))

    @property
    def by_project(self) -> dict[str, "PullFigures"]:
        return {name: self.of(project=name) for name in sorted({each.project for each in self.counts})}

    @property
    def opened(self) -> int:
        return sum(each.pulls for each in self.counts)

    @property
    def merged(self) -> int:
        return sum(each.pulls for each in self.counts if each.state == MERGED)

    @property
    def merged_untouched(self) -> int:
        return sum(each.pulls for each in self.counts if each.state == MERGED and not each.touched)

    @property
    def closed(self) -> int:
        return sum(each.pulls for each in self.counts if each.state == CLOSED)

    @property
    def median_seconds_to_merge(self) -> float | None:
        # The forge's clock and ours may differ.
        return median(max(each.seconds, 0) for each in self.merges) if self.merges else None

    @property
    def median_usd_to_merge(self) -> float | None:
        known = [each.usd for each in self.merges if each.usd is not None]
        return median(known) if known else None

    @property
    def merges_in_medians(self) -> int:
        return len(self.merges)

    @property
    def merges_without_cost(self) -> int:
        return sum(each.usd is None for each in self.merges)


def read(tx: Transaction, scope: Scope) -> PullFigures:
    within = [_PULL.opened_at >= scope.since]
    within += [] if scope.visibility.everything else [_PULL.project.in_(scope.visibility.projects)]
    within += [_PULL.project == scope.project] if scope.project else []
    return PullFigures(_counts(tx, scope, within), tx.all(Merge, _merges(scope, within)))


def _counts(tx: Transaction, scope: Scope, within: Sequence[sa.ColumnElement[bool]]) -> list[PullCount]:
    each = sa.select(_PULL.project, _week(scope, _PULL.opened_at), _PULL.state, _PULL.touched)
    pulls = each.where(*within).subquery()
    return tx.all(PullCount, sa.select(pulls, sa.func.count().label("pulls")).group_by(*pulls.c))


def _merges(scope: Scope, within: Sequence[sa.ColumnElement[bool]]) -> sa.Select[*tuple[Any, ...]]:
    merged = sa.select(*_PULL["project", "number", "session_id", "opened_at", "ended_at"]).where(
        *within, _PULL.state == MERGED, _PULL.ended_at.is_not(None)
    )
    latest = merged.order_by(_PULL.ended_at.desc()).limit(MOST_MERGES_READ).subquery()
    seconds = (latest.c.ended_at - latest.c.opened_at).label("seconds")
    return sa.select(latest.c.project, _week(scope, latest.c.opened_at), seconds, _cost(scope, latest))


def _cost(scope: Scope, pull: sa.Subquery) -> sa.Label[float | None]:
    """What its thread spent on its project until the merge, since the thread's previous one ended."""
    earlier = pull_requests.alias()
    # Adding to the projects keeps both tables read by session.
    is_paid_for = sa.exists().where(
        earlier.c.session_id == pull.c.session_id,
        earlier.c.project + "" == pull.c.project,
        earlier.c.number != pull.c.number,
        (earlier.c.ended_at + 0).between(usage.c.at, pull.c.opened_at),
    )
    # No join, for which PostgreSQL would read all sessions.
    parent_id = sa.select(sessions.c.parent_id).where(sessions.c.id == pull.c.session_id).correlate(pull)
    whole = sa.case((sa.func.count() == sa.func.count(usage.c.usd), sa.func.sum(usage.c.usd)))
    spent = sa.select(whole).where(
        usage.c.session_id.in_([pull.c.session_id, parent_id.scalar_subquery()]),
        usage.c.project + "" == pull.c.project,
        usage.c.at <= pull.c.ended_at,
        ~is_paid_for.correlate(pull, usage),
    )
    is_seen = scope.visibility.shows_family_of(pull.c.session_id)
    return sa.case((is_seen, spent.correlate(pull).scalar_subquery())).label("usd")


def _week(scope: Scope, at: sa.ColumnElement[float]) -> sa.Label[int]:
    """A CASE, because the two databases round a cast differently."""
    earlier = [(at < scope.since + (week + 1) * WEEK, week) for week in range(scope.weeks - 1)]
    return (sa.case(*earlier, else_=scope.weeks - 1) if earlier else sa.literal(0)).label("week")
