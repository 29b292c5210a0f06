"""A tool's definition is pinned at first sight, because its words go into the model's prompt."""

import difflib
import hashlib
import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from core.config.section import closest
from core.errors import Refused
from storage.database import Transaction
from storage.projects import pins
from storage.projects.pins import Pin


class McpToolDefinition(BaseModel, frozen=True):
    name: str
    description: str
    input_schema: dict[str, Any]

    @property
    def text(self) -> str:
        """The same for the same tool, in whatever order its server writes keys."""
        return json.dumps(self.model_dump(), indent=2, sort_keys=True)


def fingerprint(definition: str) -> str:
    return hashlib.sha256(definition.encode()).hexdigest()[:16]


def is_current(pin: Pin | None, definition: str) -> bool:
    return pin is not None and (pin.changed or pin.definition) == definition


def record(tx: Transaction, definitions: Mapping[str, str]) -> list[Pin]:
    return [pins.see(tx, tool, definition) for tool, definition in definitions.items()]


def withheld(tool: str) -> str:
    return (
        f"The MCP tool {tool} is withheld, because its description or arguments have changed. "
        "Whoever runs Threadsmith can see and accept the change with `threadsmith pins`."
    )


def difference(pin: Pin) -> str:
    """In ASCII, so that a server can hide nothing from a terminal."""
    before, after = pin.definition.splitlines(), (pin.changed or pin.definition).splitlines()
    return "\n".join(difflib.unified_diff(before, after, "pinned", "now", lineterm=""))


def accept(tx: Transaction, wanted: str) -> Pin:
    """`wanted` is TOOL, or TOOL@FINGERPRINT for just the change that the operator has read."""
    tool, _, read = wanted.strip().lower().partition("@")
    known = pins.every(tx)
    if not (pin := known.get(tool)):
        guess = f" Did you mean {closest(tool, known)}?" if known else ""
        raise Refused(f"No MCP tool called {tool} is pinned.{guess}")
    if not pin.changed:
        raise Refused(f"{tool} has no change to accept. `threadsmith doctor` asks its server again.")
    if read not in ("", fingerprint(pin.changed)):
        raise Refused(f"{tool} has changed again since. Read it with `threadsmith pins`.")
    pins.accept(tx, pin)
    return pin
