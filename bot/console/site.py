"""What every page stands on."""

from dataclasses import dataclass
from functools import cached_property

from yarl import URL

from bot.chat.chat import Chat
from bot.chat.commands.registry import Commands
from bot.console_links import ROOT
from bot.verbs import Verbs
from core.artifacts.service import Artifacts
from core.config.settings import Settings
from storage.database import Database


@dataclass(frozen=True)
class Site:
    database: Database
    verbs: Verbs
    chat: Chat
    commands: Commands
    artifacts: Artifacts

    @property
    def settings(self) -> Settings:
        return self.verbs.governance.settings

    @cached_property
    def public_url(self) -> URL:
        return URL(self.settings.server.public_url or "")

    @property
    def root(self) -> str:
        """As the browser sees it: a proxy may serve us under a path."""
        return self.public_url.raw_path.rstrip("/") + ROOT
