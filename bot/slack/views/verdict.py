"""The part of a result that only the service writes: the verdict, each check, and the call-outs."""

import re

from bot.slack.outbound.parcels import Block
from bot.slack.text.markdown import Page
from bot.slack.views import blocks
from bot.slack.views.blocks import Press
from bot.slack.views.wording import count
from core.checks import wording
from core.sessions.verdicts import Remedy, Report, Verdict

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
_LABELS = "|".join(verdict.label for verdict in Verdict)
_LINE_START = r"^(?::\w{1,40}:|[^\w\n\"'`]|_){0,20}?"
_LOOKALIKE = re.compile(
    rf"(?:{_LINE_START}|[*_]{{1,3}})({_LABELS})(?![^\W_])[*_]*", re.IGNORECASE | re.MULTILINE
)

Row = list[Block]


def page(report: Report, run_id: str) -> Page:
    tree = f" · snapshot {report.tree[:10]}" if report.tree else ""
    reworked = report.reworks and report.verdict is Verdict.PASSED
    detail = (f" after {count(len(report.reworks), 'rework')}" if reworked else "") + tree
    headline = blocks.section(f"*{report.verdict.label}* :{EMOJI[report.verdict]}:{detail}")
    rows = [*_text(report.reason), *_checks(report)]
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
    plain = [report.verdict.label + detail, *("".join(leaf["text"] for leaf in row) for row in rows)]
    return Page([headline, blocks.lines(rows), *([blocks.actions(logs)] if logs else [])], "\n".join(plain))


def failed_round(number: int, cause: str) -> str:
    return f"Round {number} failed and went back to the agent: {blocks.one_line(cause, CAUSE_LENGTH)}"


def defused(answer: str) -> str:
    """The model can't open a line with a verdict, or stress one, whether or not the run has one."""
    return _LOOKALIKE.sub(lambda found: f"The agent says “{found[1].lower()}”", answer)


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
