"""For `doctor`: starts a project's agent in the sandbox and opens a conversation. No model is called."""

from core.config.loading import Config
from core.extensions.acp.launch import launched
from core.extensions.acp.wire import LONGEST_NAME
from core.tools.showing import clip, one_line
from core.workspace.workspaces import Workspaces


async def check_agent(config: Config, workspaces: Workspaces, project: str, name: str) -> str:
    agent, base = config.settings.agents[name], await workspaces.fetch(project)
    async with (
        workspaces.open(f"doctor-{project}", project, base, None) as workspace,
        launched(name, agent, workspace, config.secrets, read_only=True) as wire,
    ):
        info = (await wire.greet()).agent_info
        await wire.new_conversation(workspace.checkout_path)
    called = (
        clip(one_line(config.secrets.redact(f"{info.name} {info.version}")), LONGEST_NAME) if info else name
    )
    return f"{called} starts in the sandbox; only a run can show that its model answers"
