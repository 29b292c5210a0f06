"""The messages with which a run ends."""

from collections.abc import Sequence
from typing import Any

from bot.slack.outbound.parcels import Block, Content
from bot.slack.text.markdown import Page, render
from bot.slack.text.safety import clip, mask
from bot.slack.views import blocks, verdict, wording
from core.git.file_changes import FileChange
from core.sessions.events import RunEnded
from core.sessions.verbs.changed_tests import ChangedTestsReview
from core.sessions.verdict_wording import unconfirmed
from core.sessions.verdicts import Report, Verdict
from storage.work.runs import RunStatus

MOST_FILES = 25
MOST_CAVEATS = 8
PREVIEW_LENGTH = 200
# Past these, the answer leaves too little room for a verdict in its first message.
SHARED_BLOCKS, SHARED_LENGTH = 45, 6000


def messages(
    run_id: str,
    event: RunEnded,
    caveats: Sequence[str],
    notified: str | None,
    buttons: Sequence[Block],
    console_url: str | None = None,
    review: ChangedTestsReview | None = None,
) -> list[Content]:
    *earlier, last = _under_verdict(run_id, event, event.checks, review) if event.checks else _pages(event)
    footer, plain = _changes(event.changes), [last.plain, *map(_change_line, event.changes[:MOST_FILES])]
    notes = [f":warning: {blocks.safe(caveat)}" for caveat in caveats[:MOST_CAVEATS]]
    byline = [f"For {wording.mention(notified)}"] if notified else []
    byline += [wording.spent(event.spent)] if event.spent.steps else []
    byline += [f"<{console_url}|Open in the console>"] if console_url else []
    if byline:
        notes.append(" · ".join(byline))
    if buttons:
        footer.append(blocks.actions(buttons))
    if notes:
        footer.append(blocks.context(*notes))
    closing = Page([*last.blocks, *footer], "\n".join([*plain, *caveats[:MOST_CAVEATS]]))
    pages = [*earlier, closing]
    # With neither checks nor a model, the words are the service's own, and may be about an earlier verdict.
    if event.verdict is not Verdict.PASSED and (event.checks or event.spent.steps):
        pages = [Page(_without_pass(page.blocks), unconfirmed(page.plain)) for page in pages]
    return [
        Content(text=blocks.safe(page.plain, PREVIEW_LENGTH), blocks=tuple(page.blocks), plain=page.plain)
        for page in pages
    ]


def _without_pass(shown: list[Block]) -> list[Block]:
    """Each text is read with the one before it, as when a check that is named "checks" passed."""
    before = ""

    def visit(node: Any) -> Any:
        nonlocal before
        if isinstance(node, list):
            return [visit(each) for each in node]
        if not isinstance(node, dict):
            return node
        if not isinstance(text := node.get("text"), str):
            return {key: visit(value) for key, value in node.items()}
        text = unconfirmed(text, after=before)
        before = (before + text)[-PREVIEW_LENGTH:]
        return node | {"text": text}

    return [visit(block) for block in shown]


def _under_verdict(
    run_id: str, event: RunEnded, report: Report, review: ChangedTestsReview | None
) -> list[Page]:
    lead, is_done = verdict.page(report, run_id, review), event.status is RunStatus.DONE
    if is_done and not event.text and not event.spent.steps:
        return [lead]
    first, *rest = _pages(event)
    if first.size + lead.size > SHARED_BLOCKS or len(first.plain) + len(lead.plain) > SHARED_LENGTH:
        rest.insert(0, first)
    else:
        is_fix = report.verdict is Verdict.NO_NEW_FAILURES and report.shown.mended.count
        is_backed = is_fix or report.verdict is Verdict.PASSED
        caption = "The agent's own words" + ("" if is_backed else ", which the checks don't confirm")
        shown = _captioned(f"{caption}:", first) if is_done and event.spent.steps else first
        lead = Page([*lead.blocks, *shown.blocks], f"{lead.plain}\n{shown.plain}")
    # Each message makes a notification of its own, and may be read without the first.
    return [lead, *(_captioned(f"{report.headline} · the agent's own words:", page) for page in rest)]


def _captioned(caption: str, page: Page) -> Page:
    return Page([blocks.context(caption), *page.blocks], f"{caption}\n{page.plain}")


def _pages(event: RunEnded) -> list[Page]:
    if event.status is RunStatus.DONE and event.was_order and not event.text:
        return _said("Done.")
    if event.status is RunStatus.DONE:
        answer = verdict.defused(event.text, event.verdict) if event.spent.steps else event.text
        return render(mask(answer)) or _said("The model finished without an answer. Reply to ask for one.")
    if event.status is RunStatus.FAILED and event.was_order:
        return _said(event.text)
    if event.status is RunStatus.FAILED:
        return _said(f"I couldn't finish. {event.text}\nReply in this thread to try again.")
    who = f" by {event.stopped_by.name}" if event.stopped_by else ""
    return _said(
        f"Stopped{who}. {'The changes so far are kept. ' if event.changes else ''}Reply to carry on."
    )


def _said(text: str) -> list[Page]:
    shown = clip(mask(text), blocks.TEXT_LIMIT)
    return [Page([blocks.lines([[blocks.leaf(shown)]])], shown)]


def _changes(changes: Sequence[FileChange]) -> list[Block]:
    if not changes:
        return []
    rows = [[blocks.leaf(f"{wording.count(len(changes), 'file')} changed", "bold")]]
    rows += [
        [blocks.leaf(_path(change), "code"), blocks.leaf(f" {_size(change)}")]
        for change in changes[:MOST_FILES]
    ]
    if len(changes) > MOST_FILES:
        rows.append([blocks.leaf(f"and {len(changes) - MOST_FILES:,} more; !diff shows them all")])
    return [blocks.lines(rows)]


def _change_line(change: FileChange) -> str:
    return f"{_path(change)} {_size(change)}"


def _path(change: FileChange) -> str:
    return blocks.one_line(change.path, 150)


def _size(change: FileChange) -> str:
    lines = "binary" if change.added is None else f"+{change.added} −{change.removed}"
    return lines if change.status == "modified" else f"{lines} ({change.status})"
