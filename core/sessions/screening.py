"""Which of the screen's findings stand in a session, and what is said of them."""

from collections.abc import Sequence

from core.screen.findings import MOST_SHOWN, Finding, fingerprint
from core.sessions.events import SecretsFound, SecretsLetThrough
from core.sessions.history import History

ATTACH_TOOL = "attach"
NO_DISGUISE = "Don't encode or split it. If it is no secret, say so: only an approver can let it through."


def standing(history: History, tool: str, findings: Sequence[Finding]) -> list[Finding]:
    """Without those that an approver has let through for this tool."""
    allowed = {f.key for each in history.all(SecretsLetThrough) if each.tool == tool for f in each.findings}
    return [each for each in dict.fromkeys(findings) if each.is_own or each.key not in allowed]


def news_of(history: History, tool: str, step: str, findings: Sequence[Finding]) -> list[SecretsFound]:
    """Nothing if the thread has a card for just these."""
    shown = tuple(sorted(findings, key=lambda each: not each.is_own)[:MOST_SHOWN])
    stop_id = fingerprint([tool, *(each.key for each in shown)])[:12]
    if any(each.stop_id == stop_id for each in history.all(SecretsFound)):
        return []
    return [
        SecretsFound(stop_id=stop_id, tool=tool, step=step, findings=shown, more=len(findings) - len(shown))
    ]
