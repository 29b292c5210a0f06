"""The `schedule` tool: schedules asked for in plain words."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from typing import Literal

from pydantic import Field

from core.config.schedules import Timing, zone_in_words
from core.errors import Refused
from core.policy.actors import Actor
from core.policy.effects import Effect
from core.schedules import editing, history, summaries
from core.schedules.definition import ScheduleDefinition, read_allowances
from core.schedules.schedules import definition_of, label
from core.schedules.times import read_timing
from core.sessions import log, requesters
from core.sessions.events import AgentTold, ModelReplied, Noticed
from core.sessions.visibility import visibility_of
from core.tools.tool import Action, Arguments, Tool, ToolContext, ToolError, ToolResult
from storage.automation import schedules
from storage.automation.schedules import StoredSchedule
from storage.chat import threads
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work import sessions

FIRINGS_LISTED = 20


class ScheduleArguments(Arguments):
    action: Literal["add", "list", "edit", "history", "delete"] = "add"
    prompt: str | None = Field(default=None, description="Each run sees only this.")
    cron: str | None = None
    at: str | None = Field(default=None, description='Or in words: "tomorrow 15:00".')
    timezone: str | None = Field(default=None, description="Default: the person's.")
    channel: str | None = None
    allow: tuple[str, ...] | None = Field(
        default=None,
        description='Only if asked: what it may do without approval. Tool names, or "bash:PREFIX".',
    )
    id: int | None = None


async def _prepare(arguments: ScheduleArguments, context: ToolContext) -> Action:
    actor = requesters.starter(context.run)
    thread = await context.database.read(lambda tx: threads.of_session(tx, context.session.id))
    channel = thread.channel if thread else None
    if arguments.cron and arguments.at:
        raise ToolError("Give either `cron` or `at`.")
    if arguments.action == "add":
        return await _adding(arguments, context, actor, channel)
    if arguments.action == "list":
        return _reading("List the schedules", context, lambda tx: _listing(context, tx, actor, channel))
    verbs = context.services.schedules
    stored = await context.database.read(lambda tx: verbs.get(tx, arguments.id or 0, actor, channel))
    if arguments.action == "delete":
        return _deleting(stored, context, actor, channel)
    if stored.channel != channel:
        raise ToolError(
            f"{label(stored)} belongs to another place, and can't be shown here. Its owner can use "
            f"`!cron {arguments.action} {stored.id}`, or the console."
        )
    if arguments.action == "edit":
        return await _editing(arguments, stored, context, actor)
    seen = _seen_here(context, actor, channel)
    return _reading(f"List the runs of schedule {stored.id}", context, lambda tx: _history(tx, stored, seen))


def _reading(title: str, context: ToolContext, read: Callable[[Transaction], str]) -> Action:
    async def perform() -> ToolResult:
        return ToolResult(await context.database.read(read))

    return Action(title, perform, effect=Effect.READ)


def _seen_here(context: ToolContext, actor: Actor, channel: str | None) -> Visibility:
    """The answer is read by all who are in the channel, so the asker's own sessions don't count there."""
    seen = visibility_of(context.services.schedules.governance, actor, [channel] if channel else [])
    return replace(
        seen,
        everything=False,
        actor_id="" if channel else actor.id,
        other_ids=() if channel else seen.other_ids,
    )


def _listing(context: ToolContext, tx: Transaction, actor: Actor, channel: str | None) -> str:
    governance, seen = context.services.schedules.governance, _seen_here(context, actor, channel)
    # With no channel, the person's own that have none: the rest may be of a more private place.
    own = governance.identities.own_ids(actor)
    near = schedules.near(tx, channel=channel) if channel else schedules.near(tx, owners=own)
    here = [each for each in near if each.channel == channel and governance.may_see(each.project, actor)]
    now = f"It is {Timing(actor.timezone).time_in_words(tx.now)} in {zone_in_words(actor.timezone)}."
    return "\n\n".join([now, *(summaries.summary(tx, each, seen) for each in here)])


def _history(tx: Transaction, stored: StoredSchedule, seen: Visibility) -> str:
    definition = definition_of(stored)
    lines = [definition.describe(tx.now), f"Its latest firings, {FIRINGS_LISTED} at most:"]
    for each in history.latest(tx, stored.id, seen, FIRINGS_LISTED):
        link = each.run and (sessions.get(tx, each.run.session_id).link or each.run.session_id)
        lines.append(f"{definition.timing.time_in_words(each.stored.due_at)}: {each.in_words} {link or ''}")
    return "\n".join(lines)


def _asked_at(context: ToolContext) -> float:
    """Times count from the call, not from now, so that a card means the same when it is approved tomorrow."""
    return next(each.at for each in reversed(context.history.entries) if isinstance(each.event, ModelReplied))


def _timing(
    arguments: ScheduleArguments, context: ToolContext, actor: Actor, before: Timing | None = None
) -> Timing:
    when, zone = arguments.cron or arguments.at or "", arguments.timezone or ""
    return read_timing(
        when, zone, _asked_at(context), own=actor.timezone, before=before, once=not arguments.cron
    )


def _giver(context: ToolContext, actor: Actor) -> Actor | None:
    step = context.history.step
    _, settled = step.settled.get(context.call_id, (None, None)) if step else (None, None)
    # With no card, only someone who asked alone can be taken to have meant it.
    return settled.by[-1] if settled else actor if len(requesters.ids(context.run)) == 1 else None


async def _adding(
    arguments: ScheduleArguments, context: ToolContext, actor: Actor, channel: str | None
) -> Action:
    if not (arguments.prompt and arguments.prompt.strip() and (arguments.cron or arguments.at)):
        raise ToolError("Give `prompt`, and either `cron` or `at`.")
    if arguments.channel:
        raise ToolError("A new schedule posts here. Leave out `channel`, and move it with `edit`.")
    timing = _timing(arguments, context, actor)
    wanted = ScheduleDefinition(
        project=context.session.project,
        channel=channel,
        private=context.session.private,
        prompt=arguments.prompt,
        timing=timing,
        owner=actor,
        mode=context.session.mode,
        grants=read_allowances(arguments.allow or (), context.services.schedules.outside_tools),
    )
    await context.database.read(lambda tx: context.services.schedules.require_acceptable(tx, wanted))

    async def perform() -> ToolResult:
        agreed = wanted.model_copy(update={"granted_by": _giver(context, actor)})
        context.services.schedules.require_giver(agreed)
        confirmation = context.secrets.redact(f"Scheduled. {agreed.describe(datetime.now().timestamp())}")
        return ToolResult(
            f"{confirmation}\nThe thread has been shown this.",
            events=[Noticed(text=confirmation)],
            change=lambda tx: _add(context, tx, agreed),
        )

    return Action(f"Add a schedule for {actor.name}", perform, preview=wanted.describe(_asked_at(context)))


def _add(context: ToolContext, tx: Transaction, agreed: ScheduleDefinition) -> None:
    context.services.schedules.add(tx, agreed)


async def _editing(
    arguments: ScheduleArguments, stored: StoredSchedule, context: ToolContext, actor: Actor
) -> Action:
    verbs, named = context.services.schedules, arguments.channel
    # The card goes by this session's rules and approvers.
    if stored.project != context.session.project:
        raise ToolError(f"{label(stored)} is of {stored.project}. Edit it in a thread of that project.")
    if named:
        named = "" if named.lower() == "none" else await verbs.chat.destination(named, stored.project, actor)
    timing = _timing(arguments, context, actor, definition_of(stored).timing)
    prompt, is_joint = (arguments.prompt or "").strip(), len(requesters.ids(context.run)) > 1
    edit = editing.Edit(prompt, timing, named, arguments.allow, is_joint=is_joint)
    planned = await editing.plan(verbs, stored, actor, edit, _asked_at(context))
    if planned.after == planned.before:
        raise ToolError("That changes nothing. Give a new `prompt`, time, `timezone` or `channel`.")
    await context.database.read(lambda tx: editing.require_acceptable(tx, verbs, planned))

    is_moved = planned.after.channel != stored.channel

    def describe(now: float) -> str:
        moved = [f"It posts in {arguments.channel}." if named else "It posts in no channel."]
        return "\n".join([planned.after.describe(now), *moved * is_moved, *planned.consequences])

    async def perform() -> ToolResult:
        agreed = planned
        if planned.gives_grants:
            after = planned.after.model_copy(update={"granted_by": _giver(context, actor)})
            verbs.require_giver((agreed := replace(planned, after=after)).after)
        told = context.secrets.redact(f"{label(stored)} is changed. {describe(datetime.now().timestamp())}")
        return ToolResult(
            f"{told}\nThe thread has been shown this.", change=lambda tx: _save(context, tx, agreed, told)
        )

    return Action(
        f"Change schedule {stored.id}",
        perform,
        preview=describe(_asked_at(context)),
        basis=str(stored.revision),
        shows_chat=is_moved and bool(named),
    )


def _save(context: ToolContext, tx: Transaction, agreed: editing.PlannedEdit, told: str) -> None:
    try:
        editing.save(tx, context.services.schedules, agreed)
    except Refused as refusal:
        # Another edit came between the call and the recording of its result.
        told = str(refusal)
        log.record(tx, context.run, AgentTold(text=f"The schedule was not changed after all. {told}"))
    log.record(tx, context.run, Noticed(text=told))


def _deleting(stored: StoredSchedule, context: ToolContext, actor: Actor, channel: str | None) -> Action:
    context.services.schedules.require_deletable(stored, actor)

    async def perform() -> ToolResult:
        return ToolResult("Deleted.", change=lambda tx: schedules.delete(tx, stored.id))

    preview = stored.definition["prompt"] if stored.channel == channel else "It belongs to another place."
    return Action(f"Delete schedule {stored.id}", perform, preview=preview)


SCHEDULE = Tool(
    name="schedule",
    description="Run a request later or regularly, in this channel if any. `list` also tells the date.",
    arguments=ScheduleArguments,
    effect=Effect.OUTSIDE,
    prepare=_prepare,
    repeatable=True,
)
