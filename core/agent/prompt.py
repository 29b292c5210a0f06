"""The system prompt. It holds no clock, so that provider caches hit."""

from importlib.resources import files
from string import Template

from core.config.projects import Mode
from core.policy.policy import Confinement, Policy
from core.sessions.events import SessionPrepared

_TEMPLATE = Template(files("core.agent").joinpath("prompt.md").read_text(encoding="utf-8"))
_SANDBOXED = "They run in a sandbox with no network."
_UNCONFINED = "They run directly on the host, so stay inside the checkout."
_PLAN = "You are in plan mode: the checkout is read-only. Investigate, then answer or propose a plan.\n"


def system_prompt(project: str, prepared: SessionPrepared, policy: Policy, output_path: str) -> str:
    parts = [
        _TEMPLATE.substitute(
            project=project,
            branch=prepared.branch,
            confinement=_SANDBOXED if policy.confinement is Confinement.SANDBOX else _UNCONFINED,
            output_path=output_path,
        )
    ]
    if policy.mode is Mode.PLAN:
        parts.append(_PLAN)
    if prepared.instructions:
        parts.append(f"The repository's own guidance for agents follows.\n\n{prepared.instructions}")
    return "\n".join(parts)
