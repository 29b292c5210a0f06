"""Events that take a line or two: `news` for everyone in the thread, or a `detail` for the console."""

from bot.chat.message import Bold, File, Markdown, Message, Part, Rows, SmallPrint, Text
from bot.chat.present.presenter import Shown, ThreadContext, Where, detail, news, presents
from bot.chat.present.reviews import review
from bot.chat.present.verdicts import without_headlines
from bot.chat.text import LONGEST_INLINE_CODE, clip, one_line, short
from core.policy.actors import ActorKind
from core.screen.masking import mask
from core.sessions import events
from core.sessions.events import (
    Compacted,
    Described,
    HostAllowed,
    Shortened,
    SourceSummarised,
    SubagentEnded,
    SubagentReported,
    SubagentStarted,
)
from core.sessions.log import Entry
from core.sessions.verdicts import Verdict
from storage.work.runs import RunStatus

WHOLE_MESSAGE = "message.txt"


@presents(events.MessageReceived)
def relayed(event: events.MessageReceived, _entry: Entry, context: ThreadContext) -> Shown | None:
    """Shows in the thread what was said to the agent from outside the chat."""
    context.view.caveats += event.caveats
    if event.is_correction:
        return news(f"{one_line(event.actor.name)} edited the request, and I'm going by the new words.")
    # A schedule's or a hook's request is in its thread's first line.
    if event.origin or event.is_from_button or event.actor.standing is ActorKind.AUTOMATION:
        return None
    if event.comments:
        return Shown(review(event, context.platform), where=Where.CHAT)
    text = clip(whole := mask(event.text), LONGEST_INLINE_CODE)
    parts: list[Part] = [
        Rows([Bold(f"{one_line(event.actor.name)} wrote, outside {context.platform}:"), text])
    ]
    if text != whole:
        parts += [File(WHOLE_MESSAGE, whole), SmallPrint([f"The whole is in {WHOLE_MESSAGE} above."])]
    return Shown(Message(parts), where=Where.CHAT)


@presents(events.AgentSaid)
def agent_said(event: events.AgentSaid, entry: Entry, context: ThreadContext) -> Shown:
    context.view.spoke_at = entry.seq
    return Shown(Message([Markdown(mask(without_headlines(event.text)), "Still working:")], denies_pass=True))


@presents(events.Noticed)
def noticed(event: events.Noticed, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(event.text) if event.passing else _long_news(event.text)


@presents(events.CheckoutRebuilt)
def checkout_rebuilt(event: events.CheckoutRebuilt, _entry: Entry, _context: ThreadContext) -> Shown:
    return _long_news(event.text)


def _long_news(text: str) -> Shown:
    shown = short(text)
    return Shown(Message([Text(shown)], more="" if shown == mask(text) else text))


@presents(events.ChoiceChanged)
def choice_changed(event: events.ChoiceChanged, _entry: Entry, _context: ThreadContext) -> Shown:
    return news(short(f"{event.actor.name} set this thread's {event.setting} to {event.value}."))


@presents(events.SessionPrepared)
def prepared(event: events.SessionPrepared, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(f"Checked out {event.branch} at {event.commit[:10]}")


@presents(events.DirectCallQueued)
def direct_call(event: events.DirectCallQueued, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(f"{event.actor.name} asked for {event.call.name.replace('_', ' ')}")


@presents(HostAllowed)
def host_allowed(event: HostAllowed, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(f"This run may reach {event.host}")


@presents(SubagentStarted)
def subagent_started(event: SubagentStarted, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(
        f"{_called(event.assignment.name, event.project)} started", page=f"/sessions/{event.session_id}"
    )


def _called(name: str, project: str | None) -> str:
    return f"The task in {project}" if project else f"Sub-agent {name}"


@presents(SubagentEnded)
def subagent_ended(event: SubagentEnded, _entry: Entry, _context: ThreadContext) -> Shown:
    name, more = _called(event.name, event.project), without_headlines(event.text)
    if event.status is RunStatus.DONE:
        return detail(f"{name} reported", "good", more=more)
    if event.status is RunStatus.FAILED:
        return detail(f"{name} failed", "bad", more=more)
    return detail(f"{name} was stopped", "warn", more=more)


@presents(SubagentReported)
def subagent_reported(event: SubagentReported, _entry: Entry, _context: ThreadContext) -> Shown | None:
    if event.adopted is None:
        return None
    return detail(f"The change of {event.name} was {'adopted' if event.adopted else 'left out'}")


@presents(Shortened)
def shortened(event: Shortened, _entry: Entry, _context: ThreadContext) -> Shown | None:
    return (
        detail("Old tool output was taken out of what the model sees, to make room") if event.masked else None
    )


@presents(Compacted)
def compacted(event: Compacted, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail("The model sees a summary in place of the earlier conversation", more=event.summary)


@presents(events.Forked)
def forked(event: events.Forked, _entry: Entry, context: ThreadContext) -> Shown:
    context.view.checks_fail = bool(event.checks and event.checks.verdict is Verdict.FAILED)
    return detail(f"Forked from “{event.source.title}”", page=f"/sessions/{event.source.session_id}")


@presents(SourceSummarised)
def source_summarised(event: SourceSummarised, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(f"Summary of “{event.source.title}”", more=event.text)


@presents(Described)
def described(event: Described, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(f"Described the change as “{event.title}”", more=event.body)
