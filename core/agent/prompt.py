"""The system prompt. It holds no clock, so that provider caches hit."""

from collections.abc import Sequence
from importlib.resources import files
from string import Template

from core.agent.subagents.roles import prompt_template
from core.config.projects import Mode
from core.models.transcript import ToolSpec
from core.policy.policy import Confinement, Policy
from core.sessions.events import SessionPrepared
from core.skills.library import TOOL as SKILL_TOOL

_TEMPLATE = Template(files("core.agent").joinpath("prompt.md").read_text(encoding="utf-8"))
_SANDBOXED = (
    "They run in a sandbox, and reach {hosts}; "
    "a command's result names any host that was refused, and the `network` tool asks for it."
)
_UNCONFINED = "They run directly on the host, so stay inside the checkout."
_SKILLS = "When one of these skills fits the request, load it first with the `skill` tool:\n"
_PLAN = "You are in plan mode: the checkout is read-only. Investigate, then answer or propose a plan.\n"


def system_prompt(
    project: str, prepared: SessionPrepared, policy: Policy, output_path: str, tools: Sequence[ToolSpec]
) -> str:
    template = prompt_template(prepared.assignment.role) if prepared.assignment else _TEMPLATE
    parts = [
        template.substitute(
            project=project,
            branch=prepared.branch,
            confinement=_surroundings(policy),
            output_path=output_path,
        )
    ]
    if policy.mode is Mode.PLAN:
        parts.append(_PLAN)
    if prepared.skills and any(tool.name == SKILL_TOOL for tool in tools):
        parts.append(_SKILLS + "".join(f"- {each.name}: {each.description}\n" for each in prepared.skills))
    if prepared.instructions:
        parts.append(f"The repository's own guidance for agents follows.\n\n{prepared.instructions}")
    return "\n".join(parts)


def _surroundings(policy: Policy) -> str:
    project = policy.project
    hosts = f"only {', '.join(project.network)}" if project.network else "no host at first"
    sentences = [_SANDBOXED.format(hosts=hosts) if policy.confinement is Confinement.SANDBOX else _UNCONFINED]
    if project.setup:
        sentences.append(f"The project's setup, `{project.setup}`, runs by itself before the first one.")
    if project.services:
        names = ", ".join(service.name for service in project.services)
        sentences.append(
            f"These services are started for them on localhost, perhaps afresh after a wait: {names}."
        )
    return " ".join(sentences)
