"""An agent's own account of a tool call, put in the terms of our policy and our cards."""

import difflib
import hashlib
import json
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from acp import schema
from pydantic import AliasChoices, BaseModel, Field

from core.config.hosts import WEB_PORTS, Endpoint
from core.config.projects import Project
from core.errors import FileError
from core.extensions.acp.connection import parsed
from core.policy.effects import Effect, Intent
from core.sandbox.proxy.gate import is_listed
from core.tools.todo import MOST_ITEMS
from core.workspace.workspace import Workspace

OTHER_TOOL = "agent_tool"
MOST_PATHS = 100
MOST_LINES_COMPARED = 2000
_FILE_TOOLS = {
    "read": ("read", Effect.READ),
    "search": ("search", Effect.READ),
    "edit": ("edit", Effect.EDIT),
    "delete": ("edit", Effect.EDIT),
    "move": ("edit", Effect.EDIT),
}


class _Input(BaseModel):
    """The protocol leaves a call's input to the agent. These are the names that agents use."""

    command: str | list[str] | None = None
    url: str | None = None
    todos: Any = None
    path: str | None = Field(None, validation_alias=AliasChoices("path", "file_path", "filePath", "filepath"))


@dataclass
class AgentCall:
    """Each report names only the fields that have changed."""

    since: float
    told: schema.ToolCallUpdate = field(default_factory=lambda: schema.ToolCallUpdate(tool_call_id=""))
    logged_as: str | None = None
    is_allowed: bool = False

    def update(self, report: schema.ToolCallUpdate | schema.ToolCallStart) -> None:
        fields = schema.ToolCallUpdate.model_fields
        self.told = self.told.model_copy(update={k: v for k, v in report if k in fields and v is not None})

    @property
    def is_over(self) -> bool:
        return self.told.status in ("completed", "failed")

    @property
    def is_under_way(self) -> bool:
        # Some agents go from pending straight to completed.
        return self.told.status == "in_progress" or bool(self.told.raw_input)

    @property
    def must_finish(self) -> bool:
        """Not a call of another kind: that may be a sub-agent, which waits for the very call that asks."""
        return self.is_allowed and self.told.kind in ("execute", "edit", "delete", "move", "fetch")

    @property
    def command(self) -> str | None:
        command = self._input.command if self.told.kind == "execute" else None
        return shlex.join(command) if isinstance(command, list) else command

    @property
    def title(self) -> str:
        if self.command:
            return f"Run {self.command}"
        if self.told.kind in ("read", "edit", "delete") and self.paths:
            return f"{self.told.kind.capitalize()} {', '.join(self.paths)}"
        return self.told.title or "Use a tool"

    @property
    def checklist(self) -> list[schema.PlanEntry]:
        """opencode reports its checklist as a call, not as a plan."""
        todos = self._input.todos if isinstance(self._input.todos, list) else []
        return [entry for each in todos[:MOST_ITEMS] if (entry := parsed(schema.PlanEntry, each))]

    @property
    def arguments(self) -> str:
        raw = self.told.raw_input
        return json.dumps(raw if isinstance(raw, dict) else {"input": raw}, ensure_ascii=False)

    @property
    def result(self) -> str:
        blocks = [each.content for each in self.told.content or () if each.type == "content"]
        text, raw = "\n".join(each.text for each in blocks if each.type == "text"), self.told.raw_output
        return text or (json.dumps(raw, ensure_ascii=False) if raw else "(No output.)")

    @property
    def preview(self) -> str:
        """A command's description is left out: models word it anew each time."""
        raw = self.told.raw_input
        if self.command and isinstance(raw, dict):
            rest = {key: value for key, value in raw.items() if key not in ("command", "description")}
            return self.command + (f"\n# with {json.dumps(rest, sort_keys=True)}" if rest else "")
        diffs = [_diff(each) for each in self.told.content or () if each.type == "diff"]
        details = json.dumps(raw, ensure_ascii=False, indent=1, sort_keys=True) if raw else self.title
        return "\n".join([*diffs, details, *self.paths])

    @property
    def paths(self) -> list[str]:
        named = [each.path for each in self.told.locations or ()]
        named += [each.path for each in self.told.content or () if each.type == "diff"]
        return sorted({*named, self._input.path or ""} - {""})

    def basis(self, intents: list[Intent]) -> str:
        """The title counts: it may be all that tells one of the agent's tools from another."""
        return hashlib.sha256(repr((self.told.kind, intents, self.title, self.preview)).encode()).hexdigest()

    async def intents(self, workspace: Workspace) -> list[Intent]:
        """One for each file. A call that doesn't say what it does counts as a step outside."""
        kind = self.told.kind or "other"
        if kind == "execute":
            return [Intent("bash", Effect.COMMAND if self.command else Effect.OUTSIDE, self.command or None)]
        if kind == "fetch":
            return [_fetching(workspace.launcher.project, self._input.url or "")]
        if kind not in _FILE_TOOLS:
            return [Intent(OTHER_TOOL, Effect.READ if kind == "think" else Effect.OUTSIDE)]
        tool, effect = _FILE_TOOLS[kind]
        paths = [await _in_checkout(workspace, path) for path in self.paths[:MOST_PATHS]]
        vague = Intent(tool, effect if effect is Effect.READ else Effect.OUTSIDE)
        return [Intent(tool, effect, path=path) for path in paths] or [vague]

    @property
    def _input(self) -> _Input:
        return parsed(_Input, self.told.raw_input) or _Input()


async def _in_checkout(workspace: Workspace, path: str) -> str | None:
    with suppress(FileError):
        return (await workspace.resolve(path)).checkout_path
    return None


def _fetching(project: Project, url: str) -> Intent:
    try:
        parts = urlsplit(url)
        endpoint = Endpoint.parse(parts.netloc.rpartition("@")[2], WEB_PORTS[parts.scheme])
    except (ValueError, KeyError):
        return Intent("fetch", Effect.OUTSIDE)
    if is_listed(project, endpoint):
        return Intent("fetch", Effect.READ)
    return Intent("fetch", Effect.OUTSIDE, host=str(endpoint))


def _diff(change: schema.FileEditToolCallContent) -> str:
    old, new = change.old_text.split("\n") if change.old_text else [], change.new_text.split("\n")
    if len(old) + len(new) > MOST_LINES_COMPARED:
        return "\n".join([change.path, *(f"-{line}" for line in old), *(f"+{line}" for line in new)])
    return "\n".join(difflib.unified_diff(old, new, change.path, change.path, lineterm=""))
