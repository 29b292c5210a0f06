"""Composer's repositories."""

import json
import re
from contextlib import suppress
from pathlib import Path

from core.environment.registry_settings.findings import Findings, ask, items, read_text, table

_KINDS = ("composer", "artifact")


async def find() -> Findings:
    found = Findings()
    listing = await ask("composer", "config", "--global", "--list", "--no-plugins", "--no-interaction")
    for url in re.findall(r"^\[repositories\.\S+\.url\] (http\S+)", listing, re.MULTILINE):
        found.registry(url)
    # The listing doesn't tell the machine's own from the default, nor show that the default is switched off.
    if home := re.search(r"^\[home\] (.+)$", listing, re.MULTILINE):
        with suppress(ValueError, RecursionError):
            own = table(json.loads(read_text(Path(home[1], "config.json")))).get("repositories")
            named = {name: kept for name, each in table(own).items() if (kept := _kept(found, each)) != {}}
            if repositories := named or [kept for each in items(own) if (kept := _kept(found, each))]:
                found.home_files[".composer/config.json"] = json.dumps({"repositories": repositories}) + "\n"
    return found


def _kept(found: Findings, repository: object) -> object:
    """`false` switches one off, as {"name": false} does in a list."""
    if repository is False or list(table(repository).values()) == [False]:
        return repository
    fields = table(repository)
    if fields.get("type") in _KINDS and (url := found.registry(fields.get("url"))):
        others = ("name", "type", "canonical", "only", "exclude")
        return {"url": url} | {key: fields[key] for key in others if key in fields}
    return {}
