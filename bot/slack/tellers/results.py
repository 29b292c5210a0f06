"""Posts the messages with which a run ends."""

from bot import phrases
from bot.console.links import session_url
from bot.slack.outbound.parcels import Block
from bot.slack.tellers.narration import Narration, View
from bot.slack.tellers.pictures import without_sources
from bot.slack.views import blocks, result
from bot.slack.views.blocks import Press
from core.policy.actors import ActorKind
from core.sessions import events
from core.sessions.log import Entry
from core.sessions.verbs.changed_tests import review_of
from storage.work.runs import RunStatus

_NOT_IN_SLACK = (ActorKind.AUTOMATION, ActorKind.CLIENT)


def tell(narration: Narration, entry: Entry) -> None:
    view = narration.view
    match event := entry.event:
        case events.MessageReceived():
            view.caveats += event.caveats
        case events.RunOpened():
            view.requester = None if event.requester.standing in _NOT_IN_SLACK else event.requester.id
        case events.SnapshotTaken():
            view.tree = event.change.key if event.change else event.tree
        case events.RunEnded(status=RunStatus.DONE, text="", checks=None, was_order=True, notes=()):
            view.spoke_at = entry.seq
        case events.RunEnded():
            notified = None if narration.thread.channel.startswith("D") else view.requester
            buttons = _buttons(view, entry, event)
            if view.diagrams and event.status is RunStatus.DONE:
                event = event.model_copy(update={"text": without_sources(event.text, view.diagrams)})
            page = narration.public_url and session_url(narration.public_url, narration.session.id)
            run_id, review = str(entry.run_id), review_of(narration.tx, narration.session.id, event.checks)
            messages = result.messages(
                run_id, event, [*event.notes, *view.caveats], notified, buttons, page, review
            )
            for number, content in enumerate(messages):
                narration.post(result_key(run_id, number), content, owed=number == 0)
            view.caveats, view.spoke_at = [], entry.seq


def result_key(run_id: str, number: int = 0) -> str:
    return f"result/{run_id}/{number}"


def _buttons(view: View, entry: Entry, event: events.RunEnded) -> list[Block]:
    if event.is_plan:
        return [blocks.button("Carry out this plan", Press.CARRY_OUT, str(entry.run_id), "primary")]
    if event.was_order or not (event.changes or event.offer):
        return []
    # The key ties each button to the files and commits that this result describes.
    value = f"{entry.run_id} {event.offer.key if event.offer else view.tree}"
    undo = blocks.button("Undo", Press.UNDO, value)
    if not event.offer:
        return [undo]
    label = phrases.push_button(event.offer.is_update)
    # Under Tests changed, the decision comes first.
    return [blocks.button(label, Press.PULL_REQUEST, value, None if event.acceptors else "primary"), undo]
