"""Answers "would this call ask, and why?" with the policy that the service itself would use."""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from bot.config import load
from bot.requirements import confinement, require_projects, require_tools
from core.config.hosts import Endpoint
from core.config.projects import Mode
from core.config.settings import Settings
from core.errors import Refused
from core.policy.approvals import ApprovalRequirement
from core.policy.effects import Effect, Intent
from core.policy.policy import Allow, Ask, Deny, Policy
from core.sandbox.probe import probe_sandbox
from core.sandbox.proxy.gate import is_listed
from core.sessions.governance import Governance, grant_of
from core.sessions.verbs.choices import Choices, checked, one_of
from core.tools.network import NETWORK
from storage.database import Transaction
from storage.engine import inspection
from storage.work import sessions


@dataclass(frozen=True)
class PolicyQuery:
    tool: str
    subject: str
    project: str | None
    mode: str | None
    session: str | None


async def explain(file: Path | None, query: PolicyQuery) -> list[str]:
    config = load(file)
    settings = config.settings
    require_projects(settings)
    effects = require_tools(config).effects
    governance = Governance(settings, confinement(settings, await probe_sandbox(settings.server.sandbox)))
    if query.session or await inspection.exists(config.database_url):
        async with inspection.inspecting(config.database_url) as database:
            policy = await database.read(lambda tx: _stored_policy(tx, governance, query))
    else:
        policy = _configured_policy(governance, query)
    intent = _intent(query, effects)
    if intent.host and is_listed(policy.project, Endpoint.parse(intent.host)):
        return ["allow: the project's network lists it"]
    match judged := policy.judge(intent):
        case Allow():
            return [f"allow: {judged.reason}"]
        case Deny():
            return [f"deny: {judged.reason}"]
        case Ask():
            return [f"ask: {demand.reason}; {_who(demand)}" for demand in judged.demands]


def _project_name(settings: Settings, query: PolicyQuery) -> str:
    if not query.project and len(settings.projects) > 1:
        raise Refused(f"Choose a project with --project: {', '.join(settings.projects)}.")
    return one_of("project", query.project or next(iter(settings.projects)), settings.projects)


def _configured_policy(governance: Governance, query: PolicyQuery) -> Policy:
    name = _project_name(governance.settings, query)
    project, mode = governance.project(name), checked(governance, name, Choices(mode=query.mode)).mode
    return Policy(project, Mode(mode or project.mode), governance.confinement)


def _stored_policy(tx: Transaction, governance: Governance, query: PolicyQuery) -> Policy:
    if not query.session:
        granted = governance.grants(tx, _project_name(governance.settings, query), None)
        return replace(_configured_policy(governance, query), grants=[grant_of(stored) for stored in granted])
    if not (session := sessions.find(tx, query.session)):
        raise Refused(f"There is no session {query.session}.")
    mode = checked(governance, session.project, Choices(mode=query.mode)).mode
    return governance.policy(tx, replace(session, mode=mode or session.mode))


def _intent(query: PolicyQuery, effects: Mapping[str, Effect]) -> Intent:
    tool = one_of("tool", query.tool, effects)
    if tool == NETWORK.name:
        try:
            return Intent(tool, effects[tool], host=str(Endpoint.parse(query.subject)))
        except ValueError as error:
            raise Refused(f"{error}.") from None
    if effects[tool] is not Effect.COMMAND:
        return Intent(tool, effects[tool], path=posixpath.normpath(query.subject) if query.subject else None)
    if not query.subject:
        raise Refused(f'Give the command too, in quotes: threadsmith policy {tool} "pytest -q"')
    return Intent(tool, effects[tool], command=query.subject)


def _who(demand: ApprovalRequirement) -> str:
    approvers = "any full member" if demand.approvers is None else ", ".join(demand.approvers) or "nobody"
    needed = "1 approval" if demand.approvals == 1 else f"{demand.approvals} approvals"
    return f"it needs {needed} from {approvers}" + (
        "" if demand.self_approval else ", other than the requesters"
    )
