"""Decides which hosts a sandbox reaches, and connects to the very address that it checked."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from ipaddress import IPv4Address, IPv6Address, IPv6Network, ip_address

from core.config.environment import EnvironmentSettings
from core.config.hosts import Endpoint

CONNECT_SECONDS = 15
MOST_ADDRESSES = 8
LOCAL_NAMES = ("localhost", "127.0.0.1")
_NAT64 = IPv6Network("64:ff9b::/96")

Address = IPv4Address | IPv6Address
Permit = Callable[[Endpoint], Awaitable[bool]]
Resolver = Callable[[str], Awaitable[Sequence[str]]]


class Why(Enum):
    UNLISTED = auto()
    PRIVATE = auto()
    UNREACHABLE = auto()


class Barred(Exception):
    def __init__(self, endpoint: Endpoint, why: Why, detail: str = "") -> None:
        super().__init__(_EXPLANATIONS[why].format(endpoint=endpoint, detail=detail))
        self.endpoint, self.why = endpoint, why


_EXPLANATIONS = {
    Why.UNLISTED: "{endpoint} is not among the hosts that this project's commands may reach.",
    Why.PRIVATE: (
        "{endpoint} is at the private address {detail}. "
        "Only the operator can allow that, in the project's `network` or `private_networks`."
    ),
    Why.UNREACHABLE: "{endpoint} can't be reached: {detail}.",
}


async def nobody(_: Endpoint) -> bool:
    return False


async def anybody(_: Endpoint) -> bool:
    return True


async def system_resolver(name: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(name, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(str(each[4][0]) for each in found))


@dataclass(frozen=True)
class Gate:
    project: EnvironmentSettings
    permit: Permit
    """Asked about hosts that the project doesn't list."""
    resolve: Resolver
    registries: Sequence[Endpoint] = ()
    """For an install: their addresses may be private ones."""

    @property
    def local_ports(self) -> list[int]:
        """Listed ports of the server's own loopback, and registries'. Programs use no proxy for those."""
        listed = (host.partition(":") for host in (*self.project.network, *map(str, self.registries)))
        return sorted({int(port) for name, _, port in listed if name in LOCAL_NAMES and port})

    async def addresses(self, endpoint: Endpoint) -> list[Address]:
        # Before the name is resolved, since a look-up can itself carry data out.
        if not (is_listed(self.project, endpoint) or await self.permit(endpoint)):
            raise Barred(endpoint, Why.UNLISTED)
        if not (addresses := await self._resolved(endpoint.name)):
            raise Barred(endpoint, Why.UNREACHABLE, "its name doesn't resolve")
        if not (usable := await self._usable(endpoint, addresses)):
            raise Barred(endpoint, Why.PRIVATE, str(addresses[0]))
        return usable[:MOST_ADDRESSES]

    async def connect(self, endpoint: Endpoint) -> socket.socket:
        for address in await self.addresses(endpoint):
            with suppress(OSError):
                return await _connected(address, endpoint.port)
        raise Barred(endpoint, Why.UNREACHABLE, "it doesn't accept the connection")

    async def _resolved(self, name: str) -> list[Address]:
        with suppress(ValueError):
            return [ip_address(name)]
        with suppress(OSError, ValueError):
            return [ip_address(each) for each in await self.resolve(name)]
        return []

    async def _usable(self, endpoint: Endpoint, addresses: list[Address]) -> list[Address]:
        refused = {each for each in addresses if not may_use(self.project, each, endpoint.port)}
        if not refused or endpoint in self.registries:
            return addresses
        # A mirror often serves an index and its files under two names.
        names = {each.name for each in self.registries if each.port == endpoint.port}
        refused = refused.difference(*await asyncio.gather(*map(self._resolved, names)))
        return [each for each in addresses if each not in refused]


def is_listed(project: EnvironmentSettings, endpoint: Endpoint) -> bool:
    names = LOCAL_NAMES if endpoint.name in LOCAL_NAMES else [endpoint.name]
    return any(Endpoint(name, endpoint.port).matches(host) for name in names for host in project.network)


def may_use(project: EnvironmentSettings, address: Address, port: int) -> bool:
    name = "localhost" if address == IPv6Address("::1") else str(address)
    return (
        _is_public(address)
        or any(is_listed(project, Endpoint(each, port)) for each in (name, str(address)))
        or any(address in network for network in project.private_networks)
    )


def _is_public(address: Address) -> bool:
    if isinstance(address, IPv6Address):
        translated = IPv4Address(address.packed[-4:]) if address in _NAT64 else None
        if inner := address.ipv4_mapped or address.sixtofour or translated:
            return _is_public(inner)
        if address.is_site_local:
            return False
    return address.is_global and not (address.is_multicast or address.is_reserved)


async def _connected(address: Address, port: int) -> socket.socket:
    connection = socket.socket(socket.AF_INET if address.version == 4 else socket.AF_INET6)
    try:
        connection.setblocking(False)
        async with asyncio.timeout(CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(connection, (str(address), port))
    except BaseException:
        connection.close()
        raise
    return connection
