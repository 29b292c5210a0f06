"""The tools that need the forges."""

from typing import Any

from core.forges.forges import Forges
from core.tools.pulls.catch_up import catch_up_tool
from core.tools.pulls.forge import forge_tool
from core.tools.pulls.proof import Proof
from core.tools.pulls.pull_request import pull_request_tool
from core.tools.tool import Tool


def forge_tools(forges: Forges, proof: Proof) -> list[Tool[Any]]:
    return [pull_request_tool(forges, proof), catch_up_tool(forges), forge_tool(forges)]
