"""GitHub, GitLab or Gitea as a chat platform, for the projects that set `forge.listen`."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import cache, partial

from bot.chat.platform import BuildPlatform, Capabilities, Connect, Identity, PlatformServices, Store
from bot.platforms.forge.directory import ForgeDirectory, ForgeReader, Repositories
from bot.platforms.forge.poller import ForgeReceiver, Poller
from bot.platforms.forge.repository import Repository
from bot.platforms.forge.transport import ForgeTransport
from core.config.forge import ForgeKind
from core.config.live import follow
from core.config.loading import Config
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import ConfigError
from core.forges import ids
from core.forges.forges import Forges

NAMES = {ForgeKind.GITHUB: "GitHub", ForgeKind.GITLAB: "GitLab", ForgeKind.GITEA: "Gitea"}
CAN = Capabilities(direct_messages=False, polls=True)


class ForgePlatform:
    def __init__(self, kind: ForgeKind, services: PlatformServices) -> None:
        self._kind, self._services = kind, services
        self._repositories, self._site = Repositories(), ""
        follow(services.settings, services.secrets, self._listened_to, self._use)
        self.directory = ForgeDirectory(self._repositories, ids.bot_id(kind), services.settings)
        self.reader, self.transport = ForgeReader(self._repositories), ForgeTransport(self._repositories)

    def _listened_to(self, settings: Settings, secrets: Secrets) -> Repositories:
        found = listening(self._kind, settings, secrets, self._services.forges)
        for channel, repository in found.items():
            if (known := self._repositories.get(channel)) and known.client is repository.client:
                found[channel] = known
        return found

    def _use(self, found: Repositories) -> None:
        """In place, since the directory, the reader and the transport share them."""
        self._repositories.update(found)
        for channel in self._repositories.keys() - found.keys():
            del self._repositories[channel]
        self._site = next((each.client.address.site for each in found.values()), self._site)

    @property
    def me(self) -> Identity:
        kind, repositories, site = self._kind, list(self._repositories.values()), self._site
        login = next((each.known_login for each in repositories if each.known_login), "threadsmith")
        return Identity(ids.bot_id(kind), login.removesuffix("[bot]"), NAMES[kind], CAN, site, f"{kind}:")

    def receiver(self, store: Store, on_connect: Callable[[], None]) -> ForgeReceiver:
        poller_of = cache(lambda repository: Poller(self._services.database, repository, store))
        return ForgeReceiver(
            self._services.settings, lambda: [*map(poller_of, self._repositories.values())], on_connect
        )


def listening(kind: ForgeKind, settings: Settings, secrets: Secrets, forges: Forges) -> Repositories:
    found = Repositories()
    for name, project in settings.projects.items():
        if project.forge and project.forge.listen and project.forge.kind is kind:
            client = forges.under(settings, secrets, name)
            assert client
            repository = Repository(name, project.forge, client, secrets)
            for other in found.values():
                _refuse_clash(other, repository)
            found[repository.channel] = repository
    return found


def _refuse_clash(one: Repository, other: Repository) -> None:
    both = f"{one.project} and {other.project} both have forge.listen"
    if one.client.address.site != other.client.address.site:
        raise ConfigError(
            f"{both}, on two {NAMES[one.settings.kind]} servers, where one name may be two people. "
            "Keep it for one server."
        )
    if one.name.casefold() == other.name.casefold():
        raise ConfigError(f"{both} for {one.name}, so both would answer each comment. Keep it in one.")


@asynccontextmanager
async def _connect(kind: ForgeKind, config: Config) -> AsyncIterator[BuildPlatform | None]:
    """It calls nothing, so that a forge's outage doesn't keep the service from starting."""
    forges = [project.forge for project in config.settings.projects.values() if project.forge]
    yield partial(ForgePlatform, kind) if any(it.listen and it.kind is kind for it in forges) else None


CONNECT_FORGES: tuple[Connect, ...] = tuple(partial(_connect, kind) for kind in ForgeKind)
