"""Attaches pictures: those that a card is about, and a result's screenshots, report and diagrams."""

import re
from collections.abc import Sequence

from bot.slack.outbound import parcels
from bot.slack.outbound.parcels import Upload
from bot.slack.tellers.narration import Narration
from core.sessions import events
from core.sessions.events import Diagram, DiagramsDrawn
from core.sessions.log import Entry
from core.sessions.needs import Approval
from core.sessions.verdicts import Report, Shot, Verdict
from storage.work.runs import RunStatus

MOST_KEY_SHOTS = 3


def tell(narration: Narration, entry: Entry) -> None:
    match event := entry.event:
        case events.WaitOpened(need=Approval() as need):
            for shot in need.pictures:
                _attach_shot(narration, entry, shot)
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
                _attach_evidence(narration, entry, event.checks)


def without_sources(answer: str, diagrams: Sequence[Diagram]) -> str:
    lines = re.split(r"\r\n?|\n", answer)
    for number, diagram in reversed(list(enumerate(diagrams, 1))):
        first, end = diagram.lines
        indent = re.split("```|~~~", "".join(lines[first : first + 1]))[0]
        lines[first:end] = [f"{indent}_(See {_name(number)} below.)_"]
    return "\n".join(lines)


def _name(number: int) -> str:
    return f"diagram-{number}.png"


def _attach_evidence(narration: Narration, entry: Entry, report: Report) -> None:
    worst_first = sorted(report.checks, key=lambda check: list(Verdict).index(check.verdict))
    for shot in [shot for check in worst_first for shot in check.telling_pictures][:MOST_KEY_SHOTS]:
        _attach_shot(narration, entry, shot)
    if report.evidence and any(check.shots for check in report.checks):
        _attach(narration, f"{narration.key_of(entry)}/report", "report.html", report.evidence)


def _attach_shot(narration: Narration, entry: Entry, shot: Shot) -> None:
    # Under one key, so that a result doesn't repeat what its run's card showed.
    _attach(narration, f"shot/{entry.run_id}/{shot.blob}", f"{shot.name}.png", shot.blob)


def _attach(narration: Narration, key: str, name: str, blob: str, text: str = "") -> None:
    parcels.put(narration.tx, key, Upload(**narration.address, name=name, blob=blob, text=text))
