"""The console's addresses, and one-time links into it."""

from yarl import URL

from core.config.settings import Server
from core.errors import Refused
from storage.console import keys
from storage.database import Transaction

ROOT = "/console"
LINK_MINUTES = 15
TERMS = f"It works once, within {LINK_MINUTES} minutes."
_EVERY_INTERFACE = ("0.0.0.0", "::")


def session_url(public_url: str, session_id: str) -> str:
    return f"{public_url.rstrip('/')}{ROOT}/sessions/{session_id}"


def note_address(tx: Transaction, address: URL) -> None:
    """The config doesn't tell `threadsmith login` the port when that came from a flag, or was 0."""
    keys.note_address(
        tx, str(address.with_host("localhost") if address.host in _EVERY_INTERFACE else address)
    )


def console_address(tx: Transaction, server: Server) -> str:
    if not (address := server.public_url or keys.address(tx)):
        raise Refused("The service hasn't started yet. Run `threadsmith serve` first.")
    return address.rstrip("/") + ROOT


def sign_in_link(tx: Transaction, server: Server, actor_id: str) -> str:
    return (
        f"{console_address(tx, server)}/login/{keys.issue(tx, keys.Kind.LINK, actor_id, LINK_MINUTES * 60)}"
    )
