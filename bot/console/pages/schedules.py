"""Schedules: the list, each one's page with its history, and the form that adds or edits one."""

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from aiohttp import web

from bot.chat.commands.parsing import read_request
from bot.chat.platform import PlatformRefusal, PlatformUnavailable
from bot.console import paging
from bot.console.request import SignedInRequest
from core.config.schedules import Timing, zone_in_words
from core.errors import Refused
from core.schedules import editing, history
from core.schedules.definition import ScheduleDefinition
from core.schedules.schedules import definition_of
from core.schedules.times import Unclear, as_typed, read_timing
from core.schedules.zones import is_database_name
from core.screen.masking import mask
from core.sessions.verbs.choices import Choices
from core.sessions.visibility import Unseen
from storage.automation import schedules
from storage.automation.schedules import StoredSchedule
from storage.console import browsing
from storage.database import Transaction

EDITS_SHOWN = 10


@dataclass(frozen=True)
class ScheduleRow:
    stored: StoredSchedule
    definition: ScheduleDefinition
    last: history.Firing | None
    may_manage: bool


@dataclass(frozen=True)
class Form:
    """As it was written, so that a refusal can give it back."""

    text: str = ""
    project: str = ""
    cron: str = ""
    timezone: str = ""
    channel: str = ""
    keeps_grants: bool = False
    refusal: str = ""


@dataclass(frozen=True)
class Preview:
    """What the form's time means, or the choices that it leaves, or why it can't be used."""

    timing: Timing | None = None
    times: Sequence[tuple[str, str]] = ()
    """Each on the schedule's clock, and on the reader's if that differs."""
    problem: str = ""
    choices: Sequence[tuple[str, str, str]] = ()
    """A label, and what it puts into the fields for the time and the zone."""


async def listing(request: SignedInRequest) -> web.Response:
    return await _list_page(request, None)


async def show(request: SignedInRequest) -> web.Response:
    return await _own_page(request, None)


async def preview(request: SignedInRequest) -> web.Response:
    """The part of the form that its script keeps up to date."""
    is_edit = "schedule" in request.http.match_info
    before = definition_of(await request.read(lambda tx: _seen(tx, request))).timing if is_edit else None
    shown = await request.browse(lambda tx: _preview(tx, request, _written(request), before))
    return await request.page("schedule_times.html", preview=shown)


async def add(request: SignedInRequest) -> web.Response:
    verbs, form = request.verbs.schedules, _written(request)
    if _only_looks(request):
        return await _list_page(request, form)
    try:
        if form.project not in request.usable_projects:
            raise Refused("Choose one of the projects that you may use.")
        _require_request(form.text)
        timing = _timing(request, form, None)
        channel = form.channel and await verbs.chat.destination(form.channel, form.project, request.actor)
        wanted = ScheduleDefinition(
            project=form.project,
            channel=channel or None,
            prompt=form.text,
            timing=timing,
            owner=request.actor,
        )
        stored = await request.write(lambda tx: verbs.add_directly(tx, wanted))
    except Refused as refusal:
        return await _list_page(request, _refused(request, form, refusal))
    return request.go_to(f"/schedules/{stored.id}")


async def edit(request: SignedInRequest) -> web.Response:
    verbs, actor = request.verbs.schedules, request.actor
    stored, form = await request.read(lambda tx: _seen(tx, request)), _written(request)
    editing.require_editor(verbs, stored, actor)
    if _only_looks(request):
        return await _own_page(request, form, request.number("revision", stored.revision))
    before, channel = definition_of(stored), None
    try:
        if form.text != before.prompt:
            _require_request(form.text)
        if request.services.chat.has_chat and form.channel != await _channel_name(request, stored):
            channel = form.channel and await verbs.chat.destination(form.channel, stored.project, actor)
        allow = before.allowances if form.keeps_grants else None
        timing, revision = _timing(request, form, before.timing), request.number("revision", stored.revision)
        wanted = editing.Edit(form.text, timing, channel, allow, revision)
        planned = await editing.plan(verbs, stored, actor, wanted, time.time())
        await request.write(lambda tx: editing.save_directly(tx, verbs, planned))
    except Refused as refusal:
        # Only someone who has been told of another edit may save over it.
        seen = None if isinstance(refusal, editing.Outdated) else request.number("revision", stored.revision)
        return await _own_page(request, _refused(request, form, refusal), seen)
    return request.go_to(f"/schedules/{stored.id}")


async def act(request: SignedInRequest) -> web.Response:
    stored, action = await request.read(lambda tx: _seen(tx, request)), request.field("do")
    if action == "run":
        await request.write(await request.verbs.firings.ready_by_hand(stored, request.actor))
    else:
        await request.write(lambda tx: _manage(tx, request))
    stays = action != "delete" and request.field("back") == "own"
    return request.go_to(f"/schedules/{stored.id}" if stays else "/schedules")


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


async def _list_page(request: SignedInRequest, written: Form | None) -> web.Response:
    number, form = request.number("page", 1), written or Form(timezone=zone_in_words(request.actor.timezone))

    def read(tx: Transaction) -> tuple[list[ScheduleRow], Preview]:
        found = browsing.schedules(tx, request.visibility, *paging.span(number))
        return [_row(tx, request, each) for each in found], _preview(tx, request, form, None)

    rows, shown = await request.browse(read)
    return await request.page(
        "schedules.html",
        status=400 if form.refusal else 200,
        page=paging.of_rows(rows, number),
        form=form,
        preview=shown,
        is_returned=bool(written),
    )


async def _own_page(
    request: SignedInRequest, written: Form | None, revision: int | None = None
) -> web.Response:
    row = await request.browse(lambda tx: _row(tx, request, _seen(tx, request)))
    stored, timing, number = row.stored, row.definition.timing, request.number("page", 1)
    channel, (skip, limit) = await _channel_name(request, stored), paging.span(number)
    prompt, zone = mask(row.definition.prompt), zone_in_words(timing.timezone)
    form = written or Form(prompt, stored.project, as_typed(timing), zone, channel)
    firings, edits, shown = await request.browse(
        lambda tx: (
            history.latest(tx, stored.id, request.visibility, limit, skip=skip),
            schedules.latest_edits(tx, stored.id, EDITS_SHOWN),
            _preview(tx, request, form, timing),
        )
    )
    verbs = request.verbs
    return await request.page(
        "schedule.html",
        status=400 if form.refusal else 200,
        row=row,
        channel=channel,
        page=paging.of_rows(firings, number),
        edits=[(each, editing.changed_fields(each.changes)) for each in edits],
        form=form,
        preview=shown,
        is_returned=bool(written),
        revision=revision or stored.revision,
        is_own=verbs.schedules.is_owner(stored, request.actor),
        may_approve=stored.project in request.visibility.configured
        and verbs.governance.may_approve(stored.project, request.actor),
    )


def _written(request: SignedInRequest) -> Form:
    cron, _, zone = request.field("choice").partition("|")
    return Form(
        request.field("text"),
        request.field("project"),
        cron or request.field("cron"),
        zone or request.field("timezone"),
        request.field("channel"),
        bool(request.field("keep_grants")),
    )


def _require_request(text: str) -> None:
    if not text:
        raise Refused("Type a request first.")
    if (read := read_request(text)).project or read.choices != Choices():
        raise Refused(
            "A schedule's request takes no options such as branch= or mode=. It starts on the project's "
            "branch. For a mode, use !cron add."
        )


def _only_looks(request: SignedInRequest) -> bool:
    return request.field("do") == "preview" or bool(request.field("choice"))


def _refused(request: SignedInRequest, form: Form, refusal: Refused) -> Form:
    if request.is_scripted:
        raise refusal
    is_choice = isinstance(refusal, Unclear)
    return replace(form, refusal="Not saved yet: choose when it is to run." if is_choice else str(refusal))


def _own_zone(request: SignedInRequest) -> str:
    browsers = request.field("own_zone")
    return browsers if is_database_name(browsers) else request.actor.timezone


def _timing(request: SignedInRequest, form: Form, before: Timing | None) -> Timing:
    when = "" if before and form.cron == as_typed(before) else form.cron
    return read_timing(when, form.timezone, time.time(), own=_own_zone(request), before=before)


def _preview(tx: Transaction, request: SignedInRequest, form: Form, before: Timing | None) -> Preview:
    if not (form.cron or before):
        return Preview()
    try:
        if (timing := _timing(request, form, before)) != before:
            request.verbs.schedules.require_timing(tx, timing)
    except Unclear as unclear:
        choices = [(_label(each), as_typed(each), zone_in_words(each.timezone)) for each in unclear.choices]
        return Preview(problem=unclear.question, choices=choices)
    except Refused as refusal:
        return Preview(problem=str(refusal))
    own = Timing(_own_zone(request))
    times = [(timing.time_in_words(each), own.time_in_words(each)) for each in timing.next_times(tx.now)]
    return Preview(timing, [(there, "" if here == there else here) for there, here in times])


def _label(timing: Timing) -> str:
    if timing.once_at:
        return f"Once, on {timing.time_in_words(timing.once_at)} ({zone_in_words(timing.timezone)})"
    return timing.in_words()


async def _channel_name(request: SignedInRequest, stored: StoredSchedule) -> str:
    """As it can be typed."""
    chat = request.services.chat
    if stored.channel and chat.knows(stored.channel) and not chat.is_direct(stored.channel):
        with suppress(Refused, PlatformRefusal, PlatformUnavailable):
            if name := (await chat.platform_of(stored.channel).directory.channel(stored.channel)).name:
                return f"#{name}"
    return stored.channel or ""


def _seen(tx: Transaction, request: SignedInRequest) -> StoredSchedule:
    if stored := browsing.schedule(tx, request.visibility, int(request.http.match_info["schedule"])):
        return stored
    raise Unseen("There is no such schedule, or it isn't yours to see.")


def _row(tx: Transaction, request: SignedInRequest, stored: StoredSchedule) -> ScheduleRow:
    last = history.last(tx, stored.id, request.visibility)
    may_manage = request.verbs.schedules.may_manage(stored, request.actor)
    return ScheduleRow(stored, definition_of(stored), last, may_manage)
