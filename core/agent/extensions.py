"""Where extensions reach into a run. This base is a service that has none."""

from collections.abc import Mapping, Sequence
from typing import Any

from core.agent.calls.policy_check import AllowedCall
from core.agent.journal import Journal
from core.models.transcript import ToolCall
from core.policy.effects import Effect
from core.sessions.events import Event
from core.tools.tool import Tool


class RunExtensions:
    async def tools(self, journal: Journal) -> Mapping[str, Tool[Any]]:
        """Further tools for the run that is starting or resuming."""
        return {}

    async def objection(self, journal: Journal, call: ToolCall, effect: Effect) -> str | None:
        """Why a call that the policy would run, or ask about, must not go on."""
        return None

    async def tell(self, journal: Journal, batch: Sequence[AllowedCall], events: Sequence[Event]) -> None:
        """These calls have run, and these events of theirs are recorded."""
