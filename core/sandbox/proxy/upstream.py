"""The proxy through which the service itself goes out, as its HTTPS_PROXY, HTTP_PROXY and NO_PROXY say."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from http import HTTPStatus
from ipaddress import IPv4Address, IPv6Address, ip_network
from urllib.parse import unquote_to_bytes

import structlog

from core.config.hosts import WEB_PORTS, Endpoint

# The user's part ends at the last @, since people leave that character in a password unescaped.
_URL = re.compile(
    rb"(?:(?P<kind>[a-zA-Z][a-zA-Z0-9]{1,9})://)?(?:(?P<user>.*)@)?(?P<host>[^@/]*)/?", re.DOTALL
)
_SOCKS = re.compile(r"socks\w*://", re.IGNORECASE)
_WITH_PORT = re.compile(r"(\[.*\]|[^:]*):([0-9]{1,5})")

logger = structlog.get_logger()


class ProxyFailure(Exception):
    """Its text ends a sentence about a host that can't be reached, and never holds a credential."""


@dataclass(frozen=True)
class UpstreamProxy:
    variable: str
    endpoint: Endpoint
    credentials: bytes = field(default=b"", repr=False)
    """user:password"""

    @property
    def token(self) -> bytes:
        return b64encode(self.credentials)

    @property
    def headers(self) -> list[tuple[bytes, bytes]]:
        return [(b"Proxy-Authorization", b"Basic " + self.token)] if self.credentials else []

    def failure(self, what: str, advice: str = "Check that variable, and the proxy") -> ProxyFailure:
        return ProxyFailure(f"the proxy in the service's {self.variable}, {self.endpoint}, {what}. {advice}")

    def refusal(self, status: int) -> ProxyFailure:
        """Without the proxy's own words, which may quote the request."""
        answer = f"answered {status} {_PHRASES.get(status, '')}".strip()
        if status != HTTPStatus.PROXY_AUTHENTICATION_REQUIRED:
            return self.failure(answer, "Ask whoever runs the proxy, or put the host in NO_PROXY")
        if self.credentials:
            return self.failure(answer, "Check the user and the password there; only Basic is spoken")
        return self.failure(answer, "Write it like http://user:password@host:port")


_PHRASES = {status.value: status.phrase for status in HTTPStatus}


@dataclass(frozen=True)
class ProxyVariables:
    values: Mapping[str, str] = field(default_factory=dict, repr=False)

    @classmethod
    def of_service(cls) -> "ProxyVariables":
        names = [name for kind in ("http", "https", "all", "no") for name in _spellings(kind)]
        return cls({name: value for name in names if (value := os.environ.get(name, "").strip())})

    def variable_for(self, endpoint: Endpoint, *, tunnel: bool) -> str | None:
        # Some programs tunnel plain HTTP too, and HTTP_PROXY is meant for that.
        kinds = ["http"] * (not tunnel or endpoint.port == WEB_PORTS["http"]) + ["https"] * tunnel + ["all"]
        return next((name for kind in kinds for name in _spellings(kind) if self._counts(name)), None)

    def _counts(self, name: str) -> bool:
        """SOCKS in ALL_PROXY is an offer to the programs that speak it. The others connect directly."""
        if name in _spellings("all") and _SOCKS.match(self.values.get(name, "")):
            _warn_of_socks(name)
            return False
        return name in self.values

    def exempts(self, endpoint: Endpoint, addresses: Sequence[IPv4Address | IPv6Address]) -> bool:
        listed = " ".join(self.values.get(name, "") for name in _spellings("no"))
        return any(
            _covers(entry, endpoint, addresses) for entry in re.findall(r"[^\s,;|\"']+", listed.lower())
        )

    def proxy(self, variable: str) -> UpstreamProxy:
        """Raises ProxyFailure."""
        if url := _URL.fullmatch(os.fsencode(self.values[variable])):
            if (kind := (url["kind"] or b"http").decode().lower()) != "http":
                raise ProxyFailure(
                    f"the service's {variable} names a proxy of the kind {kind}://, which Threadsmith can't "
                    "speak. Name an http:// proxy there; it carries HTTPS too"
                )
            credentials = unquote_to_bytes(url["user"] or b"")
            credentials += b":" if credentials and b":" not in credentials else b""
            with suppress(ValueError):
                return UpstreamProxy(
                    variable, Endpoint.parse(url["host"].decode(), WEB_PORTS["http"]), credentials
                )
        raise ProxyFailure(f"the service's {variable} is not a proxy's URL. Write it like http://host:3128")


@cache
def _warn_of_socks(variable: str) -> None:
    logger.warning(
        "Commands connect directly, since Threadsmith can't speak SOCKS. "
        "To send them through a proxy, name an http:// one in HTTPS_PROXY and HTTP_PROXY",
        ignored=variable,
    )


def _spellings(kind: str) -> tuple[str, str]:
    """The first counts where both are set, as in curl."""
    return f"{kind}_proxy", f"{kind.upper()}_PROXY"


def _covers(entry: str, endpoint: Endpoint, addresses: Sequence[IPv4Address | IPv6Address]) -> bool:
    host = re.sub(r"^https?://|/$", "", entry)
    if with_port := _WITH_PORT.fullmatch(host):
        host = with_port[1]
        if int(with_port[2]) != endpoint.port:
            return False
    if host == "*":
        return True
    with suppress(ValueError):
        network = ip_network(re.sub(r"[\[\]]", "", host), strict=False)
        return any(address in network for address in addresses)
    if re.fullmatch(r"([0-9]+\.)+\*(\.\*)*", host):
        return any(str(address).startswith(host.partition("*")[0]) for address in addresses)
    domain = host.removeprefix("*").strip(".")
    return bool(domain) and f".{endpoint.name}".endswith(f".{domain}")
