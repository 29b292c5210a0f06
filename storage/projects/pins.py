"""What each MCP tool looked like when it was first seen or last accepted."""

from dataclasses import dataclass

from storage.database import Transaction
from storage.keyed import Keyed
from storage.projects.tables import mcp_pins


@dataclass(frozen=True)
class Pin:
    tool: str
    """As the model knows it."""
    definition: str
    changed: str | None
    """What its server says now, if that is something else."""
    pinned_at: float


_PINS = Keyed(Pin, mcp_pins.c.tool)


def every(tx: Transaction) -> dict[str, Pin]:
    return {pin.tool: pin for pin in tx.all(Pin, mcp_pins.select().order_by(mcp_pins.c.tool))}


def see(tx: Transaction, tool: str, definition: str) -> Pin:
    if not (pin := _PINS.find(tx, tool)):
        return _PINS.create(tx, tool=tool, definition=definition, pinned_at=tx.now)
    return _PINS.updated(tx, tool, {"changed": None if definition == pin.definition else definition})


def accept(tx: Transaction, pin: Pin) -> None:
    _PINS.update(tx, pin.tool, {"definition": pin.changed, "changed": None, "pinned_at": tx.now})
