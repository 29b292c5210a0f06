"""The verdict on a tree, for a pull request."""

import re

from core.checks import wording
from core.sessions.verdicts import Report

LONGEST_LINE = 300


def evidence(report: Report) -> str:
    lines = [f"**{report.verdict.label}** on tree `{report.tree[:10]}`", ""]
    if report.reason:
        lines += [_inert(report.reason), ""]
    for check in report.checks:
        lines.append(f"- `{check.name}`: {wording.figures(check)}")
        lines += [f"  - {_inert(remark)}" for remark in wording.remarks(check)]
    lines += [f"- ⚠️ {_inert(callout)}" for callout in report.callouts]
    return "\n".join(lines).strip()


def _inert(text: str) -> str:
    """In a code span, nothing that a test printed can mention someone, link or close an issue."""
    line = " ".join(text.split())[:LONGEST_LINE]
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}"
