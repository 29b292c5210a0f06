"""Schedules: list, add, pause, resume, run and delete."""

from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from bot.chat.present import wording
from bot.console import paging
from bot.console.visit import Visit
from core.config.schedules import Timing, checked_cron, checked_zone
from core.errors import Refused
from core.schedules.definition import ScheduleDefinition
from core.schedules.schedules import definition_of
from core.sessions.visibility import Unseen
from storage.automation import schedules
from storage.automation.schedules import StoredFiring, StoredSchedule
from storage.console import browsing
from storage.database import Transaction
from storage.work import runs


@dataclass(frozen=True)
class Row:
    stored: StoredSchedule
    definition: ScheduleDefinition
    last: StoredFiring | None
    last_session: str | None


async def listing(visit: Visit) -> web.Response:
    number = visit.number("page", 1)
    rows = await visit.read(
        lambda tx: [
            _row(tx, visit, each) for each in browsing.schedules(tx, visit.sight, *paging.span(number))
        ]
    )
    return await visit.page("schedules.html", page=paging.of_rows(rows, number))


async def add(visit: Visit) -> web.Response:
    verbs = visit.verbs.schedules
    if (project := visit.field("project")) not in visit.usable_projects:
        raise Refused("Choose one of the projects that you may use.")
    if not (prompt := visit.field("text")):
        raise Refused("Type a request first.")
    try:
        zone = checked_zone(visit.field("timezone") or visit.actor.timezone)
        timing = Timing(zone, checked_cron(visit.field("cron").strip("\"'`“”‘’")))
    except ValueError as error:
        raise Refused(wording.not_scheduled(error)) from None
    channel = await _channel(visit, project)
    wanted = ScheduleDefinition(
        project=project, channel=channel, prompt=prompt, timing=timing, owner=visit.actor
    )
    await visit.write(lambda tx: verbs.add_directly(tx, wanted))
    return visit.go_to("/schedules")


async def act(visit: Visit) -> web.Response:
    if visit.field("do") == "run":
        await _run_now(visit)
    else:
        await visit.write(lambda tx: _manage(tx, visit))
    return visit.go_to("/schedules")


async def _channel(visit: Visit, project: str) -> str | None:
    if not (named := visit.field("channel")):
        return None
    with suppress(Refused):
        channel = await visit.site.chat.channel(named, project)
        if visit.actor.admin or channel.id in visit.sight.channels:
            return channel.id
    # One answer for every cause, so that nobody can probe for private channels' names.
    raise Refused("Name a channel that both you and I are in, and that no other project lists.")


def _manage(tx: Transaction, visit: Visit) -> None:
    verbs, actor, stored = visit.verbs.schedules, visit.actor, _seen(tx, visit)
    match visit.field("do"):
        case "pause":
            verbs.pause(tx, stored, f"by {actor.name}")
        case "resume":
            verbs.resume(tx, stored, actor)
        case "delete":
            verbs.require_deletable(stored, actor)
            schedules.delete(tx, stored.id)
        case _:
            raise Refused("Press one of the schedule's buttons.")


async def _run_now(visit: Visit) -> None:
    stored = await visit.read(lambda tx: _seen(tx, visit))
    await visit.write(await visit.verbs.firings.ready_by_hand(stored, visit.actor))


def _seen(tx: Transaction, visit: Visit) -> StoredSchedule:
    if stored := browsing.schedule(tx, visit.sight, int(visit.request.match_info["schedule"])):
        return stored
    raise Unseen("There is no such schedule, or it isn't yours to see.")


def _row(tx: Transaction, visit: Visit, stored: StoredSchedule) -> Row:
    last = schedules.last_firing(tx, stored.id)
    run = runs.find(tx, last.run_id) if last and last.run_id else None
    session_id = run.session_id if run and visit.sight.covers(tx, run.session_id) else None
    return Row(stored, definition_of(stored), last, session_id)
