"""Schedules: list, add, pause, resume, run and delete."""

from contextlib import suppress
from dataclasses import dataclass

from aiohttp import web

from bot.chat.present import wording
from bot.console import paging
from bot.console.request import SignedInRequest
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
class ScheduleRow:
    stored: StoredSchedule
    definition: ScheduleDefinition
    last: StoredFiring | None
    last_session: str | None


async def listing(request: SignedInRequest) -> web.Response:
    number = request.number("page", 1)
    rows = await request.read(
        lambda tx: [
            _row(tx, request, each)
            for each in browsing.schedules(tx, request.visibility, *paging.span(number))
        ]
    )
    return await request.page("schedules.html", page=paging.of_rows(rows, number))


async def add(request: SignedInRequest) -> web.Response:
    verbs = request.verbs.schedules
    if (project := request.field("project")) not in request.usable_projects:
        raise Refused("Choose one of the projects that you may use.")
    if not (prompt := request.field("text")):
        raise Refused("Type a request first.")
    try:
        zone = checked_zone(request.field("timezone") or request.actor.timezone)
        timing = Timing(zone, checked_cron(request.field("cron").strip("\"'`“”‘’")))
    except ValueError as error:
        raise Refused(wording.not_scheduled(error)) from None
    channel = await _channel(request, project)
    wanted = ScheduleDefinition(
        project=project, channel=channel, prompt=prompt, timing=timing, owner=request.actor
    )
    await request.write(lambda tx: verbs.add_directly(tx, wanted))
    return request.go_to("/schedules")


async def act(request: SignedInRequest) -> web.Response:
    if request.field("do") == "run":
        await _run_now(request)
    else:
        await request.write(lambda tx: _manage(tx, request))
    return request.go_to("/schedules")


async def _channel(request: SignedInRequest, project: str) -> str | None:
    if not (named := request.field("channel")):
        return None
    with suppress(Refused):
        channel = await request.services.chat.channel(named, project)
        if request.actor.admin or channel.id in request.visibility.channels:
            return channel.id
    # One answer for every cause, so that nobody can probe for private channels' names.
    raise Refused("Name a channel that both you and I are in, and that no other project lists.")


def _manage(tx: Transaction, request: SignedInRequest) -> None:
    verbs, actor, stored = request.verbs.schedules, request.actor, _seen(tx, request)
    match request.field("do"):
        case "pause":
            verbs.pause(tx, stored, f"by {actor.name}")
        case "resume":
            verbs.resume(tx, stored, actor)
        case "delete":
            verbs.require_deletable(stored, actor)
            schedules.delete(tx, stored.id)
        case _:
            raise Refused("Press one of the schedule's buttons.")


async def _run_now(request: SignedInRequest) -> None:
    stored = await request.read(lambda tx: _seen(tx, request))
    await request.write(await request.verbs.firings.ready_by_hand(stored, request.actor))


def _seen(tx: Transaction, request: SignedInRequest) -> StoredSchedule:
    if stored := browsing.schedule(tx, request.visibility, int(request.http.match_info["schedule"])):
        return stored
    raise Unseen("There is no such schedule, or it isn't yours to see.")


def _row(tx: Transaction, request: SignedInRequest, stored: StoredSchedule) -> ScheduleRow:
    last = schedules.last_firing(tx, stored.id)
    run = runs.find(tx, last.run_id) if last and last.run_id else None
    session_id = run.session_id if run and request.visibility.covers(tx, run.session_id) else None
    return ScheduleRow(stored, definition_of(stored), last, session_id)
