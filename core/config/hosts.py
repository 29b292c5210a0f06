"""Hosts as people write them: `example.com`, `example.com:8443`, `*.example.com`, `[::1]:80`."""

import re
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv6Address
from typing import Annotated, Self

from pydantic import AfterValidator

from core.config.values import quoted

WEB_PORTS = {"http": 80, "https": 443}
LONGEST_NAME = 253
_HOST = re.compile(
    r"(?:(?P<scheme>https?)://)?"
    r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<name>(?:\*\.)?(?:[\w-]{1,63}\.)*[\w-]{1,63})\.?)"
    r"(?::(?P<port>\d{1,5}))?/?",
    re.ASCII,
)


@dataclass(frozen=True)
class Endpoint:
    name: str
    port: int

    @classmethod
    def parse(cls, text: str, usual_port: int = WEB_PORTS["https"]) -> Self:
        name, port = _split(text)
        if name.startswith("*"):
            raise ValueError("name one host, without *")
        return cls(name, port or usual_port)

    def matches(self, pattern: str) -> bool:
        """A pattern without a port stands for 80 and 443."""
        name, port = _split(pattern)
        is_named = self.name.endswith(name[1:]) if name.startswith("*") else self.name == name
        return is_named and self.port in ([port] if port else WEB_PORTS.values())

    def __str__(self) -> str:
        return _joined(self.name, self.port)


def _split(text: str) -> tuple[str, int | None]:
    if match := len(text) < 2 * LONGEST_NAME and _HOST.fullmatch(text.strip().lower()):
        port = int(match["port"]) if match["port"] else WEB_PORTS.get(match["scheme"])
        with suppress(ValueError):
            name = match["name"] or str(IPv6Address(match["six"]))
            if len(name) <= LONGEST_NAME and (port is None or 0 < port < 1 << 16):
                return name, port
    raise ValueError(f"{quoted(text)} is not a host; write it like api.example.com:443, with no path")


def _joined(name: str, port: int | None) -> str:
    return (f"[{name}]" if ":" in name else name) + (f":{port}" if port else "")


HostPattern = Annotated[str, AfterValidator(lambda text: _joined(*_split(text)))]
