"""Who is calling, by their bearer token, and whether they are calling too often."""

import hashlib

from aiohttp import web

from bot.api.limits import UNGUESSABLE_LENGTH, GuessLimiter, RateLimiter
from bot.api.problems import ProblemError
from core.config.live import follow
from core.config.people import client_id
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import ConfigError
from core.policy.actors import Actor
from core.sessions.governance import Governance


class TokenAuth:
    def __init__(self, governance: Governance, secrets: Secrets) -> None:
        self._governance = governance
        follow(governance.settings, secrets, _tokens, self._use)
        self._limiter, self._guesses = RateLimiter(), GuessLimiter()

    def _use(self, tokens: tuple[dict[bytes, str], int]) -> None:
        self._names, self._shortest = tokens

    def holder(self, request: web.Request) -> Actor | None:
        """For a request that was admitted and is still open. None once its token is no client's."""
        name = self._names.get(_digest(request.headers.get("Authorization", "").partition(" ")[2].strip()))
        return self._governance.identities.clients.get(client_id(name)) if name else None

    def admit(self, request: web.Request) -> Actor:
        scheme, _, token = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise _unknown("Send a token from the service's [clients.*], as `Authorization: Bearer TOKEN`.")
        with self._guesses.trying("clients", max(len(token := token.strip()), self._shortest)):
            if not (name := self._names.get(_digest(token))):
                raise _unknown(
                    "That token is not one of the service's [clients.*]. Check that all of it was copied."
                )
        self._limiter.admit(name, self._governance.settings.clients[name].requests_per_minute)
        return self._governance.identities.clients[client_id(name)]


def _tokens(settings: Settings, secrets: Secrets) -> tuple[dict[bytes, str], int]:
    """With the length of the shortest."""
    tokens = (secrets.get(client.token_env) or "" for client in settings.clients.values())
    return clients_by_digest(settings, secrets), min(map(len, tokens), default=UNGUESSABLE_LENGTH)


def clients_by_digest(settings: Settings, secrets: Secrets) -> dict[bytes, str]:
    """By digest, so that the time a look-up takes says nothing about any token."""
    names: dict[bytes, str] = {}
    for name, client in settings.clients.items():
        digest = _digest(secrets.require(client.token_env, f"clients.{name}"))
        if (twin := names.setdefault(digest, name)) != name:
            raise ConfigError(f"clients.{twin} and clients.{name} have the same token. Give each its own.")
    return names


async def check_clients(settings: Settings, secrets: Secrets) -> str:
    return f"each has a token of its own: {', '.join(clients_by_digest(settings, secrets).values())}"


def _digest(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="surrogateescape")).digest()


def _unknown(detail: str) -> ProblemError:
    return ProblemError(401, detail, {"WWW-Authenticate": "Bearer"})
