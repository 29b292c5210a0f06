"""/v1/schedules"""

import re

from bot.api import payloads
from bot.api.inputs import ListQuery, NewSchedule
from bot.api.payloads import Page
from bot.api.problems import ProblemError
from bot.api.rest.context import RequestContext, refusing_with, unseen
from bot.api.rest.operations import Operations
from bot.api.serializers import describe_run
from bot.chat.present import wording
from core.config.schedules import Timing, checked_cron, checked_zone
from core.schedules.definition import ScheduleDefinition, read_allowances
from core.schedules.schedules import NotPermitted, definition_of
from storage import listings
from storage.automation import schedules
from storage.automation.schedules import StoredSchedule
from storage.database import Transaction

LAST_YEAR = 2199

operation = Operations()


@operation("POST /v1/schedules", 201)
async def create_schedule(context: RequestContext, body: NewSchedule) -> payloads.Schedule:
    """Make a schedule, which runs with this token's rights."""
    verbs, project = context.verbs.schedules, context.project(body.project)
    channel = await context.channel(body.channel, project)

    def add(tx: Transaction) -> payloads.Schedule:
        with refusing_with(400):
            wanted = ScheduleDefinition(
                project=project,
                channel=channel.id if channel else None,
                private=bool(channel and channel.is_private),
                prompt=body.prompt,
                timing=_timing(body),
                owner=context.actor,
                mode=body.mode,
                grants=read_allowances(body.allow, verbs.outside_tools),
                granted_by=context.actor,
            )
            try:
                return _describe(tx, verbs.add_directly(tx, wanted))
            except NotPermitted as refusal:
                raise ProblemError(403, str(refusal)) from None

    return await context.database.write(add)


@operation("GET /v1/schedules")
async def list_schedules(context: RequestContext, query: ListQuery) -> Page[payloads.Schedule]:
    """List schedules, newest first. A page can be short and still have a `next`."""
    rows = await context.database.read(lambda tx: listings.schedules(tx, context.window(query)))
    visible = [stored for stored in rows.items if await _is_in_sight(context, stored)]
    items = await context.database.read(lambda tx: [_describe(tx, stored) for stored in visible])
    return Page[payloads.Schedule](items=items, next=rows.next)


@operation("GET /v1/schedules/{id}")
async def get_schedule(context: RequestContext) -> payloads.Schedule:
    """Get a schedule, with what became of its last firing."""
    stored = await _find(context)
    return await context.database.read(lambda tx: _describe(tx, stored))


@operation("DELETE /v1/schedules/{id}", 204)
async def delete_schedule(context: RequestContext) -> None:
    """Delete a schedule of this token's."""
    stored = await _find(context)
    with refusing_with(403):
        context.verbs.schedules.require_deletable(stored, context.actor)
    await context.database.write(lambda tx: schedules.delete(tx, stored.id))


@operation("POST /v1/schedules/{id}/pause")
async def pause_schedule(context: RequestContext) -> payloads.Schedule:
    """Pause a schedule. Whoever can see it may."""
    stored, reason = await _find(context), f"by {context.actor.name}"
    return await context.database.write(
        lambda tx: _describe(tx, context.verbs.schedules.pause(tx, _again(tx, stored), reason))
    )


@operation("POST /v1/schedules/{id}/resume")
async def resume_schedule(context: RequestContext) -> payloads.Schedule:
    """Resume a schedule of this token's. An approver can resume the config's too."""
    stored = await _kept_by_caller(context)
    return await context.database.write(
        lambda tx: _describe(tx, context.verbs.schedules.resume(tx, _again(tx, stored), context.actor))
    )


@operation("POST /v1/schedules/{id}/run", 202)
async def run_schedule(context: RequestContext) -> payloads.Run:
    """Run a schedule now. 409 while its last run is at work."""
    fire = await context.verbs.firings.ready_by_hand(await _kept_by_caller(context), context.actor)
    return await context.database.write(lambda tx: describe_run(tx, fire(tx)))


def _timing(body: NewSchedule) -> Timing:
    if body.at and body.at.year > LAST_YEAR:
        raise ProblemError(400, f"at: must be no later than the year {LAST_YEAR}.")
    try:
        cron = checked_cron(body.cron) if body.cron else None
        return Timing(checked_zone(body.timezone), cron, body.at.timestamp() if body.at else None)
    except ValueError as error:
        raise ProblemError(400, wording.not_scheduled(error)) from None


async def _find(context: RequestContext) -> StoredSchedule:
    number = int(context.id) if re.fullmatch(r"[0-9]{1,9}", context.id) else 0
    stored = await context.database.read(lambda tx: schedules.find(tx, number))
    if not (stored and await _is_in_sight(context, stored)):
        raise unseen("schedule")
    return stored


async def _kept_by_caller(context: RequestContext) -> StoredSchedule:
    stored = await _find(context)
    with refusing_with(403):
        context.verbs.schedules.require_manager(stored, context.actor)
    return stored


def _again(tx: Transaction, stored: StoredSchedule) -> StoredSchedule:
    if not (current := schedules.find(tx, stored.id)):
        raise unseen("schedule")
    return current


async def _is_in_sight(context: RequestContext, stored: StoredSchedule) -> bool:
    if not context.verbs.governance.may_see(stored.project, context.actor, stored.owner):
        return False
    return stored.owner == context.actor.id or not await context.verbs.firings.is_private(stored)


def _describe(tx: Transaction, stored: StoredSchedule) -> payloads.Schedule:
    definition, last = definition_of(stored), schedules.last_firing(tx, stored.id)
    timing = definition.timing
    return payloads.Schedule(
        id=stored.id,
        name=stored.name,
        project=stored.project,
        owner=stored.owner,
        prompt=definition.prompt,
        cron=timing.cron,
        at=timing.once_at,
        timezone=timing.timezone,
        in_words=timing.in_words(),
        channel=stored.channel,
        mode=definition.mode,
        allow=definition.allowances,
        next_at=stored.due_at,
        paused=stored.paused,
        last=last and vars(last),
    )
