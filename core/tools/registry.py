"""The built-in tools, in the order in which the model is shown them."""

from collections.abc import Mapping
from typing import Any

from core.policy.effects import Effect
from core.sessions.setups import PROPOSE_TOOL, TRY_TOOL
from core.tools.bash import BASH
from core.tools.fetch import FETCH
from core.tools.files.edit import EDIT
from core.tools.files.glob import GLOB
from core.tools.files.read import READ
from core.tools.files.search import SEARCH
from core.tools.files.write import WRITE
from core.tools.network import NETWORK
from core.tools.process import PROCESS
from core.tools.question import QUESTION
from core.tools.setup import SETUP
from core.tools.todo import TODO
from core.tools.tool import Tool
from core.tools.undo import UNDO

_ALL: tuple[Tool[Any], ...] = (READ, SEARCH, GLOB, WRITE, EDIT, BASH, SETUP, NETWORK, TODO, QUESTION, UNDO)
TOOLS: Mapping[str, Tool[Any]] = {tool.name: tool for tool in (*_ALL, PROCESS, FETCH)}
# With the tools that are built around a service, for those who must know them all without one.
EFFECTS: Mapping[str, Effect] = {name: tool.effect for name, tool in TOOLS.items()} | {
    "check": Effect.COMMAND,
    "journey": Effect.COMMAND,
    "baseline": Effect.OUTSIDE,
    "compact": Effect.READ,
    "fork": Effect.READ,
    "delegate": Effect.READ,
    "publish": Effect.OUTSIDE,
    "schedule": Effect.OUTSIDE,
    "pull_request": Effect.OUTSIDE,
    "catch_up": Effect.EDIT,
    "forge": Effect.READ,
    "skill": Effect.READ,
    "memory": Effect.OUTSIDE,
    "web_search": Effect.READ,
}
# These do what the other tool does, so its rules and grants are theirs.
JUDGED_AS: Mapping[str, str] = {TRY_TOOL: SETUP.name, PROPOSE_TOOL: "pull_request"}
