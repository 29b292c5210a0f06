"""The part of a result that only the service writes: the verdict, each check, and the call-outs."""

import re

from bot.slack.outbound.parcels import Block
from bot.slack.text.markdown import Page
from bot.slack.views import blocks, changed_tests
from bot.slack.views.blocks import Press
from bot.slack.views.wording import count
from core.checks import wording
from core.sessions.verbs.changed_tests import ChangedTestsReview
from core.sessions.verdict_wording import however_written, unconfirmed
from core.sessions.verdicts import HEADLINES, Remedy, Report, Verdict

MOST_REMARKS = 12
MOST_CALLOUTS = 10
REMARK_LENGTH = 300
CAUSE_LENGTH = 200
WHAT_NEXT = "What should I do next? Reply with a hint, or ask me to try again."
OFFER_SETUP = "Type !setup, and I will work out how to run this project's tests."
EMOJI = {
    Verdict.PASSED: "white_check_mark",
    Verdict.FAILED: "x",
    Verdict.NO_NEW_FAILURES: "warning",
    Verdict.UNVERIFIED: "warning",
}
_MARKS = {Verdict.PASSED: "✓", Verdict.FAILED: "✗", Verdict.NO_NEW_FAILURES: "✗", Verdict.UNVERIFIED: "?"}
_LINE_START = r"^(?::\w{1,40}:|[^\w\n\"'`]|_){0,20}?"
_HEADLINES = "|".join(f"({however_written(headline)})" for headline in HEADLINES)
_LOOKALIKE = re.compile(
    rf"(?:{_LINE_START}|[*_]{{1,3}})(?:{_HEADLINES})(?![^\W_])[*_]*", re.IGNORECASE | re.MULTILINE
)

Row = list[Block]


def page(report: Report, run_id: str, review: ChangedTestsReview | None = None) -> Page:
    tree = f" · snapshot {report.tree[:10]}" if report.tree else ""
    reworked = report.reworks and report.verdict is Verdict.PASSED
    detail = (f" after {count(len(report.reworks), 'rework')}" if reworked else "") + tree
    headline = blocks.section(f"*{report.headline}* :{EMOJI[report.verdict]}:{detail}")
    evidence = [row for line in wording.shown(report) for row in _text(line)]
    lead, rows = [*evidence, *_text(report.reason)], _checks(report)
    for number, cause in enumerate(report.reworks, 1):
        rows += _text(f"↳ {failed_round(number, cause)}")
    rows += [row for callout in report.callouts[:MOST_CALLOUTS] for row in _text(f"⚠ {callout}")]
    if report.gave_up:
        rows.append([blocks.leaf(f"{report.gave_up} {WHAT_NEXT}", "bold")])
    offers_setup = report.verdict is Verdict.UNVERIFIED and report.remedy is Remedy.SETUP
    rows += _text(OFFER_SETUP) * offers_setup
    logs = [blocks.button("Work out the setup", Press.DRAFT_SETUP, run_id)] * offers_setup
    logs += [
        blocks.button(f"Log: {check.name}", Press.CHECK_LOG, f"{run_id} {check.log_id}")
        for check in report.checks
        if check.log_id
    ]
    if report.evidence:
        logs.append(blocks.button("Report", Press.ATTACH_ARTIFACT, report.evidence))
    parts = [_rows(lead), changed_tests.page(review, run_id), _rows(rows)] if review else [_rows(lead + rows)]
    shown = [headline, *(block for part in parts for block in part.blocks)]
    plain = [report.headline + detail, *(part.plain for part in parts if part.plain)]
    return Page([*shown, *([blocks.actions(logs)] if logs else [])], "\n".join(plain))


def _rows(rows: list[Row]) -> Page:
    return Page([blocks.lines(rows)] if rows else [], "\n".join(map(blocks.text_of, rows)))


def failed_round(number: int, cause: str) -> str:
    return f"Round {number} failed and went back to the agent: {blocks.one_line(cause, CAUSE_LENGTH)}"


def defused(answer: str, verdict: Verdict | None = None) -> str:
    """The model can't open a line with a headline or stress one, nor claim a pass that the run lacks."""
    answer = _LOOKALIKE.sub(_attributed, answer)
    return answer if verdict is Verdict.PASSED else unconfirmed(answer)


def _attributed(found: re.Match[str]) -> str:
    headline = HEADLINES[(found.lastindex or 1) - 1]
    words = headline.lower()
    return f"The agent says {unconfirmed(words) if headline == Verdict.PASSED.label else f'“{words}”'}"


def _checks(report: Report) -> list[Row]:
    rows: list[Row] = []
    room = MOST_REMARKS
    for check in report.checks:
        mark, figures = _MARKS[check.verdict], wording.figures(check)
        rows.append([blocks.leaf(f"{mark} "), blocks.leaf(check.name, "code"), blocks.leaf(f" {figures}")])
        # Each check keeps its first remark, however many those before it had.
        remarks = list(wording.remarks(check))[: max(room, 1)]
        rows += [[blocks.leaf(f"      {blocks.one_line(remark, REMARK_LENGTH)}")] for remark in remarks]
        room -= len(remarks)
    return rows


def _text(text: str) -> list[Row]:
    return [[blocks.leaf(blocks.one_line(text, 2 * REMARK_LENGTH))]] if text else []
