"""The message with which a run ends, and the events that lead up to it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from bot.chat.message import (
    Abridged,
    Bold,
    Button,
    Buttons,
    Code,
    DiffStat,
    Emoji,
    File,
    Line,
    Link,
    Markdown,
    Mention,
    Message,
    PageLink,
    Part,
    Press,
    Rows,
    SmallPrint,
    Text,
    Time,
    Tone,
    joined,
    plain_text,
)
from bot.chat.present import companions, setups, wording
from bot.chat.present.artifacts import screenshot
from bot.chat.present.changed_tests import comparisons, review_parts
from bot.chat.present.presenter import ResultFacts, Shown, ThreadContext, Where, detail, presents
from bot.chat.present.verdicts import CAUSE_LENGTH, failed_round, tone_of, verdict_parts, without_headlines
from bot.chat.text import one_line, reveal, short
from bot.console_links import session_url
from core.git.trees import FileChange
from core.policy.actors import ActorKind
from core.screen.masking import mask
from core.sessions import events, log
from core.sessions.events import ChangedTestsRefused, ChangedTestsVoted, RunEnded
from core.sessions.events.checks import (
    ChangedTestsAccepted,
    ChecksStarted,
    Diagram,
    DiagramsDrawn,
    ReworkRequested,
)
from core.sessions.log import Entry
from core.sessions.verbs.changed_tests import ChangedTestsReview, ReviewStatus
from core.sessions.verbs.corrections import DELETION
from core.sessions.verdicts import Report, Verdict
from core.text import counted
from storage.work.events import first_of
from storage.work.runs import RunStatus

MOST_FILES = 25
MOST_CAVEATS = 8
MOST_KEY_SHOTS = 3
LONGEST_CAUSE = 3000
MOST_UNACCEPTED = 10
# Within these, a verdict and its answer fit one message whatever the votes add.
ROOMY_LENGTH, ROOMY_LINES = 4500, 12
STILL_FAILING = "No file changed in this run, so the checks still fail."
STILL_CHANGED = "No file changed in this run, and nobody has accepted the test changes above."


@presents(events.RunOpened)
def run_opened(event: events.RunOpened, _entry: Entry, context: ThreadContext) -> None:
    is_in_chat = event.requester.standing not in (ActorKind.AUTOMATION, ActorKind.CLIENT)
    context.view.requester = event.requester.id if is_in_chat else None


@presents(events.SnapshotTaken)
def snapshot_taken(event: events.SnapshotTaken, _entry: Entry, context: ThreadContext) -> None:
    context.view.tree = event.change.key if event.change else event.tree


@presents(events.Undone)
def undone(_event: events.Undone, entry: Entry, context: ThreadContext) -> None:
    context.view.undo_run = entry.run_id


@presents(DiagramsDrawn)
def diagrams_drawn(event: DiagramsDrawn, _entry: Entry, context: ThreadContext) -> None:
    context.view.diagrams = list(event.diagrams)


@presents(ChecksStarted)
def checks_started(event: ChecksStarted, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(f"Checks, round {event.round}: {', '.join(event.names)}")


@presents(ReworkRequested)
def rework_requested(event: ReworkRequested, _entry: Entry, _context: ThreadContext) -> Shown:
    more = event.cause if len(event.cause) > CAUSE_LENGTH else ""
    return detail(failed_round(event.round, event.cause), "bad", more=more)


@presents(RunEnded)
def run_ended(event: RunEnded, entry: Entry, context: ThreadContext) -> Iterator[Shown]:
    view, run_id = context.view, str(entry.run_id)
    diagrams, view.diagrams = view.diagrams if event.status is RunStatus.DONE else [], []
    view.spoke_at = entry.seq
    if event.verdict:
        view.tests_changed = bool(event.checks and event.checks.changed_tests)
        view.checks_fail = event.verdict is Verdict.FAILED
    elif not event.was_order and (view.checks_fail or view.tests_changed):
        # A failure can't be talked away.
        view.caveats.append(STILL_FAILING if view.checks_fail else STILL_CHANGED)
    # Such a direct call has shown its outcome itself, as a push does.
    is_said = (
        event.was_order and event.status is RunStatus.DONE and not (event.text or event.checks or event.notes)
    )
    if not is_said:
        facts = ResultFacts(
            seq=entry.seq,
            caveats=view.caveats,
            requester=None if event.stopped_by == DELETION else view.requester,
            change_key=view.tree,
            is_undo=view.undo_run == run_id,
            diagrams=diagrams,
        )
        if review := context.review_of(event.checks):
            view.unaccepted = dict([*view.unaccepted.items(), (run_id, facts)][-MOST_UNACCEPTED:])
        view.caveats = []
        yield _shown_result(event, run_id, facts, review, context)
    # If the picture can't be attached, its source is posted.
    files = [File(_diagram_name(number), each.source, each.blob) for number, each in enumerate(diagrams, 1)]
    yield Shown(
        Message([*files, *(_evidence(event.checks, entry) if event.checks else [])]), where=Where.CHAT
    )
    yield Shown(Message(files), where=Where.CONSOLE)
    if view.unposted_draft:
        yield setups.shown_card(context, view.unposted_draft)


@presents(ChangedTestsVoted)
def tests_voted(event: ChangedTestsVoted, _entry: Entry, context: ThreadContext) -> Iterator[Shown]:
    yield detail(f"{event.actor.name} voted to accept the test changes")
    yield from _results_again(event.changes_id, context)


@presents(ChangedTestsAccepted)
def tests_accepted(event: ChangedTestsAccepted, _entry: Entry, context: ThreadContext) -> Iterator[Shown]:
    yield detail(f"{wording.names(event.by)} accepted the test changes", "good")
    yield from _results_again(event.changes.id, context)
    context.view.tests_changed, context.view.unaccepted = False, {}


@presents(ChangedTestsRefused)
def tests_refused(event: ChangedTestsRefused, _entry: Entry, _context: ThreadContext) -> Shown:
    return detail(
        f"{event.actor.name} tried to accept changed tests, and was refused", "warn", more=event.reason
    )


def _results_again(changes_id: str, context: ThreadContext) -> list[Shown]:
    """The results that ask about these tests, with the choice as it stands now."""
    tx, session_id = context.tx, context.session.id
    review = context.reviews[changes_id]
    return [
        _shown_result(ended, run_id, facts, review, context)
        for run_id in review.run_ids
        if (facts := context.view.unaccepted.get(run_id))
        and (row := first_of(tx, session_id, facts.seq - 1, ("run_ended",)))
        and isinstance(ended := log.entry_of(row).event, RunEnded)
    ]


def _shown_result(
    event: RunEnded,
    run_id: str,
    facts: ResultFacts,
    review: ChangedTestsReview | None,
    context: ThreadContext,
) -> Shown:
    message = result(event, run_id, facts, review, context)
    # Its thread may be gone with the request, and then nobody is waiting for it.
    owed_to = None if event.stopped_by == DELETION else facts.requester or context.view.owner
    return Shown(message, result_key(run_id), owed_to=owed_to)


def result_key(run_id: str) -> str:
    return f"result/{run_id}"


def result(
    event: RunEnded,
    run_id: str,
    facts: ResultFacts,
    review: ChangedTestsReview | None,
    context: ThreadContext,
) -> Message:
    parts: list[Part] = []
    if report := event.checks:
        changed = review_parts(review, context.session.id, run_id, context.is_group) if review else []
        parts += verdict_parts(report, context.session.id, run_id, changed)
    parts = companions.with_other_changes(parts, event, context.session.project)
    if not report or event.status is not RunStatus.DONE or event.text or event.spent.steps:
        words = _last_words(event, facts.diagrams)
        if report and review and isinstance(words, Markdown):
            words = replace(words, is_apart=_is_crowded(report, review, words, context))
        parts.append(words)
    return Message(
        [
            *parts,
            _changes(event.changes),
            Buttons(_buttons(event, run_id, facts)),
            _footer(event, run_id, facts, context),
        ],
        tone=_tone(event),
        # With neither checks nor a model, the words are our own, and may be about an earlier verdict.
        denies_pass=event.verdict is not Verdict.PASSED and bool(report or event.spent.steps),
    )


def _is_crowded(report: Report, review: ChangedTestsReview, answer: Markdown, context: ThreadContext) -> bool:
    """Votes edit this result. If that moved the answer from one message to another, it would show twice."""
    before_votes = replace(review, voters=[], status=ReviewStatus.OPEN)
    lead = verdict_parts(report, "", "", review_parts(before_votes, "", "", context.is_group))
    size = len(plain_text(Message([*lead, answer])))
    return size > ROOMY_LENGTH or answer.text.count("\n") > ROOMY_LINES


def round_of_checks(
    report: Report, entry: Entry, review: ChangedTestsReview | None, context: ThreadContext
) -> Message:
    """One round by itself, whether or not a run ended with it."""
    session_id, run_id = context.session.id, str(entry.run_id)
    changed: list[Part] = [comparisons(report.changed_tests, session_id)] if report.changed_tests else []
    if review:
        changed = review_parts(review, session_id, run_id, context.is_group)
    return Message(
        [*verdict_parts(report, session_id, run_id, changed), SmallPrint([Time(entry.at)])],
        tone=tone_of(report.verdict),
        denies_pass=report.verdict is not Verdict.PASSED,
    )


def _footer(event: RunEnded, run_id: str, facts: ResultFacts, context: ThreadContext) -> Part:
    caveats, session_id = [*event.notes, *facts.caveats], context.session.id
    byline: list[Line] = (
        [["For ", Mention(facts.requester)]] if facts.requester and not context.is_direct else []
    )
    byline += [wording.spent(event.spent)] if event.spent.steps else []
    to_console = (
        [Link(session_url(url, session_id), "Open in the console")] if (url := context.public_url) else []
    )
    # The files that the result lists are the run's own.
    changes = f"/sessions/{session_id}/changes" + f"?run={run_id}" * bool(event.changes)
    to_diff = [PageLink(changes, "View the diff")] if event.changes or event.offer else []
    first: list[Line] = [[Emoji.WARNING, f" {short(caveat)}"] for caveat in caveats[:MOST_CAVEATS]]
    first += [joined([*byline, *to_console], " · ")] if byline or to_console else []
    whole = [Text([Emoji.WARNING, f" {reveal(mask(caveat))}"]) for caveat in caveats]
    return Abridged([SmallPrint(first)], [*whole, SmallPrint([joined([*byline, *to_diff], " · ")])])


def _tone(event: RunEnded) -> Tone:
    if event.status is RunStatus.FAILED or event.worst_verdict is Verdict.FAILED:
        return "bad"
    return (
        "good" if event.status is RunStatus.DONE and event.worst_verdict in (None, Verdict.PASSED) else "warn"
    )


def _last_words(event: RunEnded, diagrams: Sequence[Diagram]) -> Part:
    if event.status is RunStatus.DONE and event.text.strip():
        return _answer(event, diagrams)
    if event.status is RunStatus.DONE:
        text = "Done." if event.was_order else "The model finished without an answer. Reply to ask for one."
    elif event.status is RunStatus.FAILED and event.was_order:
        text = event.text
    elif event.status is RunStatus.FAILED:
        text = f"I couldn't finish. {event.text}\nReply in this thread to try again."
    elif event.stopped_by == DELETION:
        text = f"Stopped, as the request was deleted.{' The changes so far are kept.' * bool(event.changes)}"
    else:
        who = f" by {event.stopped_by.name}" if event.stopped_by else ""
        text = f"Stopped{who}. {'The changes so far are kept. ' if event.changes else ''}Reply to carry on."
    return Abridged([Rows([short(text, LONGEST_CAUSE)])], [Rows([text])])


def _answer(event: RunEnded, diagrams: Sequence[Diagram]) -> Markdown:
    text = _without_sources(event.text, diagrams) if diagrams else event.text
    text = mask(without_headlines(text, event.verdict and event.worst_verdict) if event.spent.steps else text)
    if not (report := event.checks):
        return Markdown(text)
    is_fix = report.verdict is Verdict.NO_NEW_FAILURES and report.shown.mended.count
    doubt = "" if is_fix or report.verdict is Verdict.PASSED else ", which the checks don't confirm"
    caption = f"The agent's own words{doubt}:" if event.spent.steps else ""
    return Markdown(text, caption, f"{report.headline} · the agent's own words:")


def _without_sources(answer: str, diagrams: Sequence[Diagram]) -> str:
    lines = re.split(r"\r\n?|\n", answer)
    for number, diagram in reversed(list(enumerate(diagrams, 1))):
        first, end = diagram.lines
        indent = re.split("```|~~~", "".join(lines[first : first + 1]))[0]
        lines[first:end] = [f"{indent}_(See {_diagram_name(number)} below.)_"]
    return "\n".join(lines)


def _diagram_name(number: int) -> str:
    return f"diagram-{number}.png"


def _evidence(report: Report, entry: Entry) -> list[File]:
    worst_first = sorted(report.checks, key=lambda check: list(Verdict).index(check.verdict))
    files = [screenshot(shot, entry) for check in worst_first for shot in check.telling_pictures]
    has_page = report.evidence and any(check.shots for check in report.checks)
    return files[:MOST_KEY_SHOTS] + ([File("report.html", blob=report.evidence)] if has_page else [])


def _changes(changes: Sequence[FileChange]) -> Rows:
    if not changes:
        return Rows([])
    rows: list[Line] = [Bold(f"{counted(len(changes), 'file')} changed")]
    rows += [[Code(one_line(change.path, 150)), _size(change)] for change in changes[:MOST_FILES]]
    if len(changes) > MOST_FILES:
        rows.append(f"and {len(changes) - MOST_FILES:,} more; !diff shows them all")
    return Rows(rows)


def _size(change: FileChange) -> DiffStat:
    return DiffStat(change.added, change.removed, one_line(change.remark, 200))


def _buttons(event: RunEnded, run_id: str, facts: ResultFacts) -> list[Button]:
    if event.is_plan:
        return [Button("Carry out this plan", Press.CARRY_OUT, run_id, "primary")]
    if facts.is_undo:
        return [redo_button(f"{run_id} {facts.change_key}")]
    if event.was_order or not (event.changes or event.offer):
        return []
    # The key ties each button to the files and commits that this result describes.
    value = f"{run_id} {event.offer.key if event.offer else facts.change_key}"
    if not event.offer:
        return [undo_button(value)]
    return [
        pull_request_button(event.offer, value, awaits_acceptance=bool(event.acceptors)),
        undo_button(value),
    ]


def pull_request_button(offer: events.Offer, value: str, *, awaits_acceptance: bool) -> Button:
    label = "Update pull request" if offer.is_update else "Open pull request"
    # Under Tests changed, the decision comes first.
    return Button(label, Press.PULL_REQUEST, value, None if awaits_acceptance else "primary", "!pr")


def undo_button(value: str) -> Button:
    return Button("Undo", Press.UNDO, value, typed="!undo")


def redo_button(value: str) -> Button:
    return Button("Redo", Press.REDO, value, typed="!redo")
