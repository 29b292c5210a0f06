"""Talks to the OpenID provider, by the authorization code flow with PKCE. Authlib checks the tokens.

Anyone can begin a sign-in, so the provider's settings are remembered. Its keys are read for each sign-in that
it confirms, and so a new one works at once.
"""

import asyncio
import hashlib
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import httpx2
from cachetools import TTLCache

from bot.chat.text import one_line
from core.config.console import DISCOVERY_PATH, Oidc, is_protected
from core.config.people import ACCOUNT, GROUP, folded, group_name
from core.config.secrets import Secrets
from core.config.settings import Settings
from core.errors import Refused, ThreadsmithError
from core.network.clients import Transport
from core.policy.roster import Roster
from storage.console.accounts import Account

if TYPE_CHECKING:
    from bot.oidc_client import Client

PATIENCE_SECONDS = 20
CLOCK_SKEW_SECONDS = 60
MOST_GROUPS = 1000
MOST_AT_ONCE = 8
"""Exchanges with the provider, on one node. More wait their turn, within their patience."""
REMEMBERED_SECONDS = 60
LONGEST_NAME, LONGEST_CLAIM = 64, 320
CALLBACK = "/oidc/callback"
GOOGLE = "https://accounts.google.com"
_ENDPOINTS = ("authorization_endpoint", "token_endpoint", "jwks_uri")


class ProviderTrouble(ThreadsmithError):
    """It is down, or it isn't set up as the config says."""


@dataclass(frozen=True)
class Attempt:
    """What only the browser that began a sign-in can show when it comes back."""

    state: str
    nonce: str
    verifier: str


@dataclass(frozen=True)
class Traffic:
    """What all of a node's sign-ins share."""

    turns: asyncio.Semaphore = field(default_factory=lambda: asyncio.Semaphore(MOST_AT_ONCE))
    metadata: TTLCache[str, dict[str, Any]] = field(default_factory=lambda: TTLCache(1, REMEMBERED_SECONDS))


@dataclass(frozen=True)
class Provider:
    settings: Oidc
    secrets: Secrets
    redirect_uri: str
    wants_groups: bool
    traffic: Traffic

    @classmethod
    def of(cls, settings: Settings, secrets: Secrets, console_address: str, traffic: Traffic) -> Self:
        assert settings.console.oidc
        wants_groups = any(each.startswith(GROUP) for each in Roster(settings).listed)
        return cls(settings.console.oidc, secrets, console_address + CALLBACK, wants_groups, traffic)

    async def begin(self, *, another_account: bool) -> tuple[str, Attempt]:
        """Returns where to send the browser."""
        async with self._client(asks=self.settings.issuer not in self.traffic.metadata) as client:
            prompt = "select_account" if self.settings.issuer == GOOGLE else "login"
            options = {"scope": self._scope(client.server_metadata)}
            options |= {"prompt": prompt} if another_account else {}
            begun = await client.create_authorization_url(self.redirect_uri, **options)
        return begun["url"], Attempt(begun["state"], begun["nonce"], begun["code_verifier"])

    async def finish(self, attempt: Attempt, code: str) -> Account:
        async with self._client() as client:
            token = await client.fetch_access_token(
                self.redirect_uri, code=code, code_verifier=attempt.verifier
            )
            issuers = [client.server_metadata["issuer"]]
            # Google names itself with or without the scheme.
            issuers += [GOOGLE.removeprefix("https://")] if self.settings.issuer == GOOGLE else []
            signed = await client.parse_id_token(
                token, attempt.nonce, {"iss": {"values": issuers}}, leeway=CLOCK_SKEW_SECONDS
            )
            if not signed:
                raise ProviderTrouble("The provider sent no ID token. Is the client one for OpenID Connect?")
            sources: list[Mapping[str, Any]] = [signed]
            # Okta, for one, keeps the rest out of the token.
            lacks_groups = self.wants_groups and _claim(signed, self.settings.groups_claim) is None
            if (lacks_groups or _verdict(signed) is None) and "userinfo_endpoint" in client.server_metadata:
                sources.append(await client.userinfo(token={**token, "userinfo": signed}))
        return account_of(self.settings, sources)

    async def check(self) -> str:
        """For `doctor`. Only a person's sign-in could show that the provider takes the secret."""
        async with self._client() as client:
            if not (await client.fetch_jwk_set()).get("keys"):
                raise ProviderTrouble(f"{self.settings.issuer} publishes no signing keys.")
            scope = self._scope(client.server_metadata)
        return (
            f"{self.settings.issuer} answers; it is asked for “{scope}”, and must allow {self.redirect_uri}"
        )

    def _scope(self, metadata: Mapping[str, Any]) -> str:
        # Google, Entra and a new Keycloak realm refuse a sign-in that asks for a scope which they lack.
        groups = ["groups"] if self.wants_groups and "groups" in metadata.get("scopes_supported", ()) else []
        return " ".join(dict.fromkeys(["openid", *(self.settings.scopes or ["email", "profile", *groups])]))

    @asynccontextmanager
    async def _client(self, *, asks: bool = True) -> AsyncIterator["Client"]:
        from bot.oidc_client import REFUSALS, Client

        settings, variable = self.settings, self.settings.client_secret_env
        secret = self.secrets.require(variable, "console.oidc") if variable else None
        client = Client(
            client_id=settings.client_id,
            client_secret=secret,
            server_metadata_url=settings.issuer + DISCOVERY_PATH,
            client_kwargs={"code_challenge_method": "S256", "transport": Transport(), "timeout": None},
            user_agent="threadsmith",
        )
        try:
            async with asyncio.timeout(PATIENCE_SECONDS), self.traffic.turns if asks else nullcontext():
                metadata = await self._discover(client)
                methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
                if secret and "client_secret_basic" not in methods:
                    client.client_kwargs["token_endpoint_auth_method"] = "client_secret_post"
                yield client
        except (TimeoutError, httpx2.HTTPError, httpx2.InvalidURL) as error:
            answered = (
                isinstance(error, httpx2.HTTPStatusError) and f"it answered {error.response.status_code}"
            )
            cause = answered or self._quoted(str(error)) or "it didn't answer in time"
            raise ProviderTrouble(f"The provider at {settings.issuer} can't be reached: {cause}.") from None
        except REFUSALS as error:
            raise Refused(f"The sign-in was not accepted ({self._quoted(str(error))}).") from None
        except (ValueError, TypeError, KeyError, AttributeError):
            raise ProviderTrouble(f"{settings.issuer} doesn't answer as an OpenID provider does.") from None

    async def _discover(self, client: "Client") -> Mapping[str, Any]:
        from bot.oidc_client import REFUSALS

        issuer = self.settings.issuer
        if known := self.traffic.metadata.get(issuer):
            client.server_metadata.update(known)
            return known
        try:
            metadata = await client.load_server_metadata()
        except REFUSALS:
            raise ProviderTrouble(
                f"The provider at {issuer} calls itself by another address. Set console.oidc.issuer to the "
                f"“issuer” in {issuer}{DISCOVERY_PATH}."
            ) from None
        for name in (*_ENDPOINTS, *metadata.keys() & {"userinfo_endpoint"}):
            if not is_protected(metadata.get(name) or ""):
                raise ProviderTrouble(f"The provider at {issuer} names no {name} with https://.")
        self.traffic.metadata[issuer] = dict(metadata)
        return metadata

    def _quoted(self, text: str) -> str:
        return one_line(self.secrets.redact(text), 300).rstrip(".: ")


def account_of(settings: Oidc, sources: list[Mapping[str, Any]]) -> Account:
    """`sources` are the claims of the ID token, then those of the userinfo endpoint."""
    subject = f"{settings.issuer} {sources[0]['sub']}".encode(errors="replace")
    # An address and the word that it is verified have to come from one place.
    with_email = [each for each in sources if _text(each.get("email"))]
    best = next((each for each in with_email if _verdict(each) is not None), next(iter(with_email), {}))
    email, verdict = folded(_text(best.get("email"))), _verdict(best)
    is_verified = email.rpartition("@")[2] in settings.verified_domains if verdict is None else verdict
    claimed: object = next(filter(None, (_claim(each, settings.groups_claim) for each in sources)), [])
    groups = [group_name(_text(each)) for each in (claimed if isinstance(claimed, list) else [claimed])]
    names = (_text(each.get(key)) for key in ("name", "preferred_username") for each in sources)
    name = next(filter(None, names), email or "Someone")
    return Account(
        id=ACCOUNT + hashlib.sha256(subject).hexdigest()[:24],
        issuer=settings.issuer,
        name=one_line(name, LONGEST_NAME),
        email=email,
        is_verified=is_verified and "@" in email,
        groups=[each for each in groups if each][:MOST_GROUPS],
        person=None,
        signed_in_at=0,
    )


def _verdict(claims: Mapping[str, Any]) -> bool | None:
    """Whether the address is verified, if they say. Entra has a claim of its own, and Cognito sends words."""
    said = claims.get("email_verified", claims.get("xms_edov"))
    return None if said is None else str(said).lower() in ("true", "1")


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """Auth0's names are URLs, with dots of their own."""
    if name in claims:
        return claims[name]
    outer, _, inner = name.partition(".")
    return _claim(claims[outer], inner) if isinstance(claims.get(outer), Mapping) else None


def _text(claim: object) -> str:
    """Empty for what no database could store."""
    is_text = isinstance(claim, str) and len(claim) <= LONGEST_CLAIM and "\0" not in claim
    return str(claim).encode(errors="replace").decode().strip() if is_text else ""
