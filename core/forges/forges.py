"""Each project's forge."""

from collections import defaultdict
from dataclasses import replace
from functools import partial

import httpx2

from core.config.forge import Forge, ForgeKind
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import ConfigError
from core.forges.address import locate
from core.forges.allowance import Allowance
from core.forges.api import Api, Token
from core.forges.client import ForgeClient
from core.forges.gitea import Gitea
from core.forges.github import GitHub
from core.forges.github_app import GitHubApp
from core.forges.gitlab import GitLab
from core.network.clients import http_client

_CLIENTS: dict[ForgeKind, type[ForgeClient]] = {
    ForgeKind.GITHUB: GitHub,
    ForgeKind.GITLAB: GitLab,
    ForgeKind.GITEA: Gitea,
}


class Forges:
    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._projects = settings.projects
        self._forges = {
            name: project.forge
            for name, project in settings.projects.items()
            if project.forge and project.forge.has_credentials
        }
        self._secrets = secrets
        self._clients: dict[str, ForgeClient] = {}
        self._apps: dict[str, GitHubApp] = {}
        self._allowances: dict[tuple[str, ...], Allowance] = defaultdict(Allowance)
        self._http: httpx2.AsyncClient | None = None

    def of(self, project: str) -> ForgeClient | None:
        if project in self._forges and project not in self._clients:
            self._clients[project] = self._connect(project, self._forges[project])
        return self._clients.get(project)

    @property
    def git_tokens(self) -> dict[str, Token]:
        """For the projects whose token is not a fixed one."""
        return {name: partial(self._app_token, name) for name, forge in self._forges.items() if forge.app_id}

    async def check(self, project: str) -> str:
        if not (client := self.of(project)):
            return "none, so changes are pushed as a branch"
        forge, may_push = self._forges[project], await client.may_push()
        if app := self._apps.get(project):
            may_push = await app.may_push()
        if not may_push:
            raise ConfigError(
                f"Give {_credentials(forge)} write access to the code "
                f"and pull requests of {client.address.repo}."
            )
        await client.pull_requests(page=1)
        if forge.follow:
            # On Gitea this takes a scope that nothing else does.
            await client.whoami()
        return f"{_credentials(forge)} has access to {client.address.repo} on {forge.kind}"

    async def close(self) -> None:
        if self._http:
            await self._http.aclose()

    def _connect(self, project: str, forge: Forge) -> ForgeClient:
        address, kind = locate(project, self._projects[project].repo, forge), _CLIENTS[forge.kind]
        token = partial(self._fixed_token, forge)
        api = Api(
            self._shared_http, address.api_url, token, _credentials(forge), kind.HEADERS, kind.SIZE_PARAMETER
        )
        # A forge counts the calls of an account, and an App's for each owner that has installed it.
        owner = address.repo.partition("/")[0].casefold() if forge.app_id else ""
        api = replace(api, allowance=self._allowances[address.api_url, _credentials(forge), owner])
        if forge.app_key_env:
            self._apps[project] = GitHubApp(
                api, address.repo, str(forge.app_id), forge.app_key_env, self._secrets
            )
            api = replace(api, token=self._apps[project].token, app_login=self._apps[project].login)
        return kind(api, address)

    async def _fixed_token(self, forge: Forge) -> str:
        token = self._secrets.require(str(forge.token_env), "the forge")
        if not (token.isascii() and token.isprintable()):
            raise ConfigError(f"{forge.token_env} holds characters that no token has. Paste it again.")
        return token

    async def _app_token(self, project: str) -> str:
        self.of(project)
        return await self._apps[project].token()

    def _shared_http(self) -> httpx2.AsyncClient:
        self._http = self._http or http_client(headers={"User-Agent": "threadsmith"})
        return self._http


def _credentials(forge: Forge) -> str:
    return f"GitHub App {forge.app_id}" if forge.app_id else f"the token in {forge.token_env}"
