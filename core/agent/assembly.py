"""Puts the loop together for one claim on a run."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from core.agent.context.pictures import Pictures
from core.agent.describing import Describer
from core.agent.extras import Extras
from core.agent.gateway import Gateway
from core.agent.keeper import Keeper
from core.agent.loop import Loop
from core.agent.performing import Performer
from core.agent.pull_verdicts import PullVerdicts
from core.agent.showing import Showing
from core.agent.steps import Stepper
from core.agent.stopping import StopSignal
from core.agent.subagents.adoption import Adopter
from core.agent.subagents.roles import tools_for
from core.agent.subagents.supervisor import Supervisor
from core.agent.verifying import Verifier
from core.agent.vetting import Vetter
from core.checks.checker import Checker
from core.config.secrets import Secrets
from core.forges.forges import Forges
from core.models.models import Models
from core.sessions.events import SessionPrepared
from core.sessions.governance import Governance
from core.tools.tool import Tool, ToolServices
from core.workspace.workspaces import Workspaces


@dataclass(frozen=True)
class Assembly:
    tools: Mapping[str, Tool[Any]]
    extras: Extras
    models: Models
    checker: Checker
    workspaces: Workspaces
    governance: Governance
    secrets: Secrets
    forges: Forges
    services: ToolServices

    async def loop(self, keeper: Keeper, prepared: SessionPrepared, stop: StopSignal) -> Loop:
        journal, workspace = keeper.journal, keeper.workspace
        governance, secrets = self.governance, self.secrets
        tools = tools_for(prepared.assignment, {**self.tools, **await self.extras.tools(journal)})
        pictures = Pictures(journal, keeper.artifacts, self.workspaces.inputs_dir(journal.session_id))
        vetter = Vetter(tools, journal, workspace, secrets, stop, self.extras, self.services)
        performer = Performer(journal, keeper, secrets, stop, pictures, self.extras)
        adopter = Adopter(journal, keeper, workspace, self.workspaces, governance, secrets, stop)
        describer = Describer(journal, vetter, workspace.store, self.models, self.forges, governance, secrets)
        return Loop(
            journal=journal,
            gateway=Gateway(journal, governance, vetter, performer, describer),
            stepper=Stepper(
                journal, vetter, keeper, pictures, prepared, self.models, governance, secrets, self.workspaces
            ),
            verifier=Verifier(journal, keeper, workspace, self.checker, governance, secrets),
            governance=governance,
            showing=Showing(journal, workspace, self.checker, governance),
            supervisor=Supervisor(journal, adopter),
            pull_verdicts=PullVerdicts(journal, workspace.store, self.forges, governance, secrets, stop),
        )
