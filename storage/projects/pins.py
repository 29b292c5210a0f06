"""What each MCP tool looked like when it was first seen or last accepted."""

from dataclasses import dataclass

from storage.database import Transaction
from storage.projects.tables import mcp_pins


@dataclass(frozen=True)
class Pin:
    tool: str
    """As the model knows it."""
    definition: str
    changed: str | None
    """What its server says now, if that is something else."""
    pinned_at: float


def every(tx: Transaction) -> dict[str, Pin]:
    return {pin.tool: pin for pin in tx.all(Pin, mcp_pins.select().order_by(mcp_pins.c.tool))}


def see(tx: Transaction, tool: str, definition: str) -> Pin:
    """Pins a new tool, or notes whether a known one has changed."""
    if not (pin := tx.first(Pin, mcp_pins.select().where(mcp_pins.c.tool == tool))):
        statement = mcp_pins.insert().values(tool=tool, definition=definition, pinned_at=tx.now)
        return tx.one(Pin, statement.returning(mcp_pins))
    return _update(tx, tool, changed=None if definition == pin.definition else definition)


def accept(tx: Transaction, pin: Pin) -> None:
    _update(tx, pin.tool, definition=pin.changed, changed=None, pinned_at=tx.now)


def _update(tx: Transaction, tool: str, **changes: object) -> Pin:
    return tx.one(Pin, mcp_pins.update().where(mcp_pins.c.tool == tool).values(**changes).returning(mcp_pins))
