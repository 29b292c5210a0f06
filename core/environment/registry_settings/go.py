"""Go's module proxies and its checksum database."""

import re

from core.environment.registry_settings.findings import Findings, ask

# Which modules bypass the two.
_PATTERNS = ("GOPRIVATE", "GONOPROXY", "GONOSUMDB", "GOINSECURE")
_NAMES = ("GOPROXY", "GOSUMDB", *_PATTERNS)


async def find() -> Findings:
    found = Findings()
    settings = dict(zip(_NAMES, (await ask("go", "env", *_NAMES)).split("\n"), strict=False))
    proxies = re.findall(r"([^,|]+)([,|]?)", settings.get("GOPROXY", ""))
    kept = [location + after for each, after in proxies if (location := _location(found, each.strip()))]
    found.set("GOPROXY", "".join(kept).rstrip(",|"))
    # A name, perhaps with +key, and perhaps a URL where it is served.
    database, _, url = settings.get("GOSUMDB", "").partition(" ")
    if served := _location(found, url or database.partition("+")[0]):
        found.set("GOSUMDB", f"{database} {served}" if url else database)
    for name in _PATTERNS:
        found.set(name, settings.get(name, ""))
    return found


def _location(found: Findings, text: str) -> str:
    if text in ("", "direct", "off"):
        return text
    return found.registry(text if ":/" in text else f"https://{text}")
