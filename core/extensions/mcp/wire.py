"""What both transports share."""

import asyncio
from dataclasses import dataclass, field

from core.errors import ThreadsmithError

LARGEST_MESSAGE = 32_000_000
TOO_LARGE = f"it sent a message of more than {LARGEST_MESSAGE / 1e6:g} MB"


class Unreachable(ThreadsmithError):
    """Why a server can't be used just now, as a clause."""


@dataclass
class Health:
    lost: asyncio.Event = field(default_factory=asyncio.Event)
    cause: str = ""
    """What the transport knows of a failure. The SDK itself says only that the connection closed."""
