"""What the other front ends need of Slack, and what they get when there is none."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NoReturn, Protocol

from core.errors import Refused
from core.policy.actors import Actor
from storage.database import Transaction


@dataclass(frozen=True)
class Channel:
    id: str
    private: bool


class Chat(Protocol):
    async def person(self, user_id: str, *, fresh: bool = False) -> Actor:
        """As they are now. Refused if they are gone."""

    async def channels_of(self, user_id: str, *, fresh: bool = False) -> Collection[str]:
        """Those that both they and the bot are in."""

    async def channel(self, named: str, project: str) -> Channel:
        """By id or #name. Refused unless the bot can post this project's work there."""

    def mirror(self, tx: Transaction, session_id: str, channel: Channel, heading: str) -> None:
        """Opens a thread for a new session, in which people can follow, approve and reply."""

    def tell_admins(self, tx: Transaction, key: str, text: str) -> None:
        """In a direct message to each whom the config names in person, once for each `key`."""


class NoChat:
    async def person(self, user_id: str, *, fresh: bool = False) -> Actor:
        _refuse()

    async def channels_of(self, user_id: str, *, fresh: bool = False) -> Collection[str]:
        return ()

    async def channel(self, named: str, project: str) -> Channel:
        _refuse()

    def mirror(self, tx: Transaction, session_id: str, channel: Channel, heading: str) -> None:
        _refuse()

    def tell_admins(self, tx: Transaction, key: str, text: str) -> None:
        _refuse()


def _refuse() -> NoReturn:
    raise Refused("This service isn't connected to Slack.")
