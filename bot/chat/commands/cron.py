"""`cron`: make, change and look into schedules."""

import json
import re
import time
from dataclasses import replace
from typing import NamedTuple

from bot.chat.commands.command import Invocation, Pressed, Work, button, subcommand, words_of
from bot.chat.commands.parsing import AgentRequest, read_request
from bot.chat.message import (
    Button,
    Buttons,
    ChannelName,
    Line,
    Link,
    Message,
    PageLink,
    Press,
    Rows,
    SmallPrint,
    Text,
    notice,
)
from bot.chat.text import short
from bot.console_links import session_url
from core.config.schedules import Timing, zone_in_words
from core.erasing.scrubbing import secrets_in
from core.errors import Refused
from core.schedules import editing, history, summaries
from core.schedules.definition import ScheduleDefinition, read_allowances
from core.schedules.schedules import definition_of, label
from core.schedules.times import Unclear, as_typed, read_timing
from core.sessions.verbs.choices import Choices
from storage.automation import schedules
from storage.automation.schedules import StoredSchedule
from storage.database import Transaction
from storage.visibility import Visibility
from storage.work import sessions

MOST_LISTED = 40
FIRINGS_ON_A_PAGE = 15
LONGEST_ON_A_BUTTON = 1700
"""Slack allows a value 2,000 characters, and a choice's time needs the rest."""
# A chat may read `* *` as formatting in messages, so the time may also be in backticks.
_QUOTED = r"""(?:["“”„]([^"“”„]*)["“”„]|['‘’`]([^'‘’`]*)['‘’`])"""
_ADD = re.compile(
    rf"add\s+(?:{_QUOTED}|(@\w+)|((?:[\d*][\d*,/–-]*\s+){{2}}(?:\S+\s+){{2}}\S+))\s*(.*)",
    re.IGNORECASE | re.DOTALL,
)
_EDIT = re.compile(rf"edit\s+#?\d+\.?\s*{_QUOTED}?\s*(.*)", re.IGNORECASE | re.DOTALL)
_OWN_OPTION = re.compile(
    r"""(?:\A|(?<=\s))(allow|timezone|channel)=(?:["“”]([^"“”]*)["“”]|(\S+))\s*""", re.IGNORECASE
)
_SIXTH_FIELD = re.compile(r"(?:[\d*?/,-]+|(?i:mon|tue|wed|thu|fri|sat|sun)(?:[,-]\w{3})*)\s")


class _Offer(NamedTuple):
    """What a Save button holds. Nothing is stored until it is pressed, and then all is checked again."""

    typed: str
    basis: str
    """The project of a new schedule, or the revision that an edit was shown for."""
    when: str = ""
    zone: str = ""

    @property
    def value(self) -> str:
        return json.dumps(self, ensure_ascii=False)

    def can_be_made(self, invocation: Invocation) -> bool:
        channel = invocation.place.channel
        has_buttons = bool(channel and invocation.chat.platform_of(channel).me.can.buttons)
        # A button's value isn't masked.
        return has_buttons and len(self.value) <= LONGEST_ON_A_BUTTON and not secrets_in(self.typed)

    def to_save(self, timing: Timing, label: str = "Save") -> Button:
        timed = self._replace(when=as_typed(timing), zone=zone_in_words(timing.timezone))
        return Button(label, Press.SAVE_SCHEDULE, timed.value)

    def to_confirm(self, timing: Timing, shown: str) -> Message:
        return Message([Text(short(f"Not saved yet. {shown}")), Buttons([self.to_save(timing)])])

    def to_choose(self, invocation: Invocation, unclear: Unclear, now: float) -> Message:
        if not self.can_be_made(invocation):
            raise unclear
        choices = list(zip(unclear.choices, unclear.typed, strict=True))
        return Message(
            [
                Text(f"Not saved yet. {unclear.question}"),
                Rows([f"{typed}. {_next_times(timing, now)}" for timing, typed in choices]),
                Buttons([self.to_save(timing, f"Save {typed}") for timing, typed in choices]),
            ]
        )


@subcommand(
    "cron",
    "Run a request by the clock, in your time zone.",
    usage='add "weekdays at 9" REQUEST | preview "TIME" | list | edit N ["TIME"] [REQUEST] | history N '
    "| pause N | resume N | run N | delete N",
    takes=r"""(?a)(list|add(\s+["'`@*0-9].*)?|preview\s.+|edit\s+#?[0-9]{1,9}(\s.*)?"""
    r"""|history\s+#?[0-9]{1,9}(\s+[1-9][0-9]{0,4})?|(pause|resume|run|delete)\s+#?[0-9]{1,9})?\.?""",
    verbatim=True,
)
async def cron(invocation: Invocation) -> Work:
    text = invocation.typed
    action, *rest = words_of(text) or ["list"]
    if action == "add":
        return lambda tx: _add(tx, invocation)
    if action == "preview":
        return lambda tx: _preview(tx, invocation, text[len(action) :])
    seen = await _seen(invocation)
    if action == "list":
        return lambda tx: _list(tx, invocation, seen)
    schedule_id = int(rest[0].strip("#."))
    if action == "history":
        page = int(rest[1]) if rest[1:] else 1
        return lambda tx: _history(tx, invocation, _get(tx, invocation, schedule_id), seen, page)
    if action in ("run", "edit"):
        stored = await invocation.database.read(lambda tx: _get(tx, invocation, schedule_id))
        return await (_run_now if action == "run" else _edit)(invocation, stored)
    return lambda tx: _manage(tx, invocation, action, _get(tx, invocation, schedule_id), seen)


@button(Press.SAVE_SCHEDULE, session_of=None)
def press_save(tx: Transaction, invocation: Invocation, pressed: Pressed) -> Message | None:
    taken = _Offer(*json.loads(pressed.value))
    invocation = replace(invocation, typed=taken.typed)
    action, number, *_ = invocation.words
    if action == "add":
        return _add(tx, invocation, taken)
    stored = _get(tx, invocation, int(number.strip("#")))
    return tx.outside(pressed.value, lambda _: _edit(invocation, stored, taken))(tx)


async def _seen(invocation: Invocation) -> Visibility:
    """The answers are for this person only, so all of their channels count."""
    if invocation.seen:
        return invocation.seen
    return invocation.visibility(*await invocation.chat.channels_of(invocation.actor.id))


def _get(tx: Transaction, invocation: Invocation, schedule_id: int) -> StoredSchedule:
    return invocation.verbs.schedules.get(tx, schedule_id, invocation.actor, invocation.place.channel)


def _list(tx: Transaction, invocation: Invocation, seen: Visibility) -> Message:
    actor, governance = invocation.actor, invocation.verbs.governance
    near = schedules.near(tx, owners=seen.own_ids, channel=invocation.place.channel)
    if not (visible := [each for each in near if governance.may_see(each.project, actor, each.owner)]):
        return notice(
            f'No schedules yet. For example: {invocation.prefix}cron add "weekdays at 9" summarise the news'
        )
    shown = [Text(short(summaries.summary(tx, each, seen))) for each in visible[-MOST_LISTED:]]
    return Message(shown, summary="Your schedules, and this channel's")


def _add(tx: Transaction, invocation: Invocation, taken: _Offer | None = None) -> Message:
    verbs, actor, session = invocation.verbs, invocation.actor, invocation.session(tx)
    found = _ADD.fullmatch(invocation.typed)
    own, request = _read_options(found[5] if found else "")
    if not (found and request.text.strip()):
        raise Refused(f'Write it like this: {invocation.prefix}cron add "weekdays at 9" summarise the news')
    if found[4] and _SIXTH_FIELD.match(found[5]):
        raise Refused("A schedule has five fields: minute, hour, day, month and weekday. Put it in quotes.")
    if request.choices != Choices(mode=request.choices.mode) or "channel" in own or _has_option(request):
        raise Refused("A schedule takes project=, mode=, timezone= and allow=, and no other options.")
    named = taken.basis if taken else request.project or (session.project if session else None)
    if not (project := invocation.place.project(tx, named)):
        raise Refused("Say which project it is for: put project=NAME before the request.")
    offer = taken or _Offer(
        invocation.typed, project, "".join(filter(None, found.groups()[:4])), own.get("timezone", "")
    )
    try:
        timing = read_timing(offer.when, offer.zone, tx.now, own=actor.timezone)
    except Unclear as unclear:
        return offer.to_choose(invocation, unclear, tx.now)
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
    shown = wanted.model_copy(update={"prompt": wanted.title}).describe(tx.now)
    if not taken and offer.can_be_made(invocation):
        verbs.schedules.require_addable(tx, wanted)
        return offer.to_confirm(timing, shown)
    for each in schedules.near(tx, owners=[actor.id]) if taken else ():
        if definition_of(each) == wanted:
            return notice(f"That is saved already, as schedule {each.id}.")
    stored = verbs.schedules.add_directly(tx, wanted)
    outcome = "will post here" if wanted.channel else "is set, and its runs will be among your sessions"
    return notice(f"{label(stored)} {outcome}. {shown}")


def _preview(tx: Transaction, invocation: Invocation, text: str) -> Message:
    zone = next((each[2] or each[3] for each in _OWN_OPTION.finditer(text)), None)
    timing = read_timing(_OWN_OPTION.sub("", text), zone or "", tx.now, own=invocation.actor.timezone)
    invocation.verbs.schedules.require_timing(tx, timing)
    return notice(f"{timing.in_words()}\n{_next_times(timing, tx.now)}\nNothing has been scheduled.")


def _next_times(timing: Timing, now: float) -> str:
    return f"Next: {'; '.join(map(timing.time_in_words, timing.next_times(now))) or 'never'}"


async def _edit(invocation: Invocation, stored: StoredSchedule, taken: _Offer | None = None) -> Work:
    verbs, actor, now = invocation.verbs.schedules, invocation.actor, time.time()
    editing.require_editor(verbs, stored, actor)
    found, before = _EDIT.fullmatch(invocation.typed), definition_of(stored).timing
    own, request = _read_options(found[3] if found else "")
    when, prompt = (found[1] or found[2] or "") if found else "", request.text.strip()
    if not (when or own or prompt) or request.project or request.choices != Choices() or _has_option(request):
        raise Refused(
            f'Give what is to change, in this order: {invocation.prefix}cron edit {stored.id} "TIME" '
            "timezone=ZONE channel=#NAME allow=LIST REQUEST. Its project and mode stay."
        )
    if prompt and not when and _is_a_time(prompt, now):
        raise Refused(f'Put a new time in quotes: {invocation.prefix}cron edit {stored.id} "{prompt}"')
    allow = [each for each in own.get("allow", "").split(",") if each.lower() not in ("", "none")]
    offer = taken or _Offer(invocation.typed, str(stored.revision), when, own.get("timezone", ""))
    try:
        timing = read_timing(offer.when, offer.zone, now, own=actor.timezone, before=before)
    except Unclear as unclear:
        choice = offer.to_choose(invocation, unclear, now)
        return lambda _: choice
    edit = editing.Edit(
        prompt=prompt,
        timing=timing,
        channel=await _channel(invocation, own["channel"], stored) if "channel" in own else None,
        allow=allow if "allow" in own else None,
    )
    planned = await editing.plan(verbs, stored, actor, edit, now)
    after = planned.after
    if offer.basis != str(stored.revision) and after != planned.before:
        raise editing.Outdated(stored)

    def save(tx: Transaction) -> Message:
        shown = after.model_copy(update={"prompt": after.title}).describe(tx.now)
        if not taken and timing != before and offer.can_be_made(invocation):
            editing.require_savable(tx, verbs, planned)
            return offer.to_confirm(timing, "\n".join([shown, *planned.consequences]))
        edited = editing.save_directly(tx, verbs, planned)
        state = "was like that already" if edited.revision == stored.revision else "is changed"
        notes = [*planned.consequences, *["It is still paused."] * bool(edited.paused)]
        # Nothing else keeps a request that never ran.
        if after.prompt != planned.before.prompt:
            notes.append(f"Its request was: {planned.before.prompt}")
        where: Line = (
            ["It posts in ", ChannelName(after.channel), "."] if after.channel else "It posts nowhere."
        )
        moved = [Text(where)] if after.channel != stored.channel else []
        return Message([Text(short("\n".join([f"{label(stored)} {state}. {shown}", *notes]))), *moved])

    return save


def _is_a_time(text: str, now: float) -> bool:
    try:
        return bool(read_timing(text, "", now))
    except Refused as refusal:
        return isinstance(refusal, Unclear)


async def _channel(invocation: Invocation, named: str, stored: StoredSchedule) -> str:
    if named.lower() in ("", "none"):
        return ""
    if named.lower() == "here":
        return invocation.place.channel or ""
    # As a chat delivers the mention of a channel whose name it doesn't give.
    mention = re.fullmatch(r"<?#([CG][A-Z0-9]+)(?:\|[^>]*)?>?", named)
    chat = invocation.verbs.schedules.chat
    return await chat.destination(mention[1] if mention else named, stored.project, invocation.actor)


def _history(
    tx: Transaction, invocation: Invocation, stored: StoredSchedule, seen: Visibility, page: int
) -> Message:
    skip, timing = (page - 1) * FIRINGS_ON_A_PAGE, definition_of(stored).timing
    firings = history.latest(tx, stored.id, seen, FIRINGS_ON_A_PAGE + 1, skip=skip)
    rows: list[Line] = [
        [short(f"{timing.time_in_words(each.stored.due_at)}: {each.in_words} "), _link(tx, invocation, each)]
        for each in firings[:FIRINGS_ON_A_PAGE]
    ]
    more = f"Earlier ones: {invocation.prefix}cron history {stored.id} {page + 1}"
    return Message(
        [
            Text(short(f"{label(stored)}: {definition_of(stored).title}\n{timing.in_words()}")),
            Rows(rows) if rows else Text("It hasn't run yet." if page == 1 else "There are no earlier runs."),
            SmallPrint([more] if len(firings) > FIRINGS_ON_A_PAGE else []),
        ]
    )


def _link(tx: Transaction, invocation: Invocation, firing: history.Firing) -> Line:
    if not firing.run:
        return ""
    session, url = sessions.get(tx, firing.run.session_id), invocation.chat.settings.server.public_url
    if invocation.seen:
        return PageLink(f"/sessions/{session.id}", session.id)
    if session.link:
        return Link(session.link, "Open its thread")
    return Link(session_url(url, session.id), "Open it in the console") if url else session.id


def _has_option(request: AgentRequest) -> bool:
    return bool(re.match(r"\w+=", request.text))


def _read_options(text: str) -> tuple[dict[str, str], AgentRequest]:
    """Ours and a request's usual ones, in any order."""
    leading = re.match(r"""(?:\w+=(?:["“”][^"“”]*["“”]|\S+)\s*)*""", text)
    options = leading[0] if leading else ""
    own = {
        found[1].lower(): (found[2] or found[3] or "").rstrip(",") for found in _OWN_OPTION.finditer(options)
    }
    return own, read_request(_OWN_OPTION.sub("", options) + text[len(options) :])


def _manage(
    tx: Transaction, invocation: Invocation, action: str, stored: StoredSchedule, seen: Visibility
) -> Message:
    verbs, actor = invocation.verbs.schedules, invocation.actor
    if action == "delete":
        verbs.require_deletable(stored, actor)
        schedules.delete(tx, stored.id)
        return notice(f"{label(stored)} is deleted.")
    changed = (
        verbs.pause(tx, stored, f"by {actor.name}") if action == "pause" else verbs.resume(tx, stored, actor)
    )
    return notice(summaries.summary(tx, changed, seen))


async def _run_now(invocation: Invocation, stored: StoredSchedule) -> Work:
    fire = await invocation.verbs.firings.ready_by_hand(stored, invocation.actor)

    def start(tx: Transaction) -> Message:
        fire(tx)
        outcome = ", and will post when it is done" if stored.channel else " in a session of its own"
        return notice(f"{label(stored)} has started{outcome}.")

    return start
