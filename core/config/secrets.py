"""The service's secrets: where they come from, and keeping their values out of any text."""

import re
from collections.abc import Iterable, Mapping

from core.errors import ConfigError

REDACTED = "[redacted]"
# Local servers take placeholder keys such as "none" or "ollama"; redacting those would garble ordinary text.
SHORTEST_SECRET = 8


class Secrets:
    """Variables from the environment and `.env`, of which `names` hold secrets."""

    def __init__(
        self, variables: Mapping[str, str], names: Iterable[str] = (), values: Iterable[str] = ()
    ) -> None:
        self._variables = variables
        found = {*values, *(self.get(name) or "" for name in names)}
        self.values = sorted((v for v in found if len(v) >= SHORTEST_SECRET), key=len, reverse=True)
        self._pattern = re.compile("|".join(map(re.escape, self.values))) if self.values else None

    def get(self, name: str) -> str | None:
        return self._variables.get(name, "").strip() or None

    def require(self, name: str, purpose: str) -> str:
        if value := self.get(name):
            return value
        raise ConfigError(f"{name} is not set; {purpose} needs it. Put it in .env or the environment.")

    def redact(self, text: str) -> str:
        return self._pattern.sub(REDACTED, text) if self._pattern else text

    def redact_bytes(self, content: bytes) -> bytes:
        for value in self.values:
            content = content.replace(value.encode(), REDACTED.encode())
        return content
