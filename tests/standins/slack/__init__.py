"""A strict local Slack for tests and the demo. It imports nothing from the product that it judges."""

from .objects import File, Message, View
from .standin import SlackStandin

__all__ = ["File", "Message", "SlackStandin", "View"]
