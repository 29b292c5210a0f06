"""What a run's workspace may ask of the run: whether a host is allowed, and that people be told."""

from core.agent.journal import Journal
from core.config.hosts import Endpoint
from core.config.secrets import Secrets
from core.environment.environment import WorkspaceCallbacks
from core.policy.effects import Effect, Intent
from core.policy.grants import Grant
from core.policy.policy import Allow, Deny
from core.sessions.events import HostAllowed, Noticed
from core.sessions.governance import Governance
from core.tools.network import NETWORK

LONGEST_REPORT = 600


def callbacks_for(journal: Journal, governance: Governance, secrets: Secrets) -> WorkspaceCallbacks:
    async def permit(endpoint: Endpoint) -> bool:
        """Asked for each connection, so a revoked grant or a stricter mode holds at once."""
        policy, host = await journal.read(governance.policy), str(endpoint)
        judged = policy.judge(Intent(NETWORK.name, Effect.OUTSIDE, host=host))
        if HostAllowed(host=host) in journal.history.all(HostAllowed, journal.run.id):
            return not isinstance(judged, Deny)
        return isinstance(judged, Allow) and Grant(effect=Effect.OUTSIDE, host=host) in policy.grants

    async def show_progress(text: str) -> None:
        await journal.record(Noticed(text=secrets.redact(text), passing=True))

    async def report(text: str) -> None:
        """Once a run: services start afresh after each wait, and a broken one fails each time."""
        notice = Noticed(text=_brief(secrets.redact(text)))
        told = (each for each in journal.history.all(Noticed, journal.run.id) if not each.passing)
        if _headline(notice) not in map(_headline, told):
            await journal.record(notice)

    return WorkspaceCallbacks(journal.run.id, permit, show_progress, report)


def _headline(notice: Noticed) -> str:
    return notice.text.partition("\n")[0]


def _brief(problem: str) -> str:
    """A thread shows only so much of a notice. The cause is in the first lines, or at the end of a log."""
    if len(problem) <= LONGEST_REPORT:
        return problem
    start = problem[: LONGEST_REPORT // 2].rsplit("\n", 1)[0] + "\n…\n"
    return start + problem[len(start) - LONGEST_REPORT :].split("\n", 1)[-1]
