"""Attaches pictures: those that a card is about, and a result's screenshots, report and diagrams."""

import re
from collections.abc import Sequence

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Upload
from bot.slack.tellers.narration import Narration
from bot.slack.views.cards import card_key
from core.sessions import events
from core.sessions.log import Entry
from core.sessions.needs import Approval
from core.sessions.shots import Diagram, DiagramsDrawn, Shot
from core.sessions.verdicts import Report, Verdict
from storage.runs import RunStatus

MOST_KEY_SHOTS = 3


def tell(narration: Narration, entry: Entry) -> None:
    match event := entry.event:
        case events.WaitOpened(need=Approval() as need):
            for number, shot in enumerate(need.pictures):
                _attach(narration, f"{card_key(event.wait_id)}/{number}", f"{shot.name}.png", shot.blob)
        case DiagramsDrawn():
            narration.view.diagrams = list(event.diagrams)
        case events.RunEnded():
            key = narration.key_of(entry)
            drawn = narration.view.diagrams if event.status is RunStatus.DONE else []
            for number, diagram in enumerate(drawn, 1):
                # If Slack won't take the picture, it gets the source.
                _attach(narration, f"{key}/diagram/{number}", _name(number), diagram.blob, diagram.source)
            narration.view.diagrams = []
            if event.checks:
                _attach_evidence(narration, key, event.checks)


def without_sources(answer: str, diagrams: Sequence[Diagram]) -> str:
    lines = re.split(r"\r\n?|\n", answer)
    for number, diagram in reversed(list(enumerate(diagrams, 1))):
        first, end = diagram.lines
        indent = re.split("```|~~~", "".join(lines[first : first + 1]))[0]
        lines[first:end] = [f"{indent}_(See {_name(number)} below.)_"]
    return "\n".join(lines)


def _name(number: int) -> str:
    return f"diagram-{number}.png"


def _attach_evidence(narration: Narration, key: str, report: Report) -> None:
    for number, (check, shot) in enumerate(_key_shots(report)):
        name = re.sub(r"[^\w.-]+", "-", f"{check}-{shot.name}.png")
        _attach(narration, f"{key}/shot/{number}", name, shot.blob)
    if report.evidence and any(check.shots for check in report.checks):
        _attach(narration, f"{key}/report", "report.html", report.evidence)


def _key_shots(report: Report) -> list[tuple[str, Shot]]:
    """The worst verdicts first. A look that was just accepted on a card is left out."""
    checks = sorted(report.checks, key=lambda check: list(Verdict).index(check.verdict))
    unseen = [each for each in checks if not (each.differences and each.verdict is Verdict.PASSED)]
    return [(check.name, shot) for check in unseen for shot in check.telling_pictures][:MOST_KEY_SHOTS]


def _attach(narration: Narration, key: str, name: str, blob: str, text: str = "") -> None:
    parcels.put(narration.tx, key, Upload(**narration.address, name=name, blob=blob, text=text))
