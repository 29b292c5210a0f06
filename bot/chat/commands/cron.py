"""`cron`: add, list, pause, resume, run and delete schedules."""

import re

from bot.chat.commands.command import Invocation, Work, subcommand, words_of
from bot.chat.commands.parsing import AgentRequest, read_request
from bot.chat.message import Message, Text, notice
from bot.chat.present.wording import not_scheduled
from bot.chat.text import short
from core.config.schedules import Timing, checked_cron, checked_zone
from core.errors import Refused
from core.schedules import summaries
from core.schedules.definition import ScheduleDefinition, read_allowances
from core.sessions.verbs.choices import Choices
from storage.automation import schedules
from storage.database import Transaction

MOST_LISTED = 40
# A chat may read `* *` as formatting in messages, so the expression may also be in backticks.
_ADD = re.compile(
    r"""add\s+(?:["“”„'‘’`]([^"“”„'‘’`]*)["“”„'‘’`]|(@\w+)|((?:\S+\s+){4}\S+))\s*(.*)""",
    re.IGNORECASE | re.DOTALL,
)
_OWN_OPTION = re.compile(
    r"""(?:\A|(?<=\s))(allow|timezone)=(?:["“”]([^"“”]*)["“”]|(\S+))\s*""", re.IGNORECASE
)
_SIXTH_FIELD = re.compile(r"(?:[\d*?/,-]+|(?i:mon|tue|wed|thu|fri|sat|sun)(?:[,-]\w{3})*)\s")


@subcommand(
    "cron",
    "Run a request by the clock, in your time zone.",
    usage='add "0 9 * * 1-5" REQUEST | list | pause N | resume N | run N | delete N',
    takes=r"""(?a)(list|add(\s+["'`@*0-9].*)?|(pause|resume|run|delete)\s+#?[0-9]{1,9})?\.?""",
    verbatim=True,
)
async def cron(invocation: Invocation) -> Work:
    text = invocation.typed
    action, *rest = words_of(text) or ["list"]
    if action == "list":
        return lambda tx: _list(tx, invocation)
    if action == "add":
        return lambda tx: _add(tx, invocation, text)
    schedule_id = int(rest[0].strip("#."))
    if action == "run":
        return await _run_now(invocation, schedule_id)
    return lambda tx: _manage(tx, invocation, action, schedule_id)


def _list(tx: Transaction, invocation: Invocation) -> Message:
    actor, governance = invocation.actor, invocation.verbs.governance
    near = schedules.near(tx, owner=actor.id, channel=invocation.place.channel)
    if not (visible := [each for each in near if governance.may_see(each.project, actor, each.owner)]):
        return notice(
            f'No schedules yet. For example: {invocation.prefix}cron add "0 9 * * 1-5" summarise the news'
        )
    shown = [Text(short(summaries.summary(tx, each))) for each in visible[-MOST_LISTED:]]
    return Message(shown, summary="Your schedules, and this channel's")


def _add(tx: Transaction, invocation: Invocation, text: str) -> Message:
    verbs, actor, session = invocation.verbs, invocation.actor, invocation.session(tx)
    found = _ADD.fullmatch(text)
    own, request = _read_options(found[4] if found else "")
    if not (found and request.text.strip()):
        raise Refused(
            f'Write it like this: {invocation.prefix}cron add "0 9 * * 1-5" summarise yesterday\'s commits'
        )
    if found[3] and _SIXTH_FIELD.match(found[4]):
        raise Refused("A schedule has five fields: minute, hour, day, month and weekday. Put it in quotes.")
    if request.choices != Choices(mode=request.choices.mode) or re.match(r"\w+=", request.text):
        raise Refused("A schedule takes project=, mode=, timezone= and allow=, and no other options.")
    if not (
        project := invocation.place.project(tx, request.project or (session.project if session else None))
    ):
        raise Refused("Say which project it is for: put project=NAME before the request.")
    try:
        timing = Timing(
            checked_zone(own.get("timezone", actor.timezone)),
            checked_cron(found[1] or found[2] or found[3] or ""),
        )
    except ValueError as error:
        raise Refused(not_scheduled(error)) from None
    wanted = ScheduleDefinition(
        project=project,
        channel=invocation.place.channel,
        prompt=request.text.strip(),
        timing=timing,
        owner=actor,
        mode=invocation.place.with_own_defaults(tx, project, request.choices).mode,
        grants=read_allowances(filter(None, own.get("allow", "").split(",")), verbs.schedules.outside_tools),
        granted_by=actor,
        private=invocation.private and (not session or session.private),
    )
    stored = verbs.schedules.add_directly(tx, wanted)
    shown = wanted.model_copy(update={"prompt": wanted.title})
    outcome = "will post here" if wanted.channel else "is set, and its runs will be among your sessions"
    return notice(f"{summaries.label(stored)} {outcome}. {shown.describe(tx.now)}")


def _read_options(text: str) -> tuple[dict[str, str], AgentRequest]:
    """Ours and a request's usual ones, in any order."""
    leading = re.match(r"""(?:\w+=(?:["“”][^"“”]*["“”]|\S+)\s*)*""", text)
    options = leading[0] if leading else ""
    own = {
        found[1].lower(): (found[2] or found[3] or "").rstrip(",") for found in _OWN_OPTION.finditer(options)
    }
    return own, read_request(_OWN_OPTION.sub("", options) + text[len(options) :])


def _manage(tx: Transaction, invocation: Invocation, action: str, schedule_id: int) -> Message:
    verbs, actor = invocation.verbs.schedules, invocation.actor
    stored = verbs.get(tx, schedule_id, actor, invocation.place.channel)
    if action == "delete":
        verbs.require_deletable(stored, actor)
        schedules.delete(tx, stored.id)
        return notice(f"{summaries.label(stored)} is deleted.")
    changed = (
        verbs.pause(tx, stored, f"by {actor.name}") if action == "pause" else verbs.resume(tx, stored, actor)
    )
    return notice(summaries.summary(tx, changed))


async def _run_now(invocation: Invocation, schedule_id: int) -> Work:
    verbs, actor, channel = invocation.verbs, invocation.actor, invocation.place.channel
    stored = await invocation.database.read(lambda tx: verbs.schedules.get(tx, schedule_id, actor, channel))
    fire = await verbs.firings.ready_by_hand(stored, actor)

    def start(tx: Transaction) -> Message:
        fire(tx)
        outcome = ", and will post when it is done" if stored.channel else " in a session of its own"
        return notice(f"{summaries.label(stored)} has started{outcome}.")

    return start
