"""The verdict on a tree, for a pull request."""

import re

from core.checks import wording
from core.sessions.history import History
from core.sessions.standing import report_on
from core.sessions.verdicts import Verdict, unverified

LONGEST_LINE = 300


def evidence(history: History, tree: str) -> tuple[str, bool]:
    """Markdown, and whether the checks passed on exactly this tree."""
    report = report_on(history, tree) or unverified(tree, "The checks have not been run on these files.")
    lines = [f"**{report.verdict.label}** on tree `{tree[:10]}`", ""]
    if report.reason:
        lines += [_inert(report.reason), ""]
    for check in report.checks:
        lines.append(f"- `{check.name}`: {wording.figures(check)}")
        lines += [f"  - {_inert(remark)}" for remark in wording.remarks(check)]
    lines += [f"- ⚠️ {_inert(callout)}" for callout in report.callouts]
    return "\n".join(lines).strip(), report.verdict is Verdict.PASSED


def _inert(text: str) -> str:
    """In a code span, nothing that a test printed can mention someone, link or close an issue."""
    line = " ".join(text.split())[:LONGEST_LINE]
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}"
