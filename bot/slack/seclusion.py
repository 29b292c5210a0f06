"""Makes sessions private when their channel has been made so."""

from dataclasses import dataclass

from bot.slack.api import SlackUnavailable
from bot.slack.directory import Directory
from storage.chat import threads
from storage.database import Database


@dataclass(frozen=True)
class Seclusion:
    database: Database
    directory: Directory

    async def run(self) -> None:
        try:
            channels = await self.directory.private_channels()
        except SlackUnavailable:
            return
        if await self.database.read(lambda tx: threads.any_open_in(tx, channels)):
            await self.database.write(lambda tx: threads.make_private(tx, channels))
