"""Gives a run its narrowing."""

from collections.abc import Iterator

from core.config.projects import Mode
from core.errors import Refused
from core.policy.narrowing import Narrowing
from core.policy.policy import Deny
from core.sessions import log
from core.sessions.events import AgentTold
from core.sessions.governance import Governance
from storage.database import Transaction
from storage.work import runs, sessions
from storage.work.runs import Run


def impose(tx: Transaction, governance: Governance, run: Run, wanted: Narrowing) -> Run:
    """In the transaction that opens the run, so that no step comes before it."""
    if wanted == Narrowing():
        return run
    policy = governance.policy(tx, sessions.get(tx, run.session_id))
    if wanted.must_change and policy.mode is Mode.PLAN:
        raise Refused("Plan mode changes no files, so must_change could never be met.")
    if wanted.tools is not None and (agent := policy.project.agent):
        raise Refused(f"The agent {agent} has its own tools, which a run can't limit. Leave out tools.")
    for check in wanted.checks:
        if isinstance(judged := policy.judge_command(check.run), Deny):
            raise Refused(f"The check {check.name} can't be added: {judged.reason}.")
    if not run.is_order and (told := " ".join(_in_words(wanted))):
        log.record(tx, run, AgentTold(text=f"For this request only: {told}"))
    return runs.update(tx, run.id, narrowing=wanted.model_dump(mode="json"))


def _in_words(narrowing: Narrowing) -> Iterator[str]:
    if narrowing.editable is not None:
        yield f"You may change {narrowing.editable_in_words()}; any other change is put back."
    if narrowing.must_change:
        yield "At least one file must change."
    for check in narrowing.checks:
        yield f"When you answer, `{check.run}` must pass in {check.cwd}, as well as the project's checks."
