"""The forms in which installers write a secret down."""

import json
import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterable, Iterator
from urllib.parse import quote, quote_plus, unquote

from core.config.secrets import SHORTEST_SECRET

_PASSWORD_IN_URL = re.compile(r"://(?:[^/:@\s]*:)?([^/\s]+)@")


def disguises(values: Iterable[str]) -> list[str]:
    """Longest first. The password inside a URL is a secret of its own."""
    plain = set(values)
    passwords = {found for value in plain for found in _PASSWORD_IN_URL.findall(value)}
    plain |= passwords | set(map(unquote, passwords))
    forms = {form for value in plain if len(value) >= SHORTEST_SECRET for form in _forms(value)}
    return sorted(forms, key=len, reverse=True)


def _forms(value: str) -> Iterator[str]:
    yield from (value, json.dumps(value)[1:-1])
    # The last is JavaScript's encodeURIComponent.
    for escaped in (quote(value), quote(value, safe=""), quote_plus(value), quote(value, safe="!*'()")):
        yield from (escaped, re.sub("%..", lambda match: match[0].lower(), escaped))
    content = value.encode()
    for encode in (b64encode, urlsafe_b64encode):
        yield encode(content).decode()
        # Inside a longer text, such as "user:password", it starts at one of three places in a group.
        for lead in range(3):
            first, last = -(-lead * 8 // 6), (lead + len(content)) * 8 // 6
            yield encode(bytes(lead) + content).decode()[first:last]
