"""Reads the head of a request to the proxy. The rest of a connection is passed on unread."""

import re
from dataclasses import dataclass

from core.config.hosts import WEB_PORTS, Endpoint

MODEL_PATH = "/model"
# A client that ignores `no_proxy` asks the proxy for the proxy's own address.
_FOR_MODEL = re.compile(rb"[A-Z]+ (?:http://127\.0\.0\.1:(\d{1,5}))?%b[/? ]" % MODEL_PATH.encode())
_CONNECT = re.compile(rb"CONNECT ([!-~]+) HTTP/1\.[01]")
_PLAIN = re.compile(rb"([A-Z]+) (?i:http)://([^/?#\s]+)([/?][!-~\x80-\xff]*)? (HTTP/1\.[01])")
_REPLACED = (b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization")


@dataclass(frozen=True)
class ProxyRequest:
    endpoint: Endpoint
    head: bytes | None
    """What the host is sent first. None for a tunnel."""


def is_for_model(head: bytes, own_port: int) -> bool:
    match = _FOR_MODEL.match(head)
    return match is not None and int(match[1] or own_port) == own_port


def parse_request(head: bytes) -> ProxyRequest:
    """Raises ValueError for anything but CONNECT or a request for an http:// URL."""
    line, *fields = head.split(b"\r\n")
    if tunnel := _CONNECT.fullmatch(line):
        return ProxyRequest(Endpoint.parse(tunnel[1].decode()), None)
    if not (plain := _PLAIN.fullmatch(line)):
        raise ValueError("it takes CONNECT, and requests for http:// URLs")
    method, authority, path, version = plain.groups(b"")
    host = authority.rpartition(b"@")[2]
    kept = [field for field in fields if field.partition(b":")[0].strip().lower() not in _REPLACED]
    start = b" ".join((method, path if path.startswith(b"/") else b"/" + path, version))
    # One request to a connection: the client might send its next, for another host, down the same one.
    lines = [start, b"Host: " + host, *kept, b"Connection: close", b"", b""]
    return ProxyRequest(Endpoint.parse(host.decode(), WEB_PORTS["http"]), b"\r\n".join(lines))


def reply(status: str, text: str) -> bytes:
    body = f"Threadsmith's proxy: {text}\n".encode()
    head = f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\n"
    return f"{head}Connection: close\r\n\r\n".encode() + body
