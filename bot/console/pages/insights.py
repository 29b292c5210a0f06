"""Charts of runs, first-try passes, failure causes, cost and pull requests."""

import asyncio
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from aiohttp import web

from bot.chat.present.wording import duration, money
from bot.console import charts
from bot.console.request import SignedInRequest
from core.search import indexer
from core.sessions.events import RunEnded
from core.sessions.verdicts import Verdict
from storage.console import figures, pull_figures
from storage.console.figures import Total
from storage.console.pull_figures import PullFigures
from storage.database import Transaction
from storage.derived.totals import NANO, WEEK, start_of, week_at
from storage.work.runs import RunStatus

WEEKS = 12
MOST_FAILURES_READ = 500
MOST_CAUSES = 6
MOST_COLOURS = 5
_OUTCOMES = {"done": "good", "checks_failed": "warn", "failed": "bad", "stopped": "quiet"}


@dataclass(frozen=True)
class RunFigures:
    rows: Sequence[Total]

    def of(self, *, project: str | None = None, week: int | None = None) -> "RunFigures":
        return RunFigures(
            [it for it in self.rows if project in (None, it.project) and week in (None, it.week)]
        )

    def count(self, *names: str) -> int:
        return sum(each.counts[name] for each in self.rows for name in names)

    @property
    def runs(self) -> int:
        return self.count(*_OUTCOMES)

    @property
    def failed(self) -> int:
        return self.count("failed", "checks_failed")

    @property
    def first_try(self) -> float | None:
        """Percent, of the runs on which the checks gave an answer."""
        return 100 * self.count("passed_first_try") / judged if (judged := self.count("judged")) else None

    @property
    def usd(self) -> float:
        return self.count("nano_usd") / NANO

    @property
    def unpriced(self) -> int:
        return self.count("calls") - self.count("priced_calls")

    @property
    def is_partly_priced(self) -> bool:
        return 0 < self.unpriced < self.count("calls")

    @property
    def cost(self) -> str:
        if self.count("priced_calls"):
            return money(self.usd)
        return "Unknown" if self.unpriced else "–"


async def show(request: SignedInRequest) -> web.Response:
    is_behind = await indexer.catch_up_for_page(request.services.database)

    def read(tx: Transaction) -> tuple[figures.Scope, RunFigures, list[str], PullFigures]:
        since = start_of(week_at(tx.now) - WEEKS + 1)
        scope = figures.Scope(request.visibility, request.field("project"), since, WEEKS)
        rows, endings = figures.read(tx, scope, MOST_FAILURES_READ)
        return scope, RunFigures(rows), endings, pull_figures.read(tx, scope)

    scope, totals, endings, pulls = await request.read(read)
    causes = await asyncio.to_thread(_causes, endings)
    mondays = [datetime.fromtimestamp(scope.since + week * WEEK, UTC) for week in range(WEEKS)]
    projects = {name: totals.of(project=name) for name in sorted({each.project for each in totals.rows})}
    labels = [f"{monday.day} {monday:%b}" for monday in mondays]
    weeks = [totals.of(week=week) for week in range(WEEKS)]
    outcomes = [
        charts.Series(name.replace("_", " ").capitalize(), tone, [week.count(name) for week in weeks])
        for name, tone in _OUTCOMES.items()
    ]
    rates = charts.Series("Passed first try", "c0", [week.first_try or 0 for week in weeks])
    return await request.page(
        "insights.html",
        totals=totals,
        projects=projects,
        weeks=dict(zip(labels, weeks, strict=True)),
        causes=causes.most_common(MOST_CAUSES),
        other_causes=max(len(causes) - MOST_CAUSES, 0),
        failures_read=len(endings),
        is_behind=is_behind,
        pulls=pulls,
        pulls_chart=charts.columns(labels, _pull_series(pulls), "{:,.0f}".format, least_top=2),
        in_words=_time_in_words,
        money=money,
        runs_chart=charts.columns(labels, outcomes, "{:,.0f}".format, least_top=2),
        rate_chart=charts.columns(labels, [rates], "{:.0f}%".format, least_top=100),
        cost_chart=charts.columns(labels, _cost_series(projects), _short_money, least_top=0.02),
    )


def _cost_series(projects: dict[str, RunFigures]) -> list[charts.Series]:
    dearest = sorted(projects, key=lambda name: -projects[name].usd)
    groups = {name: [name] for name in dearest[:MOST_COLOURS]} | {"All others": dearest[MOST_COLOURS:]}
    return [
        charts.Series(
            name, f"c{at}", [sum(projects[each].of(week=week).usd for each in group) for week in range(WEEKS)]
        )
        for at, (name, group) in enumerate(groups.items())
        if group
    ]


def _pull_series(pulls: PullFigures) -> list[charts.Series]:
    weeks = [pulls.of(week=week) for week in range(WEEKS)]
    return [
        charts.Series("Merged untouched", "good", [each.merged_untouched for each in weeks]),
        charts.Series(
            "Merged after a person's push", "c0", [it.merged - it.merged_untouched for it in weeks]
        ),
        charts.Series("Closed", "bad", [each.closed for each in weeks]),
        charts.Series("Open", "quiet", [each.opened - each.merged - each.closed for each in weeks]),
    ]


def _time_in_words(seconds: float) -> str:
    hours = seconds / 3600
    if hours < 1.5:
        return duration(seconds)
    return f"{hours:.0f} h" if hours < 48 else f"{hours / 24:.0f} days"


def _short_money(usd: float) -> str:
    return money(usd).removesuffix(".00")


def _causes(endings: list[str]) -> Counter[str]:
    ended = map(RunEnded.model_validate_json, endings)
    return Counter(cause for each in ended for cause in _causes_of(each))


def _causes_of(ended: RunEnded) -> list[str]:
    if ended.status is RunStatus.FAILED or not ended.checks:
        # What follows the first clause is detail that would keep equal causes apart.
        return [re.split(r"[.:;,](?:\s|$)|\n| \(", ended.text, maxsplit=1)[0] or "No reason was given"]
    failed = [f"Check failed: {each.name}" for each in ended.checks.checks if each.verdict is Verdict.FAILED]
    return failed or [Verdict.FAILED.label]
